"""Hangs on NCCL that tests/e2e/nccl lacks, without the plugin and with it."""

import pytest

pytestmark = pytest.mark.gpu


def test_a_rank_that_never_comes_to_the_first_call(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            if rank == 1:
                time.sleep(600)
            dist.all_reduce(ones)
        run(worker, connected=False)
        """,
        flags,
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_a_message_that_is_never_sent(on_nccl, flags):
    job = on_nccl(
        """
        def worker(rank, ones):
            for step in range(3):
                if (rank, step) == (1, 2):
                    time.sleep(600)
                (dist.send if rank else dist.recv)(ones, 1 - rank)
        run(worker)
        """,
        flags,
    )
    job.verdict("rank_stuck", [1], at="time.sleep")


def test_a_rank_that_is_stopped(on_nccl):
    job = on_nccl("""
        def worker(rank, ones):
            if rank == 1:
                os.kill(os.getpid(), signal.SIGSTOP)
            dist.all_reduce(ones)
        run(worker)
    """)
    job.verdict("rank_frozen", [1])


def test_a_rank_that_crashes(on_nccl):
    job = on_nccl("""
        def worker(rank, ones):
            if rank == 1:
                time.sleep(1); 1 / 0
            dist.all_reduce(ones)
        run(worker)
    """)
    assert job.verdict("rank_crashed", [1], at="1 / 0")["severity"] == "fatal"


def test_abort_after_ends_ranks_that_spin(on_nccl):
    job = on_nccl(
        "run(lambda rank, ones: time.sleep(600) if rank else dist.all_reduce(ones))",
        ["--abort-after=12s"],
    )
    job.verdict("rank_stuck", [1])
    assert job.wait() == 124
    job.assert_nothing_left()


@pytest.mark.real_gpu
def test_a_report_has_what_nccl_and_the_driver_say(on_nccl):
    job = on_nccl("run(lambda rank, ones: time.sleep(600) if rank else dist.all_reduce(ones))")
    attachments = job.verdict("rank_stuck", [1])["attachments"]
    assert [each for each in attachments if not each["text"]] == []
    assert any("RAS" in each["title"] for each in attachments)


def test_a_job_whose_kernels_spin_is_ended_and_runs_again(on_nccl):
    job = on_nccl(
        """
        def worker(rank, ones):
            is_first = os.environ["HANGDOG_RESTART_COUNT"] == "0"
            for group in connected_groups()[:: -1 if rank and is_first else 1]:
                dist.all_reduce(ones, group=group)
            say(ones[0].item())
        run(worker)
        """,
        ["--restarts=1"],
    )
    job.verdict("deadlock", [0, 1])
    assert (job.wait(), job.stdout) == (0, "8.0\n8.0\ndone\n")
