"""Importing torch for CUDA takes seconds, so the tests of a file share a launch."""

import textwrap
from pathlib import Path

import pytest

from harness import HANGDOG, PYTHON, Job, cuda_environment, has_gpu, line_of

HERE = Path(__file__).parent
# A script keeps up what it is to show for HOLD seconds, which is past any proof and these warnings.
FLAGS = ("--stall-after=4s", "--busy-after=5s")
PREAMBLE = """\
import datetime, os, threading, time, torch, torch.distributed as dist
from nccl_toy import *
HOLD = 7
def held(calls):
    "Makes the calls once to connect, and again behind a kernel that keeps them unfinished."
    for seconds in (0, HOLD):
        keep_gpu_busy(seconds)
        calls()
        torch.cuda.synchronize()
"""


class Training:
    """One script of a shared launch, which has ended."""

    def __init__(self, job, folder):
        status = folder / "status"
        job.wait_for(lambda: status.exists() and status.read_text(), "the script ended")
        self.status = int(status.read_text())
        self.output = (folder / "output").read_text()
        self._job = job
        self._script = folder / "train.py"
        self._pids = set(map(int, (folder / "pids").read_text().split()))

    @property
    def incidents(self):
        def is_ours(incident):
            shown = {process["pid"] for process in incident["processes"]}
            return shown & self._pids or not shown

        def was_slow_to_set_up(incident):
            """On a GPU that dozens of ranks share, that takes longer than FLAGS allow."""
            in_set_up = incident["kind"] == "rendezvous" or (
                incident["kind"] == "collective_stalled" and "set-up" in incident["summary"]
            )
            return has_gpu() and in_set_up and incident["recovered"]

        return [
            each for each in self._job.incidents() if is_ours(each) and not was_slow_to_set_up(each)
        ]

    def assert_finished(self, may_warn=()):
        """It ran to its end, with at most warnings of these kinds."""
        unexpected = [
            (each["severity"], each["kind"], each["summary"])
            for each in self.incidents
            if each["severity"] != "warning" or each["kind"] not in may_warn
        ]
        assert (unexpected, self.status) == ([], 0)

    def _verdict(self, severity, kind, culprits, at):
        first = self._job.wait_for(lambda: self.incidents, "an incident was saved")[0]
        found = (first["severity"], first["kind"], first["culprit_ranks"])
        assert found == (severity, kind, culprits), first["summary"]
        if at:
            place = first["locations"][0]
            assert (place["file"], place["line"]) == (str(self._script), line_of(self._script, at))
        return first

    def warning(self, kind, culprits, at=None):
        """Checks that it finished, and its first warning. `at` is text on that one's line."""
        self.assert_finished(may_warn=[kind])
        return self._verdict("warning", kind, culprits, at)

    def fatal(self, kind, culprits, at=None):
        """Checks that it failed, and its only incident."""
        incident = self._verdict("fatal", kind, culprits, at)
        assert (self.status, len(self.incidents)) == (1, 1)
        return incident

    def ended(self, kind, culprits, at=None):
        """As `fatal`, for ranks that would never have ended by themselves."""
        incident = self.fatal(kind, culprits, at)
        # Between ranks that share a GPU, NCCL's sockets can raise an error first.
        assert has_gpu() or "terminated with signal SIGKILL" in self.output
        return incident


@pytest.fixture(scope="module")
def shared_launch(request, tmp_path_factory):
    """Runs the scripts of all selected tests of a file, side by side under one `hangdog run`."""
    folder = tmp_path_factory.mktemp("launch")
    names = []
    for test in request.session.items:
        if test.path == request.path and (marker := test.get_closest_marker("script")):
            source = textwrap.dedent(marker.args[0])
            if hasattr(test, "callspec"):
                source = source.format(**test.callspec.params)
            (folder / test.name).mkdir()
            (folder / test.name / "train.py").write_text(PREAMBLE + source)
            names.append(test.name)
    watch = [HANGDOG, "run", "--report-dir=reports", *FLAGS, "--"]
    env = {**cuda_environment(folder), "PYTHONPATH": str(HERE.parent)}
    job = Job([*watch, PYTHON, HERE / "side_by_side.py", *names], folder, env)
    yield job
    job.close()


@pytest.fixture
def training(request, shared_launch):
    """For a test marked script(source). Its parameters fill in the source's {fields}."""
    folder = shared_launch.folder / request.node.name
    try:
        return Training(shared_launch, folder)
    finally:
        # pytest shows this if the test has failed.
        output = "".join(path.read_text() for path in folder.glob("output"))
        print(f"{output}--- hangdog, on all scripts\n{shared_launch.stderr}")
