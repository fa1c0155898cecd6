"""`hangdog.expect`: declares a long wait ahead of time."""

from __future__ import annotations

import contextlib
import datetime
import re
import sys
import time
from typing import Iterator, Union

Duration = Union[str, float, datetime.timedelta]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "": 1}
_PART = r"(\d+\.?\d*|\.\d+)\s*(ms|s|min|m|h|$)\s*"

# Label, allowed seconds and start of each open block.
_open: list[tuple[str, float, float]] = []


def to_seconds(duration: Duration) -> float:
    if isinstance(duration, datetime.timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str) and re.fullmatch(f"({_PART})+", duration.strip()):
        parts = re.findall(_PART, duration.strip())
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    else:
        seconds = duration if isinstance(duration, (int, float)) else 0
    if not 0 < seconds < float("inf"):
        raise ValueError(f"{duration!r} is not a duration: write it like '90s', '20m' or '1h30m'")
    return seconds


@contextlib.contextmanager
def expect(label: str, duration: Duration) -> Iterator[None]:
    """Says that this block may keep other ranks waiting, or wait itself, for up to `duration`.

    hangdog gives no warning within that time; proof of a hang is still acted on. In a job that is
    not watched this does nothing.

        with hangdog.expect("checkpoint", "20m"):
            save_checkpoint(model)
    """
    block = (str(label), to_seconds(duration), time.monotonic())
    _open.append(block)
    _note_expectation()
    try:
        yield
    finally:
        _open.remove(block)
        _note_expectation()


def _note_expectation() -> None:
    probe = sys.modules.get("hangdog._adapter.probe")
    if probe is None:
        return
    expectation = {}
    if _open:
        label, allowed, start = max(_open, key=lambda block: block[1] + block[2])
        elapsed = time.monotonic() - start
        expectation = {"label": label, "allowed_seconds": allowed, "elapsed_seconds": elapsed}
    try:
        probe.note("expectation", expectation)
    except OSError as error:
        probe.report_failure(error)
