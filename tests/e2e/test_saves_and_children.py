"""A hang is not ended in the middle of a write, and its end takes only ranks and their workers."""

import os
import time

import pytest

from harness import TIMEOUT_S, state_of, wait_for

SIZE = 4_000_000


@pytest.mark.parametrize(
    "save",
    [
        f"threading.Thread(target=lambda: open('disk', 'wb', 0).write(bytes({SIZE}))).start()",
        f"subprocess.Popen('dd if=/dev/zero bs={SIZE} count=1 >disk', shell=True)",
    ],
    ids=["thread", "child"],
)
def test_one_slow_write_beside_a_hang(train, tmp_path, save):
    # A named pipe that is read slowly stands in for slow storage.
    os.mkfifo(tmp_path / "disk")
    with open(tmp_path / "disk", "r+b", buffering=0) as disk:
        job = train(f"""
            import subprocess
            def worker(rank):
                if rank == 0:
                    {save}
                    dist.barrier()
                dist.all_reduce(torch.ones(1))
            launch(worker)
        """)
        job.verdict("mismatch", [])
        # Longer than hangdog waits for an idle rank.
        time.sleep(7)
        assert "ProcessExitedException" not in job.stderr
        assert job.running()
        os.set_blocking(disk.fileno(), False)
        stored = bytearray()
        wait_for(lambda: stored.extend(disk.read() or b"") or len(stored) == SIZE, "the save")
    assert job.wait(TIMEOUT_S) != 0


SAVES_WITH_PAUSES = """
    import concurrent.futures, multiprocessing
    def save():
        for part in range(4):
            with open("partial", "ab") as file:
                file.write(bytes(1_000_000))
                time.sleep(2.5)
        os.rename("partial", "saved")
    def until_it_has_begun():
        while not os.path.exists("partial"):
            time.sleep(0.05)
"""


def test_a_daemon_thread_may_pause_in_its_save(train):
    job = train(f"""{SAVES_WITH_PAUSES}
    def worker(rank):
        if rank == 0:
            threading.Thread(target=save, daemon=True).start()
            until_it_has_begun()
            dist.barrier()
        dist.all_reduce(torch.ones(1))
    launch(worker)
    """)
    assert job.wait() == 124
    assert (job.folder / "saved").exists()


def test_the_worker_of_a_rank_that_was_killed_may_finish_its_save(train):
    job = train(f"""{SAVES_WITH_PAUSES}
    context = multiprocessing.get_context("fork")
    def worker(rank):
        if rank == 0:
            # The worker keeps copies of the sockets, so rank 1 gets no error.
            executor = concurrent.futures.ProcessPoolExecutor(1, context)
            executor.submit(save)
            until_it_has_begun()
            os.kill(os.getpid(), signal.SIGKILL)
        dist.barrier()
    choose_master()
    for rank in range(2):
        context.Process(target=join_and_run, args=(rank, worker, 2, "env://")).start()
    """)
    job.wait_for((job.folder / "saved").exists, "the worker had saved")
    assert job.verdict("rank_crashed", [0])["outcome"] == "ended rank 1"


def test_a_write_to_a_pipe_that_nobody_reads_holds_nothing_up(train):
    job = train("""
        import multiprocessing
        def worker(rank):
            queue = multiprocessing.Queue()
            queue.put(bytes(1_000_000))
            dist.barrier() if rank == 0 else dist.all_reduce(torch.ones(1))
        launch(worker)
    """)
    job.verdict("mismatch", [])
    assert job.wait() != 0


def test_only_ranks_and_their_workers_are_ended(train):
    job = train("""
        import concurrent.futures, multiprocessing, subprocess
        context = multiprocessing.get_context("fork")

        def start(daemon):
            process = context.Process(target=time.sleep, args=(600,), daemon=daemon)
            process.start()
            return process.pid

        def worker(rank):
            if rank == 0:
                loader = iter(DataLoader(range(9), num_workers=1, multiprocessing_context=context))
                manager = context.Manager()
                pool = context.Pool(1)
                executor = concurrent.futures.ProcessPoolExecutor(1, context)
                say("workers", loader._workers[0].pid, manager._process.pid, start(True),
                    pool.apply(os.getpid), executor.submit(os.getpid).result())
                say("others", subprocess.Popen(["sleep", "600"]).pid, start(False))
                dist.barrier()
            dist.all_reduce(torch.ones(1))
        launch(worker)
    """)
    job.verdict("mismatch", [])
    workers, others = (line.split()[1:] for line in job.stdout.splitlines()[:2])
    wait_for(lambda: all(state_of(pid) in ("", "Z") for pid in workers), "the workers to end")
    assert [state_of(pid) for pid in others] == ["S", "S"]
