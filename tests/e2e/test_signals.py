"""A user's signal is passed on, and hangdog adds none of its own."""

import os
import signal
import time

import pytest

from harness import HANGDOG, PYTHON, SOON, WITH_PACKAGE, state_of

# The save takes longer than any grace that a launcher's leftovers might be given.
SAVES_WHEN_TOLD = """
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=0, world_size=1)
    told = []
    signal.signal(signal.SIGTERM, lambda *_: told.append(1))
    try:
        say("ready")
        while not told and not os.path.exists("finish"):
            dist.all_reduce(torch.ones(1))
            time.sleep(0.05)
    except KeyboardInterrupt:
        pass
    with open("partial", "wb", buffering=0) as file:
        for _ in range(70):
            file.write(bytes(100_000))
            time.sleep(0.1)
    os.rename("partial", "saved")
"""
BEHIND_A_SHELL = ["bash", "-c", '"$0" train.py; echo after', PYTHON]
LAUNCHER = "import subprocess, sys; subprocess.Popen([sys.executable, 'train.py']).wait()"


@pytest.mark.parametrize(
    ("command", "number", "flags"),
    [
        pytest.param(BEHIND_A_SHELL, signal.SIGTERM, (), id="shell", marks=pytest.mark.quick),
        pytest.param(BEHIND_A_SHELL, signal.SIGTERM, ["--observe-only"], id="observe_only"),
        pytest.param([PYTHON, "-c", LAUNCHER], signal.SIGINT, (), id="launcher"),
    ],
)
def test_a_rank_may_save_after_its_command_has_died(watch, torch_script, command, number, flags):
    torch_script(SAVES_WHEN_TOLD)
    job = watch(*command, flags=flags)
    job.wait_for_output("ready")
    os.killpg(job.pid, number)
    assert job.wait() == 128 + number
    assert (job.folder / "saved").stat().st_size == 7_000_000
    assert "ranks remain" in job.stderr
    assert job.incidents() == []


def test_ctrl_c_on_tail_leaves_a_job_under_nohup_running(watch, torch_script):
    torch_script(SAVES_WHEN_TOLD)
    job = watch("bash", "-c", 'touch out; nohup "$0" train.py >out 2>&1 & tail -f out', PYTHON)
    job.wait_for_output("ready")
    os.killpg(job.pid, signal.SIGINT)
    job.wait_for_output("goes on watching")
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait() == 130
    assert "no longer watched" in job.stderr
    (job.folder / "finish").touch()
    job.wait_for((job.folder / "saved").exists, "the rank had saved")


def test_a_rank_in_a_session_of_its_own_escapes_the_groups_signals(watch, torch_script):
    torch_script(SAVES_WHEN_TOLD)
    job = watch("bash", "-c", 'setsid "$0" train.py & wait', PYTHON)
    job.wait_for_output("ready")
    os.killpg(job.pid, signal.SIGHUP)
    job.wait_for_output("goes on watching")
    os.killpg(job.pid, signal.SIGHUP)
    assert job.wait() == 129
    (job.folder / "finish").touch()
    job.wait_for((job.folder / "saved").exists, "the rank had saved")


def test_a_signal_reaches_the_ranks_that_have_outlived_the_command(watch, torch_script):
    torch_script(SAVES_WHEN_TOLD)
    job = watch(*BEHIND_A_SHELL)
    job.wait_for_output("ready")
    # The shell dies of this one, and passes nothing on.
    job.process.terminate()
    job.wait_for_output("goes on watching")
    assert not (job.folder / "partial").exists()
    job.process.terminate()
    assert job.wait() == 143
    job.wait_for((job.folder / "saved").exists, "the rank had saved")


DEAF_RANKS = """
    def worker(rank):
        import ctypes
        ctypes.CDLL(None).prctl(1, 0)  # No signal at the launcher's death.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        say(os.getpid(), "ready")
        if rank == 1:
            while not os.path.exists("go"):
                time.sleep(0.5)
            dist.all_reduce(torch.ones(1))
        dist.barrier()
    launch(worker)
"""


def ranks_of(job):
    job.wait_for(lambda: job.stdout.count("ready") == 2, "both ranks had joined")
    return [int(line.split()[0]) for line in job.stdout.splitlines()]


@pytest.mark.parametrize("observe_only", [False, True])
def test_only_a_second_signal_ends_ranks_that_are_stuck(train, observe_only):
    job = train(DEAF_RANKS, flags=["--observe-only"] * observe_only)
    ranks = ranks_of(job)
    os.killpg(job.pid, signal.SIGTERM)
    (job.folder / "go").touch()
    job.wait_for_incident(kind="mismatch", severity="fatal")
    job.wait_for_output("ended nothing")
    time.sleep(1)
    assert all(state_of(pid) not in ("", "Z") for pid in ranks)
    job.process.terminate()
    assert job.wait() == 143
    if observe_only:
        assert set(ranks) <= set(job.pids())
    else:
        assert "ranks 0-1" in job.incidents()[0]["outcome"]
        job.assert_nothing_left()


def test_a_second_signal_ends_a_stall_that_was_warned_of(train):
    job = train(DEAF_RANKS.replace("time.sleep(0.5)", "time.sleep(600)"), flags=SOON)
    job.wait_for_incident(kind="rank_stuck")
    job.process.terminate()
    job.wait_for_output("goes on watching")
    job.process.terminate()
    assert job.wait() == 143
    job.assert_nothing_left()


def test_hangdog_spawn_ends_nothing_after_a_signal_that_its_caller_handles(start, torch_script):
    source = DEAF_RANKS.replace("    launch(worker)\n", "") + (
        "    import hangdog\n"
        "    signal.signal(signal.SIGTERM, lambda *_: None)\n"
        "    choose_master()\n"
        "    hangdog.spawn(join_and_run, (worker, 2, 'env://'), 2, start_method='fork')\n"
    )
    job = start(PYTHON, torch_script(source), env={**WITH_PACKAGE, "HANGDOG_REPORT_DIR": "reports"})
    ranks = ranks_of(job)
    os.killpg(job.pid, signal.SIGTERM)
    (job.folder / "go").touch()
    job.wait_for_output("ended nothing")
    assert set(ranks) <= set(job.pids())


def test_a_signal_that_the_caller_of_spawn_is_slow_to_exit_on_counts_once(start, torch_script):
    source = DEAF_RANKS.replace("    launch(worker)\n", "") + (
        "    import hangdog\n"
        "    def leave(*_):\n"
        "        while not os.path.exists('leave'):\n"
        "            time.sleep(0.1)\n"
        "        sys.exit(0)\n"
        "    signal.signal(signal.SIGTERM, leave)\n"
        "    choose_master()\n"
        "    try:\n"
        "        hangdog.spawn(join_and_run, (worker, 2, 'env://'), 2, start_method='fork')\n"
        "    finally:\n"
        "        say('returned')\n"
    )
    job = start(PYTHON, torch_script(source), env={**WITH_PACKAGE, "HANGDOG_REPORT_DIR": "reports"})
    ranks = ranks_of(job)
    os.killpg(job.pid, signal.SIGTERM)
    (job.folder / "go").touch()
    job.wait_for_output("ended nothing")
    (job.folder / "leave").touch()
    job.wait_for_output("returned")
    assert all(state_of(pid) not in ("", "Z") for pid in ranks)


def test_a_signal_that_comes_as_the_agent_of_spawn_starts_does_not_end_it(
    start, script, torch_script
):
    signalled = f"""
        #!{PYTHON} -SE
        import os, signal, sys
        os.kill(os.getpid(), signal.SIGTERM)
        os.execv("{HANGDOG}", sys.argv)
    """
    script(signalled, "agent").chmod(0o755)
    source = """
        import hangdog._watch
        hangdog._watch.EXECUTABLE = "./agent"
        def worker(rank):
            dist.barrier() if rank else dist.broadcast(torch.ones(1), 1)
        choose_master()
        hangdog.spawn(join_and_run, (worker, 2, "env://"), 2, start_method="fork")
    """
    job = start(PYTHON, torch_script(source), env={**WITH_PACKAGE, "HANGDOG_REPORT_DIR": "reports"})
    job.verdict("mismatch", [])
