"""Asks torch how far its NCCL groups have got.

A Work or a future says nothing of a GPU, and to hold a Work is to hold its tensors, so neither is
used. torch is asked by a thread that nothing else waits for. The flight recorder's entries are
never asked for: torch would query their CUDA events, which fails a graph capture on any thread.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import threading
import time
from typing import Any

from . import calls, ledger, probe

_PERIOD_S = 0.5
_STATES = ("enqueued", "started", "completed")


class _Follower:
    def __init__(self, native: Any) -> None:
        self._native = native
        self.uids: dict[calls.Group, str] = {}
        self.wants_record = False
        self.stopped = False
        self.thread = 0
        self._issued: dict[calls.Group, int] = {}
        self.drained: dict[calls.Group, int] = {}

    def run(self) -> None:
        self.thread = threading.get_native_id()
        has_status = hasattr(self._native, "_dump_nccl_trace_json")
        while True:
            time.sleep(_PERIOD_S)
            if self.stopped:
                return
            before, self._issued = self._issued, {group: group.issued for group in list(self.uids)}
            if self.wants_record:
                self.wants_record = False
                probe.write_own_file("flight", self._describe_statuses())
            try:
                if has_status:
                    self._poll(
                        [group for group, n in self._issued.items() if n == before.get(group)]
                    )
            except Exception:  # The ranks' counts are still compared.
                has_status = False

    def _poll(self, still: list[calls.Group]) -> None:
        """Asks only about groups that stand still, so that a busy job pays nothing."""
        issuing = {call.group for call in list(ledger.issuing.values())}
        # torch counts sends and recvs apart, and its status does not say which count it shows.
        still = [
            group
            for group in still
            if group.issued != self.drained.get(group, 0)
            and not group.has_messages
            and group not in issuing
        ]
        if not still:
            return
        statuses = self._statuses()
        for group in still:
            status = statuses.get(self.uids.get(group, ""))
            if status is None or group.issued != self._issued[group]:
                continue
            queued, completed = (
                max(0, int(status[f"last_{state}_collective"]))
                for state in ("enqueued", "completed")
            )
            unfinished = max(0, queued - completed)
            probe.note(
                "stream_status",
                {"group": group.id, "issued": group.issued, "unfinished": unfinished},
            )
            if not unfinished:
                self.drained[group] = group.issued

    def _statuses(self) -> probe.Json:
        # Without the collectives, this touches no CUDA event.
        return dict(
            json.loads(self._native._dump_nccl_trace_json(False, False)).get("pg_status", {})
        )

    def _describe_statuses(self) -> probe.Json:
        try:
            lines = [
                f"group {uid}: "
                + ", ".join(
                    f"last {state} #{status[key]}"
                    for state in _STATES
                    if (key := f"last_{state}_collective") in status
                )
                for uid, status in self._statuses().items()
            ]
        except AttributeError:
            return {"missing": "this torch has none that can be read without touching the GPU"}
        except Exception as error:
            return {"missing": f"it could not be read: {error!r}"}
        off = "it is off, or it holds nothing of this backend"
        return {"text": "\n".join(lines)} if lines else {"missing": off}


_follower: _Follower | None = None


def follow(native: Any, process_group: Any, group: calls.Group) -> None:
    global _follower
    if _follower is None:
        _follower = _Follower(native)
        _thread.start_new_thread(_follower.run, ())
    _follower.uids[group] = ""
    # torch counts its NCCL groups from 0, and some versions do not tell a group's number.
    with contextlib.suppress(Exception):
        backends = (process_group._get_backend(device) for device in process_group._device_types)
        _follower.uids[group] = str(next(b.uid for b in backends if hasattr(b, "uid")))
    if not _follower.uids[group] and group.id == 1:
        _follower.uids[group] = "0"


def forget(group: calls.Group) -> None:
    if _follower is not None:
        _follower.uids.pop(group, None)
        _follower.drained.pop(group, None)


def request_flight_record() -> None:
    if _follower is not None:
        _follower.wants_record = True


@atexit.register
def end_thread() -> int:
    """Gives the id of the thread, which ends within a period, or 0."""
    global _follower
    ending, _follower = _follower, None
    if ending is None:
        return 0
    ending.stopped = True
    return ending.thread


def _forget_after_fork() -> None:
    global _follower
    _follower = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
