"""Stacks in a file, on a fatal signal and at the agent's request; see client/rank/traces.

Only signals that nobody handles are taken, since a runtime such as a JVM lives by its handlers.
"""

from __future__ import annotations

import atexit
import ctypes
import faulthandler
import os
import signal
import sys

from . import probe
from .patching import Steps, observe_in

assert sys.platform != "win32"

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)

_library = probe.load_library("hangdog_traces")
_library.hangdog_traces_handler.restype = ctypes.c_size_t
_handler = _library.hangdog_traces_handler

# Programs get the lowest free numbers, so this is seldom theirs.
_descriptor = min(os.sysconf("SC_OPEN_MAX"), 1 << 16) - 1
# By signal: the handler that was put there.
_adopted: dict[int, int] = {}
_for_fatal = 0


def _adopt(*, all_threads: bool) -> int:
    """Gives a spare signal that dumps the stacks, or 0."""
    for number in range(signal.SIGRTMAX - 3, signal.SIGRTMIN, -1):
        if not _handler(number):
            _library.hangdog_traces_save(number)
            faulthandler.register(number, _descriptor, all_threads=all_threads)
            _library.hangdog_traces_adopt(number)
            _adopted[number] = _handler(number)
            return number
    return 0


def _start() -> None:
    global _for_fatal
    _library.hangdog_traces_set_file(os.fsencode(probe.own_file("trace")), _descriptor)
    if not _adopted:
        probe.dump_signal = _adopt(all_threads=True)
        # At a crash the other threads run on, and to read their frames could crash again.
        _for_fatal = _adopt(all_threads=False)
    if _handler(probe.dump_signal) != _adopted.get(probe.dump_signal):
        probe.dump_signal = 0
    for number in _FATAL:
        if not _handler(number):
            _library.hangdog_traces_catch(number, _for_fatal)


def _stop() -> None:
    _library.hangdog_traces_set_file(b"", _descriptor)


def _release_lost_signals() -> None:
    """As it ends, Python would put the default action back over a later owner's handler."""
    for number, handler in _adopted.items():
        if _handler(number) != handler:
            _library.hangdog_traces_save(number)
            faulthandler.unregister(number)
            _library.hangdog_traces_restore(number)


def _set_worker_handlers() -> Steps:
    """torch's own, in a DataLoader worker, only end the process, and print no Python line."""
    before = {number: _handler(number) for number in _FATAL}
    yield
    for number, handler in before.items():
        if _handler(number) != handler:
            _library.hangdog_traces_catch(number, _for_fatal)


def install() -> None:
    _start()
    probe.on_open.append(_start)
    probe.on_close.append(_stop)
    atexit.register(_release_lost_signals)
    module = "torch.utils.data._utils.signal_handling"
    observe_in(module, "_set_worker_signal_handlers", _set_worker_handlers)
