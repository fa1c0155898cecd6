"""Asks torch which of its calls NCCL has completed.

There are two sources, and neither holds a tensor or calls CUDA: the future of a Work's result, and
the old backend's status of each group. torch's watchdog updates both, so "complete" is a fact and
"not complete" may be stale. A source counts only once it has shown some call complete. A call that
has failed is not complete: its kernel goes on spinning.

torch is asked by a thread that nothing else waits for. The old backend's flight recorder is never
asked for its entries: torch would query their CUDA events, which fails a graph capture.
"""

from __future__ import annotations

import collections
import json
from typing import Any, Callable

from . import probe, recorder
from .capabilities import Nccl
from .threads import PollingThread

_PERIOD_S = 0.25
# Older calls of a group are taken as complete.
_LATEST_CALLS = 512
_SHOWN_ENTRIES = 8
_STATES = ("enqueued", "completed")
# By the values of torch's WorkResult and ErrorType, which agree in these.
_SUCCESS, _UNKNOWN = 0, -1
_ERRORS = {1: "GROUP_ERROR_TIMEOUT", 2: "GROUP_ERROR_COMMUNICATOR"}
_UNSEEN = (
    "hangdog cannot see whether a GPU has completed {}, so it finds a hang in one only if some"
    " rank has not queued it."
)


class _Followed:
    def __init__(self, nccl: Nccl, backend: Callable[[], Any]) -> None:
        self.nccl = nccl
        self.backend = backend
        # The key of its status.
        self.uid = str(getattr(backend(), "uid", ""))
        self.calls: collections.deque[recorder.Call] = collections.deque(maxlen=_LATEST_CALLS)
        self.last_at_poll: recorder.Call | None = None
        self.noted: probe.Json = {}
        # Its last call, if that and all before it are known to be complete.
        self.drained_at: recorder.Call | None = None


class _Poller:
    def __init__(self, native: Any) -> None:
        self._native = native
        self._results_work = False
        self._status_works = False
        # The old backend's, fetched at most once in a poll.
        self._statuses: probe.Json | None = None
        self.groups: dict[recorder.Group, _Followed] = {}
        self.wants_record = False
        # The GPU has not completed a call that was queued before the last poll.
        self.is_behind = False
        self.thread = PollingThread(self._poll, _PERIOD_S)

    def _poll(self) -> None:
        self._statuses = None
        # Only a group that stands still is asked about, so that a busy job pays nothing.
        still = []
        is_behind = False
        for group, followed in list(self.groups.items()):
            last = _last_call(followed)
            before, followed.last_at_poll = followed.last_at_poll, last
            if last is before and last is not followed.drained_at:
                still.append((group, followed))
            elif last is not before and before is not None and before.result is not None:
                is_behind = self._is_complete(before, None) is False or is_behind
        for group, followed in still:
            self._report(group, followed)
            is_behind = is_behind or bool(followed.noted.get("unfinished"))
        self.is_behind = is_behind
        if self.wants_record:
            self.wants_record = False
            self._note_limits()
            probe.write_own_file("flight", self._describe_record())

    def _report(self, group: recorder.Group, followed: _Followed) -> None:
        last = followed.last_at_poll
        calls = _issued_calls(followed)
        status = self._status(group, followed, calls)
        if _last_call(followed) is not last:
            return
        if status and status != followed.noted:
            followed.noted = status
            probe.note("stream_status", {"group": group.id, **status})
        if _covers(status, calls) and not status.get("unfinished"):
            followed.drained_at = None if status.get("unfinished_messages") else last

    def _status(
        self, group: recorder.Group, followed: _Followed, calls: list[recorder.Call]
    ) -> probe.Json:
        completed_launch = self._completed_launch(group, followed)
        states = [(call, self._is_complete(call, completed_launch)) for call in calls]
        error = _error_of(followed.backend())
        # Only if it may have failed, since each look at a result gives up the GIL.
        if error != _SUCCESS:
            _mark_failed(states)
        return {**_summarize(states), **({"error": _ERRORS[error]} if error in _ERRORS else {})}

    def _is_complete(self, call: recorder.Call, completed_launch: int | None) -> bool | None:
        """None if no source that works tells."""
        if call.result is not None and call.result.done():
            self._results_work = True
            return True
        if call in recorder.issuing.values():
            return False if self._results_work or self._status_works else None
        if call.number and completed_launch is not None:
            return call.launch <= completed_launch
        return False if call.result is not None and self._results_work else None

    def _completed_launch(self, group: recorder.Group, followed: _Followed) -> int | None:
        if not followed.nccl.has_status:
            return None
        if self._statuses is None:
            try:
                self._statuses = self._dump("").get("pg_status", {})
            except Exception:  # The ranks' counts are still compared.
                self._statuses = {}
            shown = (_last(status, "completed") for status in self._statuses.values())
            self._status_works = self._status_works or any(shown)
        status = self._statuses.get(followed.uid)
        if status is None or not self._status_works:
            return None
        enqueued, completed = _last(status, "enqueued"), _last(status, "completed")
        # Sends and recvs overwrite the same two numbers, from a count of their own.
        if not enqueued or (group.messages and min(enqueued, completed) <= group.messages):
            return None
        return group.launches - max(0, enqueued - completed)

    def _note_limits(self) -> None:
        """At an incident, since until then a source may yet turn out to work."""
        for group, followed in list(self.groups.items()):
            calls = _issued_calls(followed)
            if followed.nccl.has_source and not _covers(
                self._status(group, followed, calls), calls
            ):
                probe.note_limit(_UNSEEN.format(self._what_is_unseen(group)), is_notice=False)

    def _what_is_unseen(self, group: recorder.Group) -> str:
        if self._status_works and group.messages:
            return "a synchronous collective of a group that also sends, on this torch"
        if self._results_work or self._status_works:
            return "some of this job's calls, of which torch keeps no record"
        return "a call until torch has shown some call of the job to be complete"

    def _dump(self, flight_recorder: str) -> Any:
        if flight_recorder:
            # It owns no CUDA events, so its unfinished entries are safe to read.
            return json.loads(self._native._dump_fr_trace_json(True, True, flight_recorder))
        return json.loads(self._native._dump_nccl_trace_json(False, False))

    def _describe_record(self) -> probe.Json:
        names = sorted({followed.nccl.flight_recorder for followed in list(self.groups.values())})
        if not names:
            return {"missing": "the rank has destroyed its groups"}
        try:
            lines = [line for name in names for line in _describe(self._dump(name))]
        except AttributeError:
            return {"missing": "this torch has none that can be read without touching the GPU"}
        except Exception as error:
            return {"missing": f"it could not be read: {error!r}"}
        off = "it is off, or it holds nothing of this backend"
        return {"text": "\n".join(lines)} if lines else {"missing": off}


def _last_call(followed: _Followed) -> recorder.Call | None:
    try:
        return followed.calls[-1]
    except IndexError:
        return None


def _issued_calls(followed: _Followed) -> list[recorder.Call]:
    return [call for call in list(followed.calls) if not call.retracted]


def _mark_failed(states: list[tuple[recorder.Call, bool | None]]) -> None:
    """Those after the last that has succeeded."""
    for index, (call, _) in reversed(list(enumerate(states))):
        if call.result is not None and call.result.done():
            if call.result.value() == _SUCCESS:
                return
            states[index] = call, False


def _error_of(backend: Any) -> int:
    try:
        return int(backend.get_error())
    except (AttributeError, RuntimeError):  # Not every torch and backend tell.
        return _UNKNOWN


def _last(status: probe.Json, state: str) -> int:
    return max(0, int(status.get(f"last_{state}_collective", 0)))


def _summarize(calls: list[tuple[recorder.Call, bool | None]]) -> probe.Json:
    """The fields of a StreamStatus, up to the first call of each kind whose state is unknown."""
    status: probe.Json = {}
    collectives = [(call, state) for call, state in calls if call.number]
    # A communicator runs its collectives in order, so one's state tells that of others.
    done = max((i for i, (_, state) in enumerate(collectives) if state), default=-1)
    rest = collectives[done + 1 :]
    if rest and rest[0][1] is False:
        last = rest[-1][0].number
        status.update(issued=last, unfinished=last - rest[0][0].number + 1)
    elif done >= 0:
        status.update(issued=collectives[done][0].number, unfinished=0)
    for call, state in calls:
        if call.number:
            continue
        if state is None:
            break
        status["last_message"] = call.id
        if not state:
            status.setdefault("unfinished_messages", []).append(call.id)
    return status


def _covers(status: probe.Json, calls: list[recorder.Call]) -> bool:
    issued, last_message = status.get("issued", 0), status.get("last_message", 0)
    return all(c.number <= issued if c.number else c.id <= last_message for c in calls)


def _describe(dump: probe.Json) -> list[str]:
    lines = [
        f"group {uid}: "
        + ", ".join(
            f"last {state} #{status[key]}"
            for state in _STATES
            if (key := f"last_{state}_collective") in status
        )
        for uid, status in dump.get("pg_status", {}).items()
    ]
    return lines + [
        f"unfinished in group {entry.get('pg_id')}: {entry.get('profiling_name')}"
        f" of {entry.get('input_sizes')}"
        for entry in dump.get("entries", [])[:_SHOWN_ENTRIES]
    ]


_poller: _Poller | None = None


def attach(
    native: Any, backend: Callable[[], Any], group: recorder.Group, nccl: Nccl
) -> collections.deque[recorder.Call]:
    """Gives the list to which the recorder adds the group's calls."""
    global _poller
    if _poller is None or _poller.thread.stopped:
        _poller = _Poller(native)
    followed = _poller.groups[group] = _Followed(nccl, backend)
    # torch counts its NCCL groups from 0, and some versions do not tell a group's number.
    if not followed.uid and group.id == 1:
        followed.uid = "0"
    if not nccl.has_source:
        why = "under TORCH_NCCL_BLOCKING_WAIT" if nccl.blocking_wait else "before torch 2.5"
        probe.note_limit(_UNSEEN.format(f"a call {why}"), is_notice=False)
    return followed.calls


def detach(group: recorder.Group) -> None:
    followed = _poller.groups.pop(group, None) if _poller is not None else None
    if followed is not None:
        # The calls and their group hold each other.
        followed.calls.clear()


def latest_calls() -> list[recorder.Call]:
    """Of all groups, in no order."""
    groups = list(_poller.groups.values()) if _poller is not None else []
    return [call for followed in groups for call in list(followed.calls)]


def is_behind() -> bool:
    return _poller is not None and _poller.is_behind


def request_flight_record() -> None:
    if _poller is not None:
        _poller.wants_record = True
