"""One rank of a training that goes on until the test makes a file in /control."""

import os
import sys
import time

import torch
import torch.distributed as dist

import hangdog  # noqa: F401


def told_to(name):
    return os.path.exists(f"/control/{name}")


def load_batch(rank):
    if rank == 1 and told_to("hang"):
        time.sleep(3600)  # The planted hang.
    time.sleep(0.02)
    return torch.randn(16, 8)


def main(init_method, rank):
    torch.set_num_threads(1)
    # One rank may take so much longer to import torch that the other is warned of it.
    print("ready", flush=True)
    while not told_to("meet"):
        time.sleep(0.02)
    dist.init_process_group("gloo", init_method=init_method, rank=rank, world_size=2)
    weights, finished, step = torch.zeros(8), torch.zeros(1), 0
    while not finished.item():
        gradient = load_batch(rank).mean(0)
        dist.all_reduce(gradient)  # The exchange of gradients.
        weights -= gradient
        finished.fill_(told_to("finish"))
        dist.all_reduce(finished)
        step += 1
        if step % 10 == 0:
            print("step", step, flush=True)
    if told_to("regroup"):
        # A new group meets through the store.
        dist.barrier(dist.new_group([0, 1]))
    print("finished after", step, "steps with", weights.tolist(), flush=True)
    dist.destroy_process_group()


main(sys.argv[1], int(sys.argv[2]))
