"""The job is as it would be without hangdog.exe."""

import json
import os
import signal

import pytest

from jobs import PAUSED
from wine import PYTHON

TRAINING = """
    def worker(rank):
        model = ddp_model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        torch.manual_seed(rank)
        for batch in DataLoader(torch.randn(40, 8), batch_size=2, num_workers=rank):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        if rank == 0:
            say([p.tolist() for p in model.parameters()])
"""
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def wait_until_paused(job):
    job.wait_for(lambda: job.stdout.count("waiting") == 2, "both ranks had joined")


@pytest.mark.every_torch
def test_a_healthy_training_gives_the_same_weights(start, watch, torch_script):
    path = torch_script(TRAINING)
    plain = start(PYTHON, path)
    assert plain.wait() == 0
    watched = watch(PYTHON, path)
    watched.assert_healthy()
    assert watched.stdout == plain.stdout
    watched.assert_nothing_left()


def test_no_rank_outlives_a_killed_supervisor(train):
    job = train(PAUSED)
    wait_until_paused(job)
    assert len(job.pids_with("--multiprocessing-fork")) == 2
    (supervisor,) = job.pids_with("run")
    os.kill(supervisor, signal.SIGKILL)
    job.assert_nothing_left()


def test_training_outlives_a_killed_supervisor_that_only_observes(train):
    job = train(PAUSED, flags=["--observe-only"])
    wait_until_paused(job)
    (supervisor,) = job.pids_with("run")
    os.kill(supervisor, signal.SIGKILL)
    job.wait_for_output("no longer watched")
    (job.folder / "go").touch()
    job.wait_for(lambda: job.stdout.count("sum 2.0") == 2, "both ranks had finished")


def test_what_a_command_leaves_behind_is_neither_awaited_nor_ended(watch):
    leftover = "import time; time.sleep(600)"
    job = watch(
        PYTHON, "-c", f"import subprocess; subprocess.Popen([r'Z:{PYTHON}', '-c', {leftover!r}])"
    )
    assert job.wait() == 0
    assert len(job.pids_with(leftover)) == 1


def test_training_finishes_after_the_agent_is_killed(train):
    job = train(PAUSED)
    wait_until_paused(job)
    os.kill(job.agent_pid(), signal.SIGKILL)
    job.wait_for_output("no longer watched")
    (job.folder / "go").touch()
    assert job.wait() == 0
    assert (job.stdout.count("sum 2.0"), job.stderr.count("hangdog: ")) == (2, 1)
    job.assert_nothing_left()


def test_arguments_arrive_as_they_were_given(watch):
    words = ["", "a b", 'say "hi"', "C:\\a b\\", '\\"', "%PATH%", "a&b|c^", "*.py", "模型 é", "--"]
    job = watch(PYTHON, "-c", ECHO, *words)
    assert (job.wait(), json.loads(job.stdout)) == (0, words)


@pytest.mark.parametrize("name", ["start here.bat", "start here.cmd"])
def test_a_batch_file_gets_its_arguments_and_gives_its_status(watch, folder, name):
    (folder / "echo.py").write_text(ECHO)
    (folder / name).write_bytes(b'@"%PYTHON%" echo.py %*\r\n@exit /b 7\r\n')
    words = ["a b", "--gpus=2", "c&d"]
    job = watch(name, *words, env={"PYTHON": f"Z:{PYTHON}"})
    assert (job.wait(), json.loads(job.stdout)) == (7, words)


def test_a_missing_command(watch):
    job = watch("no-such-program")
    assert job.wait() == 127
    assert "no-such-program" in job.stderr
