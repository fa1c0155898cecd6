"""Jobs that are in good health run as they would without hangdog."""

import os
import signal
import time

import pytest

from harness import PYTHON, SOON, WITH_PACKAGE, state_of, wait_for

TRAINING = """
    def worker(rank):
        model = ddp_model(bucket_cap_mb=0.0001)
        optimizer = torch.optim.Adam(model.parameters())
        torch.manual_seed(rank)
        for _ in range(60):
            optimizer.zero_grad()
            model(torch.randn(4, 8)).square().mean().backward()
            optimizer.step()
        say("weights", digest(model))
    launch(worker)
"""


def weights(job):
    return [line for line in job.stdout.splitlines() if line.startswith("weights")]


@pytest.mark.quick
@pytest.mark.every_torch
@pytest.mark.smoke
def test_the_weights_are_bit_identical(start, watch, torch_script):
    path = torch_script(TRAINING)
    plain, watched = start(PYTHON, path), watch(PYTHON, path)
    watched.assert_healthy()
    assert plain.wait() == 0
    assert len(weights(plain)) == 2
    assert (watched.stdout, watched.stderr.count("\n")) == (plain.stdout, plain.stderr.count("\n"))


@pytest.mark.every_torch
def test_calls_that_may_legally_differ(train):
    job = train("""
        def worker(rank):
            me = torch.ones(2)
            sizes = [rank + 1] * 3
            dist.all_to_all_single(torch.zeros(sum(sizes)), torch.zeros(6), sizes, [1, 2, 3])
            dist.gather(me, [me.clone() for _ in range(3)] if rank == 0 else None)
            dist.scatter(me, [me.clone() for _ in range(3)] if rank == 1 else None, src=1)
            dist.all_reduce(torch.eye(3)[: rank + 1].sum(0).to_sparse())
            dist.all_gather_object([None] * 3, "x" * 100 * rank)
            dist.broadcast_object_list(["y" * 100 * rank], src=2)
            dist.all_reduce(torch.ones(2, 3) if rank else torch.ones(6))
            if rank:
                dist.barrier()
            else:
                dist.barrier()
            model = ddp_model()
            with model.join():
                for _ in range(3 + 2 * rank):
                    model(torch.ones(2, 8)).sum().backward()
            dist.barrier()
        launch(worker, 3)
    """)
    job.assert_healthy()


@pytest.mark.torch_at_least("2.4")
@pytest.mark.every_torch
def test_a_group_that_only_its_members_make(train):
    job = train("""
        def worker(rank):
            if rank > 0:
                group = dist.new_group([1, 2], use_local_synchronization=True)
                dist.all_reduce(torch.ones(1), group=group)
            dist.barrier()
        launch(worker, 3)
    """)
    job.assert_healthy()


def test_trainings_in_turn_and_at_once_are_kept_apart(train):
    job = train("""
        ports = [free_port(), free_port()]
        def worker(index):
            team = index // 2
            for size in (1, 2):
                address = f"tcp://127.0.0.1:{ports[team]}" if size == 1 else f"file://{os.getcwd()}/{team}"
                dist.init_process_group("gloo", init_method=address, rank=index % 2, world_size=2)
                dist.all_reduce(torch.ones(size + team))
                dist.barrier()
                time.sleep(0.5)
                dist.destroy_process_group()
        launch(worker, 4, init=None)
        launch(lambda rank: dist.barrier())
    """)
    job.assert_healthy()


def test_a_declared_wait_gives_no_warning_and_needs_no_watcher(start, watch, torch_script):
    path = torch_script("""
        import hangdog
        def worker(rank):
            if rank == 0:
                with hangdog.expect("checkpoint", "20m"):
                    time.sleep(5)
            dist.barrier()
        launch(worker)
    """)
    unwatched = start(PYTHON, path, env=WITH_PACKAGE)
    watch(PYTHON, path, flags=SOON).assert_healthy()
    unwatched.assert_healthy()


def test_suspending_the_whole_job_causes_no_alarm(train, tmp_path):
    job = train(
        """
        def worker(rank):
            say("waiting")
            while rank == 0 and not os.path.exists("resumed"):
                time.sleep(0.1)
            time.sleep(1 - rank)
            dist.barrier()
        launch(worker)
        """,
        flags=["--stall-after=6s"],
    )
    job.wait_for(lambda: job.stdout.count("waiting") == 2, "both ranks ran")
    pids = job.pids()
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(state_of(pid) in "T" for pid in pids), "all have stopped")
    time.sleep(7)  # The suspension itself, which is longer than --stall-after.
    (tmp_path / "resumed").touch()
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    job.assert_healthy()


def test_ctrl_c_is_no_incident(train):
    job = train("""
        def worker(rank):
            say("training")
            while True:
                dist.all_reduce(torch.ones(1))
        launch(worker)
    """)
    job.wait_for(lambda: job.stdout.count("training") == 2, "both ranks ran")
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait() != 0
    job.assert_nothing_left()
    assert job.incidents() == []


@pytest.mark.every_torch
def test_a_call_that_torch_refuses_leaves_the_ranks_in_step(train):
    job = train("""
        def worker(rank):
            try:
                rank == 0 and dist.all_gather([torch.ones(1)], torch.ones(1))
            except (RuntimeError, ValueError):
                say("refused")
            dist.all_reduce(torch.ones(1))
            time.sleep(2 * (rank == 2))
            dist.barrier()
        launch(worker, 3)
    """)
    job.assert_healthy()
    assert "refused" in job.stdout


def test_threads_that_listen_for_a_last_message_are_no_deadlock(train):
    job = train(
        """
        def worker(rank):
            control = dist.new_group()
            listener = threading.Thread(target=dist.recv, args=(torch.ones(1), 1 - rank, control))
            listener.start()
            for _ in range(4):
                time.sleep(1.2)
                dist.barrier()
            dist.send(torch.ones(1), 1 - rank, control)
            listener.join()
        launch(worker)
        """,
        flags=["--stall-after=4s", "--busy-after=4s"],
    )
    job.assert_healthy()


def test_a_launcher_may_replace_a_child_that_never_joined(train):
    job = train("""
        choose_master()
        def start(target, *args):
            child = torch.multiprocessing.get_context("fork").Process(target=target, args=args)
            child.start()
            return child
        def late(*args):
            time.sleep(4)
            join_and_run(*args)
        first, lost = start(join_and_run, 0, bool, 2, "env://"), start(time.sleep, 1)
        lost.join()
        start(late, 1, bool, 2, "env://").join()
        first.join()
        sys.exit(first.exitcode)
    """)
    job.assert_healthy()


def test_what_a_program_can_see_of_the_adapter(train):
    job = train("""
        import faulthandler, pickle
        assert not faulthandler.is_enabled()
        assert pickle.loads(pickle.dumps(os.kill)) is os.kill
        launch(bool, 1)
    """)
    job.assert_healthy()
