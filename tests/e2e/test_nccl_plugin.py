"""The real plugin, under the stand-in, in programs that hangdog has no other adapter for."""

import sys
import textwrap

import pytest

from harness import HANGDOG, ROOT, SOON, STAND_IN, stand_in_settings, text_of

EVERY_VERSION = pytest.mark.parametrize("version", [3, 4, 5])


@pytest.fixture
def env(tmp_path):
    paths = {"PYTHONPATH": str(ROOT / "tests/e2e"), "STAND_IN": str(STAND_IN)}
    return {**stand_in_settings(tmp_path), **paths}


@pytest.fixture
def with_plugin(watch, script, env):
    """with_plugin(body) runs it in three ranks as worker(rank, world), after one all_reduce."""

    def run(body, version=5, first="world.all_reduce(); synchronize()", flags=SOON):
        lines = textwrap.indent(f"{first}\n{textwrap.dedent(body)}", "    ")
        path = script(
            "import os, time\nfrom plain_nccl import *\n"
            f"def worker(rank, world):\n{lines}\nlaunch(worker)"
        )
        settings = {**env, "FAKE_NCCL_PROFILER": str(version)}
        return watch(sys.executable, path, flags=["--nccl-plugin", *flags], env=settings)

    return run


def assert_warning(job, kind, culprits):
    incident = job.verdict(kind, culprits)
    assert incident["severity"] == "warning"
    assert {process["pid"] for process in incident["processes"]} <= set(job.pids())
    return incident


NEVER_QUEUED = "time.sleep(600) if rank == 1 else world.all_reduce()"


@pytest.mark.quick
@EVERY_VERSION
def test_a_rank_that_never_queued_is_blamed_and_not_those_that_spin(with_plugin, version):
    incident = assert_warning(with_plugin(NEVER_QUEUED, version), "rank_stuck", [1])
    assert "ranks 0, 2 have waited" in incident["summary"]
    assert [bool(attachment["missing"]) for attachment in incident["attachments"]][:1] == [True]


def test_ranks_that_are_killed_while_they_wait_have_not_moved_on(with_plugin):
    job = with_plugin(
        """
        import glob, threading
        def die_after_the_warning():
            while not glob.glob("reports/incident-*.json"):
                time.sleep(0.1)
            os.kill(os.getpid(), 9)
        if rank == 1:
            time.sleep(600)
        threading.Thread(target=die_after_the_warning).start()
        world.all_reduce()
        """
    )
    job.wait_for_incident(kind="rank_crashed")
    assert not any(incident["recovered"] for incident in job.incidents())


@EVERY_VERSION
def test_a_healthy_job_with_every_oddity(with_plugin, version):
    job = with_plugin(
        """
        oddity("HIDES_BROADCASTS")
        pair = Communicator("pair", 2 - rank, 2) if rank else None
        replay = capture(world.all_reduce)
        permuted = Communicator("permuted", [0, 2, 1][rank], 3)
        oddity("QUEUES_LATE", rank == 0)
        for step in range(50):
            permuted.all_reduce()
            oddity("DROPS_A_STOP", step % 7 == rank)
            world.all_reduce()
            oddity("DROPS_A_STOP", False)
            world.group(("Bcast", 8, 1), ("Bcast", 0, 0))
            world.group(("Bcast", 32 if rank else 8, 1), datatype=UINT8 if rank else FLOAT32)
            world.group(("Send", 4, (rank + 1) % 3), ("Recv", 4, (rank - 1) % 3))
            if pair:
                pair.all_reduce()
            synchronize()
            replay()
            synchronize()
        world.group(*[(function, 4, peer) for peer in range(3) for function in ("Send", "Recv")])
        synchronize()
        oddity("DROPS_A_STOP", rank == 0)
        world.all_reduce()
        synchronize()
        time.sleep(4)
        """,
        version,
    )
    job.assert_healthy()


def test_gpus_that_all_compute_before_a_queued_call_are_healthy(with_plugin):
    with_plugin("compute(5); world.all_reduce()").assert_healthy()


def test_a_gpu_that_has_not_reached_the_call(with_plugin):
    job = with_plugin("compute(6 if rank == 2 else 0); world.all_reduce()")
    assert "has not reached" in text_of(job.verdict("rank_stuck", [2]))
    assert job.wait() == 0
    assert [incident["recovered"] for incident in job.incidents()] == [True]


@EVERY_VERSION
def test_all_queued_and_none_completing(with_plugin, version):
    job = with_plugin('oddity("LINK_IS_DOWN"); world.all_reduce()', version)
    assert_warning(job, "collective_stalled", [])


def assert_ended(job, kind, culprits):
    incident = job.verdict(kind, culprits)
    assert (incident["severity"], job.wait()) == ("fatal", 124)
    job.assert_nothing_left()
    return incident


def test_a_mismatch(with_plugin):
    job = with_plugin("world.all_reduce(8 if rank == 2 else 4)", flags=())
    assert "float32[8]" in assert_ended(job, "mismatch", [2])["summary"]


def test_opposite_order_on_two_communicators(with_plugin):
    job = with_plugin("""
        pair = [Communicator("pair", 2 - rank, 2)] if rank else []
        for communicator in pair:
            communicator.all_reduce()
        for communicator in [*pair, world][:: -1 if rank == 2 else 1]:
            communicator.all_reduce()
    """)
    assert_warning(job, "deadlock", [1, 2])


@EVERY_VERSION
def test_a_grouped_exchange_that_one_rank_leaves_out(with_plugin, version):
    job = with_plugin(
        """
        for step in range(2):
            if (rank, step) == (2, 1):
                time.sleep(600)
            world.group(("Send", LARGE, (rank + 1) % 3), ("Recv", LARGE, (rank - 1) % 3))
        """,
        version,
    )
    assert_warning(job, "rank_stuck", [2])


def test_a_hang_that_nccl_reports_as_complete_after_a_send_to_self(with_plugin):
    job = with_plugin(f'world.group(("Send", 4, rank), ("Recv", 4, rank))\n{NEVER_QUEUED}')
    assert_warning(job, "rank_stuck", [1])


def test_a_broadcast_that_shows_only_at_the_api(with_plugin):
    job = with_plugin("""
        oddity("HIDES_BROADCASTS")
        time.sleep(600) if rank == 1 else world.group(("Bcast", 4, 1))
    """)
    assert "broadcast" in assert_warning(job, "rank_stuck", [1])["summary"]


def test_a_first_connection_that_blocks_on_the_host(with_plugin):
    job = with_plugin(NEVER_QUEUED, first="pass")
    assert_warning(job, "rank_stuck", [1])


def test_a_graph_that_one_rank_replays_once_less(with_plugin):
    job = with_plugin("""
        replay = capture(world.all_reduce)
        for _ in range(4 if rank == 0 else 5):
            replay()
        synchronize()
        time.sleep(600)
    """)
    assert_warning(job, "rank_stuck", [0])


def test_a_rank_that_exits_without_queueing(with_plugin):
    job = with_plugin("os._exit(0) if rank == 1 else world.all_reduce()", flags=())
    assert_ended(job, "rank_exited", [1])


def test_abort_after_ends_ranks_that_spin(with_plugin):
    job = with_plugin(NEVER_QUEUED, flags=["--abort-after=3s"])
    assert job.wait() == 124
    job.assert_nothing_left()


def test_the_users_own_plugin_stays(watch):
    job = watch(
        "printenv",
        "NCCL_PROFILER_PLUGIN",
        flags=["--nccl-plugin"],
        env={"NCCL_PROFILER_PLUGIN": "mine"},
    )
    assert (job.wait(), job.stdout) == (0, "mine\n")
    assert "NCCL_PROFILER_PLUGIN" in job.stderr


def test_unwatched_the_plugin_does_nothing(start, script, env):
    path = script("""
        from plain_nccl import *
        launch(lambda rank, world: (world.all_reduce(), print(event_mask())), 1)
    """)
    plugin = HANGDOG.parents[1] / "lib/libnccl-profiler-hangdog.so"
    job = start(sys.executable, path, env={**env, "NCCL_PROFILER_PLUGIN": str(plugin)})
    assert (job.wait(), job.stdout) == (0, "0\n")
