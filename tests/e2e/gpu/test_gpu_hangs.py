"""Hangs on real NCCL."""

import pytest

from harness import text_of

pytestmark = pytest.mark.gpu

BEFORE = {
    "nothing": "pass",
    "send_to_self": "dist.all_to_all_single(torch.empty_like(ones), ones)",
    "broadcast": "dist.broadcast(ones, 0)",
}
BUSY_SOON = "--busy-after=12s"


@pytest.mark.parametrize("before", BEFORE)
def test_a_rank_that_never_queues(on_nccl, flags, before):
    job = on_nccl(
        f"""
        def worker(rank, ones):
            {BEFORE[before]}
            if rank == 1:
                time.sleep(600)
            dist.all_reduce(ones)
        run(worker)
        """,
        flags,
    )
    incident = job.verdict("rank_stuck", [1], at="time.sleep")
    assert [each for each in incident["attachments"] if not each["text"]] == []


def test_a_rank_that_never_comes_to_the_first_call(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            if rank == 1:
                time.sleep(600)
            dist.all_reduce(ones)
        run(worker, connected=False)
        """,
        flags,
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_a_message_that_is_never_sent(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            for step in range(3):
                if (rank, step) == (1, 2):
                    time.sleep(600)
                (dist.send if rank else dist.recv)(ones, 1 - rank)
        run(worker)
        """,
        flags,
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_a_rank_that_sleeps_in_ddp(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            model = torch.nn.parallel.DistributedDataParallel(plain_model().cuda())
            for step in range(9):
                if (rank, step) == (1, 5):
                    time.sleep(600)
                model(torch.ones(8).cuda()).sum().backward()
        run(worker)
        """,
        flags,
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_a_rank_with_fewer_batches(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            model = torch.nn.parallel.DistributedDataParallel(plain_model().cuda())
            for step in range(6 - (rank == 2)):
                model(torch.ones(8).cuda()).sum().backward()
            dist.barrier()
        run(worker, 3)
        """,
        flags,
    )
    job.verdict("mismatch", [2], at="dist.barrier")


def test_a_rank_that_makes_another_call(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            dist.broadcast(ones, 0)
            if rank == 2:
                dist.broadcast(ones, 1)
            dist.all_reduce(ones)
        run(worker, 3)
        """,
        flags,
    )
    job.verdict("mismatch", [2], at="dist.broadcast(ones, 1)")


def test_a_rank_that_is_stopped(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            if rank == 1:
                os.kill(os.getpid(), signal.SIGSTOP)
            dist.all_reduce(ones)
        run(worker)
        """,
        flags,
    )
    job.verdict("rank_frozen", [1])


@pytest.mark.parametrize(
    ("ending", "kind"), [("os._exit(0)", "rank_exited"), ("1 / 0", "rank_crashed")]
)
def test_a_rank_that_ends_early(on_nccl, flags, ending, kind):
    job = on_nccl(
        f"""
        def worker(rank, ones):
            if rank == 1:
                time.sleep(1); {ending}
            dist.all_reduce(ones)
        run(worker)
        """,
        flags,
    )
    assert job.verdict(kind, [1])["severity"] == "fatal"


def test_opposite_order_on_two_communicators(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            groups = [dist.new_group(), dist.new_group()]
            for group in groups:
                dist.all_reduce(ones, group=group)
            torch.cuda.synchronize()
            for group in groups[:: -1 if rank else 1]:
                dist.all_reduce(ones, group=group)
        run(worker)
        """,
        [*flags, BUSY_SOON],
    )
    job.verdict(*(("deadlock", [0, 1]) if flags else ("collective_stalled", [])))


def test_a_gpu_that_has_not_reached_the_call(on_nccl):
    job = on_nccl(
        """
        def worker(rank, ones):
            keep_gpu_busy(rank * 25)
            dist.all_reduce(ones)
        run(worker)
        """,
        ["--nccl-plugin", BUSY_SOON],
    )
    assert "has not reached" in text_of(job.verdict("rank_stuck", [1]))
    assert job.wait() == 0
    assert [incident["recovered"] for incident in job.incidents()] == [True]


def test_a_graph_that_one_rank_replays_once_less(on_nccl):
    job = on_nccl(
        """
        def worker(rank, ones):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                dist.all_reduce(ones)
            for _ in range(5 - rank):
                graph.replay()
            torch.cuda.synchronize()
            time.sleep(600)
        run(worker)
        """,
        ["--nccl-plugin"],
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_abort_after_ends_ranks_that_spin(on_nccl):
    job = on_nccl(
        "run(lambda rank, ones: time.sleep(600) if rank else dist.all_reduce(ones))",
        ["--abort-after=12s"],
    )
    assert job.wait() == 124
    job.assert_nothing_left()
