import itertools
import shutil
import signal
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "speed")

from coordinator import Coordinator  # noqa: E402
from harness import (  # noqa: E402
    HANGDOG,
    PYTHON,
    TRACEABLE,
    Job,
    cuda_environment,
    has_gpu,
    torch_version,
)
from machine import Machine  # noqa: E402

_IMPORTS = (
    "import os, signal, sys, threading, time, torch, torch.distributed as dist; "
    "from torch.utils.data import DataLoader; from toy import *\n"
)


def pytest_sessionstart():
    # Under nohup or in the background these are ignored, and every job would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if not HANGDOG.is_file():
        raise pytest.UsageError(f"there is no {HANGDOG}; run scripts/test, or set HANGDOG")


def _suits_this_torch(item):
    marker = item.get_closest_marker("torch_at_least")
    return not marker or torch_version() >= tuple(int(part) for part in marker.args[0].split("."))


def _suits_these_gpus(item):
    return not item.get_closest_marker("stand_in" if has_gpu() else "real_gpu")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "machine" in item.fixturenames:
            item.add_marker("privileged")
    # Now -m and -k choose, so that a suite with no use for torch does not import it.
    result = yield
    items[:] = filter(_suits_this_torch, filter(_suits_these_gpus, items))
    return result


@pytest.fixture
def start(tmp_path):
    """start(*argv, env=None, **popen_options) gives a Job, which ends with the test."""
    jobs = []

    def start_job(*argv, **options):
        jobs.append(Job(argv, tmp_path, **options))
        return jobs[-1]

    yield start_job
    for job in jobs:
        # pytest shows this if the test has failed.
        print(f"--- {job.process.args}\n{job.stdout}--- stderr\n{job.stderr}")
        job.close()


@pytest.fixture
def watch(start):
    """watch(*command, flags=()) is `start` under `hangdog run`, with reports in Job.reports."""

    def watch_job(*command, flags=(), hangdog=HANGDOG, **options):
        return start(hangdog, "run", "--report-dir", "reports", *flags, "--", *command, **options)

    return watch_job


@pytest.fixture
def unwatched(start):
    """unwatched(*arguments, env=None) starts Python, for `hangdog attach` to read."""
    return lambda *arguments, env=None: start(PYTHON, *arguments, env={**TRACEABLE, **(env or {})})


@pytest.fixture
def serve(start, tmp_path):
    """serve(*flags) gives a Coordinator that listens, and ends with the test."""
    numbers = itertools.count(1)
    return lambda *flags: Coordinator(start, tmp_path / f"state-{next(numbers)}", flags)


@pytest.fixture
def machine(start, tmp_path):
    return Machine(start, tmp_path)


@pytest.fixture
def script(tmp_path):
    """script(source) writes an indented block of Python to the jobs' folder, and gives its path."""

    def write_script(source, name="train.py"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return path

    return write_script


@pytest.fixture
def torch_script(script, tmp_path):
    """As `script`, with torch, the usual modules and all of toy.py imported."""
    shutil.copy(Path(__file__).with_name("toy.py"), tmp_path)
    return lambda source: script(_IMPORTS + textwrap.dedent(source))


@pytest.fixture
def train(watch, torch_script):
    """train(source, *arguments, flags=()) watches a `torch_script`, Job.folder/train.py."""
    return lambda source, *arguments, **options: watch(
        PYTHON, torch_script(source), *arguments, **options
    )


@pytest.fixture
def cuda_env(tmp_path):
    """For a job whose torch is built for CUDA. With no GPU, it gives the job the stand-in."""
    return cuda_environment(tmp_path)


@pytest.fixture
def nccl_script(torch_script, tmp_path):
    """As `torch_script`, with all of nccl_toy.py too. It needs `cuda_env`."""
    shutil.copy(Path(__file__).with_name("nccl_toy.py"), tmp_path)
    return lambda source: torch_script("from nccl_toy import *\n" + textwrap.dedent(source))


@pytest.fixture
def on_nccl(watch, nccl_script, cuda_env):
    """on_nccl(source, flags=(), env=None) watches an `nccl_script`."""
    return lambda source, flags=(), env=None: watch(
        PYTHON, nccl_script(source), flags=flags, env={**cuda_env, **(env or {})}
    )
