"""What a real driver says of its GPUs, and what real CUDA raises."""

import json
import subprocess

import pytest

from harness import HANGDOG, PYTHON, text_of

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "request_",
    ["torch.ones(1).cuda(rank)", "torch.cuda.set_device(rank)", "plain_model().to(f'cuda:{rank}')"],
)
def test_one_rank_too_many(train, gpu_count, request_):
    job = train(f"launch(lambda rank: {request_}, {gpu_count + 1}, init=None)")
    job.verdict("invalid_device", [gpu_count], at=request_)


def test_gpus_per_rank_refuses_before_any_child_starts(train, gpu_count):
    job = train(f"launch(say, {gpu_count + 1}, init=None)", flags=["--gpus-per-rank=1"])
    assert (job.wait(), job.stdout) == (1, "")
    job.verdict("invalid_device", [gpu_count])


def test_two_nccl_ranks_on_one_gpu(train, gpu_count):
    job = train("""
        def worker(rank):
            dist.init_process_group("nccl", rank=rank, world_size=2)
            dist.all_reduce(torch.ones(4, device="cuda:0"))
        launch(worker, init=None)
    """)
    fix = "set_device" if gpu_count > 1 else "gloo"
    assert fix in text_of(job.verdict("invalid_device", [1], at="dist.all_reduce"))


def test_gpu_memory_runs_out(train):
    job = train("torch.empty(1 << 42, device='cuda')")
    assert "GPU" in text_of(job.verdict("gpu_out_of_memory", [], at="torch.empty"))


def test_an_index_out_of_range_on_the_gpu(on_nccl):
    job = on_nccl("""
        def worker(rank, ones):
            ones[torch.tensor([rank * 5000], device="cuda")].item()
            dist.all_reduce(ones)
        run(worker)
    """)
    job.verdict("gpu_error", [1])


def test_the_doctor_counts_the_gpus(start, gpu_count):
    job = start(HANGDOG, "doctor", f"--nprocs={gpu_count + 1}", "--json")
    assert job.wait() == 1
    assert json.loads(job.stdout)["incidents"][0]["culprit_ranks"] == [gpu_count]


@pytest.mark.parametrize("visible", ["0", "", "-1", "99", "0,99", "99,0", "0,0", "all", " 0"])
def test_the_doctor_agrees_with_cuda_on_what_is_visible(start, visible):
    env = {"CUDA_VISIBLE_DEVICES": visible}
    cuda = start(PYTHON, "-c", "import torch; torch.ones(1).cuda()", env=env)
    doctor = start(HANGDOG, "doctor", "--nprocs=1", f"--python={PYTHON}", env=env)
    assert doctor.wait() == cuda.wait()
    assert doctor.wait() == 0 or "CUDA_VISIBLE_DEVICES" in doctor.stdout


def test_status_shows_the_gpu_and_its_memory(on_nccl):
    job = on_nccl("""
        def worker(rank, ones):
            held = torch.ones(1 << 28, device="cuda")
            time.sleep(600)
        run(worker)
    """)

    def find():
        command = [HANGDOG, "status", "--json", f"--pid={job.pid}"]
        views = json.loads(subprocess.run(command, capture_output=True).stdout)["jobs"]
        pictures = (picture for view in views for picture in view["trainings"])
        gauges = ((picture, gauge) for picture in pictures for gauge in picture["memory"])
        return next((p for p, g in gauges if g["kind"] == "GPU" and g["used_bytes"] > 2**31), None)

    (gpu,) = job.wait_for(find, "status showed the GPU's memory")["gpus"]
    assert (gpu["name"][:3], gpu["ranks"]) == ("0: ", "0-1")
