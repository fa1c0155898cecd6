"""`hangdog attach`: what it makes of the hangs of jobs that are not watched."""

import json
import subprocess

import pytest

from attaching import attach, await_ranks, verdict_on
from harness import HANGDOG, free_port, text_of

MEETS = """
    def worker(rank):
        dist.barrier()
        say("ready")
        hang(rank)
"""


@pytest.fixture
def hung(unwatched, torch_script):
    """hung(source) starts three ranks, which call its hang(rank)."""

    def start_job(source, env=None):
        job = unwatched(torch_script(MEETS + source + "    launch(worker, ranks=3)"), env=env)
        await_ranks(job, 3)
        return job

    return start_job


@pytest.mark.every_torch
@pytest.mark.newest_torch
def test_a_rank_that_is_elsewhere_is_named_and_no_value_is_saved(hung):
    job = hung(
        """
    def hang(rank):
        password = os.environ["PLAIN"][::-1]
        if rank == 2:
            threading.Event().wait()
        dist.all_reduce(torch.ones(4), async_op=True).wait()
""",
        env={"PLAIN": "hsifdrows"},
    )
    incident = verdict_on(job, "rank_stuck", [2], at="Event().wait")
    assert "are guesses, from the script's variable rank" in " ".join(incident["limits"])
    assert [process["rank"] for process in incident["processes"]] == [0, 1, 2]
    assert "threading.Event().wait()" in json.dumps(incident["sources"])
    assert all("swordfish" not in path.read_text() for path in job.reports.iterdir())


@pytest.mark.every_torch
@pytest.mark.newest_torch
def test_a_call_that_meets_ddps_backward(hung):
    job = hung("""
    def hang(rank):
        model = ddp_model()
        loss = model(torch.ones(8)).sum()
        if rank == 0:
            dist.barrier()  # to save
        loss.backward()
""")
    incident = verdict_on(job, "mismatch", [0], at="# to save")
    assert incident["rows"][1]["remark"] == "DDP backward, inferred"
    assert "#" not in incident["summary"]


def test_a_cycle_through_a_subgroup_spares_the_rank_outside_it(hung):
    job = hung("""
    def hang(rank):
        pair = dist.new_group([1, 2])
        if rank == 1:
            dist.barrier(group=pair)
        dist.barrier()
""")
    verdict_on(job, "deadlock", [1, 2])


def test_groups_that_cannot_be_told_apart_blame_nobody(hung):
    job = hung("""
    def hang(rank):
        groups = [dist.new_group(), dist.new_group()]
        dist.barrier(groups[0]) if rank else dist.all_reduce(torch.ones(4), group=groups[1])
""")
    assert len(verdict_on(job, "collective_stalled", [])["rows"]) == 2


def test_a_stuck_worker_is_found_from_its_own_pid(hung):
    job = hung("""
    def collate(_):
        say("worker", os.getpid())
        os.read(os.pipe()[0], 1)
    def hang(rank):
        if rank == 1:
            list(DataLoader([1], collate_fn=collate, num_workers=1))
        dist.barrier()
""")
    job.wait_for_output("worker ")
    pid = job.stdout.partition("worker ")[2].split()[0]
    incident = verdict_on(job, "rank_stuck", [1], at="os.read", pid=pid)
    assert "waits for data from a pipe" in text_of(incident)


def test_a_rank_that_never_joins(unwatched, torch_script):
    source = """
        def worker(rank):
            say("ready")
            if rank != 1:
                dist.init_process_group("gloo", rank=rank, world_size=3)
        launch(worker, ranks=3, init=None)
    """
    job = unwatched(torch_script(source))
    await_ranks(job, 3)
    verdict_on(job, "rendezvous", [1])


def test_torchruns_numbers_are_no_guesses(unwatched, torch_script):
    torch_script("""
        dist.init_process_group("gloo")
        say("ready")
        dist.recv(torch.ones(1), 1 - dist.get_rank())
    """)
    launcher = ("-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2")
    job = unwatched(*launcher, "train.py")
    await_ranks(job, 2)
    assert "guess" not in " ".join(verdict_on(job, "deadlock", [0, 1], at="dist.recv")["limits"])


def test_the_samples_of_two_hosts_are_merged(start, unwatched, torch_script, tmp_path):
    path = torch_script("""
        rank = int(os.environ["RANK"])
        dist.init_process_group("gloo", init_method=sys.argv[1], rank=rank, world_size=2)
        say("ready")
        dist.barrier() if rank else dist.broadcast(torch.ones(1), 1)
    """)
    # Their MASTER_PORTs differ, so that neither is taken for the other's neighbour.
    address = f"tcp://127.0.0.1:{free_port()}"
    settings = ({"RANK": rank, "WORLD_SIZE": "2", "MASTER_PORT": "1" + rank} for rank in "01")
    hosts = [unwatched(path, address, env=env) for env in settings]
    for host in hosts:
        await_ranks(host, 1)
    attaching = [start(HANGDOG, "attach", "--report-dir=both", host.pid) for host in hosts]
    for each in attaching:
        assert each.wait() == 0
        assert "this host's sample file is both/sample-" in each.stdout
    files = sorted((tmp_path / "both").glob("sample-*"))
    for paths in (files, [tmp_path / "both"]):
        merged = subprocess.check_output([HANGDOG, "report", *paths], text=True)
        assert "most likely, rank 0 called broadcast where rank 1 called barrier" in merged
    whole = files[0].read_text()
    for content, words in ((whole[:200].encode(), "damaged"), (whole.encode("utf-16"), "UTF-16")):
        files[0].write_bytes(content)
        refused = subprocess.run([HANGDOG, "report", *files], capture_output=True, text=True)
        assert (refused.returncode, words in refused.stderr) == (125, True)


def test_a_wrong_pid_is_refused(start, tmp_path):
    for pid, words in ((2**22 + 1, "no process"), (start("sleep", "600").pid, "not use torch")):
        shown = attach(tmp_path, pid)
        assert (shown.returncode, words in shown.stderr) == (1, True)
