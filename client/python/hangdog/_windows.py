"""What stands in for exec on Windows, which has none."""

from __future__ import annotations

import ctypes
import signal
import subprocess
import sys

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_SILENT_BREAKAWAY_OK = 0x1000
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_TERMINATE_AND_SET_QUOTA = 0x0101


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("rest", ctypes.c_uint64 * 15),
    )


def _tie_to_this_process(pid: int) -> None:
    """Has Windows end that process when this one ends. If it will not, the job still runs."""
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
    # The job's handle stays open until this process ends.
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    process = ctypes.c_void_p(kernel.OpenProcess(_PROCESS_TERMINATE_AND_SET_QUOTA, False, pid))
    # What becomes of its children is for the executable to decide.
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE | _SILENT_BREAKAWAY_OK)
    kernel.SetInformationJobObject(
        job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    )
    kernel.AssignProcessToJobObject(job, process)
    kernel.CloseHandle(process)


def run_in_place(command: list[str]) -> int:
    """Runs a program as if this process had become it, and returns the status to exit with."""
    # The console sends these to the program too.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, signal.SIG_IGN)
    child = subprocess.Popen(command, close_fds=False)
    _tie_to_this_process(child.pid)
    # sys.exit takes a signed number.
    return ctypes.c_int32(child.wait()).value
