"""Speed and peak memory of `hangdog explain` on large logs.

Each made-up log is piped in three times, 200 MB at a time. Speed is bytes over hangdog's own CPU
time, user and system, which a busy machine disturbs least.
"""

import functools
import json
import os
import re
import subprocess

from harness import HANGDOG, read_proc
from log_forms import docker_compose, line_breaks_became_spaces, plain, utf16_from_powershell
from sample_logs import SAMPLES, Sample
from table import Figure, Row, interleave

FAILURE = SAMPLES["more_ranks_than_gpus"]
STEP = "[2025-03-02 10:15:07] epoch {0} step {1}: loss {2:.4f}, lr 0.0003, 812 images/s\n"
SKIPPED = "WARNING: step {1}: CUDA out of memory. Tried to allocate 2.00 GiB; skipping batch\n"
BAR = "\rEpoch {0}:  40%|████      | {1}/2000 [00:41<01:02, 19.3it/s, loss={2:.3f}]"


def training(line):
    return Sample([line.format(step // 100, step, 1 / step) for step in range(1, 2000)], [])


# What fills each log, and the form of it all. The failure comes last.
LOGS = {
    "training steps": (training(STEP), plain),
    "steps on one line": (training(STEP), line_breaks_became_spaces),
    "progress bars": (training(BAR), plain),
    "steps with compose prefixes": (training(STEP), docker_compose),
    "steps in UTF-16": (training(STEP), utf16_from_powershell),
    "out-of-memory warnings": (training(SKIPPED), plain),
    "tracebacks": (Sample(FAILURE.outputs * 20, []), plain),
}


def as_bytes(log):
    return log.encode() if isinstance(log, str) else log


def measure(filler, form, size):
    """Gives megabytes a second, and the peak of resident memory in megabytes."""
    chunk = as_bytes(form(filler))
    repeats = size // len(chunk) + 1
    command = [HANGDOG, "explain", "--json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(repeats):
            process.stdin.write(chunk)
        process.stdin.write(as_bytes(form(FAILURE)))
        # The peak that wait4 gives would include this script's memory, from before the exec.
        peak_kb = int(re.search(rb"VmHWM:\s*(\d+)", read_proc(process.pid, "status"))[1])
        process.stdin.close()
        incidents = json.load(process.stdout)["incidents"]
        usage = os.wait4(process.pid, 0)[2]
    fatal = [incident["kind"] for incident in incidents if incident["severity"] == "fatal"]
    assert fatal == [cause.kind for cause in FAILURE.causes]
    return repeats * len(chunk) / 1e6 / (usage.ru_utime + usage.ru_stime), peak_kb * 1024 / 1e6


def rows():
    runs = {name: functools.partial(measure, *log, 200 * 10**6) for name, log in LOGS.items()}
    for name, results in interleave(3, **runs).items():
        speeds, peaks = zip(*results)
        measure_name = f"`explain` on a log of {name}, in {max(peaks):.0f} MB of memory"
        yield Row(measure_name, Figure(speeds, "MB/s"))
