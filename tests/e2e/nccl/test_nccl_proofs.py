"""Hangs on NCCL that can be proven. They are fatal, and the ranks are ended though they spin."""

import pytest

from harness import has_gpu, text_of

pytestmark = pytest.mark.nccl
script = pytest.mark.script


def test_a_barrier_on_rank_zero(on_nccl):
    """It has a launch of its own, with the default flags."""
    job = on_nccl("""
        def worker(rank, ones):
            if rank == 0:
                dist.barrier()
            steps()
        run(worker, 3)
    """)
    incident = job.verdict("mismatch", [0], at="dist.barrier")
    assert incident["severity"] == "fatal"
    assert "barrier" in incident["summary"]
    assert "all_reduce" in incident["summary"]
    assert [bool(process["threads"]) for process in incident["processes"]].count(True) >= 3
    # Between ranks that share a GPU, NCCL's sockets can raise an error first.
    assert job.wait() in ((124, 1) if has_gpu() else (124,))
    job.assert_nothing_left()


@pytest.mark.parametrize(
    "call",
    [
        "all_reduce(floats(8 if rank == 2 else 4))",
        "all_reduce(floats(8 if rank == 2 else 4), async_op=True).wait()",
        # NCCL itself completes this one, and then gives wrong sums.
        pytest.param("broadcast(floats(), 1 if rank == 2 else 0)", marks=pytest.mark.stand_in),
        "all_gather_into_tensor(floats(12), floats()) if rank == 2 else dist.barrier()",
    ],
    ids=["size", "async", "root", "function"],
)
@script("""
    def worker(rank, ones):
        dist.{call}
        steps()
    run(worker, 3)
""")
def test_a_mismatch(training, call):
    training.ended("mismatch", [2], at=call)


@script("""
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(floats(8))
        def forward(self, batch):
            return self.weight * batch
    def worker(rank, ones):
        model = torch.nn.parallel.DistributedDataParallel(Scale(), init_sync=False)
        for _ in range(6 if rank == 1 else 5):
            output = model(floats(8))
            output.backward(floats(8))
            output[0].item()
        dist.barrier()
    run(worker, 3)
""")
def test_an_extra_batch_in_ddp(training):
    assert "batch" in text_of(training.ended("mismatch", [1], at="output.backward"))


@pytest.mark.parametrize(
    "split", ["new_group([0])", "split_group(split_ranks=[[0, 1]])"], ids=["new", "split"]
)
@script("""
    def worker(rank, ones):
        steps()  # NCCL may connect anew for a call of another size.
        if rank == 0:
            dist.{split}
        steps()
    run(worker, 3, eager=True)
""")
def test_a_split_on_one_rank(training, split):
    assert "new_group" in text_of(training.ended("mismatch", [0], at=split))


@pytest.mark.torch_at_least("2.15")
@script("""
    def worker(rank, ones):
        if rank == 0:
            dist.new_group([0])
        steps()
    run(worker, 3)
""")
def test_the_new_backend_splits_with_no_device_id(training):
    assert "new_group" in text_of(training.ended("mismatch", [0], at="dist.new_group"))


@script("run(lambda rank, ones: steps(3 + rank))")
def test_a_rank_leaves_early(training):
    training.ended("rank_exited", [0])


@script("""
    def worker(rank, ones):
        os._exit(0) if rank == 0 else dist.broadcast(ones, 0)
    run(worker)
""")
def test_the_root_of_a_broadcast_has_exited(training):
    training.ended("rank_exited", [0])


@script("""
    def worker(rank, ones):
        for _ in range(2 + rank):
            (dist.recv if rank else dist.send)(ones, 1 - rank)
        ones[0].item()
        dist.destroy_process_group()
        time.sleep(600)
    run(worker, eager=True)
""")
def test_the_source_of_a_recv_has_destroyed_its_group(training):
    training.ended("rank_exited", [0])


@pytest.mark.parametrize(
    ("setting", "call"),
    [
        ("", "all_reduce(ones, group=group)"),
        ("", "all_reduce(ones, group=group, async_op=True).wait()"),
        ("", "barrier(group)"),
        ("TORCH_NCCL_BLOCKING_WAIT='1'", "all_reduce(ones, group=group)"),
    ],
    ids=["synchronous", "waited_for", "barrier", "blocking_wait"],
)
@script("""
    os.environ.update({setting})
    def worker(rank, ones):
        for group in connected_groups()[:: -1 if rank else 1]:
            dist.{call}
        ones[0].item()
    run(worker)
""")
def test_opposite_order_on_two_groups(training, setting, call):
    training.ended("deadlock", [0, 1], at=call)


@script("""
    def worker(rank, ones):
        for group in connected_groups()[:: -1 if rank else 1]:
            dist.all_reduce(ones, group=group)
            ones[0].item()
    run(worker)
""")
def test_opposite_order_where_each_rank_reads_its_first_result(training):
    training.ended("deadlock", [0, 1])


@script("""
    def worker(rank, ones):
        (dist.recv if rank else dist.send)(ones, 1 - rank)
        (dist.send if rank else dist.recv)(ones, 1 - rank)
        dist.recv(ones, src=1 - rank)
        dist.send(ones, 1 - rank)
    run(worker, eager=True)
""")
def test_both_ranks_receive_first(training):
    training.ended("deadlock", [0, 1], at="src=")


@pytest.mark.parametrize(("ranks", "call"), [(2, "recv"), (3, "recv"), (3, "send")])
@script("run(lambda rank, ones: dist.{call}(ones, (rank + 1) % {ranks}), {ranks})")
def test_a_ring_of_first_messages(training, ranks, call):
    training.ended("deadlock", list(range(ranks)), at=f"dist.{call}")


@script("""
    def worker(rank, ones):
        for group in [None, dist.new_group(backend="gloo")][:: -1 if rank else 1]:
            dist.barrier(group)
    run(worker)
""")
def test_a_cycle_of_a_barrier_and_a_wait_on_gloo(training):
    training.ended("deadlock", [0, 1], at="dist.barrier")


@script("""
    def worker(rank, ones):
        for group in [dist.new_group(), dist.new_group()][:: -1 if rank else 1]:
            dist.all_reduce(ones, group=group)
    run(worker)
""")
def test_a_cycle_of_first_connections(training):
    training.ended("deadlock", [0, 1], at="dist.all_reduce")
