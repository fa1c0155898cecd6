"""Tells the recorder what it must know to record a GPU's calls as NCCL will see them.

Nothing here calls CUDA. client/rank/recorder/streams.h has the recorder's side.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
import sys
import threading
import weakref
from types import FrameType
from typing import Any

from .._system import after_fork
from . import capabilities, completion, ddp, frames, methods, probe, recorder, synchronizing
from .patching import Steps, observe

_TRUE = ("1", "y", "yes", "t", "true")
_BACKEND_CLASSES = (
    *("Backend", "ProcessGroup"),
    *("ProcessGroupNCCL", "ProcessGroupNCCL2", "ProcessGroupNCCLLazy"),
)
_GRAPH_CLASSES = ("_CUDAGraph", "_acceleratorGraph")
# kMaxShortTimeout of server/diagnosis/analysis/waits.cc.
_MAX_SHORT_TIMEOUT = datetime.timedelta(seconds=60)
_SHARED = (
    "The program has asked torch for a group's NCCL communicator. Only --nccl-plugin sees the calls"
    " that are made on it directly, so torch's calls prove nothing in that group."
)

# The ids of the graphs that are being captured.
_captures: set[int] = set()
# By autograd's thread: the backward pass that it last served, and that one's thread and site.
_passes: dict[int, tuple[int, tuple[int, int]]] = {}
# The ids of the groups whose communicators the program has asked for.
_shared: set[int] = set()
# The threads that are launching a coalescing block's calls, and so have left those calls' lines.
ending_block: set[int] = set()
after_fork(_captures.clear, _passes.clear, ending_block.clear)


def _setting(name: str) -> str:
    """Before torch 2.2 the names had no prefix."""
    return os.environ.get(f"TORCH_{name}", os.environ.get(name, "")).strip().lower()


def may_recover(reason: str) -> None:
    probe.note("may_recover", reason)


def backend_of(torch: Any, process_group: Any) -> Any:
    """The object that makes the group's calls on a GPU. Before torch 2.0, that is the group."""
    backend = process_group
    with contextlib.suppress(AttributeError, RuntimeError):
        backend = process_group._get_backend(torch.device("cuda"))
    while hasattr(backend, "wrapped_pg"):
        backend = backend.wrapped_pg
    return backend


def connected_gpu(process_group: Any, backend: Any) -> int:
    """The GPU on which a new group's ranks have all met already, or -1."""
    device: Any = getattr(process_group, "bound_device_id", None)
    options = getattr(backend, "options", None)
    later = any(getattr(options, name, False) for name in ("lazy_init", "enable_reconfigure"))
    if later or getattr(device, "type", "") != "cuda":
        return -1
    return -1 if device.index is None else int(device.index)


def attach(torch: Any, row: capabilities.Torch, process_group: Any, group: recorder.Group) -> None:
    _install(torch, row)
    backend = backend_of(torch, process_group)
    gpu = connected_gpu(process_group, backend)
    nccl = capabilities.of_nccl(
        row,
        type(backend).__name__,
        eager=gpu >= 0,
        blocking_wait=_setting("NCCL_BLOCKING_WAIT") in _TRUE,
    )
    # To hold the backend would put off its destructor.
    held = weakref.ref(process_group)
    native = torch._C._distributed_c10d
    queued = completion.attach(native, lambda: backend_of(torch, held()), group, nccl)
    recorder.set_up_streams(group, nccl, gpu, queued)
    _note_ways_out(getattr(backend, "options", None))


def _note_ways_out(options: Any) -> None:
    if (handling := _setting("NCCL_ASYNC_ERROR_HANDLING")) in ("0", "2"):
        may_recover(f"TORCH_NCCL_ASYNC_ERROR_HANDLING is {handling}")
    if getattr(options, "enable_reconfigure", False):
        may_recover("it has set enable_reconfigure")
    if (
        getattr(getattr(options, "config", None), "blocking", None) == 0
        or _setting("NCCL_USE_COMM_NONBLOCKING") in _TRUE
        or os.environ.get("NCCL_COMM_BLOCKING") == "0"
    ):
        may_recover("its communicators are non-blocking")


@functools.lru_cache(maxsize=None)
def _install(torch: Any, row: capabilities.Torch) -> None:
    """Only once a rank has a group on a GPU, so that other jobs pay nothing."""
    native = torch._C._distributed_c10d
    recorder.callbacks["backward_caller"] = functools.partial(_backward_caller, torch)
    methods.watch_barriers(native)
    ddp.state.sees_reductions = row.dispatches_collectives
    if row.dispatches_collectives and hasattr(torch._C, "_cuda_getCurrentStream"):
        # Given a device, it only reads a variable of torch's.
        recorder.callbacks["current_stream"] = torch._C._cuda_getCurrentStream
        synchronizing.install(torch)
    observers = {
        **dict.fromkeys(("_start_coalescing", "_group_start"), _begin_block),
        **dict.fromkeys(("_end_coalescing", "_group_end"), _end_block),
        "_start_time_estimate": _begin_estimate,
        "_end_time_estimate": _end_estimate,
        **dict.fromkeys(("abort", "_abort"), _abort),
        **dict.fromkeys(("set_timeout", "_set_default_timeout"), _set_timeout),
        **dict.fromkeys(("comm_ptr", "_comm_ptr"), functools.partial(_share, torch)),
    }
    _observe_own(native, _BACKEND_CLASSES, observers)
    ends = dict.fromkeys(("capture_end", "capture_end_pre", "reset"), _end_capture)
    _observe_own(torch._C, _GRAPH_CLASSES, {"capture_begin": _begin_capture, **ends})


def _observe_own(module: Any, classes: tuple[str, ...], observers: dict[str, Any]) -> None:
    """Wraps each method once, though a class may inherit it or have two names."""
    for owner in {getattr(module, name) for name in classes if hasattr(module, name)}:
        for name in observers.keys() & vars(owner).keys():
            observe(owner, name, observers[name])


def _begin_block(*_: object, **__: object) -> Steps:
    _, error = yield
    if error is None:
        recorder.begin_block()


def _end_block(owner: Any, *_: object, **__: object) -> Steps:
    ending_block.add(threading.get_native_id())
    call = recorder.end_block()
    work, error = yield
    ending_block.discard(threading.get_native_id())
    # The Work covers only the calls of its own group.
    is_own = call is not None and work is not None and recorder.groups.get(owner) is call.group
    methods.issued(call, work if is_own else None, error)


def _begin_estimate(_backend: object) -> Steps:
    _, error = yield
    recorder.set_estimating(error is None)


def _end_estimate(_backend: object) -> Steps:
    yield
    recorder.set_estimating(False)


def _begin_capture(graph: object, *_: object, **__: object) -> Steps:
    _, error = yield
    if error is None:
        _captures.add(id(graph))
        recorder.set_capturing(True)


def _end_capture(graph: object, *_: object, **__: object) -> Steps:
    yield
    _captures.discard(id(graph))
    recorder.set_capturing(bool(_captures))


def _abort(*_: object, **__: object) -> Steps:
    may_recover("it has aborted a group")
    yield


def _set_timeout(_owner: object, timeout: object) -> Steps:
    if isinstance(timeout, datetime.timedelta) and timeout <= _MAX_SHORT_TIMEOUT:
        may_recover("it has set a short timeout")
    yield


def _share(torch: Any, backend: object) -> Steps:
    """With the communicator, the program can make calls that torch does not count."""
    for process_group, group in list(recorder.groups.items()):
        if group.id not in _shared and backend_of(torch, process_group) is backend:
            _shared.add(group.id)
            probe.note("group_shared", group.id)
            probe.note_limit(_SHARED, is_notice=False)
    yield


def _backward_caller(torch: Any) -> tuple[int, int] | None:
    """The thread and stack for a call of this thread's. None if this is one of Python's own."""
    me = threading.get_native_id()
    task = getattr(torch._C, "_current_graph_task_id", lambda: -1)()
    served, found = _passes.get(me, (None, (me, 0)))
    if served == task:
        return found
    # Python makes up an object for a thread that it did not start.
    own = [t for t in threading.enumerate() if type(t).__name__ != "_DummyThread"]
    if any(thread.ident == threading.get_ident() for thread in own):
        return None
    stacks = sys._current_frames()
    callers = [t for t in own if task >= 0 and _is_in_backward(stacks.get(t.ident or 0))]
    found = (me, 0)
    if len(callers) == 1:
        found = (callers[0].native_id or me, recorder.stack_id(stacks[callers[0].ident or 0]))
    del stacks  # It holds this frame, and would keep the others' locals until a collection.
    _passes[me] = (task, found)
    return found


def _is_in_backward(frame: FrameType | None) -> bool:
    """Further in, it may be running the part of the pass that is on the CPU."""
    return any(
        f.f_code.co_name in ("backward", "grad", "_engine_run_backward")
        and frames.torch_path(f.f_code.co_filename).startswith("autograd/")
        for f in frames.outwards(frame)
    )
