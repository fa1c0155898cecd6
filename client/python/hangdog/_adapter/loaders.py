"""DataLoader workers: the exceptions that they pass on or lose."""

from __future__ import annotations

import sys
from typing import Any

from . import frames, probe
from .patching import Steps, observe, observe_in, when_imported


def is_worker_loop(target: object) -> bool:
    is_torchs = str(getattr(target, "__module__", "")).startswith("torch")
    return is_torchs and getattr(target, "__name__", "") == "_worker_loop"


def _note_worker_exception(**details: object) -> None:
    error = sys.exc_info()[1]
    if probe.is_worker and error is not None:
        probe.note("hidden_exception", {**frames.describe_exception(error), **details})


def _wrap_exception(*_: object, **__: object) -> Steps:
    _note_worker_exception()
    yield


def _feeder_failed(*_: object) -> Steps:
    """The queue's feeder thread could not send a batch. It prints that, and drops the batch."""
    _note_worker_exception(lost_batch=True)
    yield


def _watch_queues(module: Any) -> None:
    name = "_on_queue_feeder_error"
    if name in vars(module.Queue):
        observe(module.Queue, name, _feeder_failed)
        setattr(module.Queue, name, staticmethod(getattr(module.Queue, name)))


def install() -> None:
    observe_in("torch._utils", "ExceptionWrapper.__init__", _wrap_exception)
    when_imported("multiprocessing.queues", _watch_queues)
