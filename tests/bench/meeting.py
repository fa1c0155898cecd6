"""Time of init_process_group with 8 ranks, through hangdog:// and through tcp://.

Eight new ranks call it at the same moment, and the time runs until the last returns. hangdog:// is
served by a `hangdog serve` on loopback, with its state on disk. It is measured under `hangdog run`,
which has a relay ready, and without, where the ranks start one. tcp:// runs with no hangdog at all.

A rank that comes before torch's own store listens tries again only after about a second. So as not
to profit from that, each sample is set against the fastest run of tcp://.
"""

import contextlib

import jobs
from coordinator import Coordinator
from harness import HANGDOG, ROOT
from table import Figure, at_most, interleave


def rows():
    with contextlib.ExitStack() as stack:

        def start(*command):
            return stack.enter_context(jobs.running(command))

        def play(command, env=None):
            return stack.enter_context(jobs.playing(command, env=env)).take_turn

        coordinator = Coordinator(start, "state", ())
        with_package = {"PYTHONPATH": f"{ROOT / 'tests/e2e'}:{HANGDOG.parents[2]}"}
        turns = {
            "tcp": play(jobs.workload("meetings", "tcp://127.0.0.1:{port}")),
            "under `hangdog run`": play(
                jobs.watched(jobs.workload("meetings", coordinator.url("a")))
            ),
            "alone": play(jobs.workload("meetings", coordinator.url("b"), "import"), with_package),
        }
        interleave(1, **turns)
        results = interleave(11, **turns)
    tcp = Figure(results.pop("tcp"), "ms")
    fastest = Figure(tcp.samples[:1], "ms")
    for name, samples in results.items():
        more = Figure([sample - fastest.median for sample in samples], "ms")
        measure = f"Time added to `init_process_group`, 8 ranks, hangdog:// {name}"
        yield at_most(measure, more, 200, f"tcp://, {fastest} at best, median {tcp}")
