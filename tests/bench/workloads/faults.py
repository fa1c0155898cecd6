"""Four ranks train for a moment, and then rank 1 commits the fault that is named.

It prints the monotonic time at which it does so. The launcher does not end the others by itself.
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

import toy


def mismatch():
    dist.barrier()


def deadlock():
    dist.recv(torch.ones(1), 0)


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def early_exit():
    sys.exit(0)


def idle():
    time.sleep(3600)


def train(rank):
    model = toy.ddp_model()
    for _ in range(10):
        model(torch.ones(2, 8)).sum().backward()
        time.sleep(0.1)
    # This spreads the faults over the agent's period.
    time.sleep(float(sys.argv[2]))
    dist.barrier()
    if rank == 1:
        toy.say(time.monotonic())
        globals()[sys.argv[1]]()
    model(torch.ones(2, 8)).sum().backward()


toy.launch(train, 4)
