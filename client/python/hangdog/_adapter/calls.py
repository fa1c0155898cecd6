"""The ledger of this rank's groups, calls and waits, whichever way they were seen."""

from __future__ import annotations

import enum
import itertools
import sys
import threading
import weakref
from typing import Any, Callable, Sequence

from . import ddp, devices, frames, probe
from .frames import Origin

# gloo runs two calls of a group at a time, so one that trails a finished call by this many has
# a Work that never says it is complete. Holding it would hold its tensors.
_MOST_OVERTAKEN = 16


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


class Group:
    """Holds no reference to torch's group, which must close its sockets when it is destroyed."""

    def __init__(self, ranks: Sequence[int], backend: str) -> None:
        self.id = next(_group_ids)
        self.ranks = ranks
        self.backend = backend
        self.issued = 0
        self.finished = 0
        self.has_messages = False
        # Of the GPU that its calls are made on.
        self.ordinal: int | None = None

    def global_rank(self, rank: int) -> int:
        return self.ranks[rank] if 0 <= rank < len(self.ranks) else -1

    def completes_on_host(self, tensor: Any) -> bool:
        """With any other backend, a Work says nothing of the device, and polling it can hang."""
        if self.backend == "gloo":
            return True
        return "cpu:gloo" in self.backend and tensor is not None and tensor.is_cpu


class Call:
    __slots__ = ("from_any", "group", "id", "number", "origin", "site", "thread", "tracked", "work")

    def __init__(self, group: Group, number: int, thread: int, site: int, origin: int) -> None:
        self.id = next(_call_ids)
        self.group = group
        self.number = number
        self.thread = thread
        self.site = site
        self.origin = origin
        self.tracked = True
        self.from_any = False
        self.work: Any = None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.id = threading.get_native_id()
        self.last_call: Call | None = None
        self.reduce_op = 0
        self.exception_id = 0


_group_ids = itertools.count(1)
_call_ids = itertools.count(1)
thread = _ThreadState()
groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()
by_work: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()
# Collectives that are not known to have ended, oldest first.
pending: dict[int, Call] = {}
# By thread: the call whose wait() it is in, or None in any other wait for ranks.
waiting: dict[int, Call | None] = {}
# By thread: the call that torch has not returned from yet, or has refused.
issuing: dict[int, Call] = {}
# By thread: its last call, if that is one whose Work cannot be polled.
unpolled: dict[int, Call] = {}
# By thread: the call that it has asked about since the watcher last looked, and how often.
polled: dict[int, tuple[Call, int]] = {}
# Work.is_completed as it was before it was wrapped.
is_completed: Callable[[Any], bool] = bool
_inherited: list[object] = []


def forget_after_fork() -> None:
    # Destroying a Work here could touch connections that are the parent's.
    _inherited.append(dict(pending))
    for table in (groups, by_work, pending, waiting, issuing, polled, unpolled):
        table.clear()
    thread.__init__()  # type: ignore[misc]


def is_forked_from_rank() -> bool:
    return bool(_inherited)


def _signature(operation: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, int]:
    """A tensor for the dtype, and the count of elements that all ranks must agree on."""
    # Of a gather or scatter only the root has the list, and shards may be uneven.
    tensors = outputs if operation in (Operation.ALL_GATHER, Operation.SCATTER) else inputs
    if not tensors:
        return None, -1
    if operation == Operation.ALL_TO_ALL or tensors[0].is_sparse:
        return tensors[0], -1
    return tensors[0], sum([tensor.numel() for tensor in tensors])


def _note_device(group: Group, tensor: Any) -> None:
    if tensor is not None and tensor.is_cuda:
        group.ordinal = tensor.device.index
        devices.note_use(group.ordinal)


def begin(
    group: Group,
    operation: int,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    peer: int = -1,
    tag: int = 0,
    reduce_op: int = 0,
) -> Call:
    """Records a call that this thread is about to issue. `peer` is a rank of the group."""
    if pending:
        retire_oldest()
    if issuing and thread.id in issuing:  # No hook runs after a call that torch refuses.
        retract(issuing[thread.id])
    frame, origin = frames.find_user(sys._getframe(1))
    caller, opens_pass = thread.id, 0
    if ddp.state.armed and operation == Operation.ALL_REDUCE:
        if frame is None:  # On a GPU, backward runs on a thread of its own, with no Python.
            caller = ddp.state.thread
            frame, origin = frames.find_user(sys._current_frames().get(ddp.state.ident))
        if origin == Origin.BACKWARD:
            origin = Origin.DDP_BACKWARD
            opens_pass = 0 if ddp.state.reductions else probe.OPENS_PASS
            ddp.state.reductions += 1
    note_exception_in_flight()

    number = 0
    if operation < Operation.SEND:
        number = group.issued = group.issued + 1
    call = thread.last_call = Call(group, number, caller, frames.site_id(frame), origin)
    issuing[thread.id] = call
    tensor, elements = _signature(operation, inputs, outputs)
    call.tracked = group.completes_on_host(tensor)
    call.from_any = operation == Operation.RECV and peer < 0
    # A reduce_scatter's Work on gloo looks unfinished even after its wait.
    if call.tracked and operation == Operation.REDUCE_SCATTER:
        unpolled[caller] = call
    elif unpolled:
        unpolled.pop(caller, None)
    flags = probe.UNTRACKED if operation == Operation.REDUCE_SCATTER else 0
    if not call.tracked:
        flags, tag = probe.UNTRACKED | probe.ON_DEVICE, 0  # NCCL ignores tags.
        group.has_messages = group.has_messages or not number
        if group.ordinal is None:
            _note_device(group, tensor)
    probe.record(
        probe.CALL,
        flags | opens_pass,
        caller,
        call.id,
        call.site,
        group.global_rank(peer),
        tag,
        group.id,
        number,
        operation,
        origin,
        elements,
        0 if tensor is None else probe.name_id(tensor.dtype),
        reduce_op,
    )
    return call


def issued(call: Call, work: Any) -> None:
    """Ties a call to the Work that torch has returned for it."""
    issuing.pop(thread.id, None)
    if not call.tracked:
        return
    if work is None:
        end(call)
        return
    by_work[work] = call
    # A send or recv ends only in its wait, and dropping its Work cancels it: never hold one.
    if call.number and unpolled.get(call.thread) is not call:
        call.work = work
        pending[call.id] = call


def retract(call: Call) -> None:
    """For a call that torch has refused, as for a wrong argument. The peers never see it."""
    issuing.pop(thread.id, None)
    is_last = call.number in (0, call.group.issued)
    if is_last and call.number:
        call.group.issued -= 1
    end(call, probe.RETRACTED | probe.FAILED if is_last else probe.FAILED)


def end(call: Call, flags: int = 0, source: int = -1) -> None:
    pending.pop(call.id, None)
    call.work = None
    if unpolled and unpolled.get(call.thread) is call:
        unpolled.pop(call.thread, None)
    if not flags:
        call.group.finished = max(call.group.finished, call.number)
    probe.record(probe.CALL_END, flags, 0, call.id, 0, call.group.global_rank(source))


def _retire(call: Call) -> bool:
    work = call.work
    if work is None or call in waiting.values():
        return False
    if is_completed(work):
        end(call)
    elif call.number + _MOST_OVERTAKEN < call.group.finished:
        end(call, probe.UNTRACKED)
    return call.work is None


def retire_oldest() -> None:
    try:
        oldest = list(itertools.islice(pending.values(), 8))
    except RuntimeError:  # The watcher retired one between the iterator's making and its use.
        return
    for call in oldest:
        _retire(call)


def retire_all() -> None:
    for call in list(pending.values()):
        _retire(call)


def abandon(group: Group) -> None:
    for call in list(pending.values()):
        if call.group is group:
            end(call, probe.UNTRACKED)


def note_exception_in_flight() -> None:
    """A collective in a `finally` or `except` block can hang with the real error unprinted."""
    error = sys.exc_info()[1]
    identity = id(error) if isinstance(error, Exception) else 0
    if identity != thread.exception_id:
        thread.exception_id = identity
        probe.note(
            "exception_in_flight", frames.describe_exception(error) if error and identity else {}
        )
