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
    # It returns once it is queued on a GPU's stream, and is recorded as NCCL will see it.
    STREAM = 2


class Backend(NamedTuple):
    """The defaults are those of an unknown backend, of which nothing may be assumed."""

    name: str
    completion: Completion = Completion.UNKNOWN
    # Making a group returns only once all its ranks have connected.
    connects_eagerly: bool = False
    # Its sequence number counts every collective, which the source "counter" needs.
    counts_calls: bool = False
    # It runs all ranks in one process, so there is nothing to watch.
    simulated: bool = False


BACKENDS = {
    row.name: row
    for row in (
        Backend("gloo", Completion.WORK, connects_eagerly=True, counts_calls=True),
        Backend("nccl", Completion.STREAM),
        Backend("nccl2", Completion.STREAM),
        Backend("nccl-lazy", Completion.STREAM),
        Backend("nccl-legacy", Completion.STREAM),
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
    # The backend "nccl" makes its communicator in init_process_group, even with no bound device.
    connects_at_init: bool = False
    # The rest is of the old NCCL backend, and Nccl has the meanings.
    has_status: bool = False
    has_results: bool = False
    has_sync_work: bool = True
    # With a bound device, an unbatched send or recv uses the group's own communicator.
    sends_in_line: bool = False
    # With a bound device, new_group splits the world's communicator at once, on all its ranks.
    splits_eagerly: bool = False


class Nccl(NamedTuple):
    """How one group on NCCL behaves."""

    # Unbatched sends and recvs get a communicator for each pair of ranks.
    connects_pairs: bool
    # A Work has a future that is set when the GPU has completed it, and a wait can time out.
    has_results: bool
    # torch counts how far the group has got, if its flight recorder is on.
    has_status: bool
    # A synchronous call has a Work too.
    has_sync_work: bool
    # wait() returns only when the GPU has completed the call. torch then has no watchdog.
    blocking_wait: bool
    # So does that of any barrier, and not only of a synchronous one.
    async_barrier_blocks: bool
    # Its name for _dump_fr_trace_json; empty for the old backend, which has one of its own.
    flight_recorder: str = ""

    @property
    def has_source(self) -> bool:
        return self.has_results or self.has_status


_2_5 = Torch((2, 5), dispatches_collectives=True, has_status=True)
_2_6 = _2_5._replace(since=(2, 6), has_results=True, splits_eagerly=True)
_2_9 = _2_6._replace(since=(2, 9), has_sync_work=False, sends_in_line=True)
# Newest first.
TORCHES = (
    _2_9._replace(since=(2, 15), connects_at_init=True),
    _2_9,
    _2_6._replace(since=(2, 8), has_sync_work=False),
    _2_6,
    _2_5,
    Torch((2, 4), dispatches_collectives=True),
    Torch((2, 1)),
    Torch((1, 9), new_group_ends_in_barrier=True),
)


def of_torch(version: tuple[int, ...]) -> Torch | None:
    """None if it is too old to be watched."""
    return next((row for row in TORCHES if version >= row.since), None)


def of_nccl(torch: Torch, class_name: str, *, eager: bool, blocking_wait: bool) -> Nccl:
    """The name "nccl" means the new backend from torch 2.15 on, so only the class tells."""
    new = {"ProcessGroupNCCL2": "nccl2", "ProcessGroupNCCLLazy": "nccl-lazy"}.get(class_name, "")
    return Nccl(
        connects_pairs=new == "nccl-lazy" if new else not (eager and torch.sends_in_line),
        has_results=torch.has_results and not blocking_wait,
        has_status=torch.has_status and not blocking_wait and not new,
        has_sync_work=torch.has_sync_work or bool(new),
        blocking_wait=blocking_wait,
        async_barrier_blocks=not new,
        flight_recorder=new,
    )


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
    if backend.completion == Completion.UNKNOWN and not backend.simulated:
        unknown = (
            f"hangdog does not know how the calls of the {backend.name} backend wait, so a hang in"
            " one is only a warning, and blames no rank."
        )
        found.append((unknown, True))
    if source == "counter" and not backend.counts_calls:
        uncounted = (
            f"This torch is older than 2.4, so on the {backend.name} backend the collectives of DDP"
            " are not seen, and neither is a hang in one. Any other hang is only a warning."
        )
        found.append((uncounted, True))
    return found
