"""Time that hangdog adds to the start and exit of a command.

The wall time of the command under `hangdog run`, less that of the command alone in the same round.
hangdog is started as pip installs it, through a Python that then becomes the executable. The torch
job imports torch and forks two ranks, which meet, make one collective and leave.
"""

import subprocess
import sys
import time

import jobs
from harness import HANGDOG, PYTHON
from table import Figure, added, at_most, interleave

# What pip writes for the `hangdog` command, with the way to the package.
_ENTRY_POINT = f"""
import re, sys
sys.path.append({str(HANGDOG.parents[2])!r})
from hangdog.__main__ import main
sys.exit(main())
"""


def _milliseconds(command):
    began = time.monotonic()
    with jobs.running(command, stderr=subprocess.DEVNULL) as job:
        # With a timeout, this would poll.
        assert job.wait(timeout=None) == 0
        return (time.monotonic() - began) * 1000


def _row(name, command, rounds):
    runs = {
        "plain": lambda: _milliseconds(command),
        "watched": lambda: _milliseconds(
            [sys.executable, "-c", _ENTRY_POINT, "run", "--", *command]
        ),
    }
    interleave(1, **runs)
    results = interleave(rounds, **runs)
    figure = added(results["watched"], results["plain"], "ms")
    beside = f"no hangdog, {Figure(results['plain'], 'ms')}"
    return at_most(f"Start-up and exit added to {name}", figure, 100, beside)


def rows():
    yield _row("`true`", ["true"], 21)
    yield _row("`python -c pass`", [PYTHON, "-c", "pass"], 21)
    yield _row("a torch job", jobs.workload("short_job"), 21)
