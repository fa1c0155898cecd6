"""The job of `hangdog doctor --self-test`: two ranks that meet, work, and then hang on purpose.

It lies in a folder of its own, and leaves an empty file there for each step that it has reached.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

TIMEOUT_S = 40


def hang_on_purpose(rank: int) -> None:
    """Each rank waits for a call that the other will make only afterwards."""
    if rank == 0:
        dist.all_reduce(torch.zeros(4))
    else:
        dist.recv(torch.zeros(4), src=0)


def train(rank: int) -> None:
    # A file needs no port and no libuv, and a relative name no letters that torch cannot open.
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    total = torch.ones(4)
    dist.all_reduce(total)
    if total.tolist() != [2.0] * 4:
        raise RuntimeError(f"all_reduce made {total.tolist()} of 1 + 1")
    Path("hanging").touch()
    hang_on_purpose(rank)


def main() -> None:
    os.chdir(Path(__file__).parent)
    if "hangdog._adapter" not in sys.modules:
        Path("unwatched").touch()
        return
    ranks = mp.spawn(train, nprocs=2, join=False)
    deadline = time.monotonic() + TIMEOUT_S
    while not ranks.join(timeout=0.5):
        if not Path("hanging").exists():
            deadline = time.monotonic() + TIMEOUT_S
        elif time.monotonic() > deadline:
            Path("gave-up").touch()
            for process in ranks.processes:
                process.kill()
            return


if __name__ == "__main__":
    main()
