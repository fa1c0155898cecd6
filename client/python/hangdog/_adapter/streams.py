"""Asks torch how far its NCCL groups have got.

A Work or a future says nothing of a GPU, and to hold a Work is to hold its tensors, so neither is
used. torch is asked by a thread that nothing else waits for. The flight recorder's entries are
never asked for: torch would query their CUDA events, which fails a graph capture on any thread.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any

from . import probe, recorder
from .threads import PollingThread

_PERIOD_S = 0.5
_STATES = ("enqueued", "started", "completed")


class _StatusPoller:
    def __init__(self, native: Any) -> None:
        self._native = native
        self._has_status = hasattr(native, "_dump_nccl_trace_json")
        self._issued: dict[recorder.Group, int] = {}
        self.uids: dict[recorder.Group, str] = {}
        self.drained: dict[recorder.Group, int] = {}
        self.wants_record = False
        self.thread = PollingThread(self._poll, _PERIOD_S)

    def _poll(self) -> None:
        before, self._issued = self._issued, {group: group.issued for group in list(self.uids)}
        if self.wants_record:
            self.wants_record = False
            probe.write_own_file("flight", self._describe_statuses())
        try:
            if self._has_status:
                self._report([group for group, n in self._issued.items() if n == before.get(group)])
        except Exception:  # The ranks' counts are still compared.
            self._has_status = False

    def _report(self, still: list[recorder.Group]) -> None:
        """Asks only about groups that stand still, so that a busy job pays nothing."""
        issuing = {call.group for call in list(recorder.issuing.values())}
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


_poller: _StatusPoller | None = None


def attach(native: Any, process_group: Any, group: recorder.Group) -> None:
    global _poller
    if _poller is None or _poller.thread.stopped:
        _poller = _StatusPoller(native)
    _poller.uids[group] = ""
    # torch counts its NCCL groups from 0, and some versions do not tell a group's number.
    with contextlib.suppress(Exception):
        backends = (process_group._get_backend(device) for device in process_group._device_types)
        _poller.uids[group] = str(next(b.uid for b in backends if hasattr(b, "uid")))
    if not _poller.uids[group] and group.id == 1:
        _poller.uids[group] = "0"


def detach(group: recorder.Group) -> None:
    if _poller is not None:
        _poller.uids.pop(group, None)
        _poller.drained.pop(group, None)


def request_flight_record() -> None:
    if _poller is not None:
        _poller.wants_record = True
