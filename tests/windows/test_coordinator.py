"""Windows ranks and their agent, with a coordinator on Linux."""

import json
import secrets
import shutil

import pytest

from coordinator import Coordinator
from harness import HANGDOG, SOON, Job
from jobs import MISMATCH, STUCK
from wine import EXE

TOKEN = ("--token-file", "token")


@pytest.fixture
def coordinator(tmp_path, folder):
    # To Wine and to Linux, the user's own token is in different folders.
    (tmp_path / "token").write_text(secrets.token_hex(32))
    shutil.copy(tmp_path / "token", folder)
    server = Coordinator(lambda *argv: Job(argv, tmp_path), tmp_path / "state", TOKEN)
    yield server
    print(f"--- {HANGDOG} serve\n{server.job.stderr}")
    server.job.close()


def test_the_coordinator_finds_and_ends_a_mismatch(train, coordinator):
    job = train(MISMATCH, flags=(*coordinator.flags("gan"), *TOKEN))
    assert job.wait() == 124
    here = job.verdict("mismatch", [], at="dist.barrier()")
    (there,) = coordinator.incidents()
    assert (there["summary"], there["locations"]) == (here["summary"], here["locations"])
    job.assert_nothing_left()


def test_ranks_meet_at_the_coordinator(train, coordinator):
    job = train(
        """
        def worker(rank):
            total = torch.ones(1)
            dist.all_reduce(total)
            say("sum", total.item())
        """,
        f"launch(worker, init={coordinator.url('gan')!r})",
        flags=(*coordinator.flags("gan"), *TOKEN),
    )
    job.assert_healthy()
    assert job.stdout.count("sum 2.0") == 2
    job.assert_nothing_left()


def test_status_finds_the_job_of_this_machine(train, start):
    job = train(STUCK, flags=SOON)
    job.wait_for_incident(kind="rank_stuck")
    status = start(EXE, "status", "--json")
    assert status.wait() == 0
    assert "load_batch" in json.dumps(json.loads(status.stdout))
