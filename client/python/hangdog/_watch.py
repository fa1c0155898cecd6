"""The watch over one launch of `hangdog.spawn`: an agent of its own, or that of `hangdog run`."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from . import _adapter
from ._adapter import devices, probe
from ._run_folder import RunFolder
from ._system import EXECUTABLE, PACKAGE, Descriptor

_RUN_DIR = "HANGDOG_RUN_DIR"
_AGENT_PID_FILE = "agent.pid"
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


class _Agent:
    """Speaks the lines that client/agent/agent.h lists."""

    def __init__(self, folder: str, flags: list[str]) -> None:
        command = [EXECUTABLE, "agent", f"--run-dir={folder}", f"--root-pid={os.getpid()}"]
        (its_input, commands), (replies, its_output) = os.pipe(), os.pipe()
        self._commands, self._replies = Descriptor(commands), Descriptor(replies)
        try:
            self._process = subprocess.Popen(command + flags, stdin=its_input, stdout=its_output)
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(its_input)
            os.close(its_output)
        # Tells the probes whom to allow to read their stacks.
        with contextlib.suppress(OSError):
            Path(folder, _AGENT_PID_FILE).write_text(str(self._process.pid))
        self.has_ended_ranks = False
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
            self.has_ended_ranks = self.has_ended_ranks or b"ended" in map(bytes.strip, lines)
        if not self._finishing.is_set():
            how = "stopped answering" if self._has_timed_out() else "has exited"
            probe.tell_user(
                f"this job is no longer watched, because hangdog's agent {how}."
                " The job itself is not affected."
            )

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

    def finish(self, *, interrupted: bool) -> None:
        self._finishing.set()
        self._commands.write(b"interrupted\nfinish\n" if interrupted else b"finish\n")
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

    def __init__(self, *, may_interrupt: bool, gpus_per_rank: int | None) -> None:
        self.pids: set[int] = set()
        self._gpus_per_rank = gpus_per_rank
        self._finished = False
        inherited = os.environ.get(_RUN_DIR, "")
        self._folder = inherited if os.path.isdir(inherited) else self._share_own_agent()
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

    def _share_own_agent(self) -> str:
        if not Watch._own_watches:
            folder = Watch._own_folder = RunFolder()
            flags = [f"--gpus-per-rank={self._gpus_per_rank}"] if self._gpus_per_rank else []
            try:
                Watch._agent = _Agent(folder.path, flags)
            except OSError:
                folder.remove()
                raise
        Watch._own_watches.append(self)
        return Watch._own_folder.path

    @contextlib.contextmanager
    def launching(self) -> Iterator[None]:
        """The children that start inside this block are watched."""
        boot = os.path.join(PACKAGE, "_boot")
        before = {name: os.environ.get(name) for name in (_RUN_DIR, "PYTHONPATH")}
        os.environ[_RUN_DIR] = self._folder
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (boot, before["PYTHONPATH"])))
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

    def finish(self, error: BaseException | None) -> Verdict | None:
        """Ends the watch. Returns the verdict that explains `error`, if there is one."""
        if self._finished:
            return None
        self._finished = True
        agent = Watch._agent if self in Watch._own_watches else None
        by_user = isinstance(error, (KeyboardInterrupt, SystemExit)) and not (
            isinstance(error, devices.LaunchRefused) or (agent and agent.has_ended_ranks)
        )
        wanted = error is not None and not by_user
        if agent:
            Watch._own_watches.remove(self)
        if agent is None or Watch._own_watches:
            return self._await_verdict(_SHARED_TIMEOUT_S) if wanted else None
        try:
            agent.finish(interrupted=by_user)
            return self._await_verdict(0) if wanted else None
        finally:
            probe.detach()
            Watch._own_folder.remove()

    def _verdict_files(self) -> list[Path]:
        return sorted(Path(self._folder).glob("verdict-*.json"))

    def _await_verdict(self, timeout: float) -> Verdict | None:
        deadline = time.monotonic() + timeout
        while True:
            for path in self._verdict_files():
                incident = json.loads(path.read_bytes())
                pids = {process["pid"] for process in incident["processes"]}
                if path not in self._earlier and (not self.pids or pids & self.pids):
                    return Verdict(incident, path.with_suffix(".txt").read_text("utf-8"))
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_S)
