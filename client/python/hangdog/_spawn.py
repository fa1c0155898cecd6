"""`hangdog.spawn`: torch.multiprocessing.spawn, watched, with no wrapper command."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import TYPE_CHECKING, Any, Callable, Sequence

if TYPE_CHECKING:
    from ._watch import Verdict, Watch

_MAX_RESTARTS = 2**31 - 1


class IncidentError(Exception):
    """A training has failed, and hangdog knows why.

    `incident` holds the fields of the incident file, and `str()` gives the verdict. Where torch
    raised an exception of its own, this one is an instance of that class too.
    """

    incident: dict[str, Any]
    verdict: str

    @property
    def kind(self) -> str:
        return str(self.incident["kind"])

    @property
    def culprit_ranks(self) -> list[int]:
        return list(self.incident["culprit_ranks"])

    def __str__(self) -> str:
        return self.verdict

    def __reduce__(self) -> tuple[Any, ...]:
        return IncidentError, (), {"incident": self.incident, "verdict": self.verdict}


def _error_for(verdict: Verdict, cause: BaseException) -> IncidentError:
    error = IncidentError()
    if type(cause).__module__ == "torch.multiprocessing.spawn":
        # So that `except ProcessRaisedException` goes on working.
        both: Any = type("IncidentError", (IncidentError, type(cause)), {"__module__": "hangdog"})
        error = both.__new__(both)
        for name in ("error_index", "error_pid", "pid", "exit_code", "signal_name", "msg"):
            if hasattr(cause, name):
                setattr(error, name, getattr(cause, name))
    error.incident, error.verdict = verdict.incident, verdict.text.strip()
    return error


def _watched(watch: Watch, step: Callable[[], Any]) -> Any:
    """Takes a step of the launch, and turns its failure into the verdict."""
    try:
        return step()
    except BaseException as error:
        verdict = watch.finish(error)
        if verdict is None:
            raise
        raise _error_for(verdict, error) from (error if isinstance(error, Exception) else None)


def _count_restarts(restarts: int | None, join: bool) -> int:
    if restarts is None:
        text = os.environ.get("HANGDOG_RESTARTS", "").strip() or "0"
        if not text.isdecimal() or int(text) > _MAX_RESTARTS:
            raise ValueError(f"HANGDOG_RESTARTS must be a whole number from 0 up, not {text!r}")
        return int(text) if join else 0
    if type(restarts) is not int or not 0 <= restarts <= _MAX_RESTARTS:
        raise ValueError(f"restarts must be a whole number from 0 up, not {restarts!r}")
    if restarts and not join:
        raise ValueError("restarts needs join=True, since each attempt has processes of its own")
    return restarts


def _run_attempts(watch: Watch, start: Callable[[], Any]) -> None:
    """Raises what the last attempt has raised."""
    if not watch.await_start():
        return
    while True:
        try:
            context = start()
            while not context.join():
                pass
        except BaseException as error:
            if not watch.await_restart(error):
                raise
        else:
            # Another host may have failed.
            if not watch.await_restart(None):
                return


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
    *,
    gpus_per_rank: int | None = None,
    restarts: int | None = None,
) -> Any:
    """Runs `fn(index, *args)` in `nprocs` processes, as torch.multiprocessing.spawn does.

    Raises IncidentError if they hang or crash; with `join=False`, the context's `join` does. With
    `gpus_per_rank`, it raises that before any process starts if there are too few GPUs. With
    `restarts`, it first starts them all anew, at most that many times, and `fn` must resume from
    its own checkpoint. The flags of `hangdog run` are taken from their HANGDOG_* variables.
    """
    if gpus_per_rank is not None and (type(gpus_per_rank) is not int or gpus_per_rank < 1):
        raise ValueError(f"gpus_per_rank must be a whole number from 1 up, not {gpus_per_rank!r}")
    restarts = _count_restarts(restarts, join)
    launcher: Any = importlib.import_module("torch.multiprocessing.spawn")
    try:
        # Not at the top, since it loads native code, and that can fail.
        from ._watch import Watch

        watch = Watch(may_interrupt=join, gpus_per_rank=gpus_per_rank, restarts=restarts)
    except (OSError, ImportError, AttributeError) as error:
        # As probe.tell_user, which may be what cannot be imported.
        state = "unwatched, and will not be restarted" if restarts else "unwatched"
        with contextlib.suppress(OSError):
            os.write(2, f"hangdog: this job runs {state}: {error}\n".encode("utf-8", "replace"))
        return launcher.start_processes(fn, args, nprocs, join, daemon, start_method)

    def start() -> Any:
        with watch.launching():
            started = launcher.start_processes(fn, args, nprocs, False, daemon, start_method)
        watch.processes = started.processes
        return started

    if watch.restarts:
        _watched(watch, lambda: _run_attempts(watch, start))
        watch.finish(None)
        return None

    context = _watched(watch, start)
    plain_join = context.join

    def watched_join(*join_args: Any, **join_kwargs: Any) -> bool:
        done = bool(_watched(watch, lambda: plain_join(*join_args, **join_kwargs)))
        if done:
            watch.finish(None)
        return done

    context.join = watched_join
    if not join:
        return context
    while not context.join():
        pass
    return None
