"""Each collective's names as a hook, an operator and a method, and where its tensors are."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import probe
from .calls import Operation


class Signature(NamedTuple):
    operation: Operation
    hooks: tuple[str, ...]
    operators: tuple[str, ...]
    methods: tuple[str, ...]
    # The position, in the last two forms, of the argument whose elements all ranks must agree on.
    # Of a gather or scatter only the root has the list, and shards may be uneven.
    tensors: int | None


SIGNATURES = (
    Signature(
        Operation.ALL_REDUCE,
        ("ALLREDUCE", "ALLREDUCE_COALESCED"),
        ("allreduce_", "allreduce_coalesced_"),
        ("allreduce", "allreduce_coalesced"),
        0,
    ),
    Signature(Operation.BROADCAST, ("BROADCAST",), ("broadcast_",), ("broadcast",), 0),
    Signature(Operation.REDUCE, ("REDUCE",), ("reduce_",), ("reduce",), 0),
    Signature(
        Operation.ALL_GATHER,
        ("ALLGATHER", "ALLGATHER_BASE", "ALLGATHER_COALESCED", "ALLGATHER_INTO_TENSOR_COALESCED"),
        (
            "allgather_",
            "_allgather_base_",
            "allgather_coalesced_",
            "allgather_into_tensor_coalesced_",
        ),
        ("allgather", "_allgather_base", "allgather_coalesced", "allgather_into_tensor_coalesced"),
        0,
    ),
    Signature(Operation.GATHER, ("GATHER",), ("gather_", "gather_into_tensor_"), ("gather",), 1),
    Signature(Operation.SCATTER, ("SCATTER",), ("scatter_",), ("scatter",), 0),
    Signature(
        Operation.REDUCE_SCATTER,
        ("REDUCE_SCATTER", "REDUCE_SCATTER_BASE", "REDUCE_SCATTER_TENSOR_COALESCED"),
        ("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
        (
            "reduce_scatter",
            "_reduce_scatter_base",
            "reduce_scatter_tensor_coalesced",
            "reduce_scatter_single",
            "reduce_scatter_single_coalesced",
        ),
        1,
    ),
    Signature(
        Operation.ALL_TO_ALL,
        ("ALLTOALL", "ALLTOALL_BASE"),
        ("alltoall_", "alltoall_base_"),
        ("alltoall", "alltoall_base"),
        1,
    ),
    Signature(Operation.BARRIER, ("BARRIER",), ("barrier",), ("barrier",), None),
)

REDUCTIONS = (Operation.ALL_REDUCE, Operation.REDUCE, Operation.REDUCE_SCATTER)
ROOTED = (Operation.BROADCAST, Operation.REDUCE, Operation.GATHER, Operation.SCATTER)


def reduce_op_id(reduce_op: Any) -> int:
    """From torch 1.13 on, a ReduceOp wraps the enum that it was before."""
    name = getattr(getattr(reduce_op, "op", reduce_op), "name", None)
    return probe.name_id(name) if isinstance(name, str) else 0
