"""Jobs of so many hosts that they report in rounds. Most of the hosts are simulated."""

import json
import shutil
import signal

import pytest

from harness import HANGDOG, PYTHON

SIMULATORS = HANGDOG.parents[3] / "tests/big_job"
FOR_GOOD = "1000"


@pytest.fixture
def play(start):
    """play(coordinator, shape, seconds) gives 64 hosts that are healthy for so long."""

    def start_hosts(coordinator, shape, seconds):
        arguments = (coordinator.address, "job", shape, "512", seconds)
        hosts = start(SIMULATORS / "simulated_agents", *arguments)
        hosts.wait_for_output("steady")
        return hosts

    return start_hosts


def test_every_host_gets_the_verdict_and_the_coordinator_keeps_every_stack(serve, play):
    coordinator = serve()
    hosts = play(coordinator, "deadlock", "0.5")
    assert hosts.wait() == 0
    assert json.loads(hosts.stdout.splitlines()[-1])["wrong"] == 0
    incident = coordinator.job.wait_for(coordinator.incidents, "it saved the incident")[0]
    assert incident["culprit_ranks"] == [0, 1]
    assert [process["rank"] for process in incident["processes"]] == list(range(512))


def test_files_that_a_killed_coordinator_had_yet_to_write_come_from_its_state(serve, play, start):
    coordinator = serve()
    assert play(coordinator, "mismatch", "0.5").wait() == 0
    coordinator.kill()
    shutil.rmtree(coordinator.state_dir / "reports", ignore_errors=True)
    coordinator.start()
    start(HANGDOG, "status", *coordinator.flags("job")).wait()
    incident = coordinator.job.wait_for(coordinator.incidents, "it saved the incident")[0]
    assert len(incident["processes"]) == 512


def test_a_real_host_among_them_gets_its_verdict_and_is_ended(serve, play, watch, torch_script):
    coordinator = serve()
    play(coordinator, "mismatch", FOR_GOOD)
    torch_script("""
        def train(rank):
            dist.all_reduce(torch.ones(4)) if rank else dist.barrier()
        launch(train, 3)
    """)
    job = watch(PYTHON, "train.py", flags=coordinator.flags("job"))
    assert job.wait() == 124
    job.verdict("mismatch", [0])
    assert "unwatched" not in job.stderr


def test_the_coordinator_stops_while_hosts_await_their_answers(serve, play, start):
    coordinator = serve()
    play(coordinator, "mismatch", FOR_GOOD)
    status = start(HANGDOG, "status", *coordinator.flags("job"))
    assert status.wait() == 0
    assert "512 ranks" in status.stdout
    coordinator.job.process.send_signal(signal.SIGTERM)
    assert coordinator.job.wait() == 0


def test_ranks_meet_again_and_again(serve, start):
    simulator = start(SIMULATORS / "simulated_rendezvous", serve().address, "job", "512", "3")
    assert simulator.wait() == 0
    assert len(simulator.stdout.split()) == 3
