"""`hangdog attach` on jobs that are healthy, watched, or not the user's. It must only read."""

import json
import signal

import pytest

from attaching import attach, await_ranks, verdict_on
from harness import HANGDOG, PYTHON, SOON, read_proc, state_of, wait_for

TRAINS_UNTIL_TOLD = """
    def worker(rank):
        model = ddp_model()
        say("ready")
        stop = torch.zeros(1)
        while not stop:
            {pause}
            model(torch.ones(8)).sum().backward()
            dist.all_reduce(stop.fill_(os.path.exists("stop")))
    launch(worker)
"""
STUCK = """
    def worker(rank):
        dist.barrier()
        say("ready")
        threading.Event().wait() if rank else dist.barrier(async_op=True).wait()
    launch(worker)
"""


@pytest.mark.parametrize("pause", ["pass", "time.sleep(4 * rank)"])
def test_a_healthy_job_is_making_progress(unwatched, torch_script, tmp_path, pause):
    job = unwatched(torch_script(TRAINS_UNTIL_TOLD.format(pause=pause)))
    await_ranks(job, 2)
    shown = attach(tmp_path, job.pid)
    assert shown.stdout.startswith("hangdog: the job is making progress\n"), shown.stdout
    assert shown.returncode == 0
    assert not (tmp_path / "hangdog-reports").exists()
    (tmp_path / "stop").touch()
    assert (job.wait(), job.stderr) == (0, "")


def test_a_sleep_that_ends_soon_is_no_hang(unwatched, torch_script, tmp_path):
    job = unwatched(torch_script(TRAINS_UNTIL_TOLD.format(pause="time.sleep(13 * rank)")))
    await_ranks(job, 2)
    assert json.loads(attach(tmp_path, "--json", job.pid).stdout) == {"incidents": []}


def test_the_trainings_of_a_sweep_are_listed(unwatched, torch_script, tmp_path):
    source = """
        def worker(rank, store):
            dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
            say("ready")
            threading.Event().wait()
        for name in "ab":
            store = "file://" + os.path.abspath(name)
            torch.multiprocessing.start_processes(worker, (store,), 2, False, start_method="fork")
        threading.Event().wait()
    """
    job = unwatched(torch_script(source))
    await_ranks(job, 4)
    shown = attach(tmp_path, job.pid)
    assert (shown.returncode, "found 2 jobs" in shown.stderr) == (1, True)


def test_several_jobs_are_listed(unwatched, script, tmp_path):
    path = script("import time, torch; print('ready', flush=True); time.sleep(600)")
    jobs = [unwatched(path, "--api-key", "a1b2c3d4e5") for _ in range(2)]
    for job in jobs:
        await_ranks(job, 1)
    shown = attach(tmp_path)
    assert shown.returncode == 1
    assert all(f"hangdog attach {job.pid} " in shown.stderr for job in jobs)
    assert "a1b2c3d4e5" not in shown.stderr


def test_a_watched_job_shows_its_own_verdict(train):
    job = train(STUCK, flags=SOON)
    own = job.wait_for_incident(kind="rank_stuck", recovered=False)
    shown = attach(job.folder, "--json", job.pid)
    assert json.loads(shown.stdout)["incidents"][0]["summary"] == own["summary"]


def test_nothing_stays_stopped_when_it_is_killed(start, unwatched, torch_script):
    job = unwatched(torch_script(STUCK))
    await_ranks(job, 2)
    ranks = job.pids()

    def is_traced():
        return any(b"TracerPid:\t0" not in read_proc(pid, "status") for pid in ranks)

    attaching = start(HANGDOG, "attach", job.pid)
    # A thread is paused for well under a millisecond, so this seldom comes in the middle.
    while attaching.running() and not is_traced():
        pass
    attaching.process.send_signal(signal.SIGKILL)
    attaching.wait()
    wait_for(lambda: not attaching.pids() and not is_traced(), "its last process to end")
    assert {state_of(pid) for pid in ranks} <= {"S", "R"}
    verdict_on(job, "rank_stuck", [1])


@pytest.mark.parametrize(
    ("py_spy", "reason"),
    [
        ("kill -SEGV $$", "py-spy could not read the interpreter"),
        ("echo Unsupported version of Python >&2; exit 1", "py-spy is too old for this Python"),
    ],
    ids=["crashes", "too_old"],
)
def test_a_job_that_py_spy_cannot_read_gets_the_reason(
    start, unwatched, script, torch_script, py_spy, reason
):
    job = unwatched(torch_script(STUCK))
    await_ranks(job, 2)
    broken = script(f"#!/bin/sh\n{py_spy}\n", name="py-spy")
    broken.chmod(0o755)
    failed = start(HANGDOG, "attach", job.pid, env={"HANGDOG_PY_SPY": str(broken)})
    assert (failed.wait(), failed.stdout) == (1, "")
    words = " ".join(failed.stderr.split())
    assert words.startswith(f"hangdog: cannot read any of the job's stacks, because {reason}")


@pytest.mark.privileged
def test_another_users_job_gets_the_command_that_works(start, unwatched, torch_script, machine):
    job = unwatched(torch_script(STUCK))
    await_ranks(job, 2)
    machine.drop_privileges()
    refused = machine.start(HANGDOG, "attach", job.pid)
    assert refused.wait() == 1
    assert "because it belongs to another user" in refused.stderr
    assert f"{HANGDOG} attach {job.pid}\n" in refused.stderr
    assert refused.stderr.count("idle for") >= 2


@pytest.mark.privileged
def test_the_only_job_of_a_machine_is_found(start, torch_script):
    torch_script(STUCK)
    program = (
        '"$1" train.py >log & until [ "$(grep -c ready log)" = 2 ]; do sleep 1; done; "$2" attach'
    )
    alone = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    session = start(*alone, "sh", "-c", program, "sh", PYTHON, HANGDOG)
    assert session.wait() == 0
    assert "most likely, rank 1 is idle while rank 0 has waited" in session.stdout
