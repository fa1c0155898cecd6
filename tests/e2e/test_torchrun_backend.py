"""torchrun --rdzv-backend=hangdog."""

import contextlib
import os
import signal
import socket
import subprocess
import threading

import pytest

from harness import HANGDOG, PYTHON, ROOT, WITH_PACKAGE, state_of

# Its workers need no torch. Each runs until its world has the size that the file `wanted` gives.
# torchrun halves each $$.
WAITER = """
    echo "pid $$$$ at $MASTER_ADDR of $WORLD_SIZE"
    until [ "$(cat wanted)" = "$WORLD_SIZE" ]; do sleep 0.05; done
"""


@pytest.fixture
def coordinator(serve):
    return serve()


@pytest.fixture
def node(start, coordinator, tmp_path):
    """node(*flags) starts a torchrun whose one worker is a WAITER, with no `hangdog run`."""
    (tmp_path / "wanted").touch()

    def start_node(*flags, module="hangdog.torchrun", address=None):
        meeting = ("--rdzv_backend=hangdog", f"--rdzv_endpoint={address or coordinator.address}")
        options = (*meeting, "--rdzv_id=job", "--monitor_interval=0.1", "--no_python", *flags)
        return start(PYTHON, "-m", module, *options, "sh", "-c", WAITER, env=WITH_PACKAGE)

    return start_node


@pytest.fixture
def link(coordinator):
    """Gives another address for the coordinator, and a function that cuts that way for good."""
    ends = [socket.create_server(("127.0.0.1", 0))]
    target = ("127.0.0.1", int(coordinator.address.rpartition(":")[2]))

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                pair = [ends[0].accept()[0], socket.create_connection(target)]
                ends.extend(pair)
                for way in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=way, daemon=True).start()

    def cut():
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    threading.Thread(target=accept, daemon=True).start()
    yield f"127.0.0.1:{ends[0].getsockname()[1]}", cut
    cut()


def worker_of(job):
    return int(job.stdout.splitlines()[-1].split()[1])


def sizes_seen(job):
    return [int(line.split()[-1]) for line in job.stdout.splitlines()]


@pytest.mark.every_torch
def test_two_nodes_meet_hang_are_ended_restart_and_finish(start, torch_script, coordinator):
    path = torch_script("""
    dist.init_process_group("gloo", init_method="hangdog://")
    rank = dist.get_rank()
    assert dist.distributed_c10d._get_default_store().add(f"visits of {rank}", 1) == 1
    if not os.path.exists(f"hung-{rank}"):
        open(f"hung-{rank}", "w").close()
        dist.recv(torch.ones(1), 1 - rank)
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", init_method="env://")
    dist.barrier()
    say("finished")
    dist.destroy_process_group()
    """)
    torchrun = (
        *(PYTHON, "-m", "torch.distributed.run", "--rdzv_backend=hangdog", "--nnodes=2"),
        *("--max_restarts=1", "--monitor_interval=0.1", path),
    )
    run = (HANGDOG, "run", *coordinator.flags("job"))
    nodes = {name: start(*run, f"--report-dir={name}", "--", *torchrun) for name in ("a", "b")}
    for name, job in nodes.items():
        assert (job.wait(), job.stdout) == (0, "finished\n")
        job.reports = job.folder / name
        job.verdict("deadlock", [0, 1], at="dist.recv")
        assert len(job.incidents()) == 1
        job.assert_nothing_left()
    assert [incident["kind"] for incident in coordinator.incidents()] == ["deadlock"]


def test_a_node_joins_one_leaves_and_the_coordinator_restarts(node, coordinator, tmp_path):
    flags = ("--nnodes=1:2", "--rdzv_conf=last_call_timeout=1", "--max_restarts=1")
    first = node(*flags)
    first.wait_for_output("of 1")
    second = node(*flags)
    for job in (first, second):
        job.wait_for_output("of 2")

    coordinator.kill()
    coordinator.start()
    # A spare does not disturb a full job, and neither does its giving up.
    spare = node(*flags)
    spare.wait_for_output("is a spare")
    spare.stop()
    assert (sizes_seen(first), sizes_seen(second), sizes_seen(spare)) == ([1, 2], [2], [])

    second.stop()
    # A real worker would fail by itself, of its lost peer.
    os.kill(worker_of(first), signal.SIGKILL)
    (tmp_path / "wanted").write_text("1")
    assert first.wait() == 0
    assert sizes_seen(first) == [1, 2, 1]
    first.assert_nothing_left()


def test_a_spare_waits_while_the_others_are_cut_off(node, link):
    address, cut = link
    first = node(address=address)
    first.wait_for_output("of 1")
    spare = node()
    spare.wait_for_output("is a spare")
    cut()
    spare.wait_for_output("--rdzv-conf=replace_attempt=1")
    assert (first.running(), sizes_seen(first), sizes_seen(spare)) == (True, [1], [])
    assert state_of(worker_of(first)) not in ("", "Z")

    first.stop()
    assert "Could not release" in first.stderr
    # The spare, which came first, takes the seat.
    node("--rdzv_conf=replace_attempt=1")
    spare.wait_for_output("of 1")


@pytest.mark.every_torch
def test_a_spare_replaces_a_node_that_leaves_and_ends_with_the_job(node, tmp_path):
    first = node()
    first.wait_for_output("of 1")
    second = node()
    second.wait_for_output("is a spare")
    spare = node("--rdzv_conf=join_timeout=2")
    spare.wait_for_output("is a spare")
    with pytest.raises(subprocess.TimeoutExpired):
        spare.wait(timeout=7)
    first.stop()
    second.wait_for_output("of 1")
    assert "cannot reach" not in second.stderr
    spare.wait_for_output("attempt 2 of this job has all its nodes")

    (tmp_path / "wanted").write_text("1")
    assert (second.wait(), spare.wait(), spare.stdout) == (0, 0, "")
    assert "Traceback" not in spare.stderr
    late = node()
    assert (late.wait(), late.stdout) == (1, "")
    assert "RendezvousClosedError" in late.stderr and "rerun=true" in late.stderr


def test_a_killed_node_is_replaced_from_its_own_host_once_its_workers_have_gone(node):
    first = node()
    first.wait_for_output("of 1")
    spare = node("--rdzv_conf=join_timeout=3")
    spare.wait_for_output("is a spare")
    first.process.kill()
    spare.wait_for_output("cannot reach")
    assert spare.stdout == ""
    first.close()
    spare.wait_for_output("of 1")


@pytest.mark.every_torch
@pytest.mark.torch_at_least("2.0")
def test_a_job_that_failed_can_be_run_again_and_workers_get_the_local_address(node):
    for _ in range(2):
        job = node("--local_addr=127.0.0.9", "--max_restarts=0")
        job.wait_for_output("at 127.0.0.9 of 1")
        os.kill(worker_of(job), signal.SIGKILL)
        assert job.wait() == 1


@pytest.mark.torch_at_least("2.8")
def test_plain_torchrun_finds_the_entry_point_and_a_name_can_be_used_again(node, tmp_path):
    # What pip makes of pyproject.toml.
    table = (ROOT / "pyproject.toml").read_text().split('entry-points."torchrun.handlers"]\n')[1]
    record = tmp_path / "hangdog-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: hangdog\n")
    entry = table.splitlines()[0].replace('"', "")
    (record / "entry_points.txt").write_text(f"[torchrun.handlers]\n{entry}\n")
    (tmp_path / "wanted").write_text("1")
    for _ in range(2):
        job = node("--rdzv_conf=rerun=true", module="torch.distributed.run")
        assert (job.wait(), sizes_seen(job)) == (0, [1])
        assert "plugin" not in job.stderr


@pytest.mark.every_torch
def test_the_handler_closes_and_refuses(start, script, coordinator):
    source = """
    import sys, time, hangdog
    from concurrent.futures import ThreadPoolExecutor
    from torch.distributed.elastic.rendezvous import api
    def handler(job="job", endpoint=sys.argv[1], **config):
        parameters = api.RendezvousParameters("hangdog", endpoint, job, 2, 2, **config)
        return api.rendezvous_handler_registry.create_handler(parameters)
    def meet(node):
        result = node.next_rendezvous()
        return result[0] if isinstance(result, tuple) else result.store
    def tell(call, *args, **kwargs):
        try:
            call(*args, **kwargs)
        except Exception as error:
            print(type(error).__name__, error)
    a, b = handler(), handler()
    pool = ThreadPoolExecutor()
    for is_running in (False, True):
        again = pool.submit(meet, a)
        while is_running and not b.num_nodes_waiting():
            time.sleep(0.01)
        store = meet(b)
        assert (store.add("visits", 1), again.result().add("visits", 1)) == (1, 2)
        assert (a.num_nodes_waiting(), b.num_nodes_waiting()) == (0, 0)
    assert a.shutdown()
    while not b.is_closed():
        time.sleep(0.01)
    tell(meet, b)
    assert b.shutdown()
    tell(meet, handler(join_timeout=0.2))
    tell(handler, job="none")
    tell(handler, endpoint="")
    tell(handler, join_timeout="soon")
    tell(handler, replace_attempt="last")
    """
    job = start(PYTHON, script(source), coordinator.address, env=WITH_PACKAGE)
    assert job.wait() == 0
    expected = [
        ("RendezvousClosedError", "closed"),
        ("RendezvousTimeoutError", "1 of 2 nodes"),
        ("ValueError", "--rdzv-id"),
        ("ValueError", "--rdzv-endpoint"),
        ("ValueError", "join_timeout"),
        ("ValueError", "replace_attempt"),
    ]
    assert len(job.stdout.splitlines()) == len(expected)
    for line, (kind, words) in zip(job.stdout.splitlines(), expected):
        assert line.startswith(kind)
        assert words in line
    job.assert_nothing_left()
