"""Finds a relay, which speaks gRPC for this process: the agent's, or else one of its own."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
import time

from .._system import EXECUTABLE, Descriptor
from .pipes import Pipe

# The agent starts at the same time as the command.
_AGENT_START_S = 3
_RELAY_EXIT_S = 2

_lock = threading.RLock()
_own: subprocess.Popen[bytes] | None = None
# The relay ends when this is closed. A file object would close it even if the program already had.
_own_input: Descriptor | None = None
# After a fork this is the parent's, which serves for as long as the parent lives.
_own_name = ""


def connect() -> Pipe:
    """Raises OSError if no relay can be had."""
    with _lock:
        if name := _own_name or _agents_name():
            with contextlib.suppress(OSError):
                return Pipe(name)
        stop_own()
        _start_own()
        return Pipe(_own_name)


def _agents_name() -> str:
    folder = os.environ.get("HANGDOG_RUN_DIR", "")
    deadline = time.monotonic() + _AGENT_START_S
    while os.path.isdir(folder) and time.monotonic() < deadline:
        with contextlib.suppress(OSError), open(os.path.join(folder, "relay"), "rb") as file:
            if name := _decode(file.read()):
                return name
        time.sleep(0.02)
    return ""


def _decode(line: bytes) -> str:
    return os.fsdecode(line.rstrip(b"\r\n"))


def _start_own() -> None:
    global _own, _own_input, _own_name
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    # In a session of its own, it still serves a rank that handles a signal to its whole group.
    _own = subprocess.Popen(
        [EXECUTABLE, "relay"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
        creationflags=flags,
    )
    assert _own.stdin is not None and _own.stdout is not None
    with _own.stdin as pipe:
        _own_input = Descriptor(os.dup(pipe.fileno()))
    with _own.stdout as output:
        _own_name = _decode(output.readline())
    if not _own_name:
        raise OSError(f"{EXECUTABLE} relay exited with status {_own.wait()}")


def _close_own_input() -> None:
    global _own_input
    pipe, _own_input = _own_input, None
    if pipe is not None:
        pipe.close()


def stop_own() -> None:
    global _own, _own_name
    relay, _own, _own_name = _own, None, ""
    _close_own_input()
    if relay is not None:
        # A child that C code has forked may still hold the pipe.
        with contextlib.suppress(subprocess.TimeoutExpired):
            relay.wait(_RELAY_EXIT_S)


def reset_after_fork() -> None:
    global _lock, _own
    _lock = threading.RLock()
    _close_own_input()
    if _own is not None:
        _own.returncode = 0  # It is not this process's to reap.
    _own = None
