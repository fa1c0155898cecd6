"""The watch over one launch of `hangdog.spawn`: an agent of its own, or that of `hangdog run`."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

from . import _adapter
from ._adapter import devices, probe, weights
from ._run_folder import RunFolder
from ._system import EXECUTABLE, PACKAGE, Descriptor

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess

_RUN_DIR = "HANGDOG_RUN_DIR"
_RESTART_COUNT = "HANGDOG_RESTART_COUNT"
_AGENT_PID_FILE = "agent.pid"
_ENDED_BY_HANGDOG = 124
# The agent may have to count GPUs before it can speak.
_VERDICT_TIMEOUT_S = 30
# A shared agent does not say when it has nothing to tell.
_SHARED_TIMEOUT_S = 6
_POLL_S = 0.05
# These two are Timings::agent_heartbeat_period and agent_heartbeat_timeout, in timings.h.
_TICK_S = 1
# This is counted in ticks, so that the time for which the whole job was suspended is left out.
_MAX_SILENCE_TICKS = 15


class Verdict(NamedTuple):
    incident: dict[str, Any]
    text: str


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """The agent inherits this, so a signal to the job cannot end it before it has its handlers."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Agent:
    """Speaks the lines that client/agent/agent.h lists."""

    def __init__(self, folder: str, flags: list[str], restarts: int) -> None:
        command = [EXECUTABLE, "agent", f"--run-dir={folder}", f"--root-pid={os.getpid()}"]
        command.append(f"--restarts={restarts}")
        (its_input, commands), (replies, its_output) = os.pipe(), os.pipe()
        self._commands, self._replies = Descriptor(commands), Descriptor(replies)
        try:
            with _signals_blocked():
                self._process = subprocess.Popen(
                    command + flags, stdin=its_input, stdout=its_output
                )
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(its_input)
            os.close(its_output)
        # Tells the probes whom to allow to read their stacks.
        with contextlib.suppress(OSError):
            Path(folder, _AGENT_PID_FILE).write_text(str(self._process.pid))
        self.has_ended_ranks = self.said_final = self.has_finished_before = False
        self._restarts = restarts
        # The restart count of each attempt that is to start, and None when there will be no more.
        self._orders: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._knows_of_exit = self._has_closed = False
        self._folder = Path(folder)
        self._silent_ticks = 0
        self._finishing = threading.Event()
        self._listener = threading.Thread(target=self._listen, name="hangdog", daemon=True)
        self._supervisor = threading.Thread(target=self._supervise, name="hangdog", daemon=True)
        self._listener.start()
        self._supervisor.start()

    def _close_pipes(self) -> None:
        self._commands.close()
        self._replies.close()

    def _listen(self) -> None:
        partial = b""
        while data := self._replies.read():
            self._silent_ticks = 0
            *lines, partial = (partial + data).split(b"\n")
            for line in lines:
                self._handle(line.strip())
        if not self._finishing.is_set():
            how = "stopped answering" if self._has_timed_out() else "has exited"
            probe.tell_user(
                f"this job is no longer watched, because hangdog's agent {how}."
                " The job itself is not affected"
                + (", but it will not be restarted." if self._restarts else ".")
            )
        self._has_closed = True
        self._orders.put(None)

    def _handle(self, line: bytes) -> None:
        if line == b"ended":
            self.has_ended_ranks = True
        elif line == b"done":
            self._finishing.set()
        elif line.startswith(b"finished "):
            self.has_finished_before = self._knows_of_exit = True
        elif line == b"final":
            self.said_final = True
            self._orders.put(None)
        elif line.startswith(b"start "):
            self.has_ended_ranks = self._knows_of_exit = False
            self._orders.put(int(line.split()[1]))

    def may_order(self) -> bool:
        return not self.said_final and not self._has_closed

    def _has_timed_out(self) -> bool:
        return self._silent_ticks >= _MAX_SILENCE_TICKS

    def _supervise(self) -> None:
        """Does what the supervisor of `hangdog run` does for an agent that hangs or dies."""
        while not self._finishing.wait(_TICK_S):
            self._silent_ticks += 1
            if not self._listener.is_alive():
                self._discard_rings()
            elif self._has_timed_out():
                self._process.kill()

    def _discard_rings(self) -> None:
        with contextlib.suppress(OSError):
            for path in self._folder.iterdir():
                if path.suffix in (".ring", ".trace") or path.name == probe.NOTICE_PENDING_FILE:
                    with contextlib.suppress(OSError):
                        path.unlink()

    def await_order(self) -> int | None:
        while True:
            # On Windows, Ctrl-C does not cut a wait short.
            with contextlib.suppress(queue.Empty):
                return self._orders.get(timeout=_TICK_S)

    def tell_of_exit(self, *, failed: bool) -> None:
        if not self._knows_of_exit:
            self._knows_of_exit = True
            status = _ENDED_BY_HANGDOG if failed and self.has_ended_ranks else int(failed)
            self._commands.write(b"finish %d\n" % status)

    def finish(self, *, failed: bool, interrupted: bool) -> None:
        self._finishing.set()
        if interrupted:
            self._commands.write(b"interrupted\n")
            # An order to start may be on its way.
            self._knows_of_exit = False
        self.tell_of_exit(failed=failed)
        self._listener.join(_VERDICT_TIMEOUT_S)
        self._process.kill()
        self._listener.join(1)
        self._supervisor.join(1)
        self._close_pipes()
        self._process.wait()


class Watch:
    # Launches that overlap share the first one's agent, since a process has one probe.
    _own_watches: list[Watch] = []  # noqa: RUF012
    _agent: _Agent | None = None
    _own_folder: RunFolder

    def __init__(self, *, may_interrupt: bool, gpus_per_rank: int | None, restarts: int) -> None:
        self.processes: list[BaseProcess] = []
        # 0 unless this launch has the agent to itself.
        self.restarts = 0
        self._restart_count = 0
        self._gpus_per_rank = gpus_per_rank
        self._finished = False
        inherited = os.environ.get(_RUN_DIR, "")
        self._folder = inherited if os.path.isdir(inherited) else self._share_own_agent(restarts)
        if restarts and not self.restarts and _RESTART_COUNT not in os.environ:
            probe.tell_user(
                f"restarts has no effect below hangdog run; give that --restarts {restarts}"
                if self._folder == inherited
                else "restarts has no effect while another hangdog.spawn is running"
            )
        self._earlier = set(self._verdict_files())
        try:
            _adapter.install(self._folder)
        except OSError:
            # The caller tells the user, so the agent need not say that it saw no rank.
            with contextlib.suppress(OSError):
                Path(self._folder, probe.NOTICE_PENDING_FILE).unlink()
            self.finish(None)
            raise
        if self in Watch._own_watches:
            policy = "INTERRUPT" if may_interrupt else "SPARE"
            probe.note("launcher_policy", f"LAUNCHER_POLICY_{policy}")

    def _share_own_agent(self, restarts: int) -> str:
        if not Watch._own_watches:
            folder = Watch._own_folder = RunFolder()
            flags = [f"--gpus-per-rank={self._gpus_per_rank}"] if self._gpus_per_rank else []
            try:
                Watch._agent = _Agent(folder.path, flags, restarts)
            except OSError:
                folder.remove()
                raise
            self.restarts = restarts
        Watch._own_watches.append(self)
        return Watch._own_folder.path

    @contextlib.contextmanager
    def launching(self) -> Iterator[None]:
        """The children that start inside this block are watched."""
        boot = os.path.join(PACKAGE, "_boot")
        path = os.pathsep.join(filter(None, (boot, os.environ.get("PYTHONPATH"))))
        variables = {_RUN_DIR: self._folder, "PYTHONPATH": path}
        if self.restarts:
            variables[_RESTART_COUNT] = str(self._restart_count)
        before = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        # A forked child installs nothing of its own.
        weights.install()
        devices.gpus_per_rank = self._gpus_per_rank
        try:
            yield
        finally:
            devices.gpus_per_rank = None
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value

    def await_start(self) -> bool:
        """With restarts, returns whether to start at all. If the agent has died, it is so."""
        assert Watch._agent
        count = Watch._agent.await_order()
        self._restart_count = count or 0
        if count is None and Watch._agent.has_finished_before:
            return False
        if count is None and Watch._agent.said_final:
            raise RuntimeError(
                "the job's other hosts have stopped restarting, so nothing was started"
            )
        return True

    def await_restart(self, error: BaseException | None) -> bool:
        """With restarts, returns whether another attempt follows one that has ended in `error`."""
        agent = Watch._agent
        assert agent
        if self._is_by_user(error, agent) or len(Watch._own_watches) > 1 or not agent.may_order():
            return False
        was_ended = agent.has_ended_ranks
        try:
            agent.tell_of_exit(failed=error is not None)
            count = agent.await_order()
        except BaseException:
            # With no rank left, this cannot be hangdog's own interrupt.
            agent.has_ended_ranks = False
            raise
        if count is None:
            return False
        if error is not None and not was_ended and sys.stderr:
            with contextlib.suppress(OSError, ValueError):
                traceback.print_exception(type(error), error, None)
        self._restart_count = count
        self._earlier = set(self._verdict_files())
        self.processes = []
        return True

    def finish(self, error: BaseException | None) -> Verdict | None:
        """Ends the watch. Returns the verdict that explains `error`, if there is one."""
        if self._finished:
            return None
        self._finished = True
        agent = Watch._agent if self in Watch._own_watches else None
        by_user = self._is_by_user(error, agent)
        wanted = error is not None and not by_user
        if agent:
            Watch._own_watches.remove(self)
        if agent is None or Watch._own_watches:
            return self._await_verdict(_SHARED_TIMEOUT_S) if wanted else None
        try:
            agent.finish(failed=error is not None, interrupted=by_user)
            return self._await_verdict(0) if wanted else None
        finally:
            probe.detach()
            Watch._own_folder.remove()

    def _is_by_user(self, error: BaseException | None, agent: _Agent | None) -> bool:
        # hangdog interrupts a launcher that stays blocked on the ranks that it has ended.
        if isinstance(error, devices.LaunchRefused) or (agent and agent.has_ended_ranks):
            return False
        # torch raises only once all its processes are gone, so this is from a signal's handler.
        by_handler = error is not None and any(each.is_alive() for each in self.processes)
        return by_handler or isinstance(error, (KeyboardInterrupt, SystemExit))

    def _verdict_files(self) -> list[Path]:
        return sorted(Path(self._folder).glob("verdict-*.json"))

    def _await_verdict(self, timeout: float) -> Verdict | None:
        deadline = time.monotonic() + timeout
        own_pids = {process.pid for process in self.processes}
        while True:
            for path in self._verdict_files():
                incident = json.loads(path.read_bytes())
                pids = {process["pid"] for process in incident["processes"]}
                if path not in self._earlier and (not own_pids or pids & own_pids):
                    return Verdict(incident, path.with_suffix(".txt").read_text("utf-8"))
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_S)
