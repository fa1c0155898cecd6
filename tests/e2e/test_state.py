"""What a coordinator has acknowledged outlasts it."""

import contextlib
import itertools
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from channels import open_channel
from harness import HANGDOG, PATIENCE_S, wait_for

ROUNDS = 100
WRITERS = 4


def test_a_hundred_kills_under_concurrent_writes_lose_nothing_and_repeat_nothing(serve):
    coordinator = serve()
    channel = open_channel(coordinator)
    stop = threading.Event()
    sums = []

    def call(*words):
        return channel.call(*words, timeout=PATIENCE_S)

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
    coordinator.start()

    channel = open_channel(coordinator, "old")
    assert channel.call("get", "own", timeout=PATIENCE_S) == [b"\x00\xff"]
    assert channel.call("add", "count", 1, attempt=1, timeout=PATIENCE_S) == [b"42"]
    assert channel.join("ranks", "me", (1, 1), timeout=PATIENCE_S).attempt == 2
    status = start(HANGDOG, "status", *coordinator.flags("old"), "--json")
    assert status.wait() == 0
    assert "KeyError" in status.stdout
