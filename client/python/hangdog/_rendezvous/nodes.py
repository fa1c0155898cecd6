"""What `torchrun --rdzv-backend=hangdog` does.

torch's own dynamic handler could run on a store, but it unpickles what it reads from there.
"""

from __future__ import annotations

import inspect
import logging
import math
import threading
import weakref
from typing import Any, Callable

from torch.distributed.elastic.rendezvous import api

from . import SCHEME
from .channel import Channel, Connection, Fault, Seat, new_id
from .place import find_place
from .store import AttemptStore

# What torchrun passes when it was given no --rdzv-id.
_NO_RUN_ID = "none"
_RETRY_S = 1
_ERRORS = {
    "timed_out": api.RendezvousTimeoutError,
    "closed": api.RendezvousClosedError,
    "failed": api.RendezvousConnectionError,
}

_log = logging.getLogger(__name__)


class _Hold:
    """Keeps a node's seat from a thread, so that torchrun never waits for the coordinator."""

    def __init__(self, channel: Channel, seat: Seat) -> None:
        self.seat = seat
        self.waiting = 0
        self.closed = False
        self._connection = Connection(channel)
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._run, name="hangdog seat", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        attempt, rank, _ = self.seat
        while not self._released.is_set() and not self.closed:
            try:
                answer = self._connection.call("hold", self.waiting, attempt=attempt, rank=rank)
                self.waiting = int(answer[0])
            except Fault as fault:
                self.waiting = 0
                self.closed = fault.kind == "closed" and not self._released.is_set()
                self._released.wait(_RETRY_S)
        self._connection.close()

    def release(self) -> None:
        self._released.set()
        self._connection.abort()
        if self._thread is not threading.current_thread():
            self._thread.join(_RETRY_S)


def _seconds(parameters: Any, name: str, default: float) -> float:
    value = parameters.get(name, default)
    try:
        if 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} in --rdzv-conf must be a number of seconds, not {value!r}")


class Handler(api.RendezvousHandler):  # type: ignore[misc]
    def __init__(self, parameters: Any) -> None:
        job = "" if parameters.run_id == _NO_RUN_ID else str(parameters.run_id or "")
        endpoint = (parameters.endpoint or "").strip()
        place = find_place(endpoint, job, "pass --rdzv-endpoint=HOST:PORT", "pass --rdzv-id=JOB")
        self._channel = Channel(*place)
        self._sizes = (parameters.min_nodes, parameters.max_nodes)
        self._local_address = getattr(parameters, "local_addr", None)
        # The names and defaults of torch's c10d backend.
        self._join_timeout = _seconds(parameters, "join_timeout", 600)
        self._last_call = _seconds(parameters, "last_call_timeout", 30)
        self._close_timeout = _seconds(parameters, "close_timeout", 30)
        self._member = new_id()
        self._hold: _Hold | None = None
        self._release: Callable[[], object] = lambda: None
        self._closed = False

    def get_backend(self) -> str:
        return SCHEME

    def get_run_id(self) -> str:
        return self._channel.place.job

    def next_rendezvous(self) -> Any:
        if self.is_closed():
            raise api.RendezvousClosedError(f"a node has closed the job at {self._channel.place}")
        try:
            seat = self._channel.join(
                "nodes",
                self._member,
                self._sizes,
                last_call=self._last_call,
                timeout=self._join_timeout,
            )
        except Fault as fault:
            self._closed = fault.kind == "closed"
            raise _ERRORS.get(fault.kind, api.RendezvousError)(str(fault)) from None
        self._take(seat)
        store = AttemptStore(self._channel, seat)
        if not hasattr(api, "RendezvousInfo"):  # Before torch 2.4.
            return store, seat.rank, seat.size
        return api.RendezvousInfo(store, seat.rank, seat.size, self._share_master(store, seat))

    def _take(self, seat: Seat) -> None:
        self._hold = _Hold(self._channel, seat)
        self._release()
        # After a signal torchrun leaves without calling shutdown.
        self._release = weakref.finalize(self, self._hold.release)

    def _share_master(self, store: AttemptStore, seat: Seat) -> Any:
        """The address for the workers' env://, with a new port in each attempt."""
        build = api.RendezvousStoreInfo.build
        if "local_addr" in inspect.signature(build).parameters:
            return build(seat.rank, store, local_addr=self._local_address)
        return build(seat.rank, store)

    def num_nodes_waiting(self) -> int:
        return self._hold.waiting if self._hold else 0

    def is_closed(self) -> bool:
        return self._closed or (self._hold is not None and self._hold.closed)

    def set_closed(self) -> None:
        # A node that was never admitted has no say over the job.
        if self._hold is not None and not self.is_closed():
            attempt, rank, _ = self._hold.seat
            try:
                self._channel.call("close", attempt=attempt, rank=rank, timeout=self._close_timeout)
            except Fault as fault:
                if fault.kind != "closed":
                    raise _ERRORS.get(fault.kind, api.RendezvousError)(str(fault)) from None
        self._closed = True

    def shutdown(self) -> bool:
        try:
            self.set_closed()
        except api.RendezvousError as error:
            _log.warning("Could not close the job at %s: %s", self._channel.place, error)
            return False
        finally:
            self._release()
        return True
