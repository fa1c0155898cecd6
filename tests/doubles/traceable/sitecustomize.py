"""With this on PYTHONPATH, `hangdog attach` needs no root where ptrace_scope is 1, as on Ubuntu."""

import ctypes
import os

_PR_SET_PTRACER = 0x59616D61
_ANY = ctypes.c_ulong(-1)


def _allow_any_tracer():
    # It fails on a kernel without Yama, which needs no such call.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, _ANY)


_allow_any_tracer()
os.register_at_fork(after_in_child=_allow_any_tracer)
