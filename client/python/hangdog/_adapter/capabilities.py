"""What each backend and each version of torch can show. Nothing else tests a name or a version.

The agent and the coordinator learn what they need of it from the group's description and from the
flags of its calls.
"""

from __future__ import annotations

import enum
from typing import NamedTuple


class Completion(enum.IntEnum):
    """How the end of a call is known. client/rank/recorder/recorder.h has the same numbers."""

    # It is not, so the calls prove nothing and blame nobody. Their Works are never polled or held.
    UNKNOWN = 0
    # Its Work says so, and wait() blocks until then.
    WORK = 1
    # It returns once it is queued on a GPU's stream, and its Work says nothing of that.
    STREAM = 2


class Backend(NamedTuple):
    """The defaults are those of an unknown backend, of which nothing may be assumed."""

    name: str
    completion: Completion = Completion.UNKNOWN
    # Making a group returns only once all its ranks have connected.
    connects_eagerly: bool = False
    # It sends nothing for a collective with no elements, so that takes no number.
    drops_empty_calls: bool = False
    # Its sequence number counts every collective, which the source "counter" needs.
    counts_calls: bool = False
    # It runs all ranks in one process, so there is nothing to watch.
    simulated: bool = False


BACKENDS = {
    row.name: row
    for row in (
        Backend("gloo", Completion.WORK, connects_eagerly=True, counts_calls=True),
        Backend("nccl", Completion.STREAM, drops_empty_calls=True),
        Backend("nccl2", Completion.STREAM, drops_empty_calls=True),
        Backend("nccl-lazy", Completion.STREAM, drops_empty_calls=True),
        Backend("nccl-legacy", Completion.STREAM, drops_empty_calls=True),
        Backend("fake", simulated=True),
        Backend("threaded", simulated=True),
    )
}


class Torch(NamedTuple):
    """Only what torch cannot be asked. A feature that it can, such as hooks, is checked for."""

    since: tuple[int, int]
    # Python kernels on the dispatcher see collectives, given the functions that they need.
    dispatches_collectives: bool = False
    new_group_ends_in_barrier: bool = False


# Newest first.
TORCHES = (
    Torch((2, 4), dispatches_collectives=True),
    Torch((2, 1)),
    Torch((1, 9), new_group_ends_in_barrier=True),
)


def of_torch(version: tuple[int, ...]) -> Torch | None:
    """None if it is too old to be watched."""
    return next((row for row in TORCHES if version >= row.since), None)


def of_backend(name: str) -> Backend:
    return BACKENDS.get(name.lower()) or Backend(name)


def of_config(config: str) -> tuple[Backend, Backend | None]:
    """From "gloo" or "cpu:gloo,cuda:nccl": the devices' backend, and the CPU's if that differs.

    Several devices' backends are not told apart. They count as one on a stream, if any is.
    """
    by_device = dict(part.strip().rpartition(":")[::2] for part in config.split(","))
    on_cpu = by_device.get("cpu", "")
    others = sorted(set(by_device.values()) - {on_cpu})
    name = ",".join(others) or on_cpu
    on_stream = (row for row in map(of_backend, others) if row.completion == Completion.STREAM)
    devices = next(on_stream, of_backend(name))._replace(name=name)
    return devices, of_backend(on_cpu) if others and on_cpu else None


def limits(backend: Backend, source: str) -> list[tuple[str, bool]]:
    """What cannot be seen of a group, and whether the user is told now or only in an incident."""
    found = []
    if backend.completion == Completion.STREAM:
        queued = (
            f"On the {backend.name} backend a call returns once it is queued, so a stall there is"
            " inferred, is only a warning, and ends no job."
        )
        found.append((queued, False))
    if backend.completion == Completion.UNKNOWN and not backend.simulated:
        unknown = (
            f"hangdog does not know how the calls of the {backend.name} backend wait, so a hang in"
            " one is only a warning, and blames no rank."
        )
        found.append((unknown, True))
    if source == "counter" and not backend.counts_calls:
        uncounted = (
            f"This torch is older than 2.4, so on the {backend.name} backend the collectives of DDP"
            " are not seen, and neither is a hang in one."
        )
        found.append((uncounted, True))
    return found
