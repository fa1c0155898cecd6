"""PyTorch on a backend whose calls return once they are queued.

gloo stands in under another name with NCCL's capabilities, so that hangdog trusts none of its
Works, and the scripts spin where they would synchronise.
"""

import textwrap

import pytest

from harness import GPU_DOUBLES, ROOT, SOON, text_of

BACKEND = """
import json
from hangdog._adapter.capabilities import BACKENDS
BACKENDS["queued"] = BACKENDS["nccl"]._replace(name="queued")
def make_backend(store, rank, size, timeout):
    return dist.ProcessGroupGloo(store, rank, size, timeout)
dist.Backend.register_backend("queued", make_backend, devices=["cpu"])
works = []
def synchronize():
    while not all(work.is_completed() for work in works):
        pass
def dump(with_collectives, only_active):
    if with_collectives:
        open("cuda_events_queried", "w").close()
    completed = sum(work.is_completed() for work in works)
    status = {"last_enqueued_collective": str(len(works)),
              "last_completed_collective": str(completed)}
    return json.dumps({"pg_status": {"0": status}}).encode()
def run(worker, with_status=False):
    if with_status:
        torch._C._distributed_c10d._dump_nccl_trace_json = dump
    def main(rank):
        dist.init_process_group("queued", rank=rank, world_size=3)
        worker(rank)
    launch(main, 3, init=None)
"""


@pytest.fixture
def on_device(train):
    return lambda source, flags=SOON, **options: train(
        BACKEND + textwrap.dedent(source), flags=flags, **options
    )


def attachment(incident, title):
    (found,) = (a for a in incident["attachments"] if title in a["title"])
    return found


@pytest.mark.torch_at_least("2.4")
@pytest.mark.every_torch
@pytest.mark.parametrize("with_status", [False, True])
def test_a_rank_that_spins_after_queueing_is_waiting(on_device, with_status):
    job = on_device(f"""
        def worker(rank):
            if rank == 1:
                time.sleep(600)
            works.append(dist.all_reduce(torch.ones(4), async_op=True))
            synchronize()
        run(worker, {with_status})
    """)
    incident = job.verdict("rank_stuck", [1], at="time.sleep")
    assert "ranks 0, 2 have waited" in incident["summary"]
    record = attachment(incident, "flight recorder on rank 0")
    assert "enqueued #1, last completed #0" in record["text"] if with_status else record["missing"]
    # That would fail a graph capture on any thread.
    assert not (job.folder / "cuda_events_queried").exists()
    assert attachment(incident, "RAS")["missing"]


def test_torchs_status_shows_a_call_that_never_completes(on_device):
    job = on_device("""
        class Never:
            def is_completed(self):
                return False
        def worker(rank):
            dist.all_reduce(torch.ones(4), async_op=True).wait()
            works.append(Never())
            synchronize()
        run(worker, with_status=True)
    """)
    assert job.verdict("collective_stalled", [], at="dist.all_reduce")["severity"] == "warning"


@pytest.mark.parametrize("with_status", [False, True])
def test_a_pause_after_a_call_is_healthy_and_its_tensor_is_freed(on_device, with_status):
    job = on_device(f"""
        import weakref
        def worker(rank):
            tensor = torch.ones(4)
            freed = weakref.ref(tensor)
            dist.all_reduce(tensor)
            del tensor
            time.sleep(5)
            assert freed() is None
        run(worker, {with_status})
    """)
    job.assert_healthy()


def test_a_mismatch_ends_no_job(on_device):
    job = on_device("""
        def worker(rank):
            call, tensors = (dist.all_reduce, [torch.ones(4)]) if rank else (dist.barrier, [])
            works.append(call(*tensors, async_op=True))
            time.sleep(5)
            os._exit(0)
        run(worker, with_status=True)
    """)
    assert job.verdict("mismatch", [0], at="works.append")["severity"] == "warning"
    job.wait()
    assert "stopped" not in job.stderr


def test_the_plugins_events_get_the_line_of_torchs_call(on_device):
    job = on_device(
        """
        import nccl_double
        def worker(rank):
            gpu = nccl_double.Gpu()
            world = nccl_double.Communicator(gpu, 0, rank, 3)
            nccl_double.link_is_down.value = 1
            dist.all_reduce(torch.ones(4))
            world.all_reduce(4)
            gpu.synchronize()
        run(worker)
        """,
        flags=[*SOON, "--nccl-plugin"],
        env={"PYTHONPATH": str(ROOT / "tests/doubles")},
    )
    job.verdict("collective_stalled", [], at="dist.all_reduce")


@pytest.mark.parametrize(("event", "words"), [("xid 1 48", "Xid 48"), ("lost 1", "lost")])
def test_a_gpu_fault_is_laid_on_the_rank_that_owns_the_gpu(on_device, tmp_path, event, words):
    events = tmp_path / "events"
    job = on_device(
        """
        def worker(rank):
            with open("events", "a") as events:
                events.write(f"pids {2 - rank} {os.getpid()}\\n" if rank else "")
            dist.all_reduce(torch.ones(4))
            time.sleep(600)
        run(worker)
        """,
        env={"LD_LIBRARY_PATH": str(GPU_DOUBLES), "FAKE_GPUS": "2", "FAKE_GPU_EVENTS": str(events)},
    )
    job.wait_for(events.with_suffix(".watched").exists, "the GPUs were watched")
    with events.open("a") as file:
        file.write(event + "\n")
    incident = job.verdict("gpu_error", [1])
    assert words in text_of(incident)
    assert "Test GPU" in attachment(incident, "GPU")["text"]
    job.stop()
