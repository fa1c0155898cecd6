"""Ranks that keep others waiting, and how their stacks are got."""

import os
import signal
import subprocess

import pytest

from harness import HANGDOG, PYTHON, SOON, line_of, text_of

SLEEPER = """
    def worker(rank):
        dist.barrier()
        threading.Thread(target=time.sleep, args=(600,), name="logger", daemon=True).start()
        if rank == 1:
            time.sleep(600)
        dist.all_reduce(torch.ones(1))
    launch(worker)
"""
REGEX = """
    import re
    def worker(rank):
        if rank == 1:
            re.match(r"(a+)+$", "a" * 80 + "b")
        dist.barrier()
    launch(worker)
"""
FROZEN = """
    def worker(rank):
        work = dist.barrier(async_op=True) if rank == 1 else time.sleep(1)
        if rank == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        work.wait() if work else dist.barrier()
    launch(worker)
"""
NO_ATTACHING = {"HANGDOG_PY_SPY": "/bin/false"}


def stacks_of(incident, rank):
    (process,) = (p for p in incident["processes"] if (p["role"], p["rank"]) == ("rank", rank))
    return process


@pytest.mark.quick
@pytest.mark.parametrize(("env", "source"), [({}, "attached"), (NO_ATTACHING, "own_dump")])
def test_an_idle_rank(train, env, source):
    job = train(SLEEPER, flags=SOON, env=env)
    incident = job.verdict("rank_stuck", [1], at="    time.sleep(600)")
    assert (incident["severity"], "is idle" in incident["summary"]) == ("warning", True)
    stacks = stacks_of(incident, 1)
    assert stacks["source"] == source
    assert {"MainThread", "logger"} == {thread["name"] for thread in stacks["threads"]}
    assert job.stop() == 143


@pytest.mark.every_torch
@pytest.mark.parametrize(("env", "source"), [({}, "attached"), (NO_ATTACHING, "own_dump")])
def test_a_rank_that_holds_the_gil(train, env, source):
    job = train(REGEX, flags=SOON, env=env)
    incident = job.verdict("rank_stuck", [1], at="re.match")
    assert "GIL" in text_of(incident)
    assert stacks_of(incident, 1)["source"] == source
    assert any(frame["native"] for frame in stacks_of(incident, 1)["threads"][0]["frames"])


def test_a_stack_with_only_native_frames_is_not_called_the_ranks_own(train):
    job = train(FROZEN, flags=(*SOON, "--native-stacks"), env=NO_ATTACHING)
    stacks = stacks_of(job.wait_for_incident(kind="rank_frozen"), 1)
    assert all(frame["native"] for thread in stacks["threads"] for frame in thread["frames"])
    assert stacks["source"] == "attached"
    assert "only its C and C++ frames" in (job.reports / "incident-001.txt").read_text()


@pytest.mark.parametrize(("env", "source"), [({}, "attached"), (NO_ATTACHING, "last_call_site")])
def test_a_stopped_rank_recovers_when_it_is_continued(train, env, source):
    job = train(FROZEN, flags=SOON, env=env)
    incident = job.verdict("rank_frozen", [1])
    stacks = stacks_of(incident, 1)
    assert stacks["source"] == source
    assert f"kill -CONT {stacks['pid']}" in text_of(incident)
    os.kill(stacks["pid"], signal.SIGCONT)
    assert job.wait() == 0
    assert [incident["recovered"] for incident in job.incidents()] == [True]
    assert "hangdog: recovered" in job.stderr


def test_a_lock_and_its_holder_are_named(train):
    job = train(
        """
        import fcntl
        def worker(rank):
            lock = open("cache.lock", "w")
            if rank == 0:
                fcntl.flock(lock, fcntl.LOCK_EX)
            dist.barrier()
            if rank == 1:
                fcntl.flock(lock, fcntl.LOCK_SH)
            dist.barrier()
        launch(worker)
        """,
        flags=SOON,
    )
    text = text_of(job.verdict("rank_stuck", [1], at="LOCK_SH"))
    assert "cache.lock" in text
    assert "is rank 0" in text


@pytest.mark.every_torch
def test_the_verdict_points_into_a_stuck_loader_worker(train):
    job = train(
        """
        def collate(batch):
            if dist.get_rank() == 1:
                threading.Event().wait()
        def worker(rank):
            torch.multiprocessing.set_start_method("fork", force=True)
            list(DataLoader([1], num_workers=1, collate_fn=collate))
            dist.barrier()
        launch(worker)
        """,
        flags=SOON,
    )
    incident = job.verdict("rank_stuck", [1], at="Event().wait")
    assert [p["rank"] for p in incident["processes"] if p["role"] == "worker"] == [1]


def test_a_hang_at_exit(train):
    job = train(
        """
        def upload():
            threading.Event().wait()
        launch(lambda rank: rank == 1 and threading.Thread(target=upload).start())
        """,
        flags=SOON,
    )
    assert "did not exit" in job.verdict("rank_stuck", [1], at="Event().wait")["summary"]


def test_a_hang_in_destroy_process_group(train):
    job = train(
        """
        def worker(rank):
            if rank == 0:
                dist.all_reduce(torch.ones(1), async_op=True)
            else:
                time.sleep(600)
        launch(worker)
        """,
        flags=SOON,
    )
    assert "destroy_process_group" in job.verdict("rank_stuck", [1], at="time.sleep")["summary"]


def test_abort_after_ends_a_stall_with_no_proof(train):
    job = train(SLEEPER, flags=[*SOON, "--abort-after=4s"])
    assert job.wait() == 124
    job.assert_nothing_left()
    assert job.verdict("rank_stuck", [1])["severity"] == "fatal"
    assert len(job.incidents()) == 1


def test_a_rank_at_a_debugger_prompt_is_never_ended(train):
    job = train(
        """
        import pdb
        def worker(rank):
            if rank == 0:
                pdb.Pdb(stdin=open(prompt), stdout=sys.stdout).set_trace()
            dist.barrier()
        prompt = os.dup(0)
        launch(worker)
        """,
        flags=["--abort-after=2s"],
        stdin=subprocess.PIPE,
    )
    assert "in a debugger" in job.verdict("rank_stuck", [0])["summary"]
    job.process.communicate(b"continue\n")
    assert job.wait() == 0


def test_a_timeout_that_the_user_set_fires_and_the_late_rank_is_named(train):
    job = train("""
        from datetime import timedelta
        def worker(rank):
            group = dist.new_group(timeout=timedelta(seconds=3))
            if rank == 1:
                time.sleep(600)
            dist.all_reduce(torch.ones(1), group=group)
        launch(worker)
    """)
    assert job.wait() != 0
    assert "rank 0 timed out" in job.verdict("rank_stuck", [1], at="time.sleep")["summary"]


@pytest.mark.privileged
def test_cut_traffic_stalls_a_collective(start, torch_script):
    path = torch_script("""
        import subprocess
        def worker(rank):
            dist.barrier()
            if rank == 0:
                time.sleep(1)
                subprocess.run("ip link set lo down".split(), check=True)
                open("cut", "w").close()
            while not os.path.exists("cut"):
                time.sleep(0.05)
            dist.all_reduce(torch.ones(1000))
        launch(worker)
    """)
    job = start(
        *("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"),
        *(HANGDOG, "run", "--report-dir=reports", *SOON, "--", PYTHON, path),
    )
    incident = job.verdict("collective_stalled", [])
    assert incident["locations"][0]["line"] == line_of(path, "all_reduce")


@pytest.mark.parametrize("pause", ["time.sleep(0.05)", "pass"])
def test_a_rank_that_polls_its_call_is_waiting(train, pause):
    job = train(
        f"""
        def worker(rank):
            if rank == 1:
                threading.Event().wait()
            work = dist.barrier(async_op=True)
            while not work.is_completed():
                {pause}
        launch(worker)
        """,
        flags=SOON,
    )
    job.verdict("rank_stuck", [1], at="Event().wait")
