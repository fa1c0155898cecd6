"""The wheel, installed with pip in a venv, whose python.exe only starts the real one."""

import os
import shutil
import signal

import pytest

from harness import SOON, text_of
from jobs import MISMATCH, PAUSED, STUCK
from wine import BUILD, PYTHON, WineJob, windows_path

# The venv's py-spy must be found with no help.
AS_A_USER = {"HANGDOG_PY_SPY": ""}
# As torchrun and Lightning start their ranks, and end them.
BY_SUBPROCESS = """
    import subprocess
    if "RANK" in os.environ:
        sys.exit(join_and_run(int(os.environ["RANK"]), worker, 2, "env://"))
    choose_master()
    command = [sys.executable, __file__]
    ranks = [subprocess.Popen(command, env={**os.environ, "RANK": rank}) for rank in "01"]
    while all(rank.poll() is None for rank in ranks):
        time.sleep(0.1)
    for rank in ranks:
        rank.terminate()
    sys.exit(1)
"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The Scripts folder of a venv that has hangdog, py-spy and the base Python's torch."""
    folder = tmp_path_factory.mktemp("installed")
    venv = folder / "Zoë's venv"
    wheel = max(BUILD.glob("dist/hangdog-*-win_amd64.whl"), key=os.path.getmtime)
    for command in (
        [PYTHON, "-m", "venv", "--system-site-packages", venv],
        [venv / "Scripts/python.exe", "-m", "pip", "--isolated", "install", "--no-index", wheel],
    ):
        job = WineJob(command, folder)
        try:
            assert job.wait() == 0, job.stdout + job.stderr
        finally:
            job.close()
    for name in ("py-spy.exe", "bcryptprimitives.dll"):
        shutil.copy(PYTHON.parent / "Scripts" / name, venv / "Scripts")
    return venv / "Scripts"


@pytest.fixture
def train(watch, torch_script, scripts):
    def train_in_venv(*parts, flags=()):
        command = (scripts / "python.exe", torch_script(*parts))
        return watch(*command, flags=flags, hangdog=scripts / "hangdog.exe", env=AS_A_USER)

    return train_in_venv


def test_the_self_test_passes_in_an_activated_venv(start, scripts):
    env = {**AS_A_USER, "WINEPATH": windows_path(scripts)}
    job = start("cmd", "/c", "hangdog", "doctor", "--self-test", env=env)
    assert job.wait() == 0
    assert "the self-test passed" in job.stdout
    assert "The ranks wrote their own" not in job.stdout
    assert "Zoë's venv" in " ".join(job.stdout.split())


def test_the_whole_exit_code_comes_through(start, scripts, folder):
    (folder / "crash.py").write_text("import faulthandler; faulthandler._read_null()")
    (folder / "run.bat").write_bytes(b"@hangdog run -- python crash.py\r\n@echo %errorlevel%\r\n")
    job = start("cmd", "/c", "run.bat", env={"WINEPATH": windows_path(scripts)})
    job.wait()
    assert int(job.stdout) & 0xFFFFFFFF == 0xC0000005


def test_spawned_ranks(train):
    job = train(MISMATCH)
    assert job.wait() == 124
    job.verdict("mismatch", [], at="dist.barrier()")
    job.assert_nothing_left()


def test_a_stuck_rank_behind_the_redirector(train):
    job = train(STUCK, BY_SUBPROCESS, flags=SOON)
    incident = job.wait_for_incident(kind="rank_stuck", culprit_ranks=[1])
    assert incident["locations"][0]["function"] == "load_batch"
    assert {p["source"] for p in incident["processes"] if p["role"] == "rank"} == {"attached"}


def test_a_crash_behind_the_redirector_is_the_one_incident(train):
    source = """
        import faulthandler
        def worker(rank):
            dist.barrier()
            time.sleep(600) if rank == 0 else faulthandler._read_null()
    """
    job = train(source, BY_SUBPROCESS)
    assert job.wait() == 1
    assert "0xC0000005" in text_of(job.verdict("rank_crashed", [1], at="_read_null"))
    assert len(job.incidents()) == 1


def test_nothing_outlives_the_command_that_pip_made(train):
    job = train(PAUSED)
    job.wait_for(lambda: job.stdout.count("waiting") == 2, "both ranks had joined")
    os.kill(job.pid, signal.SIGKILL)
    job.assert_nothing_left()
