"""The adapter's own threads, which end before a fork outside any group.

From Python 3.12 on, os.fork warns in a process that has threads, and without hangdog this one may
have none. The heartbeat comes back with the next note, and the others with the next step or group.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import threading
import time
from typing import Callable

from .._system import after_fork
from . import probe, recorder

_END_TIMEOUT_S = 2
_GIL_RELEASE_S = 0.02


class PollingThread:
    """Unlike a threading.Thread, it is not in the program's list of its own threads."""

    def __init__(self, poll: Callable[[], None], period_s: float) -> None:
        self.id = 0
        self.stopped = False
        # Held for each poll.
        self.polling = threading.Lock()
        self._started, self._asleep = threading.Lock(), threading.Lock()
        self._started.acquire()
        self._asleep.acquire()
        _thread.start_new_thread(self._run, (poll, period_s))
        _running.append(self)
        # A fork may follow at once, and needs the id.
        self._started.acquire(timeout=_END_TIMEOUT_S)

    def stop(self) -> int:
        """Gives the id of the thread, which takes a moment to end."""
        self.stopped = True
        self._asleep.release()
        return self.id

    def _run(self, poll: Callable[[], None], period_s: float) -> None:
        self.id = threading.get_native_id()
        self._started.release()
        try:
            while True:
                with self.polling:
                    if self.stopped:
                        return
                    poll()
                self._asleep.acquire(timeout=period_s * _jitter())
        except Exception as error:
            probe.report_failure(error)


def _jitter() -> float:
    """From 0.85 to 1.15, so that samples do not fall into step with the training's own loop."""
    return 0.85 + 0.3 * (time.perf_counter_ns() % 1009) / 1009


_running: list[PollingThread] = []


def _stop_all() -> list[int]:
    return [_running.pop().stop() for _ in range(len(_running))]


def release_gil() -> None:
    """A gloo thread needs the GIL to free a tensor that Python has seen, and some versions of torch
    hold the GIL while they join that thread."""
    time.sleep(_GIL_RELEASE_S)


@atexit.register
def _stop_before_exit() -> None:
    """A thread that is in a call of torch's as Python shuts down can abort the process."""
    running = list(_running)
    _stop_all()
    for thread in running:
        if thread.polling.acquire(timeout=_END_TIMEOUT_S):
            thread.polling.release()
    if running:
        release_gil()


def _await_end(thread: int) -> None:
    deadline = time.monotonic() + _END_TIMEOUT_S
    while thread and os.path.exists(f"/proc/self/task/{thread}") and time.monotonic() < deadline:
        time.sleep(0.001)


def _before_fork() -> None:
    if not recorder.groups and threading.active_count() == 1:
        for thread in _stop_all():
            _await_end(thread)
        # It is last, since a note from the others would start it again.
        _await_end(probe.pause_heartbeat())


def install() -> None:
    after_fork(_stop_all)
    if sys.version_info >= (3, 12) and sys.platform != "win32":
        os.register_at_fork(before=_before_fork)
