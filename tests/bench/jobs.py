"""Starts the scripts in workloads/, and measures their processes."""

import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HANGDOG, PYTHON, ROOT, Job, read_proc

WORKLOADS = Path(__file__).with_name("workloads")
# The workloads use toy.py. A bare `import torch` would start a thread for each core.
_ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tests/e2e"), "OMP_NUM_THREADS": "1"}


def workload(name, *arguments, python=PYTHON):
    return [python, WORKLOADS / f"{name}.py", *arguments]


def watched(command, *flags):
    return [HANGDOG, "run", "--report-dir=reports", *flags, "--", *command]


@contextlib.contextmanager
def running(command, env=None, **popen_options):
    """Gives a harness.Job in a folder of its own, and leaves nothing of either."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(command, Path(folder), {**_ENVIRONMENT, **(env or {})}, **popen_options)
        try:
            yield job
        except Exception as error:
            raise RuntimeError(f"{command} failed, having written:\n{job.stderr}") from error
        finally:
            job.close()


class Player:
    """A job whose ranks each take a turn for a byte of input, after which one prints JSON."""

    def __init__(self, job, ranks):
        self.job, self._ranks = job, ranks

    def take_turn(self):
        self.job.process.stdin.write(b"t" * self._ranks)
        return json.loads(self.job.process.stdout.readline())


@contextlib.contextmanager
def playing(command, ranks=1, env=None):
    """Gives a Player. The job must end in good health, with nothing left unwatched."""
    with running(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        yield Player(job, ranks)
        job.process.stdin.close()
        job.assert_healthy(may_be_slow=True)


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


@contextlib.contextmanager
def resumed(pids):
    """For processes that are stopped before and after. The last to go on is the first to stop."""
    send(pids, signal.SIGCONT)
    try:
        yield
    finally:
        send(reversed(pids), signal.SIGSTOP)


def own_pids(job):
    """The supervisor, and the agent with its coordinator."""
    return [job.pid, job.agent_pid()]


def cpu_seconds(pids):
    """Of all their threads, past and present."""
    total, clock = 0.0, ctypes.c_int()
    for pid in pids:
        assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
        total += time.clock_gettime(clock.value)
    return total


def resident_megabytes(supervisor, agent):
    """They run one executable, so only the agent's pages of files count, with the rings."""

    def kilobytes(pid, field):
        return int(re.search(field + rb":\s*(\d+)", read_proc(pid, "status"))[1])

    return (kilobytes(supervisor, b"RssAnon") + kilobytes(agent, b"VmRSS")) * 1024 / 1e6
