"""Real NCCL and a real driver. The ranks share one GPU by passing for several hosts."""

import subprocess
import textwrap

import pytest

from harness import PYTHON

# The first variable spares the notice of too few GPUs. The second turns the flight recorder on.
_ON_NCCL = """
os.environ.update(HANGDOG_GPUS_PER_RANK="0", TORCH_NCCL_TRACE_BUFFER_SIZE="2000")
def share_gpu(rank):
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(0)
def keep_gpu_busy(seconds):
    torch.cuda._sleep(int(seconds * 2e9))
def run(worker, ranks=2, connected=True, **options):
    def main(rank):
        share_gpu(rank)
        dist.init_process_group("nccl", rank=rank, world_size=ranks, **options)
        ones = torch.ones(1024, device="cuda")
        if connected:
            dist.all_reduce(ones)
            torch.cuda.synchronize()
        worker(rank, ones)
        torch.cuda.synchronize()
    launch(main, ranks, init=None)
"""


@pytest.fixture(scope="session", autouse=True)
def gpu_count():
    code = "import torch; print(torch.cuda.device_count())"
    count = int(subprocess.check_output([PYTHON, "-c", code]))
    if count == 0:
        pytest.fail("this torch sees no GPU")
    return count


@pytest.fixture(params=[[], ["--nccl-plugin"]], ids=["plain", "plugin"])
def flags(request):
    """A test that takes this runs without the plugin, and with it."""
    return request.param


@pytest.fixture
def nccl_script(torch_script):
    """As `torch_script`, with run(worker), which calls worker(rank, ones) in each rank."""
    return lambda source: torch_script(_ON_NCCL + textwrap.dedent(source))


@pytest.fixture
def on_nccl(watch, nccl_script):
    return lambda source, flags=(): watch(PYTHON, nccl_script(source), flags=flags)
