"""The soak's healthy jobs: `jobs.py WORKLOAD RANKS LAUNCHER INIT_METHOD SEED`.

It runs in the ranks' Python. At its end a job says `finished`, and stays until a file named `seen`
appears, so that the soak can ask hangdog about it.
"""

import contextlib
import importlib
import os
import random
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from toy import choose_master, ddp_model, say

STEPS = 300


class Trainer:
    def __init__(self):
        self.model = ddp_model(bucket_cap_mb=0.0001)
        self._optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)

    def step(self, batch=None):
        self._optimizer.zero_grad()
        self.model(torch.randn(4, 8) if batch is None else batch).square().mean().backward()
        self._optimizer.step()


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        torch.ones(64, 64) @ torch.ones(64, 64)


# Each workload takes the rank, the number of ranks, and a generator that is alike on all ranks.


def ddp(rank, ranks, chance):
    trainer = Trainer()
    for _ in range(STEPS):
        with trainer.model.no_sync():
            trainer.step()
        trainer.step()


def uneven_batches(rank, ranks, chance):
    trainer = Trainer()
    counts = [chance.randrange(STEPS // 2, STEPS) for _ in range(ranks)]
    with trainer.model.join():
        for _ in range(counts[rank]):
            trainer.step()


def loader_workers(rank, ranks, chance):
    trainer = Trainer()
    data = TensorDataset(torch.randn(STEPS * ranks, 8))
    loader = DataLoader(
        data,
        batch_size=4,
        sampler=DistributedSampler(data),
        num_workers=2,
        multiprocessing_context="fork",
        persistent_workers=chance.random() < 0.3,
    )
    for _ in range(4):
        for (batch,) in loader:
            trainer.step(batch)


def pauses(rank, ranks, chance):
    """One rank saves or evaluates, at times for longer than --stall-after or --busy-after."""
    trainer = Trainer()
    for pause, longest in ((time.sleep, 16), (compute, 40)):
        for _ in range(STEPS // 2):
            trainer.step()
        chosen, seconds = chance.randrange(ranks), longest * chance.random() ** 2
        if rank == chosen:
            torch.save(trainer.model.state_dict(), "checkpoint.pt")
            pause(seconds)
        if chance.random() < 0.5:
            dist.barrier()
    trainer.step()


def subgroups(rank, ranks, chance):
    pairs = [sorted({first, (first + 1) % ranks}) for first in range(ranks)]
    groups = [dist.new_group(pair) for pair in pairs]
    for _ in range(STEPS * 2):
        index, size = chance.randrange(ranks), chance.randrange(1, 1000)
        if rank in pairs[index]:
            dist.all_reduce(torch.ones(size), group=groups[index])
            dist.broadcast(torch.ones(size), pairs[index][0], groups[index])
        if chance.random() < 0.2:
            dist.all_gather_object([None] * ranks, "x" * rank)


def pipeline(rank, ranks, chance):
    for step in range(STEPS):
        for source, target in ((rank - 1, rank + 1), (rank + 1, rank - 1)):
            if 0 <= source < ranks:
                dist.recv(torch.ones(64), source, tag=step % 3)
            if chance.randrange(50 * ranks) == rank:
                compute(0.5)
            if 0 <= target < ranks:
                dist.send(torch.ones(64), target, tag=step % 3)
        ring = dist.isend(torch.ones(1), (rank + 1) % ranks, tag=9)
        dist.recv(torch.ones(1), tag=9)
        ring.wait()
        dist.barrier()


def async_calls(rank, ranks, chance):
    other = dist.new_group()
    for _ in range(STEPS // 2):
        # Ranks may issue calls on different groups in any order, as long as they wait later.
        groups = [None, other] if rank % 2 else [other, None]
        works = [dist.all_reduce(torch.ones(256), group=g, async_op=True) for g in groups * 4]
        if chance.randrange(20 * ranks) == rank:
            compute(1)
        while not works[0].is_completed():
            time.sleep(0.001)
        for work in reversed(works):
            work.wait()


def flood(rank, ranks, chance):
    """As fast as it goes, which can outrun a starved agent."""
    alone = [dist.new_group([each]) for each in range(ranks)][rank]
    for _ in range(5):
        for _ in range(3000):
            dist.all_reduce(torch.ones(1), group=alone)
        for _ in range(STEPS):
            dist.all_reduce(torch.ones(1))


def run_rank(rank, workload, ranks, init_method, seed):
    dist.init_process_group("gloo", init_method=init_method, rank=rank, world_size=ranks)
    globals()[workload](rank, ranks, random.Random(seed))
    dist.barrier()
    say("finished")
    while not os.path.exists("seen"):
        time.sleep(0.1)
    dist.destroy_process_group()


def main(workload, ranks, launcher, init_method, seed):
    arguments = (workload, int(ranks), init_method, seed)
    if launcher == "torchrun":
        run_rank(int(os.environ["RANK"]), *arguments)
        return
    choose_master()
    if launcher != "spawn":
        # DDP imports this, which takes seconds. The forks can share it.
        with contextlib.suppress(ImportError):
            importlib.import_module("torch._dynamo")
    if launcher == "hangdog.spawn":
        import hangdog

        hangdog.spawn(run_rank, arguments, int(ranks), start_method="fork")
    else:
        mp.start_processes(run_rank, arguments, int(ranks), start_method=launcher)


if __name__ == "__main__":
    main(*sys.argv[1:])
