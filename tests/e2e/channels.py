"""The package's own way to a coordinator, which needs no torch."""

import sys

from harness import HANGDOG

sys.path.append(str(HANGDOG.parents[2]))

from hangdog._rendezvous.channel import Channel, Fault

__all__ = ["Fault", "open_channel"]


def open_channel(coordinator, job="job"):
    return Channel(coordinator.address, job)
