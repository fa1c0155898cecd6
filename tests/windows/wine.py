"""Runs Windows programs under Wine, and looks at what they do.

HANGDOG_WINDOWS_BUILD names the folder that scripts/build-windows has made, and
HANGDOG_WINDOWS_PYTHON a python.exe that has torch. scripts/wine.sh sets Wine up.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path, PureWindowsPath

from harness import ROOT, Job, line_of, read_proc

BUILD = Path(os.environ.get("HANGDOG_WINDOWS_BUILD", ROOT / "build-windows")).absolute()
EXE = BUILD / "python/hangdog/bin/hangdog.exe"
PYTHON = Path(os.environ.get("HANGDOG_WINDOWS_PYTHON", "python.exe")).absolute()
# Only a failing test waits this long. Each process imports torch anew, and slowly under Wine.
TIMEOUT_S = 400


def windows_path(path):
    return str(PureWindowsPath("Z:", path))


# With this there is one GPU; tests/doubles/gpu_settings.h has the settings.
ONE_GPU = {"WINEPATH": windows_path(BUILD / "tests/doubles/gpu")}
# Lets a script import hangdog with no `hangdog run` around it.
WITH_PACKAGE = {"PYTHONPATH": windows_path(EXE.parents[2])}

_ENVIRONMENT = {
    # Torch needs Microsoft's C and C++ libraries, which come with Python, in place of Wine's own.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",
    # Intel's OpenMP would call GetNumaNodeProcessorMaskEx, which Wine 8 lacks.
    "KMP_AFFINITY": "disabled",
    "GLOO_SOCKET_IFNAME": "lo",
    "USE_LIBUV": "0",
    # Torch is installed with no bytecode, and would be compiled anew for each import.
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
    # On a busy machine, one rank can take much longer than another to import torch.
    "HANGDOG_STALL_AFTER": "2m",
    "HANGDOG_BUSY_AFTER": "2m",
    "HANGDOG_PY_SPY": windows_path(PYTHON.parent / "Scripts/py-spy.exe"),
}


class WineJob(Job):
    """A Windows command. Any Path among its words is given in Windows' form."""

    def __init__(self, argv, folder, env=None):
        words = [windows_path(word) if isinstance(word, Path) else word for word in argv]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__(["wine", *words], folder, {**_ENVIRONMENT, **(env or {})}, **pipes)
        # Python does not start under Wine if its output is one of Linux's files.
        self._copiers = []
        for pipe, log in zip((self.process.stdout, self.process.stderr), self._logs):
            with pipe, log.open("w") as file:
                self._copiers.append(subprocess.Popen(["cat"], stdin=pipe, stdout=file))

    def wait(self, timeout=TIMEOUT_S):
        """Returns the low byte of the exit code, once all output has come."""
        self.process.wait(timeout)
        for copier in self._copiers:
            # Wine's services share the output of the job that started them, and may hang at exit.
            with contextlib.suppress(subprocess.TimeoutExpired):
                copier.wait(min(timeout, 60))
        return self.process.returncode

    def wait_for(self, condition, what, timeout=TIMEOUT_S):
        return super().wait_for(condition, what, timeout)

    def verdict(self, kind, culprits, at=None):
        first = super().verdict(kind, culprits)
        if at:
            place, path = first["locations"][0], self.folder / "train.py"
            assert (place["file"], place["line"]) == (windows_path(path), line_of(path, at))
        return first

    def pids_with(self, word):
        """Linux's pids of the job's processes that have this argument."""
        return [p for p in self.pids() if word.encode() in read_proc(p, "cmdline").split(b"\0")]

    def close(self):
        while pids := self.pids():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.wait()
