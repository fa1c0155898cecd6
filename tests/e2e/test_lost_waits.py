"""A thread that waits is known to, however long ago its call was made."""

import os
import signal

import pytest


@pytest.mark.every_torch
@pytest.mark.newest_torch
def test_a_mismatch_that_many_later_calls_have_overtaken(train):
    job = train("""
        def worker(rank):
            def reduce():
                return dist.all_reduce(torch.ones(1), async_op=True)
            first = dist.barrier(async_op=True) if rank == 0 else reduce()
            for _ in range(40):
                reduce().wait()
            first.wait()
        launch(worker, 3)
    """)
    assert job.wait() == 124
    assert "#1," in job.verdict("mismatch", [0])["summary"]


@pytest.mark.every_torch
def test_abort_after_ends_a_wait_for_a_work_that_hangdog_never_saw(train):
    source = """
        def worker(rank):
            dist.barrier()
            unseen = dist.ProcessGroupGloo(dist.FileStore("store", 2), rank, 2)
            unseen.recv([torch.ones(1)], 1 - rank, 0).wait()
        launch(worker)
    """
    job = train(source, flags=["--abort-after=3s"])
    assert job.wait() == 124
    job.verdict("collective_stalled", [], at="unseen.recv")


def test_abort_after_ends_a_wait_whose_events_were_lost(train):
    source = """
        from hangdog._adapter import recorder
        def flood():
            while not recorder.waiting:
                time.sleep(0.01)
            for _ in range(20000):
                recorder.end_inferred_wait(0, True)
            say("flooded", dist.get_rank())
        def worker(rank):
            say("joined", rank)
            while not os.path.exists("go"):
                time.sleep(0.01)
            threading.Thread(target=flood).start()
            dist.recv(torch.ones(1), 1 - rank)
        launch(worker)
    """
    job = train(source, flags=["--abort-after=3s"])
    job.wait_for(lambda: job.stdout.count("joined") == 2, "both had joined")
    agent = job.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    (job.folder / "go").touch()
    job.wait_for(lambda: job.stdout.count("flooded") == 2, "both rings had overflowed")
    os.kill(agent, signal.SIGCONT)
    assert job.wait() == 124
    assert "recv" in job.verdict("collective_stalled", [], at="dist.recv")["summary"]
