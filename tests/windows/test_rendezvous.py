"""Ranks on Windows meet at a coordinator on Linux, through named pipes."""

import os
import secrets
import shutil
import signal

import pytest

from coordinator import Coordinator
from harness import Job
from wine import PYTHON, WITH_PACKAGE

# To Wine and to Linux, the user's own token is in different folders.
TOKEN = {"HANGDOG_TOKEN_FILE": "token"}


@pytest.fixture
def url(tmp_path, folder):
    (tmp_path / "token").write_text(secrets.token_hex(32))
    shutil.copy(tmp_path / "token", folder)
    coordinator = Coordinator(lambda *argv: Job(argv, tmp_path, TOKEN), tmp_path / "state", ())
    yield coordinator.url("job")
    coordinator.job.close()


def test_ranks_meet_with_no_hangdog_run(start, torch_script, url):
    source = """
    import hangdog
    def worker(rank):
        total = torch.tensor(rank + 1)
        dist.all_reduce(total, group=dist.new_group())
        say(int(total))
        # Torch 2.7 can deadlock if it destroys a group whose thread still has a tensor to free.
        dist.barrier()
    """
    job = start(
        PYTHON, torch_script(source, f"launch(worker, 2, {url!r})"), env={**WITH_PACKAGE, **TOKEN}
    )
    assert (job.wait(), job.stdout.split()) == (0, ["3", "3", "done"])
    job.assert_nothing_left()


def test_a_wait_can_be_interrupted_and_outlasts_the_agent(train, url):
    main = f"""
    import hangdog, signal, threading
    store = hangdog.Store({url!r})
    store.set("large", bytes(3 << 20))
    try:
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        store.get("never")
    except KeyboardInterrupt:
        say("interrupted")
    while not os.path.exists("stop"):
        store.check(["large"])
    say(len(store.get("large")))
    """
    job = train("", main, env=TOKEN)
    job.wait_for_output("interrupted")
    (agent,) = job.pids_with("agent")
    os.kill(agent, signal.SIGKILL)
    job.wait_for(lambda: job.pids_with("relay"), "it had started a relay")
    (job.folder / "stop").touch()
    assert (job.wait(), job.stdout.split()) == (0, ["interrupted", str(3 << 20)])
    job.assert_nothing_left()
