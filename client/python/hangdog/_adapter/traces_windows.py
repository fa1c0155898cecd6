"""Has faulthandler write the stack of a crash to a file. Windows has no spare signals."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import signal
from typing import Any

from . import probe
from .patching import Steps, observe

# Programs get the lowest free numbers, so none of their files comes here if they close this one.
_DESCRIPTOR = 2047

_is_enabled = faulthandler.is_enabled
_enable = faulthandler.enable
_file: os.stat_result | None = None
_is_ours = False
_our_handlers: list[int] = []


def _handlers() -> list[int]:
    """Those of the C runtime; 0 is the default action."""
    ask = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    fatal = (signal.SIGSEGV, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
    return [ask(number) for number in fatal]


def _present_file() -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.fstat(_DESCRIPTOR)
    return None


def _start() -> None:
    global _file, _is_ours, _our_handlers
    if _is_enabled() or any(_handlers()) or _present_file():
        return
    opened = os.open(probe.own_file("trace"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        os.dup2(opened, _DESCRIPTOR, inheritable=False)
    finally:
        os.close(opened)
    _enable(_DESCRIPTOR, all_threads=False)
    _file, _is_ours, _our_handlers = _present_file(), True, _handlers()


def _stop() -> None:
    global _file, _is_ours
    # It would put the default action back over a later owner's handler.
    if _is_ours and _handlers() == _our_handlers:
        faulthandler.disable()
        _is_ours = False
    present = _present_file()
    if _file and present and os.path.samestat(_file, present):
        os.close(_DESCRIPTOR)
    _file = None


def _enabled_by_program(*_: Any, **__: Any) -> Steps:
    global _is_ours
    _is_ours = False
    yield


def _is_enabled_by_program() -> bool:
    """Stands in for faulthandler.is_enabled, which programs ask before they enable it."""
    return _is_enabled() and not _is_ours


def install() -> None:
    _start()
    probe.on_open.append(_start)
    probe.on_close.append(_stop)
    observe(faulthandler, "enable", _enabled_by_program)
    faulthandler.is_enabled = _is_enabled_by_program
