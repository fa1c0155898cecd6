"""What a coordinator has acknowledged outlasts it."""

import contextlib
import itertools
import os
import random
import sqlite3
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from channels import open_channel
from coordinator import Coordinator
from harness import HANGDOG, ROOT, TIMEOUT_S, wait_for

ROUNDS = 100
WRITERS = 4
PAGE = 4096


@pytest.fixture
def preload(tmp_path):
    """preload(name) compiles a double, and gives the variable that loads it."""

    def compile_double(name):
        library, source = tmp_path / f"{name}.so", ROOT / f"tests/doubles/{name}.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        return {"LD_PRELOAD": str(library)}

    return compile_double


def serve_with(start, folder, **options):
    return Coordinator(lambda *argv, **more: start(*argv, **{**more, **options}), folder, ())


def modes_of(*paths):
    return [path.stat().st_mode & 0o777 for path in paths]


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("state.db*")}


def test_a_hundred_kills_under_concurrent_writes_lose_nothing_and_repeat_nothing(serve):
    coordinator = serve()
    channel = open_channel(coordinator)
    stop = threading.Event()
    sums = []

    def call(*words):
        return channel.call(*words, timeout=TIMEOUT_S)

    def write(name):
        for turn in itertools.count():
            if stop.is_set():
                return turn
            call("set", f"{name}/{turn}", turn)
            call("append", f"{name}/log", f"{turn},")
            swapped = call("compare_set", f"{name}/last", turn - 1 if turn else "", turn)
            assert swapped == [b"%d" % turn]
            sums.append(int(*call("add", "count", 1)))

    chance = random.Random(6)
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, name) for name in range(WRITERS)]
        try:
            for _ in range(ROUNDS):
                goal = len(sums) + chance.randint(WRITERS, 30)
                wait_for(lambda goal=goal: len(sums) >= goal, "more writes were acknowledged")
                coordinator.kill()
                coordinator.start()
        finally:
            stop.set()
        turns = [writer.result() for writer in writers]

    coordinator.kill()
    coordinator.start()
    assert sorted(sums) == list(range(1, sum(turns) + 1))
    assert call("get", "count") == [b"%d" % sum(turns)]
    for name, count in enumerate(turns):
        numbers = [b"%d" % turn for turn in range(count)]
        assert call("get", *(f"{name}/{turn}" for turn in range(count))) == numbers
        assert call("get", f"{name}/log") == [b",".join(numbers) + b","]


def test_a_state_of_format_1_opens_whole(serve, start):
    coordinator = serve("--keep-jobs", "never")
    coordinator.kill()
    for path in coordinator.state_dir.glob("state.db*"):
        path.unlink()
    with contextlib.closing(sqlite3.connect(coordinator.state_dir / "state.db")) as database:
        database.executescript(Path(__file__).with_name("state-format-1.sql").read_text())
    (coordinator.state_dir / "state.db").chmod(0o644)
    coordinator.start()
    assert modes_of(*coordinator.state_dir.glob("state.db*")) == [0o600, 0o600]

    channel = open_channel(coordinator, "old")
    assert channel.call("get", "own", timeout=TIMEOUT_S) == [b"\x00\xff"]
    assert channel.call("add", "count", 1, attempt=1, timeout=TIMEOUT_S) == [b"42"]
    assert channel.join("ranks", "me", (1, 1), timeout=TIMEOUT_S).attempt == 2
    status = start(HANGDOG, "status", *coordinator.flags("old"), "--json")
    assert status.wait() == 0
    assert "KeyError" in status.stdout
    channel.call("queue_push", "new", "value", timeout=TIMEOUT_S)
    coordinator.kill()
    coordinator.start()
    assert channel.call("queue_pop", "new", 0, timeout=TIMEOUT_S) == [b"value"]


def test_the_state_is_closed_to_other_users(start, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o755)
    for folder in (shared, shared / "made" / "too"):
        coordinator = serve_with(start, folder, preexec_fn=lambda: os.umask(0))
        assert modes_of(*folder.glob("state.db*")) == [0o600, 0o600]
    assert modes_of(shared, folder.parent, folder) == [0o755, 0o700, 0o700]

    coordinator.kill()
    for path in folder.glob("state.db*"):
        path.chmod(0o644)
    (folder / "reports").mkdir(0o755)
    coordinator.start()
    assert modes_of(*folder.glob("state.db*"), folder / "reports") == [0o600, 0o600, 0o700]


def test_what_outlasts_an_attempt_is_synced_before_it_is_acknowledged(start, preload, tmp_path):
    log = tmp_path / "syncs"
    env = {**preload("syncs"), "SYNCS_FILE": str(log)}
    channel = open_channel(serve_with(start, tmp_path / "state", env=env))

    def syncs_of(work):
        before = log.stat().st_size
        work()
        return log.stat().st_size - before

    def call(*words, attempt=0):
        return syncs_of(lambda: channel.call(*words, attempt=attempt, timeout=TIMEOUT_S))

    def meet(size):
        def join(rank):
            return channel.join("ranks", f"rank {rank}", (size, size), timeout=TIMEOUT_S)

        with ThreadPoolExecutor(size) as pool:
            list(pool.map(join, range(size)))

    # SQLite syncs a log's header too.
    assert call("set", "first", "") >= 1
    writes = [
        *(("set", "k", "v"), ("append", "k", "w"), ("compare_set", "k", "vw", "x")),
        *(("remove", "k"), ("add", "n", 1), ("queue_push", "q", "v"), ("queue_pop", "q", 1)),
    ]
    assert [call(*words) for words in writes] == [1] * len(writes)
    assert call("get", "n") == 0
    assert syncs_of(lambda: meet(64)) == 1
    assert [call(*words, attempt=1) for words in writes] == [0] * len(writes)
    assert syncs_of(lambda: channel.join("nodes", "node", (1, 1), timeout=TIMEOUT_S)) == 1
    assert (call("close", 1, attempt=2), call("release", "node")) == (1, 1)


def test_a_first_start_that_is_killed_at_any_sync_can_be_repeated(start, preload, tmp_path):
    env = {**preload("syncs"), "SYNCS_FILE": str(tmp_path / "syncs")}
    for last in itertools.count(1):
        folder = tmp_path / f"state-{last}"
        command = (HANGDOG, "serve", "--listen", "127.0.0.1:0", "--state-dir", folder)
        job = start(*command, env={**env, "SYNCS_BEFORE_KILL": str(last)})
        job.wait_for(lambda job=job: not job.running() or "listening" in job.stderr, "it started")
        if job.running():
            break
        coordinator = serve_with(start, folder)
        assert open_channel(coordinator).call("add", "n", 1, timeout=TIMEOUT_S) == [b"1"]
        coordinator.kill()
    assert last > 3


@pytest.mark.parametrize("has_log", [False, True])
def test_a_damaged_state_is_refused_and_left_unchanged(serve, start, has_log):
    coordinator = serve()
    channel = open_channel(coordinator)
    channel.call("set", "long", b"\xee" * 3 * PAGE, timeout=TIMEOUT_S)
    coordinator.job.stop()
    if has_log:
        coordinator.start()
        channel.call("queue_push", "later", "value", timeout=TIMEOUT_S)
        coordinator.kill()
    path = coordinator.state_dir / "state.db"
    whole = path.read_bytes()
    damaged = [b"", whole[:1], whole[:PAGE]]
    for at in range(0, len(whole), PAGE):
        if b"\xee" * 8 in whole[at : at + PAGE]:
            damaged.append(whole[:at] + bytes(PAGE) + whole[at + PAGE :])
    assert len(damaged) >= 7

    for content in damaged:
        path.write_bytes(content)
        before = contents_of(coordinator.state_dir)
        job = start(HANGDOG, "serve", "--listen", "127.0.0.1:0", "--state-dir", path.parent)
        job.wait_for_output("state")
        assert "damaged" in job.stderr and "move it away" in job.stderr
        assert job.wait() != 0
        assert contents_of(coordinator.state_dir) == before

    path.write_bytes(whole)
    coordinator.start()
    assert channel.call("get", "long", timeout=TIMEOUT_S) == [b"\xee" * 3 * PAGE]


def test_dates_follow_a_jump_of_the_clock_at_once(start, preload, tmp_path):
    offset = tmp_path / "offset"
    offset.write_bytes(bytes(8))
    env = {**preload("wall_clock"), "WALL_CLOCK_FILE": str(offset)}
    coordinator = serve_with(start, tmp_path / "state", env=env)
    days = range(0, 40, 10)
    for day in days:
        with offset.open("r+b") as file:
            file.write(struct.pack("q", day * 86400))
        open_channel(coordinator, f"day {day}").call("count", timeout=TIMEOUT_S)
        # Long enough for a clock that counts cycles to have calibrated itself.
        time.sleep(0.8)
    coordinator.job.stop()
    with contextlib.closing(sqlite3.connect(coordinator.state_dir / "state.db")) as database:
        dates = database.execute("SELECT last_used FROM jobs ORDER BY id").fetchall()
    assert [round((date - time.time()) / 86400) for (date,) in dates] == list(days)
