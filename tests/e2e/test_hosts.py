"""Jobs with an agent for each rank, as on several hosts, and a coordinator between them."""

import os
import signal
import socket

import pytest

from harness import HANGDOG, PYTHON, SOON

JOIN = """
rank = int(os.environ["RANK"])
dist.init_process_group("gloo")
dist.barrier()
say("joined", os.getpid())
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""


@pytest.fixture
def hosts(start, torch_script, tmp_path):
    """hosts(coordinator, source) gives two Jobs, each with one rank and its own report folder."""
    started = []

    def start_hosts(coordinator, source, job="job", flags=()):
        torch_script(JOIN + source)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
        for rank in "01":
            reports = tmp_path / f"reports-{len(started)}"
            env = {"RANK": rank, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            run = (HANGDOG, "run", "--report-dir", reports, *coordinator.flags(job), *flags)
            started.append(start(*run, "--", PYTHON, "train.py", env=env))
            started[-1].reports = reports
        return started[-2:]

    return start_hosts


MISMATCH = """
await_file("go")
dist.all_reduce(torch.ones(4)) if rank else dist.barrier()
"""


def test_one_verdict_is_printed_and_saved_everywhere_and_never_told_to_a_later_run(
    hosts, serve, tmp_path
):
    coordinator = serve()
    name = "../../up <b>ü"
    (tmp_path / "go").touch()
    for number in (1, 2):
        for host in hosts(coordinator, MISMATCH, job=name):
            assert host.wait() == 124
            (incident,) = host.incidents()
            assert (host.reports / "incident-001.txt").exists()
            assert incident["kind"] == "mismatch"
            assert incident["summary"] in " ".join(host.stderr.split())
            assert [p["rank"] for p in incident["processes"] if p["threads"]] == [0, 1]
            assert incident == coordinator.incidents()[-1]
            host.assert_nothing_left()
        assert len(coordinator.incidents()) == number
    assert f"in job {name}:" in coordinator.job.stderr
    assert os.listdir(coordinator.state_dir / "reports") == ["job-000001"]
    assert (coordinator.state_dir / "reports/job-000001/job-name.txt").read_text() == name + "\n"


def test_a_mismatch_that_completes_is_found_among_thousands_of_calls(hosts, serve):
    source = """
x = torch.ones(4)
for step in range(8000):
    if rank and step == 4321:
        dist.all_reduce(x, op=dist.ReduceOp.MAX)
    else:
        dist.all_reduce(x, op=dist.ReduceOp.MIN)
"""
    for host in hosts(serve(), source):
        assert host.wait() == 0
        (incident,) = host.incidents()
        assert (incident["kind"], incident["severity"]) == ("mismatch", "warning")
        # The barrier was the first call.
        assert "collective #4323," in incident["summary"]
        assert "MAX" in incident["summary"] and "MIN" in incident["summary"]
        assert len({row["where"]["line"] for row in incident["rows"]}) == 2


@pytest.mark.sanitized
def test_agents_may_come_before_the_coordinator_and_outlast_its_death(hosts, serve, tmp_path):
    coordinator = serve()
    coordinator.kill()
    source = 'await_file("go") if rank else None\ndist.barrier()\nawait_file("end")'
    pair = hosts(coordinator, source, flags=SOON)
    for host in pair:
        host.wait_for_output("cannot reach the coordinator")
    coordinator.start()
    for host in pair:
        host.verdict("rank_stuck", [1], at="time.sleep")
        assert "is watched again" in host.stderr

    coordinator.kill()
    coordinator.start()
    assert [incident["kind"] for incident in coordinator.incidents()] == ["rank_stuck"]
    for name in ("go", "end"):
        (tmp_path / name).touch()
    for host in pair:
        assert host.wait() == 0
        assert len(host.incidents()) == 1
        assert host.stderr.count("hangdog: warning") == 1


def test_a_stopped_coordinator_holds_nothing_up_and_takes_nobody_for_lost(hosts, serve, tmp_path):
    coordinator = serve()
    pair = hosts(coordinator, 'await_file("go")\ndist.barrier()', flags=("--stall-after=5s",))
    pair[0].wait_for_output("joined")
    coordinator.job.process.send_signal(signal.SIGSTOP)
    for host in pair:
        host.wait_for_output("it does not answer")
    coordinator.job.process.send_signal(signal.SIGCONT)
    for host in pair:
        host.wait_for_output("is watched again")
    coordinator.job.process.send_signal(signal.SIGSTOP)
    pair[0].wait_for(lambda: pair[0].stderr.count("unwatched") == 2, "the second outage was told")
    (tmp_path / "go").touch()
    assert [host.wait() for host in pair] == [0, 0]
    assert coordinator.incidents() == []


def test_a_host_that_dies_is_blamed_for_its_peers_failure(hosts, serve):
    survivor, victim = hosts(serve(), 'await_file("x") if rank else dist.barrier()', flags=SOON)
    # By then the coordinator knows both ranks.
    survivor.verdict("rank_stuck", [1])
    for pid in (victim.agent_pid(), victim.pid, int(victim.stdout.split()[1])):
        os.kill(pid, signal.SIGKILL)
    incident = survivor.wait_for_incident(severity="fatal")
    assert (incident["kind"], incident["culprit_ranks"]) == ("host_lost", [1])
    assert survivor.wait() != 0


def test_a_crash_on_one_host_is_the_verdict_on_both(hosts, serve):
    for host in hosts(serve(), 'raise KeyError("label") if rank else dist.barrier()'):
        host.verdict("rank_crashed", [1], at="KeyError")
        assert host.wait() != 0
        assert len(host.incidents()) == 1
