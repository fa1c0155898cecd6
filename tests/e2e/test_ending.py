"""What hangdog leaves alone: other processes, saves, and ranks that recover."""

import pytest

from harness import PYTHON, WITH_PACKAGE

MISMATCH = """
    def worker(rank):
        open("ready", "w").close()
        dist.barrier() if rank == 0 else dist.all_reduce(torch.ones(1))
    launch(worker)
"""


def test_processes_beside_a_hang_are_left_alone(watch, torch_script):
    torch_script(MISMATCH)
    upload = (
        "until [ -e ready ]; do sleep 0.2; done; "
        "for i in $(seq 100); do head -c 100000 /dev/zero >>partial; sleep 0.1; done; "
        "mv partial saved"
    )
    job = watch("bash", "-c", f'sleep 600 & echo $!; ({upload}) & "$0" train.py', PYTHON)
    assert job.wait() == 124
    assert job.incidents()[0]["outcome"].endswith("by ending ranks 0-1")
    job.wait_for((job.folder / "saved").exists, "the upload had finished")
    assert (job.folder / "saved").stat().st_size == 10_000_000
    assert int(job.stdout.split()[0]) in job.pids()


def test_abort_after_waits_for_a_checkpoint_but_not_for_a_log(train):
    job = train(
        """
        def worker(rank):
            if rank == 0:
                with open("partial", "wb", buffering=0) as file:
                    for _ in range(50):
                        file.write(bytes(500_000))
                        time.sleep(0.15)
                os.rename("partial", "saved")
                while True:
                    say("still here")
                    time.sleep(0.2)
            dist.barrier()
        launch(worker)
        """,
        flags=["--abort-after=3s"],
    )
    assert job.wait() == 124
    assert (job.folder / "saved").exists()


def test_abort_after_waits_for_an_expected_block(train):
    job = train(
        """
        import hangdog
        def worker(rank):
            if rank == 0:
                with hangdog.expect("upload", "1m"):
                    time.sleep(6)
            dist.barrier()
        launch(worker)
        """,
        flags=["--abort-after=2s"],
        env=WITH_PACKAGE,
    )
    job.assert_healthy()


# Rank 2 is lost. The others catch the error, pause, and then go on in the way that is given.
SURVIVORS = """
    import gc
    context = torch.multiprocessing.get_context("fork")
    first, second = (f"tcp://127.0.0.1:{{free_port()}}" for _ in range(2))
    def join(address, rank, size):
        dist.init_process_group("gloo", init_method=address, rank=rank, world_size=size)
    def regroup(rank, size):
        dist.destroy_process_group()
        join(second, rank, size)
        finish()
    def exchange(rank):
        for peer in (0, 1) if rank == 2 else (2,):
            (dist.send if rank == 2 else dist.recv)(torch.ones(1), peer)
    def replica(rank):
        join(first, rank, 3)
        pair, model = dist.new_group([0, 1]), ddp_model()
        try:
            for step in range(1000):
                if (rank, step) == (2, 5):
                    os.kill(os.getpid(), signal.SIGKILL)
                {step}
        except RuntimeError:
            # Its sockets must close, for a rank that waits for this one to get an error too.
            del model
        gc.collect()
        time.sleep(0.5)
        {recover}
        say("finished")
    def finish(group=None):
        for _ in range(10):
            dist.all_reduce(torch.ones(1), group=group)
            time.sleep(0.1)
    def replacement():
        join(second, 2, 3)
        finish()
    def start(target, *args):
        process = context.Process(target=target, args=args)
        process.start()
        return process
    replicas = [start(replica, rank) for rank in range(3)]
    replicas.pop().join()
    {launcher}
    for process in replicas:
        process.join()
    sys.exit(any(process.exitcode for process in replicas))
"""
BACKWARD = "model(torch.ones(8)).sum().backward()"


@pytest.mark.parametrize(
    ("step", "recover", "launcher"),
    [
        pytest.param(
            "exchange(rank)",
            "regroup(rank, 3)",
            "time.sleep(12); replicas.append(start(replacement))",
            id="wait_for_a_replacement",
            marks=pytest.mark.every_torch,
        ),
        pytest.param(
            BACKWARD,
            "time.sleep(8); regroup(rank, 2)",
            "",
            id="pause_and_regroup",
            marks=pytest.mark.every_torch,
        ),
        pytest.param("exchange(rank)", "time.sleep(8); finish(pair)", "", id="go_on_in_a_subgroup"),
    ],
)
def test_survivors_that_recover_are_left_alone(train, step, recover, launcher):
    job = train(SURVIVORS.format(step=step, recover=recover, launcher=launcher))
    assert job.wait() == 0
    assert job.stdout.count("finished") == 2
    (incident,) = job.incidents()
    assert (incident["kind"], incident["culprit_ranks"]) == ("rank_crashed", [2])
    assert incident["recovered"]


def test_survivors_may_save_once_a_crashed_rank_that_cannot_exit_is_ended(train):
    job = train("""
        def replica(rank):
            dist.init_process_group("gloo", rank=rank, world_size=2)
            if rank == 1:
                threading.Thread(target=time.sleep, args=(600,)).start()
                raise KeyError("label")
            try:
                dist.barrier()
            except RuntimeError:
                say("saved")
        choose_master()
        for rank in range(2):
            torch.multiprocessing.get_context("fork").Process(target=replica, args=(rank,)).start()
    """)
    job.wait()
    assert job.stdout == "saved\n"
    assert job.verdict("rank_crashed", [1])["outcome"] == "ended rank 1"


def test_a_launcher_that_polls_seldom_is_left_to_go_on(train):
    job = train("""
        def worker(rank):
            dist.recv(torch.ones(1), 1 - rank)
        choose_master()
        context = torch.multiprocessing.get_context("fork")
        arguments = [(rank, worker, 2, "env://") for rank in (0, 1)]
        ranks = [context.Process(target=join_and_run, args=each) for each in arguments]
        for process in ranks:
            process.start()
        while any(process.is_alive() for process in ranks):
            time.sleep(16)
        say("went on")
    """)
    assert (job.wait(), job.stdout) == (0, "went on\n")
    job.verdict("deadlock", [0, 1])
