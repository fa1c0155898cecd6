"""CPU and memory of the agent and its coordinator, with 8 busy ranks.

The ranks make small all_reduce calls on gloo as fast as the machine lets them. The figure is that
of the supervisor and the agent together: CPU time over wall time, in each turn of two seconds.

For memory, each rank calls in a group of its own, which is many times faster, until they have made
100,000 calls in all, which fills their rings, and then a million more. Each rank's call counts as
one, as it does for the agent. Resident memory, with the rings and with the executable once, is read
after each 100,000. Flat is taken to mean growth of 1 MB or less, which is a byte a call.
"""

import time

import jobs
from table import Figure, Row, at_most


def _measure(kind, turns):
    """Gives the share of a core, the calls a second and the memory, for each turn."""
    with jobs.playing(jobs.watched(jobs.workload("busy_ranks", kind)), 8) as player:
        player.take_turn()
        own = jobs.own_pids(player.job)
        shares, rates, sizes = [], [], [jobs.resident_megabytes(*own)]
        for _ in range(turns):
            cpu, began = jobs.cpu_seconds(own), time.monotonic()
            calls = player.take_turn()
            took = time.monotonic() - began
            shares.append((jobs.cpu_seconds(own) - cpu) / took * 100)
            rates.append(calls / took)
            sizes.append(jobs.resident_megabytes(*own))
    return Figure(shares, "% of a core"), Figure(rates, "calls a second"), sizes


def rows():
    share, rate, _ = _measure("world", 11)
    yield at_most("Agent and coordinator, 8 busy ranks: CPU", share, 1, str(rate))
    share, rate, sizes = _measure("own", 10)
    yield at_most(
        "The same: memory", Figure(sizes, "MB"), 50, f"from {sizes[0]:.1f} to {sizes[-1]:.1f} MB"
    )
    growth = Figure([sizes[-1] - sizes[0]], "MB")
    beside = f"{Figure(sizes[:1], 'MB')} before"
    yield Row("The same: growth over a million calls", growth, beside, "flat", growth.median <= 1)
    yield at_most("The same: CPU during those calls", share, 1, str(rate))
