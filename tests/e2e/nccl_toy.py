"""A launcher for scripts on torch's NCCL backends, on GPUs or on the stand-in. As toy.py, it runs
in the ranks' Python.
"""

import os
import time

import torch
import torch.distributed as dist

from toy import launch

# Ranks may share a GPU here, so the first of these spares the notice of too few.
os.environ.update(HANGDOG_GPUS_PER_RANK="0", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")


def use_gpu(rank, ranks):
    """Gives the rank's device. NCCL lets ranks share one if they pass for several hosts."""
    if torch.cuda.device_count() < ranks:
        os.environ["NCCL_HOSTID"] = f"host{rank}"
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def floats(count=4):
    return torch.ones(count, device="cuda")


def keep_gpu_busy(seconds):
    torch.cuda._sleep(int(seconds * 2e9))


def steps(count=3, group=None):
    for _ in range(count):
        time.sleep(0.1)
        loss = floats()
        dist.all_reduce(loss, group=group)
        assert loss[0].item() == dist.get_world_size(group)


def connected_groups(count=2):
    """New groups of all ranks. Each has made its first call, which blocks the host."""
    groups = [dist.new_group() for _ in range(count)]
    for group in groups:
        steps(1, group)
    return groups


def run(worker, ranks=2, connected=True, eager=False, backend="nccl", **options):
    """Calls worker(rank, ones) in each rank. If `connected`, `ones` has been summed over them."""

    def main(rank):
        # After a fork torch remakes its thread pool with no lock, and autograd's threads, one for
        # each GPU, would race to do it.
        torch.set_num_threads(1)
        device = use_gpu(rank, ranks)
        bound = {"device_id": device} if eager else {}
        dist.init_process_group(backend, rank=rank, world_size=ranks, **bound, **options)
        ones = floats(1024)
        if connected:
            dist.all_reduce(ones)
            torch.cuda.synchronize()
        worker(rank, ones)
        torch.cuda.synchronize()

    launch(main, ranks, init=None)
