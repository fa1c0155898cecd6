"""A training whose weights show whether it was harmed. It runs in the ranks' Python.

A test strikes while it stands at a gate, where the ranks keep calling collectives until a file of
the gate's name appears. With a file named `hang`, it ends in a mismatch.
"""

import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from toy import choose_master, ddp_model, digest, plain_model, say

# Two ranks reach the same weights either way, but DDP takes each of them seconds to import.
WITH_DDP = "WITH_DDP" in os.environ


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def gate(name):
    opened = torch.zeros(1)
    dist.all_reduce(opened)
    if dist.get_rank() == 0:
        say("at gate", name)
    while not opened:
        time.sleep(0.02)
        opened += os.path.exists(name)
        dist.all_reduce(opened)


def steps(model):
    for _ in range(20):
        model.zero_grad()
        model(torch.randn(4, 8)).square().mean().backward()
        for weight in model.parameters():
            if not WITH_DDP:
                dist.all_reduce(weight.grad.div_(dist.get_world_size()))
            weight.data -= 0.1 * weight.grad


def train(rank, ranks=2, init="env://", midway=None):
    dist.init_process_group("gloo", init_method=init, rank=rank, world_size=ranks)
    model = ddp_model() if WITH_DDP else plain_model()
    torch.manual_seed(rank)
    steps(model)
    gate("middle")
    if midway:
        midway(rank)
    steps(model)
    say("weights", digest(model))
    gate("end")
    if rank == 0 and os.path.exists("hang"):
        dist.barrier()
    dist.all_reduce(torch.ones(1))
    dist.destroy_process_group()


def start_training(ranks=2, init="env://", midway=None, worker=train, spawn=mp.start_processes):
    choose_master()
    spawn(worker, (ranks, init, midway), ranks, start_method="fork")


def watched_spawn(*arguments, **options):
    """Has an agent of its own only where there is no `hangdog run`."""
    import hangdog

    hangdog.spawn(*arguments, **options)


def in_child():
    """Has a new process open a ring, as a DataLoader's worker does."""
    child = mp.get_context("fork").Process(target=bool)
    child.start()
    child.join()
    assert child.exitcode == 0
