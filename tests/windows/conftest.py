import os
import shutil
import textwrap

import pytest

pytest.register_assert_rewrite("harness", "wine")

from harness import ROOT  # noqa: E402
from wine import EXE, PYTHON, WineJob  # noqa: E402

_IMPORTS = (
    "import os, sys, time, torch, torch.distributed as dist; "
    "from torch.utils.data import DataLoader; from toy import *\n"
)


def pytest_sessionstart():
    if not (EXE.is_file() and PYTHON.is_file() and "WINEPREFIX" in os.environ):
        raise pytest.UsageError("run these tests with scripts/test windows")


@pytest.fixture
def folder(tmp_path):
    """Every job runs in a folder with a space and letters that no one code page holds."""
    path = tmp_path / "José's 模型"
    path.mkdir()
    return path


@pytest.fixture
def start(folder):
    """start(*argv, env=None) gives a WineJob, which ends with the test."""
    jobs = []

    def start_job(*argv, env=None):
        jobs.append(WineJob(argv, folder, env))
        return jobs[-1]

    yield start_job
    for job in jobs:
        # pytest shows this if the test has failed.
        print(f"--- {job.process.args}\n{job.stdout}--- stderr\n{job.stderr}")
        job.close()


@pytest.fixture
def watch(start):
    """watch(*command, flags=()) is `start` under `hangdog run`, with reports in Job.reports."""

    def watch_job(*command, flags=(), hangdog=EXE, env=None):
        return start(hangdog, "run", "--report-dir", "reports", *flags, "--", *command, env=env)

    return watch_job


@pytest.fixture
def torch_script(folder):
    """torch_script(source, main) writes train.py, which has torch and all of toy.py imported."""
    shutil.copy(ROOT / "tests/e2e/toy.py", folder)

    def write_script(source, main="launch(worker)"):
        guarded = textwrap.indent(textwrap.dedent(main), "    ")
        path = folder / "train.py"
        path.write_text(
            f"{_IMPORTS}{textwrap.dedent(source)}\nif __name__ == '__main__':\n{guarded}\n", "utf-8"
        )
        return path

    return write_script


@pytest.fixture
def train(watch, torch_script):
    """train(source, main, flags=()) watches a `torch_script`. By default it spawns two ranks."""
    return lambda *parts, **options: watch(PYTHON, torch_script(*parts), **options)
