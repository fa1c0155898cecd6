"""This rank's groups, and the part of the ledger's work that is too rare for native code."""

from __future__ import annotations

import enum
import itertools
import threading
import weakref
from typing import Any, Sequence

from . import devices, frames, ledger, probe


class Operation(enum.IntEnum):
    """Operation of job.proto."""

    UNKNOWN = 0
    ALL_REDUCE = 1
    BROADCAST = 2
    REDUCE = 3
    ALL_GATHER = 4
    GATHER = 5
    SCATTER = 6
    REDUCE_SCATTER = 7
    ALL_TO_ALL = 8
    BARRIER = 9
    MONITORED_BARRIER = 10
    SEND = 11
    RECV = 12


class Group(ledger.GroupCounts):
    """The calls that one backend of a group gets.

    Holds no reference to torch's group, which must close its sockets when it is destroyed.
    """

    def __init__(self, ranks: Sequence[int], backend: str, cpu_backend: str = "") -> None:
        self.id = next(_group_ids)
        self.ranks = ranks
        self.backend = backend
        self.on_host = backend == "gloo"
        self.drops_empty_calls = "nccl" in backend
        self.has_cpu_side = bool(cpu_backend)
        self.cpu_side = Group(ranks, cpu_backend) if cpu_backend else None

    def sides(self) -> list[Group]:
        return [self] if self.cpu_side is None else [self, self.cpu_side]

    def side_for(self, operation: int, tensor: Any) -> Group:
        """The ledger calls this if there are two. Neither backend knows of the other's calls."""
        if operation == Operation.BARRIER:
            on_cpu = threading.get_ident() in in_cpu_barrier
        else:
            on_cpu = operation == Operation.MONITORED_BARRIER or getattr(tensor, "is_cpu", False)
        return self.cpu_side if on_cpu and self.cpu_side else self

    def global_rank(self, rank: int) -> int:
        return self.ranks[rank] if 0 <= rank < len(self.ranks) else -1

    def note_device(self, tensor: Any) -> None:
        """The ledger calls this with each call's first tensor, until one is on a GPU."""
        if tensor.is_cuda:
            self.knows_device = True
            devices.note_use(tensor.device.index)


_group_ids = itertools.count(1)
groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()
# By thread: the call that it has asked about since the watcher last looked, and how often.
polled: dict[int, tuple[ledger.Call, int]] = {}
# The threads that are making a barrier on the CPU.
in_cpu_barrier: set[int] = set()
_unknown: set[str] = set()
_inherited: list[object] = []


def forget_after_fork() -> None:
    # Destroying a Work here could touch connections that are the parent's.
    _inherited.append(dict(ledger.pending))
    tables = (ledger.by_work, ledger.pending, ledger.waiting, ledger.issuing, ledger.unpolled)
    for table in (groups, polled, in_cpu_barrier, _unknown, ledger.waiting_unmatched, *tables):
        table.clear()


def retire_all() -> None:
    for call in list(ledger.pending.values()):
        ledger.retire(call)


def abandon(group: Group) -> None:
    for call in list(ledger.pending.values()):
        if call.group is group:
            ledger.end(call, probe.UNTRACKED)


def _note_exception(error: Exception | None) -> None:
    probe.note("exception_in_flight", {} if error is None else frames.describe_exception(error))


def note_unknown(name: str) -> None:
    if name not in _unknown:
        _unknown.add(name)
        sentence = (
            f"hangdog cannot follow this torch's operation {name}, so a hang in a group that has"
            " used it is only a warning."
        )
        probe.note("limit", sentence)
        probe.note("notice", sentence)


ledger.link(note_exception=_note_exception, note_unknown=note_unknown)
