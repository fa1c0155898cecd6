"""A machine of a test's own, with an empty /tmp, /dev/shm and loopback, and disks to fill.

It is a mount and a network namespace, so nothing that is done to it shows outside.
"""

import contextlib
import errno
import itertools
import os
import shlex
import stat
import subprocess
from pathlib import Path

from harness import HANGDOG, PYTHON, read_proc

NOBODY = 65534
_AS_ROOT = os.geteuid() == 0
_UNSHARE = ["unshare", "--mount", "--net", *([] if _AS_ROOT else ["--map-root-user"])]
_ENTER = ["--mount", "--net", *([] if _AS_ROOT else ["--user", "--preserve-credentials"])]
_SCRATCH = (Path("/tmp"), Path("/dev/shm"))
_FILLER = "filler-"
# OpenMP leaves one for each forked process, with hangdog or without.
_OPENMP = "__KMP_REGISTERED_LIB_"
_TCP_LISTEN = b"0A"


def _needed_folders(work):
    package = HANGDOG.parents[2]
    py_spy = Path(os.environ.get("HANGDOG_PY_SPY") or package / "bin/py-spy")
    pythons = (Path(PYTHON), Path(PYTHON).resolve())
    return {work, package, py_spy.resolve().parent, *(python.parents[1] for python in pythons)}


class Machine:
    def __init__(self, start, work):
        """`start` is the fixture, and `work` its folder, which is the same inside and out."""
        self._start, self._work = start, work
        self._holder = start(*_UNSHARE, "sh", "-c", "echo ready; exec sleep infinity")
        self._holder.wait_for_output("ready")
        self._enter = ["nsenter", f"--target={self._holder.pid}", *_ENTER]
        self._user = []
        self.shell("ip link set lo up")
        self._cover(Path("/tmp"))
        self._cover(Path("/dev/shm"))
        self._furniture = self._scratch_files()

    def shell(self, program):
        subprocess.run([*self._enter, "sh", "-ec", program], check=True)

    def start(self, *argv, env=None, **options):
        """As the fixture."""
        inside = [*self._enter, *self._user, "env", f"--chdir={self._work}"]
        # torch keeps a cache in /tmp, which is not hangdog's to clear.
        own = {"TMPDIR": "/tmp", "TORCHINDUCTOR_CACHE_DIR": str(self._work / "cache")}
        return self._start(*inside, *argv, env={**own, **(env or {})}, **options)

    def path(self, inside):
        """Where the test finds a path of this machine's."""
        return Path(f"/proc/{self._holder.pid}/root") / (self._work / inside).relative_to("/")

    def _cover(self, folder):
        """Hides all that is in a folder, but for what a job needs."""
        kept = sorted(path for path in _needed_folders(self._work) if folder in path.parents)
        # /mnt is free to be built in, and the private mount hides it only for a moment.
        lines = ["mount -t tmpfs -o size=2g,nr_inodes=20000,mode=1777 tmpfs /mnt", "umask 022"]
        for path in kept:
            twin = shlex.quote(str("/mnt" / path.relative_to(folder)))
            lines += [f"mkdir -p {twin}", f"mount --rbind {shlex.quote(str(path))} {twin}"]
        lines.append(f"mount --no-mtab --move /mnt {shlex.quote(str(folder))}")
        self.shell("\n".join(lines))

    def add_disk(self, folder, options="size=16m,nr_inodes=100"):
        self.path(folder).mkdir(exist_ok=True)
        self.remount(folder, options, how="-t tmpfs tmpfs")

    def remount(self, folder, options, how="-o remount"):
        self.shell(f"mount {how} -o {options} {shlex.quote(str(self._work / folder))}")

    def fill(self, folder, room=0):
        """Leaves `room` bytes. With none, as on a real disk, not even a folder can be made."""
        usage = os.statvfs(self.path(folder))
        used = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        files = usage.f_files - usage.f_ffree
        # Shrinking it spares the memory that would fill it.
        self.remount(folder, f"size={used + room + (8 << 20)},nr_inodes={files + 100}")
        with _until_full(), self.path(f"{folder}/{_FILLER}data").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))
        if room:
            filler = self.path(f"{folder}/{_FILLER}data")
            os.truncate(filler, filler.stat().st_size - room)
            return
        with _until_full():
            for number in itertools.count():
                self.path(f"{folder}/{_FILLER}{number}").touch()

    def free(self, folder):
        for filler in self.path(folder).glob(f"{_FILLER}*"):
            filler.unlink()

    def drop_privileges(self):
        """Commands run as a plain user from now on."""
        if not _AS_ROOT:
            self._user = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
            return
        # Such as /root, with the Python in it.
        for folder in sorted({p for path in _needed_folders(self._work) for p in path.parents}):
            if not self.path(folder).stat().st_mode & stat.S_IXOTH:
                self._cover(folder)
        os.chown(self._work, NOBODY, NOBODY)
        self._user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def _scratch_files(self):
        entries = (folder / name for folder in _SCRATCH for name in os.listdir(self.path(folder)))
        return {entry for entry in entries if not entry.name.startswith((_FILLER, _OPENMP))}

    def new_scratch_files(self):
        return sorted(self._scratch_files() - self._furniture)

    def open_sockets(self):
        """All Unix sockets, and the TCP ones that listen, as lines of /proc/net."""

        def rows(name):
            return read_proc(self._holder.pid, f"net/{name}").splitlines()[1:]

        tcp = [row for row in rows("tcp") + rows("tcp6") if row.split()[3] == _TCP_LISTEN]
        return rows("unix") + tcp


@contextlib.contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
