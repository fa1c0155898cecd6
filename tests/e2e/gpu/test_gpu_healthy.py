"""Healthy jobs on real NCCL get no verdict, and the results that they have without hangdog."""

import pytest

from harness import PYTHON

pytestmark = pytest.mark.gpu

# The jobs pause for longer than this, so that a call mistaken for unfinished shows.
IMPATIENT = ("--stall-after=8s", "--busy-after=10s")


def test_every_kind_of_call_and_a_pause_after_them(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            peer, both = 1 - rank, torch.empty(2048, device="cuda")
            for _ in range(20):
                dist.all_reduce(ones, dist.ReduceOp.MAX)
                dist.all_reduce(ones, dist.ReduceOp.MIN, async_op=True).wait()
                dist.broadcast(ones, 0)
                dist.reduce(ones.clone(), 1)
                dist.all_gather_into_tensor(both, ones)
                dist.all_gather([ones.clone(), ones.clone()], ones)
                dist.reduce_scatter_tensor(ones.clone(), both)
                dist.gather(ones, [ones.clone(), ones.clone()] if rank == 0 else None)
                dist.scatter(ones, [ones.clone(), ones.clone()] if rank == 0 else None)
                dist.all_to_all_single(torch.empty_like(ones), ones)
                dist.all_gather_object([None, None], "x" * (1 + 99 * rank))
                dist.barrier()
                (dist.send if rank else dist.recv)(ones, peer)
                exchange = (dist.isend, ones, peer), (dist.irecv, ones.clone(), peer)
                for work in dist.batch_isend_irecv([dist.P2POp(*op) for op in exchange]):
                    work.wait()
                with dist._coalescing_manager():
                    dist.all_reduce(ones.clone())
                    dist.all_reduce(both)
            assert ones.sum().item() == 2048
            time.sleep(12)
        run(worker)
        """,
        [*flags, *IMPATIENT],
    )
    job.assert_healthy()


@pytest.mark.parametrize("options", ["", "device_id=torch.device('cuda:0')"], ids=["lazy", "eager"])
def test_subgroups_that_some_ranks_are_not_in(on_nccl, flags, options):
    job = on_nccl(
        f"""
        def worker(rank, ones):
            groups = [(ranks, dist.new_group(ranks)) for ranks in ([0, 1], [1, 2], [2])]
            on_cpu = dist.new_group(backend="gloo")
            for step in range(10):
                for ranks, group in groups:
                    for _ in range(len(ranks) + ranks[0] if rank in ranks else 0):
                        dist.all_reduce(ones, dist.ReduceOp.MAX, group)
                dist.all_reduce(ones, dist.ReduceOp.MAX, on_cpu)
            torch.cuda.synchronize()
            dist.barrier(on_cpu)
            time.sleep(12)
        run(worker, 3, {options})
        """,
        [*flags, *IMPATIENT],
    )
    job.assert_healthy()


def test_a_graph_whose_capture_takes_long(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                dist.all_reduce(ones)
                time.sleep(2)
            for _ in range(5):
                graph.replay()
            assert ones[0].item() == 64
            time.sleep(12)
            graph.reset()
        run(worker)
        """,
        [*flags, *IMPATIENT],
    )
    job.assert_healthy()


def test_a_group_that_is_destroyed_and_made_again(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            dist.destroy_process_group()
            dist.init_process_group("nccl", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
            dist.all_reduce(ones)
            assert ones[0].item() == 4
            time.sleep(12)
        run(worker)
        """,
        [*flags, *IMPATIENT],
    )
    job.assert_healthy()


WRAPPERS = {
    "ddp": "model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.0001)",
    "fsdp2": "from torch.distributed.fsdp import fully_shard; fully_shard(model)",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_training_gives_the_same_losses(start, watch, nccl_script, flags, wrapper):
    path = nccl_script(f"""
        def worker(rank, ones):
            model = plain_model().cuda()
            {WRAPPERS[wrapper]}
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            torch.manual_seed(rank)
            for _ in range(50):
                optimizer.zero_grad()
                loss = model(torch.randn(4, 8).cuda()).square().sum()
                loss.backward()
                optimizer.step()
            say("loss", rank, loss.item().hex())
        run(worker)
    """)
    watched, plain = watch(PYTHON, path, flags=flags), start(PYTHON, path)
    watched.assert_healthy()
    assert (plain.wait(), plain.stdout.count("loss")) == (0, 2)
    assert sorted(watched.stdout.splitlines()) == sorted(plain.stdout.splitlines())


def test_ranks_that_meet_through_hangdog(watch, serve, nccl_script):
    path = nccl_script(f"""
        import hangdog
        run(lambda rank, ones: say(ones[0].item()), init_method={serve().url("job")!r})
    """)
    job = watch(PYTHON, path)
    job.assert_healthy()
    assert job.stdout == "2.0\n2.0\ndone\n"
