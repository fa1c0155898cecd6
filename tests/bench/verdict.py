"""Time from a fault to its verdict.

Four ranks train with DDP, and one then commits a fault. The time runs from that moment until the
incident's file is there, with the stacks in it, on the default flags. Each verdict is checked. The
provable faults are a mismatch, a deadlock, a crash and an early exit, three times each.
"""

import functools
import random
import time

import jobs
from harness import wait_for
from table import Figure, at_most, interleave

_STALL_AFTER_S = 10
_PROVABLE = {
    "mismatch": "mismatch",
    "deadlock": "deadlock",
    "crash": "rank_crashed",
    "early_exit": "rank_exited",
}


def _seconds_to_verdict(fault, kind):
    with jobs.running(jobs.watched(jobs.workload("faults", fault, random.uniform(0, 0.2)))) as job:
        # Unlike Job.wait_for, this takes next to no CPU from the job.
        wait_for((job.reports / "incident-001.json").exists, "the verdict")
        seconds = time.monotonic() - float(job.stdout.split()[0])
        incident = job.incidents()[0]
        assert incident["kind"] == kind and 1 in incident["culprit_ranks"], incident["summary"]
    return seconds


def rows():
    runs = {f: functools.partial(_seconds_to_verdict, f, kind) for f, kind in _PROVABLE.items()}
    results = interleave(3, **runs, idle=lambda: _seconds_to_verdict("idle", "rank_stuck"))
    idle = Figure(results.pop("idle"), "s")
    provable = Figure([seconds for each in results.values() for seconds in each], "s")
    yield at_most("Fault to verdict, provable faults", provable, 2, "torch's timeout, 1800 s")
    beside = f"--stall-after, {_STALL_AFTER_S} s"
    yield at_most("Fault to verdict, idle rank", idle, _STALL_AFTER_S + 1.5, beside)
