"""Asks torch how far its NCCL groups have got, and for its flight recorder.

A Work or a future says nothing of a GPU, and to hold a Work is to hold its tensors, so neither is
used. torch is asked by a thread that nothing else waits for. It keeps the GIL while it answers, and
the flight recorder queries CUDA events, so that is read only from a rank that has stopped calling.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import time
from typing import Any

from . import calls, ledger, probe

_PERIOD_S = 0.5
_ENTRIES_SHOWN = 12
_ENTRY = "#{collective_seq_id} {profiling_name} {input_sizes}, group {process_group}: {state}"


class _Follower:
    def __init__(self, native: Any) -> None:
        self._native = native
        self.uids: dict[calls.Group, str] = {}
        self.wants_record = False
        self.stopped = False
        self._issued: dict[calls.Group, int] = {}
        self.drained: dict[calls.Group, int] = {}

    def run(self) -> None:
        has_status = hasattr(self._native, "_dump_nccl_trace_json")
        while True:
            time.sleep(_PERIOD_S)
            if self.stopped:
                return
            before, self._issued = self._issued, {group: group.issued for group in list(self.uids)}
            if self.wants_record:
                self.wants_record = False
                self._write_flight_record(stands_still=before == self._issued)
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
        # Without the collectives, this touches no CUDA event.
        statuses = json.loads(self._native._dump_nccl_trace_json(False, False)).get("pg_status", {})
        for group in still:
            status = statuses.get(self.uids.get(group))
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

    def _read_flight_record(self) -> probe.Json:
        if hasattr(self._native, "_dump_nccl_trace_json"):
            trace = json.loads(self._native._dump_nccl_trace_json(True, False))
        elif hasattr(self._native, "_dump_nccl_trace"):
            import pickle

            trace = pickle.loads(self._native._dump_nccl_trace())
        else:
            return {"missing": "this torch has none for NCCL"}
        entries = trace.get("entries") or []
        if not entries:
            return {"missing": "it is off; set TORCH_NCCL_TRACE_BUFFER_SIZE=2000 to turn it on"}
        return {"text": "\n".join(_ENTRY.format_map(entry) for entry in entries[-_ENTRIES_SHOWN:])}

    def _write_flight_record(self, *, stands_still: bool) -> None:
        try:
            busy = {"missing": "the rank was making calls, and reading it could have held them up"}
            record = self._read_flight_record() if stands_still else busy
        except Exception as error:
            record = {"missing": f"it could not be read: {error!r}"}
        probe.write_own_file("flight", record)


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
def _stop() -> None:
    if _follower is not None:
        _follower.stopped = True


def _forget_after_fork() -> None:
    global _follower
    _follower = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
