"""The table of backends and versions of torch, and a backend that it does not have."""

import textwrap

import pytest

from harness import PYTHON, SOON, WITH_PACKAGE

UNKNOWN_BACKEND = """
def make_backend(store, rank, size, timeout):
    return dist.ProcessGroupGloo(store, rank, size, timeout)
dist.Backend.register_backend("custom", make_backend, devices=["cpu"])
def run(worker):
    def main(rank):
        dist.init_process_group("custom", rank=rank, world_size=3)
        worker(rank)
    launch(main, 3, init=None)
"""
NOTICE = "hangdog: hangdog does not know how the calls of the custom backend wait"


@pytest.fixture
def on_unknown(train):
    return lambda source: train(UNKNOWN_BACKEND + textwrap.dedent(source), flags=SOON)


def test_the_table(start, script):
    path = script("""
        from hangdog._adapter import capabilities
        for config in ("gloo", "cpu:gloo", "cpu:gloo,cuda:nccl2", "mpi", "xpu:xccl", "my-nccl",
                       "cuda:nccl,xpu:xccl"):
            print(*(side.completion.name for side in capabilities.of_config(config) if side))
        for version in ((1, 8), (1, 9), (2, 3), (2, 4), (2, 14), (3, 0)):
            row = capabilities.of_torch(version)
            print(row and row.dispatches_collectives)
    """)
    job = start(PYTHON, path, env=WITH_PACKAGE)
    assert job.wait() == 0
    assert job.stdout.splitlines() == [
        *("WORK", "WORK", "STREAM WORK", "UNKNOWN", "UNKNOWN", "UNKNOWN", "STREAM"),
        *("None", "False", "False", "True", "True", "True"),
    ]


@pytest.mark.torch_at_least("2.4")
@pytest.mark.every_torch
@pytest.mark.parametrize("backend", [None, "cpu:gloo"])
def test_a_backend_that_is_not_named_plainly_is_still_known(train, backend):
    job = train(f"""
        def worker(rank):
            dist.init_process_group({backend!r}, rank=rank, world_size=3)
            dist.barrier() if rank == 1 else dist.all_reduce(torch.ones(1))
        launch(worker, 3, init=None)
    """)
    assert job.verdict("mismatch", [1])["severity"] == "fatal"
    assert "does not know" not in job.stderr


@pytest.mark.torch_at_least("2.4")
@pytest.mark.every_torch
def test_a_healthy_job_on_an_unknown_backend_gets_one_notice(on_unknown):
    job = on_unknown("""
        import weakref
        def worker(rank):
            ddp_model()(torch.ones(2, 8)).sum().backward()
            dist.all_reduce(torch.ones(1), group=dist.new_group())
            if rank < 2:
                dist.send(torch.ones(1), 1) if rank == 0 else dist.recv(torch.ones(1))
            tensor = torch.ones(4)
            freed = weakref.ref(tensor)
            dist.all_reduce(tensor, async_op=True).wait()
            del tensor
            time.sleep(5)
            assert freed() is None
        run(worker)
    """)
    assert job.wait() == 0
    assert job.incidents() == []
    assert job.stderr.count("hangdog:") == job.stderr.count(NOTICE) == 1


@pytest.mark.torch_at_least("2.4")
@pytest.mark.parametrize(
    "hang",
    [
        "dist.barrier() if rank == 1 else dist.all_reduce(torch.ones(1))",
        "time.sleep(600) if rank == 1 else dist.all_gather([torch.ones(1)] * 3, torch.ones(1))",
        "dist.recv(torch.ones(1), (rank + 1) % 3)",
    ],
    ids=["mismatch", "late rank", "deadlock"],
)
def test_a_hang_on_an_unknown_backend_ends_nothing_and_blames_nobody(on_unknown, hang):
    job = on_unknown(f"def worker(rank): {hang}\nrun(worker)")
    incident = job.verdict("collective_stalled", [])
    assert incident["severity"] == "warning"
    assert "the custom backend" in " ".join(incident["limits"])
    assert "GPU" not in incident["summary"] + " ".join(incident["evidence"] + incident["advice"])
    assert job.stop() == 143


@pytest.mark.torch_at_least("2.4")
def test_abort_after_ends_a_hang_on_an_unknown_backend(train):
    hang = "def worker(rank): dist.recv(torch.ones(1), (rank + 1) % 3)\nrun(worker)"
    job = train(UNKNOWN_BACKEND + hang, flags=(*SOON, "--abort-after=6s"))
    assert job.wait() == 124
    assert job.incidents()[-1]["culprit_ranks"] == []
