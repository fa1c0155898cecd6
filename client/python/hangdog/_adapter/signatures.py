"""Where each collective has its tensors, as a dispatcher operator and as a group's method."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import probe
from .calls import Operation


class Signature(NamedTuple):
    operation: Operation
    operators: tuple[str, ...]
    methods: tuple[str, ...]
    # The position, in both forms, of the argument whose elements all ranks must agree on. Of a
    # gather or scatter only the root has the list, and shards may be uneven.
    tensors: int | None


SIGNATURES = (
    Signature(
        Operation.ALL_REDUCE,
        ("allreduce_", "allreduce_coalesced_"),
        ("allreduce", "allreduce_coalesced"),
        0,
    ),
    Signature(Operation.BROADCAST, ("broadcast_",), ("broadcast",), 0),
    Signature(Operation.REDUCE, ("reduce_",), ("reduce",), 0),
    Signature(
        Operation.ALL_GATHER,
        (
            "allgather_",
            "_allgather_base_",
            "allgather_coalesced_",
            "allgather_into_tensor_coalesced_",
        ),
        ("allgather", "_allgather_base", "allgather_coalesced", "allgather_into_tensor_coalesced"),
        0,
    ),
    Signature(Operation.GATHER, ("gather_", "gather_into_tensor_"), ("gather",), 1),
    Signature(Operation.SCATTER, ("scatter_",), ("scatter",), 0),
    Signature(
        Operation.REDUCE_SCATTER,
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
        Operation.ALL_TO_ALL, ("alltoall_", "alltoall_base_"), ("alltoall", "alltoall_base"), 1
    ),
    Signature(Operation.BARRIER, ("barrier",), ("barrier",), None),
)  # fmt: skip

REDUCTIONS = (Operation.ALL_REDUCE, Operation.REDUCE, Operation.REDUCE_SCATTER)
ROOTED = (Operation.BROADCAST, Operation.REDUCE, Operation.GATHER, Operation.SCATTER)


def reduce_op_id(reduce_op: Any) -> int:
    """From torch 1.13 on, a ReduceOp wraps the enum that it was before."""
    name = getattr(getattr(reduce_op, "op", reduce_op), "name", None)
    return probe.name_id(name) if isinstance(name, str) else 0
