"""A thread that polls the rank from inside, a few times a second.

It retires finished calls, recognises the waits that happen in C++ and so pass through no wrapper,
tells a moving stack from a still one, and dumps stacks when the agent cannot attach.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import sys
import threading
from types import FrameType
from typing import Any

from .._system import after_fork
from . import (
    call_stacks,
    completion,
    counter,
    ddp,
    frames,
    probe,
    progress,
    recorder,
    stores,
    streams,
    synchronizing,
    untimed,
)
from .capabilities import Completion
from .patching import Steps
from .threads import PollingThread, release_gil

# Timings::heartbeat_period of common/base/timings.h.
_PERIOD_S = 0.2
_RECENT_STACKS = 16
# In one period. A loop that asks more often has no time for anything else.
_POLLS_OF_A_SPIN = 2000
# How far below its caller a dispatcher's operator is entered.
_FRAMES_OF_AN_OPERATOR = 3
# The parts of torch from which C++ is entered that waits for collectives.
_WAITING_PATHS = ("autograd/", "nn/parallel/", "distributed/", "futures/", "_ops.py")
# Threads that run these never make a collective call.
_HARMLESS_FILES = ("tqdm", "pin_memory.py", "queues.py", "resource_sharer.py", "tensorboard")
_THREAD_POOL, _PROCESS_POOL = (
    os.path.join("concurrent", "futures", file) for file in ("thread.py", "process.py")
)

# The threads that are joining, or making or destroying a group. A note has told of their waits.
in_group_change: set[int] = set()
_in_future: set[int] = set()
# By thread: the call that it has asked about since the last poll, and how often.
_polled: dict[int, tuple[recorder.Call, int]] = {}
after_fork(in_group_change.clear, _in_future.clear, _polled.clear)


def wait_for_future(*_: object) -> Steps:
    _in_future.add(threading.get_native_id())
    yield
    _in_future.discard(threading.get_native_id())


def count_poll(work: Any) -> Steps:
    call = recorder.call_of(work)
    if call is not None:
        thread = threading.get_native_id()
        _, count = _polled.get(thread, (call, 0))
        _polled[thread] = (call, count + 1)
    yield


class _Watcher:
    def __init__(self) -> None:
        # By thread: the call, and whether the thread spins on it.
        self._inferred: dict[int, tuple[recorder.Call, bool]] = {}
        self._waited: dict[int, recorder.Call] = {}
        self._threads: probe.Json = {}
        self._recent_stacks: collections.deque[int] = collections.deque(maxlen=_RECENT_STACKS)
        self._progress = 0
        self._dumps = 0
        self._left: list[recorder.Call] = []
        self._synchronizing = synchronizing.Observer()
        self._observer = progress.Observer()
        self._stores = stores.Observer()
        self._untimed = untimed.Sampler()

    def poll(self) -> None:
        if not self._progress:
            probe.note("own_thread", threading.get_native_id())
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        threads = {
            t.native_id: t for t in threading.enumerate() if t.native_id and t.ident in stacks
        }
        by_id = {number: stacks[thread.ident or 0] for number, thread in threads.items()}
        counter.poll(stacks)
        recorder.retire_all()
        self._retract_refused(by_id)
        recorder.repeat_waits()
        self._infer_waits(by_id)
        self._synchronizing.poll(by_id)
        self._untimed.poll(threads, by_id, self._inferred)
        self._list_threads(threads, by_id)
        self._check_ddp()
        self._stores.poll({n: f for n, f in by_id.items() if n not in in_group_change})
        self._observer.poll(stacks)
        if self._tick(stacks.get(threading.main_thread().ident or 0)):
            completion.request_flight_record()
            _dump(threads, by_id)

    def _retract_refused(self, stacks: dict[int, FrameType]) -> None:
        """No hook runs after a call from C++ that fails, which on a GPU would count as queued."""
        before = self._left
        self._left = [
            call
            for thread, call in recorder.issuing.items()
            if call.group.backend.completion == Completion.STREAM
            and call.thread == thread
            and call.site
            and thread in stacks
            and thread not in streams.ending_block
            and all(
                recorder.site_id(f) != call_stacks.site_of(call.site)
                for f in frames.outwards(stacks[thread])
            )
        ]
        # At the first poll, the stack may be older than the call.
        for call in self._left:
            if call in before and recorder.issuing.get(call.thread) is call:
                recorder.retract(call)

    def _infer_waits(self, stacks: dict[int, FrameType]) -> None:
        for thread in {*stacks, *self._inferred}:
            polled, polls = _polled.pop(thread, (None, 0))
            if thread in recorder.waiting or thread in in_group_change:
                self._inferred.pop(thread, None)
                continue
            call = _awaited_call(thread, stacks[thread]) if thread in stacks else None
            if call is None and polled is not None and polled.id in recorder.pending:
                call = polled
            if call is None and thread in stacks and _is_in_unmatched_wait(thread, stacks[thread]):
                call = recorder.unmatched_call()
            # The agent discounts an inferred wait while its thread computes. This one only spins.
            spins = call is polled and polls > _POLLS_OF_A_SPIN
            before, spun = self._inferred.pop(thread, (None, spins))
            if before is not None and (call is not before or spins != spun):
                recorder.end_inferred_wait(thread, spun)
            # It is recorded at each poll, in case the agent has lost the event.
            if call is not None:
                self._inferred[thread] = (call, spins)
                site = recorder.site_id(recorder.find_user(stacks.get(thread))[0])
                recorder.infer_wait(call, thread, site, spins, call.origin not in ddp.ORIGINS)

    def _list_threads(
        self, threads: dict[int, threading.Thread], stacks: dict[int, FrameType]
    ) -> None:
        # Oldest first, which is how the agent knows the main one.
        ids = [n for n in threads if n in stacks and not _is_harmless(stacks[n])]
        non_daemon = [n for n in ids if not threads[n].daemon and not _is_idle_executor(stacks[n])]
        listed = {"ids": ids, "non_daemon_ids": non_daemon}
        if listed != self._threads:
            self._threads = listed
            probe.note("threads", listed)

    def _check_ddp(self) -> None:
        call = recorder.waiting.get(ddp.state.thread)
        if call is not None and call is self._waited.get(ddp.state.thread):
            ddp.report_unreduced()
        self._waited = dict(recorder.waiting.items())

    def _tick(self, main: FrameType | None) -> bool:
        """Whether the agent wants a dump."""
        user, _ = recorder.find_user(main)
        # A loop that polls comes back to the same few stacks; real progress finds new ones.
        stack = hash(tuple((id(f.f_code), f.f_lineno) for f in frames.outwards(user)))
        if stack not in self._recent_stacks:
            self._recent_stacks.append(stack)
            self._progress += 1
        served, self._dumps = self._dumps, probe.tick(recorder.site_id(user), self._progress)
        return self._dumps != served


def _awaited_call(thread: int, frame: FrameType) -> recorder.Call | None:
    """The call that a thread waits for if it is idle, which only the agent can tell."""
    candidates = [call for call in recorder.pending.values() if call.thread == thread]
    # NCCL sets a communicator up inside its first call, and an unknown backend may block in any.
    issuing = recorder.issuing.get(thread)
    last_unpolled = issuing if issuing and not issuing.tracked else recorder.unpolled.get(thread)
    if not candidates and last_unpolled is None:
        return None
    innermost = next((f for f in frames.outwards(frame) if not frames.is_ours(f)), frame)
    file = innermost.f_code.co_filename
    in_torch = frames.torch_path(file).startswith(_WAITING_PATHS) or "torchinductor_" in file
    if not in_torch and thread not in _in_future:
        return None
    by_ddp = (call for call in candidates if call.origin in ddp.ORIGINS)
    return next(by_ddp, candidates[0] if candidates else last_unpolled)


def _is_in_unmatched_wait(thread: int, frame: FrameType) -> bool:
    """The functional collectives wait in C++, where the wrapper of Work.wait does not see it."""
    innermost = itertools.islice(frames.outwards(frame), _FRAMES_OF_AN_OPERATOR)
    return thread in recorder.waiting_unmatched or any(
        f.f_code.co_name == "wait_tensor" and frames.torch_path(f.f_code.co_filename)
        for f in innermost
    )


def _is_harmless(frame: FrameType) -> bool:
    return not any(map(frames.is_users, frames.outwards(frame))) and any(
        name in f.f_code.co_filename for f in frames.outwards(frame) for name in _HARMLESS_FILES
    )


def _is_idle_executor(frame: FrameType) -> bool:
    """A pool's thread that waits for work, or one that only manages a pool of processes."""
    waits = frame.f_code.co_name == "_worker" and frame.f_code.co_filename.endswith(_THREAD_POOL)
    return waits or any(
        f.f_code.co_filename.endswith(_PROCESS_POOL) for f in frames.outwards(frame)
    )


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


_thread: PollingThread | None = None


def is_running() -> bool:
    return _thread is not None and not _thread.stopped


def start() -> None:
    global _thread
    if not is_running():
        # The program may take the GIL for good before the first poll has ended.
        probe.tick(0, 0)
        _thread = PollingThread(_Watcher().poll, _PERIOD_S)


def catch_up() -> None:
    """For a rank's own thread, before groups go away."""
    counter.poll({})
    recorder.retire_all()
    release_gil()
