"""Calls that time out or fail on NCCL, after which torch's watchdog aborts the rank that waited."""

import pytest

from harness import SOON, line_of, text_of

pytestmark = pytest.mark.nccl

# Before it aborts, torch 2.11 sleeps for four times this, by default a minute.
SOON_ABORTED = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "250"}
CALLS = pytest.mark.parametrize(
    "call", ["all_reduce(ones)", "all_reduce(ones, async_op=True).wait()"], ids=["sync", "async"]
)


@CALLS
def test_a_timeout_is_laid_on_the_late_rank(on_nccl, call):
    job = on_nccl(
        f"""
        import datetime
        set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
        def worker(rank, ones):
            set_timeout(datetime.timedelta(seconds=5))
            if rank == 1:
                time.sleep(600)
            dist.{call}
            ones[0].item()
        run(worker)
        """,
        env=SOON_ABORTED,
    )
    incident = job.wait_for_incident(severity="fatal")
    assert incident["summary"] == "rank 0 timed out in all_reduce, waiting for rank 1"
    assert (incident["kind"], incident["culprit_ranks"]) == ("rank_stuck", [1])
    assert incident["locations"][0]["line"] == line_of(job.folder / "train.py", "time.sleep")


@CALLS
def test_a_call_that_fails_since_its_peer_has_left_is_not_complete(on_nccl, call):
    job = on_nccl(f"""
        def worker(rank, ones):
            if rank == 0:
                dist.destroy_process_group()
                time.sleep(600)
            os.environ["FAKE_NCCL_LOSES_CONNECTION"] = "1"
            time.sleep(1)
            dist.{call}
            ones[0].item()
        run(worker)
    """)
    assert job.verdict("rank_exited", [0])["severity"] == "fatal"


LOST_CONNECTION = """
    def worker(rank, ones):
        os.environ["FAKE_NCCL_LOSES_CONNECTION" if rank else "FAKE_NCCL_LINK_IS_DOWN"] = "1"
        dist.all_reduce(ones)
        ones[0].item()
    run(worker)
"""


@pytest.mark.stand_in
def test_an_abort_after_a_network_error_blames_no_rank(on_nccl):
    job = on_nccl(LOST_CONNECTION, env=SOON_ABORTED)
    incident = job.wait_for_incident(severity="fatal")
    assert incident["summary"] == "rank 1 lost the connection to another rank"
    assert incident["culprit_ranks"] == []


@pytest.mark.stand_in
def test_a_network_error_is_told_while_the_ranks_live(on_nccl):
    job = on_nccl(LOST_CONNECTION, SOON, env={"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0"})
    assert "NCCL has reported an error" in text_of(job.verdict("collective_stalled", []))


def test_a_crash_on_the_result_of_a_mismatch_names_the_mismatch(on_nccl):
    job = on_nccl("""
        def worker(rank, ones):
            dist.all_reduce(ones, dist.ReduceOp.MAX if rank == 2 else dist.ReduceOp.SUM)
            ones[0].item()
            assert rank != 0
            time.sleep(600)
        run(worker, 3)
    """)
    assert job.wait() != 0
    assert any("rank 2 called all_reduce(MAX)" in text_of(each) for each in job.incidents())
