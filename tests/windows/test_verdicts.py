"""Faults of spawned ranks, on torch's own build for Windows."""

import pytest

from harness import SOON, text_of
from jobs import MISMATCH, STUCK
from wine import ONE_GPU, PYTHON, WITH_PACKAGE

NO_ATTACHING = {"HANGDOG_PY_SPY": "Z:\\missing\\py-spy.exe"}


def stacks_of(incident, rank):
    (process,) = (p for p in incident["processes"] if (p["role"], p["rank"]) == ("rank", rank))
    return process


def stuck_rank(job):
    """On a slow machine, a warning about the start may come and go first."""
    return job.wait_for_incident(kind="rank_stuck", culprit_ranks=[1], recovered=False)


@pytest.mark.parametrize(("env", "source"), [({}, "attached"), (NO_ATTACHING, "own_dump")])
def test_a_stuck_rank_is_named_with_its_stack(train, env, source):
    job = train(STUCK, flags=SOON, env=env)
    incident = stuck_rank(job)
    stacks = stacks_of(incident, 1)
    (main,) = (thread for thread in stacks["threads"] if thread["main"])
    users = [frame["function"] for frame in main["frames"] if frame["user_code"]]
    assert (stacks["source"], users) == (source, ["load_batch", "worker", "join_and_run"])
    assert incident["severity"] == "warning"
    job.wait_for_output("train.py:4 in load_batch")
    assert job.running()


@pytest.mark.parametrize("env", [{}, NO_ATTACHING])
def test_a_rank_that_holds_the_gil(train, env):
    job = train(
        """
        import re
        def worker(rank):
            dist.barrier()
            if rank == 1:
                time.sleep(1); re.match(r"(a+)+$", "a" * 80 + "b")
            dist.barrier()
        """,
        flags=SOON,
        env=env,
    )
    incident = stuck_rank(job)
    assert incident["locations"][0]["line"] == 7
    stacks = stacks_of(incident, 1)
    in_python = any(not frame["native"] for each in stacks["threads"] for frame in each["frames"])
    assert stacks["source"] != "own_dump"
    assert (stacks["source"] == "attached" and in_python) == (env != NO_ATTACHING)


@pytest.mark.every_torch
def test_a_mismatch_is_ended(train):
    job = train(MISMATCH)
    assert job.wait() == 124
    incident = job.verdict("mismatch", [], at="dist.barrier()")
    assert (incident["severity"], len(job.incidents())) == ("fatal", 1)
    assert "barrier" in incident["summary"] and "broadcast" in incident["summary"]
    job.assert_nothing_left()


@pytest.mark.every_torch
def test_a_rank_that_skips_ddps_backward(train):
    job = train(
        """
        def worker(rank):
            model = ddp_model()
            for step in range(5):
                loss = model(torch.ones(2, 8)).sum()
                if (rank, step) == (0, 3):
                    dist.recv(torch.ones(1), src=1)
                loss.backward()
        """,
        flags=SOON,
    )
    job.wait_for_output("train.py:9 in worker (DDP backward")
    assert "train.py:8 in worker" in job.stderr


@pytest.mark.parametrize(
    "form", ["'file:///' + path.replace(os.sep, '/')", "'file://' + path.upper()[:2] + path[2:]"]
)
def test_ranks_that_spell_a_file_store_differently_are_one_training(train, form):
    job = train(
        MISMATCH
        + f"""
    def join(rank, path):
        url = {form} if rank else 'file://' + path.lower()
        dist.init_process_group("gloo", init_method=url, rank=rank, world_size=2)
        worker(rank)
    """,
        "mp.spawn(join, (os.path.join(tempfile.mkdtemp(), 'store'),), 2)",
    )
    assert job.wait() == 124
    job.verdict("mismatch", [], at="dist.barrier()")


@pytest.mark.every_torch
def test_an_access_violation_is_put_in_words(train):
    job = train("""
        import faulthandler
        def worker(rank):
            dist.barrier()
            if rank == 1:
                faulthandler._read_null()
            dist.barrier()
    """)
    assert job.wait() == 1
    incident = job.verdict("rank_crashed", [1], at="_read_null")
    assert "access violation" in incident["summary"] and "0xC0000005" in incident["summary"]
    assert "Native code crashed" in text_of(incident)
    assert len(job.incidents()) == 1


def test_an_exception_is_blamed_and_its_echo_is_not(train):
    job = train("""
        def worker(rank):
            dist.barrier()
            if rank == 1:
                raise ValueError("bad sample")
            dist.barrier()
    """)
    assert job.wait() == 1
    assert "bad sample" in job.verdict("rank_crashed", [1], at="raise ValueError")["summary"]
    assert len(job.incidents()) == 1


def test_a_rank_that_exits_keeps_its_whole_status(train):
    job = train("""
        def worker(rank):
            dist.barrier()
            if rank == 1:
                time.sleep(1); os._exit(1000)
            dist.barrier()
    """)
    assert job.wait() == 1
    job.verdict("rank_exited", [1], at="os._exit")
    assert "exited with status 1000" in job.stderr


def test_an_invalid_ordinal(train):
    job = train(
        """
        # A CPU build of torch cannot raise the real error, so this raises its words.
        def set_device(device):
            if device >= 1:
                raise RuntimeError("CUDA error: invalid device ordinal")
        def worker(rank):
            set_device(rank)
            dist.barrier()
        """,
        env=ONE_GPU,
    )
    assert job.wait() == 1
    assert "1 GPU" in text_of(job.verdict("invalid_device", [1]))


def test_a_worker_that_crashes(train):
    job = train("""
        import faulthandler
        class Samples:
            def __len__(self):
                return 4
            def __getitem__(self, index):
                faulthandler._read_null()
        def worker(rank):
            list(DataLoader(Samples(), num_workers=1) if rank == 1 else ())
            dist.barrier()
    """)
    assert job.wait() == 1
    assert "0xC0000005" in job.verdict("worker_died", [1], at="_read_null")["summary"]


@pytest.mark.parametrize(
    ("setup", "backend", "kind", "advice"),
    [
        ("pass", "nccl", "launch_failed", 'change "nccl" to "gloo"'),
        ("os.environ['GLOO_SOCKET_IFNAME'] = 'nil0'", "gloo", "rendezvous", "Unset GLOO_SOCKET"),
    ],
)
def test_a_script_that_was_written_for_linux(train, setup, backend, kind, advice):
    job = train(
        f"""
        def worker(rank):
            {setup}
            dist.init_process_group("{backend}", rank=rank, world_size=2)
        """,
        "launch(worker, init=None)",
    )
    assert job.wait() == 1
    assert advice in text_of(job.wait_for_incident(kind=kind, severity="fatal"))


def test_a_script_with_no_main_guard(watch, torch_script):
    job = watch(PYTHON, torch_script("launch(print)", "pass"))
    assert job.wait() == 1
    assert "__main__" in text_of(job.wait_for_incident(kind="launch_failed"))


def test_hangdog_spawn_raises_the_verdict(start, torch_script):
    path = torch_script(
        MISMATCH,
        """
        import hangdog
        choose_master()
        try:
            hangdog.spawn(join_and_run, (worker, 2, "env://"), 2)
        except hangdog.IncidentError as error:
            say(error.kind, "train.py:6" in str(error))
        """,
    )
    job = start(PYTHON, path, env=WITH_PACKAGE)
    assert (job.wait(), job.stdout) == (0, "mismatch True\n")
    job.assert_nothing_left()
