"""Each turn forks eight ranks, which call init_process_group at the same moment.

It gives the milliseconds until the last has returned. The argument is the init_method, and after
it the word `import` has hangdog imported.
"""

import sys
import time

import torch.distributed as dist
import torch.multiprocessing as mp

import toy
import turns

if "import" in sys.argv:
    import hangdog  # noqa: F401

RANKS = 8
context = mp.get_context("fork")


def meet(rank, method, together, times):
    together.wait()
    began = time.monotonic()
    dist.init_process_group("gloo", init_method=method, rank=rank, world_size=RANKS)
    times.put((began, time.monotonic()))
    together.wait()
    dist.destroy_process_group()


def turn():
    times = context.SimpleQueue()
    arguments = (sys.argv[1].format(port=toy.free_port()), context.Barrier(RANKS), times)
    mp.start_processes(meet, arguments, RANKS, start_method="fork")
    began, ended = zip(*(times.get() for _ in range(RANKS)))
    return (max(ended) - min(began)) * 1000


turns.play(0, turn)
