"""Faults in hangdog itself, or under it, while a real job trains. docs/own-faults.md lists them."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

from coordinator import Coordinator
from harness import HANGDOG, PYTHON, ROOT, WITH_PACKAGE, Job, read_proc, state_of, wait_for

IMPORTS = "import subprocess, sys; from gated_training import *\n"
# More than a ring holds, of either kind.
FLOOD = 20_000
DAY_S = 24 * 3600
ROOM_FOR_JOB = 8 << 20
WITH_DDP = {"WITH_DDP": "1"}


def write_training(folder, source):
    for name in ("toy.py", "gated_training.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    (folder / "train.py").write_text(IMPORTS + textwrap.dedent(source))


def weights(job):
    return [line for line in job.stdout.splitlines() if line.startswith("weights")]


def verdicts(job):
    """A machine that is slow enough earns a true warning, so only these are counted."""
    return [incident for incident in job.incidents() if incident["severity"] == "fatal"]


def notices(job):
    """What hangdog has said, but for its incidents."""
    return re.findall(
        r"^hangdog: (?!warning|recovered|the job is left running).*", job.stderr, re.M
    )


def rank_sources(incident):
    return [(p["source"], p["source_note"]) for p in incident["processes"] if p["role"] == "rank"]


def has_whole_stacks(incident):
    return [source in ("attached", "own_dump") for source, _ in rank_sources(incident)] == [
        True
    ] * 2


def assert_told(job, *texts):
    """hangdog has said these, one to a line, and nothing else."""
    lines = notices(job)
    assert len(lines) == len(texts), lines
    assert all(text in line for text, line in zip(texts, lines)), lines


@pytest.fixture(scope="module")
def plain_weights(tmp_path_factory):
    """plain_weights(ranks) is what the training prints without hangdog."""
    known = {}

    def train_alone(ranks):
        if ranks not in known:
            folder = tmp_path_factory.mktemp("plain")
            write_training(folder, f"start_training({ranks})")
            for gate in ("middle", "end"):
                (folder / gate).touch()
            job = Job([PYTHON, "train.py"], folder)
            try:
                assert job.wait() == 0, job.stderr
            finally:
                job.close()
            known[ranks] = weights(job)
            assert len(known[ranks]) == ranks
        return known[ranks]

    return train_alone


class Stage:
    """Runs gated trainings on a machine of their own, and checks what all of them must show."""

    def __init__(self, machine, folder, plain_weights):
        self.machine = machine
        self._folder, self._plain_weights = folder, plain_weights
        self._coordinators = []

    def serve(self, env=None):
        # A report that finds no room in the state folder goes to TMPDIR, and is meant to stay.
        spare = self._folder / "coordinators-tmp"
        spare.mkdir(exist_ok=True)

        def start(*argv):
            return self.machine.start(*argv, env={"TMPDIR": str(spare), **(env or {})})

        self._coordinators.append(Coordinator(start, self._folder / "state", ()))
        return self._coordinators[-1]

    def run(self, source="start_training()", flags=(), prefix=(), **options):
        write_training(self._folder, source)
        run = (HANGDOG, "run", "--report-dir=reports", *flags, "--")
        job = self.machine.start(*prefix, *run, PYTHON, "train.py", **options)
        job.reports = self.machine.path("reports")
        return job

    def spawn(self, source="start_training(spawn=watched_spawn)", **options):
        """With no `hangdog run` around it."""
        write_training(self._folder, source)
        env = {**WITH_PACKAGE, "HANGDOG_REPORT_DIR": "reports"}
        return self.machine.start(PYTHON, "train.py", env=env, **options)

    def open(self, *gates):
        for gate in gates:
            (self._folder / gate).touch()

    def ask(self, *arguments):
        command = self.machine.start(HANGDOG, *arguments)
        command.wait()
        return command.stdout

    def await_watch(self, job):
        """Waits until hangdog has seen the ranks make a call that they have not made yet."""

        def latest_call():
            views = json.loads(self.ask("status", "--json", f"--pid={job.pid}") or "{}")
            pictures = (p for view in views.get("jobs", ()) for p in view["trainings"])
            return max(
                (int(n) for p in pictures for t in p["timelines"] for n in t["numbers"]), default=0
            )

        first = job.wait_for(latest_call, "hangdog saw the ranks")
        job.wait_for(lambda: latest_call() > first, "hangdog saw another call")

    def rings(self):
        (folder,) = self.machine.new_scratch_files()
        return list(self.machine.path(folder).glob("*.ring"))

    def reach_end(self, job, ranks=2):
        self.open("middle")
        job.wait_for(lambda: len(weights(job)) == ranks, "the training finished")
        assert weights(job) == self._plain_weights(ranks)
        assert verdicts(job) == []

    def finish(self, job, ranks=2):
        """The job ends as it would without hangdog."""
        self.open("end")
        self.reach_end(job, ranks)
        assert job.wait() == 0
        assert verdicts(job) == []
        self.assert_nothing_left(job)

    def hang(self, job, ranks=2):
        """The training gives its usual result, and the hang that follows gets its verdict."""
        self.reach_end(job, ranks)
        self.open("hang", "end")
        assert job.wait() == 124
        assert "hangdog: fatal: rank 0 called barrier where rank" in job.stderr
        self.assert_nothing_left(job)

    def assert_nothing_left(self, job):
        job.assert_nothing_left()
        for coordinator in self._coordinators:
            if coordinator.job.running():
                coordinator.job.process.send_signal(signal.SIGCONT)
                assert coordinator.job.stop() == 0
        assert self.machine.new_scratch_files() == []
        assert self.machine.open_sockets() == []


@pytest.fixture
def stage(machine, tmp_path, plain_weights):
    return Stage(machine, tmp_path, plain_weights)


def halfway(job):
    job.wait_for_output("at gate middle")
    return job


def suspend_hangdog(job):
    """With the supervisor stopped too, the agent is not given up however slow the machine is."""
    pids = (job.pid, job.agent_pid())
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(state_of(pid) == "T" for pid in pids), "hangdog to stop")
    return lambda: [os.kill(pid, signal.SIGCONT) for pid in reversed(pids)]


# hangdog's processes


@pytest.mark.parametrize("way", ["run", "spawn"])
def test_the_agent_is_killed_and_no_rings_pile_up(stage, way):
    source = "start_training(midway=lambda _: [in_child() for _ in range(5)], spawn=watched_spawn)"
    job = halfway(stage.run(source, env=WITH_DDP) if way == "run" else stage.spawn(source))
    os.kill(job.agent_pid(), signal.SIGKILL)
    job.wait_for_output("no longer watched")
    stage.reach_end(job)
    job.wait_for(lambda: not stage.rings(), "the rings were removed")
    stage.finish(job)
    assert_told(job, "no longer watched, because hangdog's agent")


def test_the_supervisor_is_killed(stage):
    job = halfway(stage.run())
    stage.await_watch(job)
    job.process.kill()
    job.wait_for_output("no longer watched")
    stage.open("end")
    stage.reach_end(job)
    wait_for(lambda: not job.pids(), "the job to end")
    stage.assert_nothing_left(job)
    assert_told(job, "hangdog run has gone")


def test_the_agent_stays_stopped_while_ranks_need_its_relay(stage):
    # A new group is made through the store. Both ways to be watched share the 15 s that it takes.
    source = f"""
        url = "{stage.serve().url("")}" + str(os.getpid())
        start_training(init=url, midway=lambda _: dist.new_group(), spawn=watched_spawn)
    """
    jobs = [stage.run(source), stage.spawn(source)]
    for job in map(halfway, jobs):
        os.kill(job.agent_pid(), signal.SIGSTOP)
    stage.open("middle", "end")
    assert [job.wait() for job in jobs] == [0, 0]
    for job in jobs:
        job.assert_nothing_left()
    for job in jobs:
        stage.finish(job)
        assert_told(job, "agent stopped answering")


def test_the_coordinator_is_stopped_and_then_killed_for_good(stage):
    coordinator = stage.serve()
    job = halfway(stage.run(flags=coordinator.flags("job")))
    stage.await_watch(job)
    coordinator.job.process.send_signal(signal.SIGSTOP)
    job.wait_for_output("unwatched")
    stage.reach_end(job)
    coordinator.kill()
    stage.finish(job)
    assert_told(job, "it does not answer")


def test_a_hang_while_the_coordinator_is_dead_is_caught_when_it_returns(stage):
    coordinator = stage.serve()
    job = halfway(stage.run(flags=coordinator.flags("job")))
    coordinator.kill()
    stage.reach_end(job)
    stage.open("hang", "end")
    job.wait_for_output("unwatched")
    coordinator.start()
    job.verdict("mismatch", [])
    assert job.wait() == 124
    assert job.stderr.count("unwatched") == job.stderr.count("watched again") == 1
    stage.assert_nothing_left(job)


# Rings that overflow


def test_lost_calls_are_no_deadlock_and_a_later_hang_is_caught(stage):
    # Rank 0's part in the all_reduce is lost, so ranks 0 and 1 seem to wait for each other.
    job = stage.run(
        f"""
        def midway(rank):
            alone = dist.new_group([0])
            pending = dist.all_reduce(torch.ones(1), async_op=True) if rank == 0 else None
            if rank == 0:
                for _ in range({FLOOD} // 2):
                    dist.all_reduce(torch.ones(1), group=alone)
                say("flooded")
                dist.recv(torch.ones(1), 1)
                pending.wait()
                return
            if rank == 2:
                await_file("late")
            dist.all_reduce(torch.ones(1))
            if rank == 1:
                dist.send(torch.ones(1), 0)
        start_training(3, midway=midway)
        """,
        flags=["--stall-after=3s", "--busy-after=3s"],
    )
    job.wait_for_output("at gate middle")
    stage.await_watch(job)
    resume = suspend_hangdog(job)
    stage.open("middle")
    job.wait_for_output("flooded")
    resume()
    job.wait_for_incident(kind="rank_stuck", culprit_ranks=[2], recovered=False)
    stage.open("late")
    stage.hang(job, ranks=3)
    assert [(i["kind"], i["culprit_ranks"]) for i in verdicts(job)] == [("mismatch", [0])]


def test_a_hang_while_the_agent_is_stopped_is_caught_when_it_goes_on(stage):
    job = stage.run(
        f"""
        def midway(rank):
            alone = [dist.new_group([each]) for each in range(2)][rank]
            for _ in range({FLOOD} // 2):
                dist.all_reduce(torch.ones(1), group=alone)
        start_training(midway=midway)
    """,
        env=WITH_DDP,
    )
    resume = suspend_hangdog(halfway(job))
    stage.reach_end(job)
    stage.open("hang", "end")
    resume()
    stage.hang(job)
    job.verdict("mismatch", [])


def test_a_rank_whose_notes_are_lost_is_never_blamed(stage):
    job = stage.run(f"""
        import hangdog
        def midway(rank):
            for _ in range({FLOOD} // 2 * rank):
                with hangdog.expect("nothing", "1s"):
                    pass
            dist.barrier(dist.new_group())
        start_training(midway=midway)
    """)
    resume = suspend_hangdog(halfway(job))
    stage.reach_end(job)
    resume()
    job.wait_for_output("no longer watched")
    stage.finish(job)
    assert_told(job, "notes faster than they were read")


# Disks


@pytest.mark.parametrize(
    ("fault", "error"), [("full", "No space left"), ("read-only", "Read-only file system")]
)
def test_the_report_folder_cannot_be_written(stage, tmp_path, fault, error):
    stage.machine.add_disk("reports")
    (tmp_path / "spare").mkdir()
    job = halfway(stage.run(env={"TMPDIR": str(tmp_path / "spare")}))
    if fault == "full":
        stage.machine.fill("reports", room=4096)
    else:
        stage.machine.remount("reports", "ro")
    stage.hang(job)
    (complaint,) = (line for line in notices(job) if "cannot write" in line)
    assert error in complaint
    assert list(tmp_path.glob("spare/hangdog-reports-*/incident-001.json"))
    assert not [name for name in os.listdir(job.reports) if name.startswith(".")]


def test_a_verdict_reaches_a_log_whose_disk_was_full_for_a_while(stage):
    stage.machine.add_disk("logs")
    log = stage.machine.path("logs/log")
    with log.open("a") as stderr:
        stage.machine.fill("logs")
        # The line about a port that is taken finds no room.
        job = halfway(stage.run(flags=["--http", stage.serve().address], stderr=stderr))
    stage.await_watch(job)
    assert log.read_text() == ""
    stage.machine.free("logs")
    stage.reach_end(job)
    stage.open("hang", "end")
    assert job.wait() == 124
    assert "hangdog: fatal: rank 0 called barrier" in log.read_text()
    stage.assert_nothing_left(job)


def test_a_notice_that_cannot_be_written_does_no_harm(stage):
    stage.machine.fill("/dev/shm")
    stage.machine.fill("/tmp", room=256 << 10)
    with open("/dev/full", "w") as stderr:
        stage.finish(stage.run(stderr=stderr))


def test_no_temporary_folder_can_be_written(stage):
    stage.machine.fill("/dev/shm")
    stage.machine.remount("/tmp", "ro")
    job = stage.run()
    stage.finish(job)
    assert_told(job, "this job runs unwatched: cannot write in /tmp")


def test_with_shared_memory_full_from_the_start_the_job_is_watched_from_tmp(stage):
    stage.machine.fill("/dev/shm")
    job = halfway(stage.run())
    assert [path.parent for path in stage.machine.new_scratch_files()] == [Path("/tmp")]
    stage.hang(job)
    assert "watched" not in job.stderr


@pytest.mark.parametrize("folder", ["/dev/shm", "/tmp"])
def test_the_rings_disk_fills_up_during_the_run(stage, folder):
    if folder == "/tmp":
        stage.machine.remount("/dev/shm", "size=64m")
    # The ranks go on to touch every page of their rings of calls, and start processes with none.
    job = stage.run(f"""
        def midway(rank):
            alone = [dist.new_group([each]) for each in range(2)][rank]
            for _ in range({FLOOD} // 2):
                dist.all_reduce(torch.ones(1), group=alone)
            # Not by a fork, after which OpenMP dies of a full /dev/shm with hangdog or without.
            for _ in range(3):
                subprocess.run(["env", "RANK=0", sys.executable, "-c", ""], check=True)
        start_training(midway=midway)
    """)
    stage.await_watch(halfway(job))
    assert [path.parent for path in stage.machine.new_scratch_files()] == [Path(folder)]
    stage.machine.fill(folder)
    stage.hang(job)
    (notice,) = (line for line in notices(job) if "watched" in line)
    assert "No space left" in notice


@pytest.mark.parametrize(
    "room",
    [256 << 10, 2 << 20, ROOM_FOR_JOB + (2 << 20), ROOM_FOR_JOB + (5 << 20)],
    ids=["none", "only the job's", "notes", "one rank"],
)
def test_rings_never_take_the_last_room(stage, room):
    stage.machine.fill("/dev/shm")
    stage.machine.fill("/tmp", room)
    job = halfway(stage.run())
    small_files = 256 << 10
    assert (
        shutil.disk_usage(stage.machine.path("/tmp")).free > min(room, ROOM_FOR_JOB) - small_files
    )
    stage.finish(job)
    assert_told(job, "No space left")


def test_a_rank_without_a_ring_is_not_blamed_for_leaving_first(stage):
    job = stage.run(
        """
        import resource
        forks = []
        def limit_files_of_rank_1():
            if len(forks) == 2:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        os.register_at_fork(before=lambda: forks.append(0), after_in_child=limit_files_of_rank_1)
        def worker(rank, *_):
            dist.init_process_group("gloo", rank=rank, world_size=3)
            pair = dist.new_group([0, 2])
            dist.barrier()
            if rank == 2:
                await_file("late")
            if rank != 1:
                dist.barrier(pair)
        start_training(3, worker=worker)
        """,
        flags=["--stall-after=4s", "--busy-after=4s"],
    )
    job.wait_for_incident(kind="rank_stuck", culprit_ranks=[2])
    stage.open("late")
    assert job.wait() == 0
    assert {incident["severity"] for incident in job.incidents()} == {"warning"}
    assert job.stderr.count("runs unwatched") == 1
    stage.assert_nothing_left(job)


def test_spawn_on_a_full_disk_runs_unwatched(stage):
    for disk in ("/dev/shm", "/tmp"):
        stage.machine.fill(disk, room=64 << 10)
    job = halfway(stage.spawn())
    assert stage.machine.new_scratch_files() == []
    stage.finish(job)
    assert_told(job, "this job runs unwatched")


def test_spawn_on_a_full_disk_outlasts_a_notice_that_cannot_be_written(stage):
    for disk in ("/dev/shm", "/tmp"):
        stage.machine.fill(disk, room=64 << 10)
    with open("/dev/full", "w") as stderr:
        stage.finish(stage.spawn(stderr=stderr))


def test_spawn_raises_torchs_error_if_the_verdict_finds_no_room(stage):
    job = halfway(stage.spawn())
    stage.await_watch(job)
    stage.machine.fill("/dev/shm", room=1)
    stage.reach_end(job)
    stage.open("hang", "end")
    job.verdict("mismatch", [])
    assert job.wait() == 1
    assert "ProcessExitedException" in job.stderr.splitlines()[-1]
    stage.assert_nothing_left(job)


def test_ranks_meet_and_are_watched_though_the_coordinators_disk_is_full(stage):
    stage.machine.add_disk("state", "size=64m,nr_inodes=100")
    coordinator = stage.serve()
    stage.machine.fill("state")
    # These pass through SQLite's log many times over, and leave 2 MB in the state.
    source = f"""
        import hangdog
        store = hangdog.Store({coordinator.url("keys")!r})
        for number in range(2000):
            store.set(str(number % 200), os.urandom(10_000))
        start_training(init={coordinator.url("job")!r})
    """
    job = stage.run(source, flags=coordinator.flags("job"))
    stage.hang(job)
    assert "unwatched" not in job.stderr
    assert "cannot store its state" not in coordinator.job.stderr


def test_the_coordinators_disk_is_full_and_was_too_small_for_a_reserve(stage):
    stage.machine.add_disk("state")
    coordinator = stage.serve()
    known = halfway(stage.run(flags=coordinator.flags("known")))
    stage.await_watch(known)
    stage.machine.fill("state")
    new = stage.run(flags=coordinator.flags("new"))
    new.wait_for_output("unwatched for now: ")
    assert "cannot store its state" in new.stderr
    for job in (known, new):
        stage.reach_end(job)
    stage.open("hang", "end")
    known.verdict("mismatch", [])
    assert known.wait() == 124
    known.assert_nothing_left()
    assert "cannot store its state" in coordinator.job.stderr
    stage.machine.free("state")
    assert new.wait() == 124
    assert new.stderr.count("unwatched") == new.stderr.count("watched again") == 1
    stage.assert_nothing_left(new)


# The wall clock


@pytest.fixture
def wall_clock(tmp_path):
    """Gives the variables that put a process on a false clock, and a function that sets it."""
    library, offset = tmp_path / "wall_clock.so", tmp_path / "offset"
    source = ROOT / "tests/doubles/wall_clock.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    offset.write_bytes(bytes(8))

    def jump_to(seconds):
        with offset.open("r+b") as file:
            file.write(struct.pack("q", seconds))

    return {"LD_PRELOAD": str(library), "WALL_CLOCK_FILE": str(offset)}, jump_to


@pytest.mark.parametrize("separate", [False, True], ids=["embedded", "separate"])
def test_the_wall_clock_jumps_both_ways(stage, wall_clock, separate):
    env, jump_to = wall_clock
    flags = stage.serve(env=env).flags("job") if separate else ()
    # Rank 0 waits for rank 1 during each jump, which must not seem to take 400 days.
    job = stage.run(
        """
        def midway(rank):
            start = time.time()
            for jump in (1, -1):
                if rank == 1:
                    say("may jump", jump)
                    while (time.time() - start) * jump < 1e6:
                        time.sleep(0.02)
                    time.sleep(1)
                dist.barrier()
        start_training(midway=midway)
        """,
        flags=[*flags, "--abort-after=1h", "--stall-after=1h", "--busy-after=1h"],
        env=env,
    )
    stage.await_watch(halfway(job))
    stage.open("middle")
    for jump in (1, -1):
        job.wait_for_output(f"may jump {jump}")
        jump_to(jump * 400 * DAY_S)
    stage.hang(job)
    (incident,) = verdicts(job)
    assert incident["time"] < time.strftime("%F", time.gmtime(time.time() - 398 * DAY_S))
    assert has_whole_stacks(incident)
    assert "watched" not in job.stderr


def test_the_clock_is_set_back_while_ranks_wait_for_their_coordinator(stage, wall_clock):
    env, jump_to = wall_clock
    coordinator = stage.serve(env=env)
    coordinator.kill()
    job = stage.run(f"start_training(init='{coordinator.url('job')}')", env=env)
    job.wait_for_output("the rendezvous waits")
    jump_to(-DAY_S)
    coordinator.start()
    stage.finish(job)


# py-spy


@pytest.fixture
def hanging_py_spy(script):
    path = script("#!/bin/sh\nexec sleep 600\n", name="py-spy")
    path.chmod(0o755)
    return {"HANGDOG_PY_SPY": str(path)}


def test_py_spy_is_missing(stage):
    job = stage.run(env={"HANGDOG_PY_SPY": "/nowhere/py-spy"})
    stage.hang(job)
    (incident,) = verdicts(job)
    assert rank_sources(incident) == [("own_dump", "HANGDOG_PY_SPY names no program")] * 2


def test_py_spy_hangs_on_more_processes_than_are_read_at_once(stage, hanging_py_spy):
    # The stacks of a culprit's workers are taken too.
    job = stage.run(
        """
        def midway(rank):
            global batches
            workers = {"num_workers": 16, "multiprocessing_context": "fork"} if rank == 0 else {}
            batches = iter(torch.utils.data.DataLoader([], generator=torch.Generator(), **workers))
        start_training(3, midway=midway)
        """,
        env=hanging_py_spy,
    )
    stage.hang(job, ranks=3)
    incident = job.verdict("mismatch", [0])
    assert rank_sources(incident) == [("own_dump", "py-spy did not answer in time")] * 3


@pytest.mark.parametrize("agent_is_killed", [False, True])
def test_a_hanging_py_spy_does_not_outlive_the_agent(stage, hanging_py_spy, agent_is_killed):
    job = halfway(stage.run(env=hanging_py_spy))
    stage.await_watch(job)
    dump = stage.machine.start(HANGDOG, "dump")
    job.wait_for(
        lambda: b"sleep\x00600\0" in [read_proc(p, "cmdline") for p in job.pids()], "py-spy ran"
    )
    if agent_is_killed:
        os.kill(job.agent_pid(), signal.SIGKILL)
    stage.open("middle", "end")
    dump.wait()
    stage.finish(job)


# What the job and the user bring


def test_a_fork_storm(stage):
    # 3,200 processes in all.
    job = stage.run("""
        def midway(rank):
            for _ in range(50):
                for child in [subprocess.Popen(["true"]) for _ in range(10)]:
                    child.wait()
                in_child()
                # These are left for hangdog to reap.
                subprocess.run("for i in $(seq 10); do (true &); done", shell=True)
                dist.barrier()
        start_training(midway=midway)
    """)
    stage.reach_end(job)
    job.wait_for(lambda: len(stage.rings()) == 3, "the children's rings were removed")
    stage.hang(job)
    assert "watched" not in job.stderr


@pytest.mark.parametrize("separate", [False, True], ids=["embedded", "separate"])
def test_of_two_jobs_at_once_only_the_hung_one_is_ended(stage, tmp_path, separate):
    coordinator = stage.serve() if separate else None
    source = "os.chdir(os.environ['GATES']); start_training()"
    (tmp_path / "other").mkdir()
    healthy, hung = (
        stage.run(source, coordinator.flags(gates) if separate else (), env={"GATES": gates})
        for gates in (".", "other")
    )
    halfway(healthy)
    stage.open("other/middle", "other/end", "other/hang")
    hung.verdict("mismatch", [])
    assert hung.wait() == 124
    hung.assert_nothing_left()
    shutil.rmtree(hung.reports)
    stage.await_watch(healthy)
    stage.finish(healthy)
    assert_told(healthy)


def test_a_user_who_is_not_root(stage):
    stage.machine.drop_privileges()
    job = halfway(stage.run())
    status = read_proc(job.agent_pid(), "status").decode()
    assert "Uid:\t0\t" not in status and "CapEff:\t0000000000000000" in status
    stage.await_watch(job)
    stage.hang(job)
    (incident,) = verdicts(job)
    assert has_whole_stacks(incident)
    assert "watched" not in job.stderr
