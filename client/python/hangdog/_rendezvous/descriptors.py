"""A program may close every descriptor, as a daemon does, and then reuse their numbers."""

from __future__ import annotations

import os


class Descriptor:
    """Tells whether a number still stands for the file that it stood for at first."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._file = os.fstat(number)

    def is_own(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.number), self._file)
        except OSError:
            return False
