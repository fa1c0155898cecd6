"""Runs commands under hangdog, and looks at what they do.

HANGDOG names the executable under test, and HANGDOG_TEST_PYTHON a Python that has torch.
"""

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HANGDOG = Path(os.environ.get("HANGDOG", ROOT / "build/python/hangdog/bin/hangdog")).absolute()
PYTHON = os.path.abspath(os.environ.get("HANGDOG_TEST_PYTHON", sys.executable))
# With this as LD_LIBRARY_PATH there is one GPU; tests/doubles/gpu_settings.h has the settings.
GPU_DOUBLES = Path(
    os.environ.get("HANGDOG_GPU_DOUBLES", HANGDOG.parent / "../../../tests/doubles/gpu")
).resolve()
# For LD_PRELOAD; tests/doubles/stand_in/README.md has its settings.
STAND_IN = GPU_DOUBLES / "libstand_in.so"
# Only a failing test waits this long.
TIMEOUT_S = 120
# For a test that waits for a warning.
SOON = ("--stall-after=2s", "--busy-after=3s")
# Lets a script import hangdog with no `hangdog run` around it.
WITH_PACKAGE = {"PYTHONPATH": str(HANGDOG.parents[2])}
# For a job that `hangdog attach` will read.
TRACEABLE = {"PYTHONPATH": str(ROOT / "tests/doubles/traceable")}


@functools.lru_cache
def torch_version():
    """As a pair of numbers, such as (2, 4)."""
    code = "import torch; print(torch.__version__)"
    version = subprocess.check_output([PYTHON, "-c", code], text=True)
    return tuple(int(part) for part in version.split(".")[:2])


@functools.lru_cache
def has_gpu():
    """Decides whether jobs on NCCL run on this machine's GPUs, or on the stand-in."""
    try:
        return subprocess.check_output(["nvidia-smi", "--list-gpus"]).startswith(b"GPU")
    except (OSError, subprocess.CalledProcessError):
        return False


def stand_in_settings(folder):
    """Four GPUs, whose communicators keep their files in `folder`."""
    return {"LD_LIBRARY_PATH": str(GPU_DOUBLES), "FAKE_GPUS": "4", "FAKE_NCCL_DIR": str(folder)}


def cuda_environment(folder):
    """What a build of torch for CUDA needs, to run on this machine."""
    if has_gpu():
        return {}
    assert STAND_IN.is_file(), f"there is no GPU, and no {STAND_IN}; run scripts/test"
    return {**stand_in_settings(folder), "LD_PRELOAD": str(STAND_IN)}


def wait_for(condition, what, timeout=TIMEOUT_S):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def free_port():
    """As that of toy.py, which needs torch."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        # In TIME_WAIT, the port goes only to a server that names it, and not to another job.
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return server.getsockname()[1]


def read_proc(pid, name):
    """A file in /proc/PID; empty if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def state_of(pid):
    """The letter that ps shows; empty if the process has gone."""
    return read_proc(pid, "stat").rpartition(b")")[2][1:2].decode()


def line_of(path, text):
    """The number of the only line in a file that holds `text`."""
    lines = Path(path).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def text_of(incident):
    return " ".join([incident["summary"], *incident["evidence"], *incident["advice"]])


def clean_environment():
    """This process's, less any of hangdog's settings but the way to py-spy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HANGDOG") or name == "HANGDOG_PY_SPY"
    }


class Job:
    """A command in a session of its own, with its output kept in files in `folder`."""

    def __init__(self, argv, folder, env=None, **popen_options):
        self.folder = folder
        self.reports = folder / "reports"
        # Marks all that comes of this command, whichever parent or session it moves to.
        name = uuid.uuid4().hex
        self._mark = f"E2E_JOB={name}".encode()
        self._logs = [folder / f"{name[:8]}.{stream}" for stream in ("stdout", "stderr")]
        with self._logs[0].open("w") as stdout, self._logs[1].open("w") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen(
                [str(word) for word in argv],
                cwd=folder,
                env={**clean_environment(), "E2E_JOB": name, **(env or {})},
                start_new_session=True,
                **{**streams, **popen_options},
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._logs[0].read_text(errors="replace")

    @property
    def stderr(self):
        return self._logs[1].read_text(errors="replace")

    def running(self):
        return self.process.poll() is None

    def wait(self, timeout=TIMEOUT_S):
        """Returns the exit status."""
        return self.process.wait(timeout)

    def wait_for(self, condition, what, timeout=TIMEOUT_S):
        """As the function wait_for, but fails at once when nothing is left to make it true."""

        def check():
            alive = self.running() or self.pids()
            value = condition()
            assert value or alive, f"the job ended with status {self.wait()} before {what}"
            return value

        return wait_for(check, what, timeout)

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.stdout or text in self.stderr, f"{text!r} was printed")

    def incidents(self):
        """The JSON files of the report folder, in order."""
        paths = sorted(self.reports.glob("incident-*.json"))
        return [json.loads(path.read_text()) for path in paths]

    def wait_for_incident(self, **fields):
        """Returns the first incident whose fields have these values."""

        def find():
            matches = (i for i in self.incidents() if all(i[k] == v for k, v in fields.items()))
            return next(matches, None)

        return self.wait_for(find, f"an incident with {fields}")

    def verdict(self, kind, culprits, at=None, after=None):
        """Waits for the first incident, and checks it. `at` is text on its line of train.py.

        Incidents of the kind `after` may come before it.
        """

        def find():
            return next((each for each in self.incidents() if each["kind"] != after), None)

        first = self.wait_for(find, "an incident was saved")
        assert (first["kind"], first["culprit_ranks"]) == (kind, culprits), first["summary"]
        if at:
            place, path = first["locations"][0], self.folder / "train.py"
            assert (Path(place["file"]).name, place["line"]) == (path.name, line_of(path, at))
        return first

    def assert_healthy(self, timeout=TIMEOUT_S, may_be_slow=False, ranks_may_remain=False):
        """With more ranks than cores, a job that runs for long is rightly told that it is slow."""
        assert self.wait(timeout) == 0
        assert self.incidents() == []
        allowed = ("slow: ", "slower: ") if may_be_slow else ()
        if ranks_may_remain:
            allowed += ("the command has exited, but ranks remain",)
        notices = self.stderr.split("hangdog: ")[1:]
        assert [notice for notice in notices if not notice.startswith(allowed)] == []

    def pids(self):
        """The live processes that have come of this command, hangdog's own included."""
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if self._mark in read_proc(pid, "environ").split(b"\0")]

    def agent_pid(self):
        def find():
            commands = {pid: read_proc(pid, "cmdline").split(b"\0") for pid in self.pids()}
            return next((pid for pid, argv in commands.items() if argv[1:2] == [b"agent"]), None)

        return self.wait_for(find, "the agent started")

    def assert_nothing_left(self):
        self.wait()
        # Helpers such as Python's resource tracker end by themselves, a moment later.
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.pids(), "the last process to end", timeout=10)
        assert {pid: read_proc(pid, "cmdline") for pid in self.pids()} == {}

    def stop(self):
        """Ends the job as a user would, and returns its exit status."""
        self.process.terminate()
        wait_for(lambda: not self.running() or "goes on watching" in self.stderr, "the job to stop")
        # For the ranks that a launcher has died without ending.
        self.process.terminate()
        self.assert_nothing_left()
        return self.wait()

    def close(self):
        if self.running():
            # This lets hangdog remove its run folder.
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(timeout=2)
        self.process.kill()
        while pids := self.pids():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.wait()
