"""Trains with DDP. Each turn gives the mean time of its steps, in milliseconds.

The arguments are the number of ranks, the batch size, and the steps of a turn.
"""

import sys
import time

import torch
import torch.distributed as dist

import toy
import turns

RANKS, BATCH, STEPS = map(int, sys.argv[1:])


def train(rank):
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(256, 256), torch.nn.Tanh())]
    # This makes three buckets, and so three collectives a step.
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Sequential(*layers), bucket_cap_mb=0.7
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(BATCH, 256)

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    def turn():
        # No step is left out: the first after a pause is when the agent's overdue report falls.
        began = time.perf_counter()
        for _ in range(STEPS):
            step()
        took = time.perf_counter() - began
        dist.barrier()
        return took / STEPS * 1000

    turns.play(rank, turn)


toy.launch(train, RANKS)
