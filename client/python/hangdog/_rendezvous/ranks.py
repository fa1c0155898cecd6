"""What init_method="hangdog://HOST:PORT/JOB" does."""

from __future__ import annotations

import os
import threading
from datetime import timedelta

from .channel import Channel, Fault, new_id
from .store import AttemptStore, seconds_of, torch_error
from .urls import parse_url

_DEFAULT_TIMEOUT = timedelta(minutes=30)
_LOCAL_RANKS = ("LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK")
_MAX_INT = 2**31 - 1
_PROCESS = new_id()


def join(url: str, timeout: timedelta | None) -> tuple[AttemptStore, int, int]:
    """Waits for all ranks. Gives a store with no keys yet, the rank and the world size."""
    job, options = parse_url(url, ("rank", "world_size"))
    rank, size = _number("rank", options), _number("world_size", options)
    if not size:
        raise ValueError(f"{job} needs the number of ranks: pass world_size, or set WORLD_SIZE")
    if rank is not None and rank >= size:
        raise ValueError(f"there is no rank {rank} in a world of {size}: ranks count from 0")
    timeout = _DEFAULT_TIMEOUT if timeout is None else timeout
    channel = Channel(*job)
    # Threads may play ranks, and a forked child has its parent's id.
    member = f"{_PROCESS}-{os.getpid()}-{threading.get_native_id()}"
    try:
        assigned = channel.join(
            "ranks",
            member,
            (size, size),
            rank=rank,
            local_index=_local_index(),
            timeout=seconds_of(timeout),
        )
    except Fault as fault:
        raise torch_error(fault) from None
    return AttemptStore(channel, assigned, timeout), assigned.rank, assigned.size


def _number(name: str, options: dict[str, str]) -> int | None:
    """From the URL, where torch puts its arguments, or else from the environment."""
    for source, text in ((name, options.get(name)), (name.upper(), os.environ.get(name.upper()))):
        if not text or text == "-1":
            continue
        if not text.strip().isdecimal() or int(text) > _MAX_INT:
            raise ValueError(f"{source} must be a whole number from 0 to {_MAX_INT}, not {text!r}")
        return int(text)
    return None


def _local_index() -> int:
    texts = (os.environ.get(name, "") for name in _LOCAL_RANKS)
    return next((min(int(text), _MAX_INT) for text in texts if text.isdecimal()), 0)
