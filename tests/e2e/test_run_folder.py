"""Where rings are kept, and what hangdog leaves as the program has set it."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import HANGDOG, PYTHON, WITH_PACKAGE, read_proc, wait_for

SPAWN = """
    import hangdog
    def worker(rank):
        say("joined")
        time.sleep(600)
    choose_master()
    hangdog.spawn(join_and_run, (worker, 2, "env://"), nprocs=2, start_method="fork")
"""


@pytest.fixture
def disk(tmp_path):
    """Variables under which the temporary files are on a disk."""
    if subprocess.check_output(["stat", "--file-system", "--format=%T", tmp_path]) == b"tmpfs\n":
        pytest.fail("the tests' folder is on no disk; name one that is with --basetemp")
    return {"TMPDIR": str(tmp_path), **WITH_PACKAGE}


@pytest.mark.parametrize("prefix", [(HANGDOG, "run", "--"), ()], ids=["run", "spawn"])
def test_rings_are_never_on_a_disk(machine, disk, torch_script, prefix):
    machine.remount("/dev/shm", "size=64m")
    machine.remount("/tmp", "ro")
    job = machine.start(*prefix, PYTHON, torch_script(SPAWN), env=disk)
    job.wait_for_output("joined")
    (folder,) = machine.new_scratch_files()
    assert folder.parent == Path("/dev/shm")
    assert list(machine.path(folder).glob("*.ring"))


def test_with_only_a_disk_the_job_runs_unwatched(machine, disk):
    for folder in ("/dev/shm", "/tmp"):
        machine.remount(folder, "ro")
    job = machine.start(HANGDOG, "run", "--", "sh", "-c", "exit 3", env=disk)
    assert job.wait() == 3
    assert re.fullmatch("hangdog: this job runs unwatched: .* on a tmpfs .*\n", job.stderr)


def test_a_killed_spawns_folder_is_swept_but_not_a_live_ones(machine, torch_script):
    path = torch_script(SPAWN)

    def spawn():
        before = machine.new_scratch_files()
        job = machine.start(PYTHON, path, env=WITH_PACKAGE)
        job.wait_for_output("joined")
        (folder,) = set(machine.new_scratch_files()) - set(before)
        return job, folder

    killed, abandoned = spawn()
    assert machine.start(HANGDOG, "run", "--", "true").wait() == 0
    assert machine.new_scratch_files() == [abandoned]
    os.kill(killed.agent_pid(), signal.SIGKILL)
    killed.process.kill()
    killed.close()
    _, live = spawn()
    wait_for(lambda: machine.new_scratch_files() == [live], "the sweep")


def test_status_finds_a_spawn_where_a_socket_cannot_be(machine, torch_script):
    folder = "long name " * 12
    machine.remount("/dev/shm", "size=64m")
    machine.add_disk(folder, "size=64m")
    place = {"TMPDIR": str(path := torch_script(SPAWN).with_name(folder))}
    job = machine.start(PYTHON, "train.py", env={**place, **WITH_PACKAGE})

    def status(*flags):
        command = machine.start(HANGDOG, "status", *flags, env=place)
        command.wait()
        return command

    def is_shown():
        views = json.loads(status("--json", f"--pid={job.pid}").stdout)["jobs"]
        return any(view["trainings"] for view in views)

    job.wait_for(is_shown, "status showed it")
    (token,) = machine.path(path).glob("hangdog-*/view-*/token")
    assert token.stat().st_mode & 0o077 == 0
    (address,) = re.findall(r"127.0.0.1:\d+", token.with_name("directions").read_text())
    assert "needs a token" in status("--coordinator", address).stderr
    if os.geteuid() == 0:
        shutil.chown(token.parents[1], 65534)
        assert status("--pid", job.pid).wait() == 1


def test_spawn_leaves_alone_the_descriptors_that_the_program_has_reused(start, torch_script):
    source = """
        import hangdog
        from pathlib import Path
        context = hangdog.spawn(say, join=False, start_method="fork")
        mine = os.open("mine", os.O_RDWR | os.O_CREAT)
        agent = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()[0]
        ends = (*(os.readlink(f"/proc/{agent}/fd/{n}") for n in (0, 1)), ".owner")
        links = [path for path in Path("/proc/self/fd").iterdir() if path.exists()]
        taken = [int(path.name) for path in links if os.readlink(path).endswith(ends)]
        for number in taken:
            os.dup2(mine, number)
        while not context.join():
            pass
        assert len(taken) == 3
        assert all(os.path.sameopenfile(number, mine) for number in taken)
        assert os.fstat(mine).st_size == 0
    """
    assert start(PYTHON, torch_script(source), env=WITH_PACKAGE).wait() == 0


def test_the_tracer_that_the_program_names_is_not_replaced(machine, script, tmp_path):
    # As on Ubuntu. The calls are seen whether or not the kernel has Yama.
    machine.shell(
        "mount -t tmpfs tmpfs /proc/sys/kernel; mkdir /proc/sys/kernel/yama;"
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope"
    )
    script("""
        import ctypes, os, time
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
        import torch
        if os.fork():
            print("ready", flush=True)
            time.sleep(600)
    """)
    program = f"""
        until [ -s "$HANGDOG_RUN_DIR/agent.pid" ]; do sleep 0.1; done
        exec strace --follow-forks --seccomp-bpf --trace=prctl --output=calls {PYTHON} train.py
    """
    job = machine.start(HANGDOG, "run", "--", "sh", "-c", program)
    job.wait_for_output("ready")

    def tracers():
        text = (tmp_path / "calls").read_text()
        calls = re.findall(r"^(\d+) +prctl\(PR_SET_PTRACER, (\w+)", text, re.MULTILINE)
        return calls if len(calls) >= 3 else None

    (rank, first), (same, second), *children = job.wait_for(tracers, "the child named its tracer")
    assert read_proc(first, "cmdline").split(b"\0")[1] == b"agent"
    assert (same, second) == (rank, "PR_SET_PTRACER_ANY")
    assert all(pid != rank and tracer == first for pid, tracer in children)
