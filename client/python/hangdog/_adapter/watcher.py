"""A thread that looks at the rank from inside, a few times a second.

It retires finished calls, recognises the waits that happen in C++ and so pass through no wrapper,
tells a moving stack from a still one, and dumps stacks when the agent cannot attach.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import contextlib
import itertools
import os
import sys
import threading
import time
from types import FrameType

from . import calls, counter, ddp, frames, ledger, probe, streams
from .frames import Origin
from .patching import Steps

_PERIOD_S = 0.2
_LETTING_GO_S = 0.02
_REMEMBERED_STACKS = 16
# In one period. A loop that asks more often has no time for anything else.
_POLLS_OF_A_SPIN = 2000
# How far below its caller a dispatcher's operator is entered.
_FRAMES_OF_AN_OPERATOR = 3
# The parts of torch from which C++ is entered that waits for collectives.
_WAITING_PLACES = ("autograd/", "nn/parallel/", "distributed/", "futures/", "_ops.py")
_DDP_ORIGINS = (Origin.DDP_BACKWARD, Origin.DDP_FORWARD, Origin.DDP_SETUP, Origin.DDP_JOIN)
# Threads that run these never make a collective call.
_HARMLESS_FILES = ("tqdm", "pin_memory.py", "queues.py", "resource_sharer.py", "tensorboard")

_in_future: set[int] = set()


def wait_for_future(*_: object) -> Steps:
    _in_future.add(threading.get_native_id())
    yield
    _in_future.discard(threading.get_native_id())


class _Watcher:
    def __init__(self) -> None:
        # Held for each look, so that none is under way when the interpreter ends.
        self.looking = threading.Lock()
        self.stopped = False
        self.thread = 0
        self._inferred: dict[int, tuple[ledger.Call, int]] = {}
        self._waited: dict[int, ledger.Call | None] = {}
        self._unmatched: ledger.Call | None = None
        self._threads: probe.Json = {}
        self._recent_stacks: collections.deque[int] = collections.deque(maxlen=_REMEMBERED_STACKS)
        self._progress = 0
        self._dumps = 0

    def run(self) -> None:
        try:
            self.thread = threading.get_native_id()
            probe.note("own_thread", self.thread)
            while True:
                with self.looking:
                    if self.stopped:
                        return
                    self._look()
                time.sleep(_PERIOD_S)
        except Exception as error:
            probe.go_blind(error)

    def stop(self) -> None:
        self.stopped = True
        if self.looking.acquire(timeout=2):
            self.looking.release()

    def _look(self) -> None:
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        threads = {
            t.native_id: t for t in threading.enumerate() if t.native_id and t.ident in stacks
        }
        by_id = {number: stacks[thread.ident or 0] for number, thread in threads.items()}
        counter.poll(stacks)
        calls.retire_all()
        ledger.repeat_waits()
        self._infer_waits(by_id)
        self._list_threads(threads, by_id)
        self._check_ddp()
        if self._tick(stacks.get(threading.main_thread().ident or 0)):
            streams.request_flight_record()
            _dump(threads, by_id)

    def _infer_waits(self, stacks: dict[int, FrameType]) -> None:
        for thread in {*stacks, *self._inferred}:
            polled, polls = calls.polled.pop(thread, (None, 0))
            if thread in ledger.waiting:
                self._inferred.pop(thread, None)
                continue
            call = _awaited_call(thread, stacks[thread]) if thread in stacks else None
            if call is None and polled is not None and polled.id in ledger.pending:
                call = polled
            if call is None and thread in stacks and _is_in_unmatched_wait(thread, stacks[thread]):
                call = self._unmatched_call()
            # The agent discounts an inferred wait while its thread computes. This one only spins.
            inferred = 0 if call is polled and polls > _POLLS_OF_A_SPIN else probe.INFERRED
            before, was_inferred = self._inferred.pop(thread, (None, inferred))
            if before is not None and (call is not before or inferred != was_inferred):
                probe.record(probe.WAIT_END, was_inferred, thread)
            # It is recorded at each look, in case the agent has lost the event.
            if call is not None:
                self._inferred[thread] = (call, inferred)
                flags = inferred | (0 if call.origin in _DDP_ORIGINS else probe.GUESSED)
                site = frames.site_id(frames.find_user(stacks.get(thread))[0])
                ledger.record_wait(call, thread, site, flags)

    def _unmatched_call(self) -> ledger.Call | None:
        """Stands for a call that is not known. On a GPU, the agent reads waits from the counts."""
        group = ledger.last_group()
        if group is None or not group.on_host:
            return None
        if self._unmatched is None or self._unmatched.group is not group:
            self._unmatched = ledger.new_call(group, 0, 0, 0, Origin.NONE)
        return self._unmatched

    def _list_threads(
        self, threads: dict[int, threading.Thread], stacks: dict[int, FrameType]
    ) -> None:
        ids = sorted(thread for thread, frame in stacks.items() if not _is_harmless(frame))
        non_daemon = [n for n in ids if not threads[n].daemon and not _is_idle_executor(stacks[n])]
        listed = {"ids": ids, "non_daemon_ids": non_daemon}
        if listed != self._threads:
            self._threads = listed
            probe.note("threads", listed)

    def _check_ddp(self) -> None:
        call = ledger.waiting.get(ddp.state.thread)
        if call is not None and call is self._waited.get(ddp.state.thread):
            ddp.report_unreduced()
        self._waited = dict(ledger.waiting)

    def _tick(self, main: FrameType | None) -> bool:
        """Whether the agent wants a dump."""
        user, _ = frames.find_user(main)
        # A loop that polls comes back to the same few stacks; real progress finds new ones.
        stack = hash(tuple((id(f.f_code), f.f_lineno) for f in frames.outwards(user)))
        if stack not in self._recent_stacks:
            self._recent_stacks.append(stack)
            self._progress += 1
        served, self._dumps = self._dumps, probe.tick(frames.site_id(user), self._progress)
        return self._dumps != served


def _awaited_call(thread: int, frame: FrameType) -> ledger.Call | None:
    """The call that a thread waits for if it is idle, which only the agent can tell."""
    candidates = [call for call in list(ledger.pending.values()) if call.thread == thread]
    # NCCL sets a communicator up inside its first call.
    issuing = ledger.issuing.get(thread)
    last_unpolled = issuing if issuing and not issuing.tracked else ledger.unpolled.get(thread)
    if not candidates and last_unpolled is None:
        return None
    innermost = next((f for f in frames.outwards(frame) if not frames.is_ours(f)), frame)
    file = innermost.f_code.co_filename
    in_torch = frames.torch_path(file).startswith(_WAITING_PLACES) or "torchinductor_" in file
    if not in_torch and thread not in _in_future:
        return None
    by_ddp = (call for call in candidates if call.origin in _DDP_ORIGINS)
    return next(by_ddp, candidates[0] if candidates else last_unpolled)


def _is_in_unmatched_wait(thread: int, frame: FrameType) -> bool:
    """The functional collectives wait in C++, where the wrapper of Work.wait does not see it."""
    innermost = itertools.islice(frames.outwards(frame), _FRAMES_OF_AN_OPERATOR)
    return thread in ledger.waiting_unmatched or any(
        f.f_code.co_name == "wait_tensor" and frames.torch_path(f.f_code.co_filename)
        for f in innermost
    )


def _is_harmless(frame: FrameType) -> bool:
    stack = list(frames.outwards(frame))
    return not any(map(frames.is_users, stack)) and any(
        name in f.f_code.co_filename for f in stack for name in _HARMLESS_FILES
    )


def _is_idle_executor(frame: FrameType) -> bool:
    """A pool's thread that waits for work, or one that only minds a pool of processes."""

    def is_in(each: FrameType, file: str) -> bool:
        return each.f_code.co_filename.endswith(os.path.join("concurrent", "futures", file))

    waits = frame.f_code.co_name == "_worker" and is_in(frame, "thread.py")
    return waits or any(is_in(each, "process.py") for each in frames.outwards(frame))


def _dump(threads: dict[int, threading.Thread], stacks: dict[int, FrameType]) -> None:
    dump = [
        {
            "id": number,
            "name": thread.name,
            "main": thread is threading.main_thread(),
            "frames": [frames.as_json(frame) for frame in frames.outwards(stacks[number])],
        }
        for number, thread in threads.items()
    ]
    probe.write_own_file("stacks", {"threads": dump})
    # The rank may be about to be ended, and would take its last prints with it.
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if sys.__stdout__ is not None:
            sys.__stdout__.flush()


_watcher: _Watcher | None = None


def start() -> None:
    global _watcher
    if _watcher is None:
        _watcher = _Watcher()
        # Unlike a threading.Thread, this one is not in the program's list of its own threads.
        _thread.start_new_thread(_watcher.run, ())


def end_thread() -> int:
    """Gives the id of the thread, which ends within a period, or 0."""
    global _watcher
    ending, _watcher = _watcher, None
    if ending is None:
        return 0
    ending.stopped = True
    return ending.thread


def catch_up() -> None:
    """For a rank's own thread, before groups go away."""
    counter.poll({})
    calls.retire_all()
    # A gloo thread needs the GIL to free a tensor that Python has seen, and some versions of torch
    # hold the GIL while they join that thread.
    time.sleep(_LETTING_GO_S)


@atexit.register
def _stop() -> None:
    if _watcher is not None:
        _watcher.stop()
        time.sleep(_LETTING_GO_S)


def _forget_after_fork() -> None:
    global _watcher
    _watcher = None
    _in_future.clear()
    calls.forget_after_fork()
    counter.forget_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
