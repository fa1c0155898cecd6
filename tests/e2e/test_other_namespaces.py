"""Ranks whose pids are not the agent's, or that are not below `hangdog run`."""

from pathlib import Path

import pytest

from harness import HANGDOG, PYTHON, state_of

UNSHARE = ("unshare", "--map-root-user", "--pid", "--fork")
UNSEEN = "part of the job runs unwatched, since its processes cannot be seen from here"
# A rank that is forked joins within one look of the agent's.
ONE_RANK = """
    rank = int(sys.argv[1])
    if os.fork() == 0:
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        say("pid", os.getpid())
        for _ in range(2):
            time.sleep(2 * rank)
            dist.all_reduce(torch.ones(1))
        if sys.argv[2] == "hang":
            dist.barrier() if rank == 0 else dist.all_reduce(torch.ones(1))
        say("finished", rank)
        os._exit(0)
    sys.exit(os.wait()[1] != 0)
"""

pytestmark = pytest.mark.privileged


@pytest.fixture(autouse=True)
def no_stale_openmp_files():
    """A rank that is killed leaves one, named by its pid. The next to have that pid looks itself up
    in /proc, and aborts if that /proc is another namespace's."""
    for path in Path("/dev/shm").glob("__KMP_REGISTERED_LIB_?_0"):
        path.unlink(missing_ok=True)


def two_ranks(prefixes, outcome):
    commands = (f"{' '.join(prefixes[rank])} {PYTHON} train.py {rank} {outcome}" for rank in (0, 1))
    return "bash", "-c", " & ".join(commands) + "; wait"


def lend_variables(watch):
    """A run that only passes its variables on, as srun and Ray's client do."""
    program = "printenv HANGDOG_RUN_DIR PYTHONPATH; echo lent; until [ -e over ]; do sleep 1; done"
    job = watch("sh", "-c", program)
    job.wait_for_output("lent")
    return job, dict(zip(("HANGDOG_RUN_DIR", "PYTHONPATH"), job.stdout.splitlines()))


def test_a_healthy_rank_in_another_pid_namespace(watch, torch_script):
    torch_script(ONE_RANK)
    job = watch(*two_ranks([(), UNSHARE], "finish"))
    job.assert_healthy()
    assert job.stdout.count("finished") == 2


def test_two_ranks_with_one_pid_get_their_verdict_and_are_ended(watch, torch_script):
    torch_script(ONE_RANK)
    job = watch(*two_ranks([(*UNSHARE, "--mount-proc")] * 2, "hang"))
    incident = job.verdict("mismatch", [], at="dist.barrier")
    assert len(set(job.stdout.splitlines())) == 1
    assert len({process["pid"] for process in incident["processes"]}) == 2
    job.assert_nothing_left()


def test_a_launch_inside_a_namespace_learns_how_its_rank_died(watch, torch_script):
    source = """
        def worker(rank):
            dist.barrier()
            if rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            dist.all_reduce(torch.ones(1))
        launch(worker)
    """
    job = watch(*UNSHARE, PYTHON, torch_script(source))
    incident = job.wait_for_incident(culprit_ranks=[1])
    assert "SIGKILL" in incident["summary"]


def test_ranks_that_a_daemon_started_are_watched_but_never_signalled(watch, start, torch_script):
    torch_script(ONE_RANK)
    job, variables = lend_variables(watch)
    ranks = start(*two_ranks([(), ()], "hang"), env=variables)
    job.verdict("mismatch", [], at="dist.barrier")
    job.wait_for_output("are left running")
    (job.folder / "over").touch()
    job.wait()
    assert [state_of(line.split()[1]) for line in ranks.stdout.splitlines()] == ["S", "S"]


@pytest.mark.parametrize("own_proc", [["--mount-proc"], []], ids=["own /proc", "outer /proc"])
def test_ranks_that_cannot_be_seen_are_not_taken_for_dead(start, torch_script, own_proc):
    def watch(*command):
        return start(*UNSHARE, *own_proc, HANGDOG, "run", "--report-dir=reports", "--", *command)

    torch_script(ONE_RANK)
    job, variables = lend_variables(watch)
    ranks = start(*two_ranks([(), ()], "finish"), env=variables)
    assert ranks.wait() == 0
    assert ranks.stdout.count("finished") == 2
    (job.folder / "over").touch()
    assert job.wait() == 0
    assert job.incidents() == []
    assert job.stderr.count("hangdog: ") == job.stderr.count(UNSEEN) == 1
