"""Sees collectives through the hooks that a process group has from torch 2.14 on."""

from __future__ import annotations

from typing import Any

from . import calls, ledger
from .calls import Operation

# Any number that nobody else is likely to choose.
_HOOK_ID = 0x68616E67

# Sends and recvs are left to methods.py, since a hook does not see their tags.
_OPERATIONS = {
    "ALLREDUCE": Operation.ALL_REDUCE,
    "BROADCAST": Operation.BROADCAST,
    "REDUCE": Operation.REDUCE,
    "ALLGATHER": Operation.ALL_GATHER,
    "GATHER": Operation.GATHER,
    "SCATTER": Operation.SCATTER,
    "REDUCE_SCATTER": Operation.REDUCE_SCATTER,
    "ALLTOALL": Operation.ALL_TO_ALL,
    "BARRIER": Operation.BARRIER,
}


def are_available(native: Any) -> bool:
    return hasattr(native.ProcessGroup, "register_pre_hook") and hasattr(native, "HookOpName")


def attach(native: Any, process_group: Any, group: calls.Group) -> None:
    members = native.HookOpName.__members__
    # Comparing two members takes longer than all the rest of a hook.
    operations = {hash(members[n]): int(_OPERATIONS[n]) for n in members if n in _OPERATIONS}
    before, after = ledger.hooks(group, operations)
    process_group.register_pre_hook(_HOOK_ID, before)
    process_group.register_post_hook(_HOOK_ID, after)


def detach(process_group: Any) -> None:
    """A group can outlive the interpreter, which its hooks must not."""
    process_group.unregister_pre_hook(_HOOK_ID)
    process_group.unregister_post_hook(_HOOK_ID)
