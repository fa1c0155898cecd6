"""The binding to the ledger of calls and waits, in client/rank/recorder, whose headers give the meanings.

It is native because it runs on every collective. It is not an extension module, which would be
built for one Python or one kind of them: it is handed the addresses of the functions that it needs.
"""

from __future__ import annotations

import ctypes
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from . import probe


def _address(need: str) -> int | None:
    name = need.rstrip("?")
    try:
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    except AttributeError:
        if name == need:
            raise
        return None


def _load() -> dict[str, Any]:
    library = probe.load_library("hangdog_recorder")
    library.hangdog_recorder_needs.restype = ctypes.c_char_p
    names = library.hangdog_recorder_needs().decode().split()
    library.hangdog_recorder_load.restype = ctypes.py_object
    loaded: dict[str, Any] = library.hangdog_recorder_load(
        (ctypes.c_void_p * len(names))(*map(_address, names)),
        probe.record_event,
        ctypes.c_ssize_t(object.__basicsize__),
        ctypes.py_object((None, Exception, AttributeError, FrameType)),
    )
    return loaded


_native = _load()

if TYPE_CHECKING:

    class GroupCounts:
        id: int
        issued: int
        on_host: bool
        has_cpu_side: bool
        drops_empty_calls: bool
        has_messages: bool
        knows_device: bool

    class Call:
        group: GroupCounts
        id: int
        number: int
        thread: int
        site: int
        origin: int
        tracked: bool

else:
    GroupCounts, Call = _native["GroupCounts"], _native["Call"]

# By id: collectives that are not known to have ended, oldest first.
pending: dict[int, Call] = _native["pending"]
# By thread: the call whose wait() it is in, or None in any other wait for ranks.
waiting: dict[int, Call | None] = _native["waiting"]
# The threads that are in the wait() of a Work that is no known call's.
waiting_unmatched: dict[int, None] = _native["waiting_unmatched"]
# By thread: the call that torch has not returned from yet, or has refused.
issuing: dict[int, Call] = _native["issuing"]
# By thread: its last call, if that is one whose Work cannot be polled.
unpolled: dict[int, Call] = _native["unpolled"]
# By weak references, which take themselves out: the calls that are not found through `pending`.
by_work: dict[object, Call] = _native["by_work"]

find_user: Callable[[FrameType | None], tuple[FrameType | None, int]] = _native["find_user"]
site_id: Callable[[FrameType | None], int] = _native["site_id"]
# Drops what it remembers of this thread, of code's roles and of the probe's definitions.
forget: Callable[[], None] = _native["forget"]

# Of a group, with its number, thread, site and origin.
new_call: Callable[[GroupCounts, int, int, int, int], Call] = _native["new_call"]
# Takes a group and an operation, and then optionally tensors, a peer, a tag and a reduce op.
begin: Callable[..., Call | None] = _native["begin"]
issued: Callable[[Call, object], None] = _native["issued"]
retract: Callable[[Call], None] = _native["retract"]
retire: Callable[[Call], None] = _native["retire"]
end: Callable[[Call, int], None] = _native["end"]
call_of: Callable[[object], Call | None] = _native["call_of"]
begin_wait: Callable[[Call, int], None] = _native["begin_wait"]
end_wait: Callable[[Call, int, bool], None] = _native["end_wait"]
record_wait: Callable[[Call, int, int, int], None] = _native["record_wait"]
repeat_waits: Callable[[], None] = _native["repeat_waits"]
last_group: Callable[[], GroupCounts | None] = _native["last_group"]
note_exception_in_flight: Callable[[], None] = _native["note_exception_in_flight"]

hooks: Callable[[GroupCounts, dict[int, int]], tuple[Any, Any]] = _native["hooks"]
present_reduce_op: Callable[[], int] = _native["present_reduce_op"]
# These take what torch.h says, and the name and docstring for the wrapper.
wrap_collective: Callable[[Any, str, str | None], Any] = _native["wrap_collective"]
wrap_op_setter: Callable[[Any, str, str | None], Any] = _native["wrap_op_setter"]
wrap_wait: Callable[[Any, str, str | None], Any] = _native["wrap_wait"]


def link(**things: object) -> None:
    """Gives the ledger some of what client/rank/recorder/links.h lists."""
    for name, thing in things.items():
        if not _native["link"](name, thing):
            raise NameError(f"the ledger has no link {name}")


link(go_blind=probe.go_blind, name_id=probe.name_id)
probe.on_close.append(forget)
