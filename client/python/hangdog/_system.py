"""Where the package is, and how its parts outlast forks and closed descriptors."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

ON_WINDOWS = os.name == "nt"
PACKAGE = os.path.dirname(os.path.abspath(__file__))
EXECUTABLE = os.path.join(PACKAGE, "bin", "hangdog.exe" if ON_WINDOWS else "hangdog")


def after_fork(*resets: Callable[[], object]) -> None:
    """Has each forked child call these, in order."""
    if hasattr(os, "register_at_fork"):
        for reset in resets:
            os.register_at_fork(after_in_child=reset)


class Descriptor:
    """One that the program may close behind our back, and whose number it may use again."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._identity = os.fstat(number)

    def is_own(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._number), self._identity)
        except OSError:
            return False

    def read(self) -> bytes:
        """Empty at the end, and once it has been closed."""
        with contextlib.suppress(OSError):
            return os.read(self._number, 4096) if self.is_own() else b""
        return b""

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            if self.is_own():
                os.write(self._number, data)

    def close(self) -> None:
        if self.is_own():
            os.close(self._number)
        self._number = -1
