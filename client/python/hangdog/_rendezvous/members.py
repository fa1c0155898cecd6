"""A node's name, from which another node on the same machine can tell that nothing is left of it.

A torchrun that is killed cannot release its slot, and its workers may outlive it.
"""

from __future__ import annotations

import os
from pathlib import Path

from .channel import new_id

# A node's workers inherit its name in this.
VARIABLE = "HANGDOG_MEMBER"
# Fields of /proc/PID/stat, counted from the one after the command.
_START_TIME, _MEMORY, _STACK = 19, 20, 25


def _stat(process: Path) -> list[bytes]:
    return (process / "stat").read_bytes().rpartition(b")")[2].split()


def _scope() -> str:
    """The same for processes that can see each other in /proc. Raises OSError where it has none."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    own = Path("/proc/self")
    return f"{boot}-{(own / 'ns/pid').stat().st_ino}-{own.stat().st_uid}"


def new_member() -> str:
    try:
        stat = _stat(Path("/proc/self"))
        return f"{_scope()}/{int(stat[_START_TIME])}/{int(stat[_STACK])}/{new_id()}"
    except OSError:
        return new_id()


def has_gone(member: str) -> bool:
    """False unless the node ran here, and no process can be one of its own."""
    try:
        scope, start, stack, _ = member.split("/")
        processes = (Path("/proc", name) for name in os.listdir("/proc") if name.isdecimal())
        return scope == _scope() and not any(
            _may_belong(process, member, int(start), int(stack)) for process in processes
        )
    except (OSError, ValueError):
        return False


def _may_belong(process: Path, member: str, start: int, stack: int) -> bool:
    try:
        if process.stat().st_uid != Path("/proc/self").stat().st_uid:
            return False
        stat = _stat(process)
        # Zombies and the kernel's threads have no memory.
        if int(stat[_START_TIME]) < start or int(stat[_MEMORY]) == 0:
            return False
        variables = (process / "environ").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False
    # torchrun and its forks have one stack address. A process that sets its title wipes the rest.
    return int(stat[_STACK]) == stack or member.encode() in variables or b"=" not in variables
