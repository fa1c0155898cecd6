"""Each collective's names as a hook, an operator and a method, and where its tensors are."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import probe
from .recorder import Operation


class Collective(NamedTuple):
    operation: int
    # The position, in an operator or a method, of the argument whose elements all ranks must agree
    # on. Of a gather or scatter only the root has the list, and shards may be uneven.
    tensors: int | None
    hooks: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()


COLLECTIVES = (
    Collective(
        Operation.ALL_REDUCE,
        0,
        ("ALLREDUCE", "ALLREDUCE_COALESCED"),
        ("allreduce_", "allreduce_coalesced_"),
        ("allreduce", "allreduce_coalesced"),
    ),
    Collective(Operation.BROADCAST, 0, ("BROADCAST",), ("broadcast_",), ("broadcast",)),
    Collective(Operation.REDUCE, 0, ("REDUCE",), ("reduce_",), ("reduce",)),
    Collective(
        Operation.ALL_GATHER,
        0,
        ("ALLGATHER", "ALLGATHER_BASE", "ALLGATHER_COALESCED", "ALLGATHER_INTO_TENSOR_COALESCED"),
        (
            "allgather_",
            "_allgather_base_",
            "allgather_coalesced_",
            "allgather_into_tensor_coalesced_",
        ),
        ("allgather", "_allgather_base", "allgather_coalesced", "allgather_into_tensor_coalesced"),
    ),
    Collective(Operation.GATHER, 1, ("GATHER",), ("gather_", "gather_into_tensor_"), ("gather",)),
    Collective(Operation.SCATTER, 0, ("SCATTER",), ("scatter_",), ("scatter",)),
    Collective(
        Operation.REDUCE_SCATTER,
        1,
        ("REDUCE_SCATTER", "REDUCE_SCATTER_BASE", "REDUCE_SCATTER_TENSOR_COALESCED"),
        ("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
        (
            "reduce_scatter",
            "_reduce_scatter_base",
            "reduce_scatter_tensor_coalesced",
            "reduce_scatter_single",
            "reduce_scatter_single_coalesced",
        ),
    ),
    Collective(
        Operation.ALL_TO_ALL,
        1,
        ("ALLTOALL", "ALLTOALL_BASE"),
        ("alltoall_", "alltoall_base_"),
        ("alltoall", "alltoall_base"),
    ),
    Collective(Operation.BARRIER, None, ("BARRIER",), ("barrier",), ("barrier",)),
)

REDUCTIONS = (Operation.ALL_REDUCE, Operation.REDUCE, Operation.REDUCE_SCATTER)
ROOTED = (Operation.BROADCAST, Operation.REDUCE, Operation.GATHER, Operation.SCATTER)


def reduce_op_id(reduce_op: Any) -> int:
    """From torch 1.13 on, a ReduceOp wraps the enum that it was before."""
    name = getattr(getattr(reduce_op, "op", reduce_op), "name", None)
    return probe.name_id(name) if isinstance(name, str) else 0


def note_unknown(name: str) -> None:
    probe.note_limit(
        f"hangdog cannot follow this torch's operation {name}, so a hang in a group that has used"
        " it is only a warning."
    )
