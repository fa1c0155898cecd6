"""The folder of a `hangdog.spawn`, by the rules of client/supervisor/run_folder.h."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Callable

from ._adapter import probe
from ._system import Descriptor

_MIN_SHARED_MEMORY = 1 << 30
# client/platform/internal.h says what it is for.
_OWNER_FILE = ".owner"


if sys.platform == "win32":

    def _parents() -> list[str]:
        return [tempfile.gettempdir()]

    def _lock(file: Path) -> Callable[[], object]:
        system = ctypes.WinDLL("kernel32", use_last_error=True)
        system.CreateFileW.restype = ctypes.c_ssize_t
        write, share_read, create_new = 0x40000000, 1, 1
        handle = system.CreateFileW(str(file), write, share_read, None, create_new, 0, None)
        if handle == -1:
            raise ctypes.WinError(ctypes.get_last_error())
        return lambda: system.CloseHandle(ctypes.c_void_p(handle))

else:
    import fcntl

    def _is_in_memory(folder: str) -> bool:
        # Room for a struct statfs, whose first word is the type.
        figures = (ctypes.c_long * 32)()
        tmpfs, ramfs = 0x01021994, 0x858458F6
        ctypes.CDLL(None).statfs(os.fsencode(folder), figures)
        return figures[0] in (tmpfs, ramfs)

    def _parents() -> list[str]:
        shared = "/dev/shm"
        parents = [os.environ.get("TMPDIR", ""), "/tmp", shared]
        with contextlib.suppress(OSError):
            if shutil.disk_usage(shared).free >= _MIN_SHARED_MEMORY:
                parents.insert(0, shared)
        return [os.path.abspath(parent) for parent in parents if _is_in_memory(parent)]

    def _lock(file: Path) -> Callable[[], object]:
        """The file gets its name last, so that no sweep finds it unlocked."""
        number, draft = tempfile.mkstemp(dir=file.parent)
        descriptor = Descriptor(number)
        try:
            fcntl.flock(number, fcntl.LOCK_EX)
            os.rename(draft, file)
        except OSError:
            descriptor.close()
            raise
        return descriptor.close


class RunFolder:
    """If this process is killed, the next run removes it."""

    def __init__(self) -> None:
        failures = []
        for parent in _parents():
            try:
                self._make(parent)
                return
            except OSError as error:
                failures.append(error)
        raise failures[0] if failures else OSError("neither /dev/shm nor TMPDIR is a tmpfs")

    def _make(self, parent: str) -> None:
        self.path = tempfile.mkdtemp(prefix="hangdog-", dir=parent)
        try:
            Path(self.path, probe.NOTICE_PENDING_FILE).touch()
            self._release = _lock(Path(self.path, _OWNER_FILE))
        except OSError:
            shutil.rmtree(self.path, ignore_errors=True)
            raise

    def remove(self) -> None:
        self._release()
        shutil.rmtree(self.path, ignore_errors=True)
