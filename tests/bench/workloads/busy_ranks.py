"""Eight ranks that make nothing but small collectives. A turn gives the calls of all together.

With the argument `world`, a turn is two seconds of all_reduce among all. With `own` it is 12,500
calls by each in a group of its own, which needs no peer and is much faster, and then a barrier.
"""

import sys
import time

import torch
import torch.distributed as dist

import toy
import turns

RANKS = 8


def among_all():
    end, over, calls = time.monotonic() + 2, torch.zeros(1), 0
    while not over.item():
        dist.all_reduce(over.fill_(time.monotonic() > end))
        calls += 1
    return calls * RANKS


def work(rank):
    if sys.argv[1] == "world":
        turns.play(rank, among_all)
        return
    group, tensor = [dist.new_group([each]) for each in range(RANKS)][rank], torch.zeros(1)

    def each_alone():
        for _ in range(12500):
            dist.all_reduce(tensor, group=group)
        dist.barrier()
        return 12500 * RANKS

    turns.play(rank, each_alone)


toy.launch(work, RANKS)
