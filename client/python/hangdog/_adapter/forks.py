"""Ends hangdog's threads before a fork outside any group.

From Python 3.12 on, os.fork warns in a process that has threads, and without hangdog this one may
have none. The heartbeat comes back with the next note, and the others with the next group.
"""

from __future__ import annotations

import os
import sys
import threading
import time

from . import calls, probe, streams, watcher

_TIMEOUT_S = 2


def _end_threads() -> None:
    if calls.groups or threading.active_count() > 1:
        return
    # The heartbeat is last, since a note from the other two would start it again.
    for end in (watcher.end_thread, streams.end_thread, probe.pause_heartbeat):
        thread, deadline = end(), time.monotonic() + _TIMEOUT_S
        while (
            thread and os.path.exists(f"/proc/self/task/{thread}") and time.monotonic() < deadline
        ):
            time.sleep(0.001)


def install() -> None:
    if sys.version_info >= (3, 12) and sys.platform != "win32":
        os.register_at_fork(before=_end_threads)
