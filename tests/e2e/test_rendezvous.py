"""Ranks that meet through init_method="hangdog://HOST:PORT/JOB"."""

import pytest

from harness import PYTHON, WITH_PACKAGE, text_of

TRAINING = """
    URL = sys.argv[1]
    # The first optimizer imports much, which the forked ranks are then spared.
    torch.optim.SGD([torch.zeros(1)], lr=0.1)
    def steps(rank):
        model = ddp_model()
        pair = dist.new_group([0, 2])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        torch.manual_seed(rank)
        for _ in range(3):
            loss = model(torch.randn(4, 8)).sum()
            if rank != 1:
                scale = torch.rand(1)
                dist.all_reduce(scale, group=pair)
                loss = loss * scale
            loss.backward()
            optimizer.step()
        dist.barrier()
        if rank == 0:
            say(digest(model))
"""
# `join` says how an init ended, and `fork` does that in a process of its own.
EACH = """
    import hangdog
    from datetime import timedelta
    URL = sys.argv[1]
    def join(name, url=URL, **options):
        try:
            dist.init_process_group("gloo", init_method=url, **options)
            dist.barrier()
            say(name, "is rank", dist.get_rank())
            dist.destroy_process_group()
        except Exception as error:
            say(name, type(error).__name__, error)
    def fork(*args, **options):
        process = mp.get_context("fork").Process(target=join, args=args, kwargs=options)
        process.start()
        return process
"""


@pytest.fixture
def coordinator(serve):
    return serve()


@pytest.fixture
def unwatched(start, torch_script, coordinator):
    return lambda source: start(
        PYTHON, torch_script(source), coordinator.url("job"), env=WITH_PACKAGE
    )


@pytest.mark.every_torch
@pytest.mark.smoke
def test_ddp_trains_as_over_tcp_with_no_import_under_hangdog_run(train, coordinator):
    main = """
    launch(steps, 3, "tcp://127.0.0.1:{port}")
    launch(steps, 3, URL)
    """
    job = train(TRAINING + main, coordinator.url("job"))
    job.assert_healthy()
    over_tcp, _, over_hangdog, _ = job.stdout.split()
    assert over_hangdog == over_tcp


def test_spawned_ranks_that_import_hangdog_before_torch(start, script, coordinator):
    source = """
    import sys, hangdog
    assert __name__ != "__main__" or "torch" not in sys.modules
    import torch, torch.distributed as dist
    def work(rank):
        dist.init_process_group("gloo", init_method="hangdog://", rank=rank)
        total = torch.tensor(rank + 1)
        dist.all_reduce(total)
        assert total == 3
        dist.destroy_process_group()
    if __name__ == "__main__":
        torch.multiprocessing.spawn(work, nprocs=2)
    """
    variables = {
        "HANGDOG_COORDINATOR": coordinator.address,
        "HANGDOG_JOB": "a job/with ?#% in its name",
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    job = start(PYTHON, script(source), env={**WITH_PACKAGE, **variables})
    assert job.wait() == 0
    job.assert_nothing_left()


@pytest.mark.every_torch
def test_each_init_after_a_destroy_has_new_keys(unwatched):
    source = """
    import gc, hangdog
    def work(rank):
        for _ in range(12):
            dist.init_process_group("gloo", init_method=sys.argv[1], rank=rank, world_size=2)
            gc.collect()
            assert dist.distributed_c10d._get_default_store().add(f"visits of {rank}", 1) == 1
            dist.barrier(dist.new_group())
            dist.destroy_process_group()
        gc.collect()
        say(sum(type(thing).__name__ == "AttemptStore" for thing in gc.get_objects()))
    gc.freeze()
    launch(work, init=None)
    """
    job = unwatched(source)
    assert (job.wait(), job.stdout.split()) == (0, ["8", "8", "done"])


def test_ranks_are_assigned_in_the_order_of_their_local_ranks(unwatched):
    source = """
    for local_rank in "201":
        os.environ["LOCAL_RANK"] = local_rank
        fork(f"local {local_rank}", URL + "?world_size=3")
    """
    job = unwatched(EACH + source)
    assert job.wait() == 0
    assert sorted(job.stdout.splitlines()) == [f"local {n} is rank {n}" for n in range(3)]


def test_a_hang_of_assigned_ranks_is_traced(train, coordinator):
    source = """
    def worker(_):
        dist.init_process_group("gloo", init_method=sys.argv[1], world_size=2)
        dist.recv(torch.ones(1), 1 - dist.get_rank())
    launch(worker, init=None)
    """
    job = train(source, coordinator.url("job"))
    job.verdict("deadlock", [0, 1], at="dist.recv")
    assert job.wait() == 124


def test_who_is_wrong_or_missing_is_named(unwatched):
    source = """
    from multiprocessing.connection import wait
    twins = [fork("twin", rank=0, world_size=2) for _ in range(2)]
    say("pids", *(twin.pid for twin in twins))
    wait([twin.sentinel for twin in twins])
    # Apart, since torch numbers a process's groups differently after an init that has failed.
    fork("larger", rank=1, world_size=3).join()
    join("proper", rank=1, world_size=2)
    for twin in twins:
        twin.join()
    join("alone", rank=1, world_size=4, timeout=timedelta(seconds=1))
    join("sizeless", rank=0)
    join("beyond", rank=2, world_size=2)
    """
    job = unwatched(EACH + source)
    assert job.wait() == 0
    lines = job.stdout.splitlines()

    def said(start):
        (line,) = (line for line in lines if line.startswith(start))
        return line

    duplicate = said("twin DistStoreError")
    assert "claims rank 0" in duplicate
    assert all(f"pid {pid} " in duplicate for pid in said("pids").split()[1:])
    assert "world size 3 where rank 0" in said("larger DistStoreError")
    assert {"twin is rank 0", "proper is rank 1"} <= set(lines)
    assert "ranks 0, 2-3 are missing" in said("alone DistStoreError")
    assert "WORLD_SIZE" in said("sizeless ValueError")
    assert "count from 0" in said("beyond ValueError")


def test_a_join_that_times_out_is_blamed_on_the_absent_rank(train, coordinator):
    source = """
    from datetime import timedelta
    def worker(rank):
        if rank == 1:
            time.sleep(600)
        dist.init_process_group("gloo", sys.argv[1], timedelta(seconds=2), world_size=2, rank=rank)
    launch(worker, init=None)
    """
    incident = train(source, coordinator.url("job")).verdict("rendezvous", [1])
    assert "rank 1 is missing" in text_of(incident)


def test_the_coordinator_comes_late_and_is_restarted(unwatched, coordinator, tmp_path):
    source = """
    import hangdog
    def pause(name):
        say(name)
        while not os.path.exists(name):
            time.sleep(0.02)
    def work(rank):
        say("joining")
        dist.init_process_group("gloo", init_method=sys.argv[1], rank=rank, world_size=2)
        store = dist.distributed_c10d._get_default_store()
        store.add("sum", 1)
        dist.barrier()
        pause("joined")
        dist.barrier()
        say("trained")
        store.add("sum", 1)
        dist.barrier(dist.new_group())
        say("sum", store.get("sum"))
    launch(work, init=None)
    """
    coordinator.kill()
    job = unwatched(source)
    job.wait_for_output("joining")
    coordinator.start()
    job.wait_for_output("joined")
    coordinator.kill()
    (tmp_path / "joined").touch()
    job.wait_for_output("trained")
    coordinator.start()
    assert job.wait() == 0
    assert job.stdout.count("sum b'4'") == 2


def test_hangdog_spawn_joins_the_coordinator(start, torch_script, coordinator):
    source = """
    import hangdog
    def work(_):
        rank = int(sys.argv[1])
        dist.init_process_group("gloo", init_method="hangdog://", rank=rank, world_size=2)
        dist.recv(torch.ones(1), 1 - rank)
    try:
        hangdog.spawn(work, start_method="fork")
    except hangdog.IncidentError as error:
        say(error.kind, error.culprit_ranks)
    """
    env = {**WITH_PACKAGE, "HANGDOG_COORDINATOR": coordinator.address, "HANGDOG_JOB": "job"}
    path = torch_script(source)
    for host in [start(PYTHON, path, rank, env=env) for rank in range(2)]:
        assert (host.wait(), host.stdout) == (0, "deadlock [0, 1]\n")
        host.assert_nothing_left()
    assert len(coordinator.incidents()) == 1
