"""`hangdog attach` on ranks that spin for their GPUs."""

import os
import re
import time

import pytest

from attaching import attach, await_ranks, verdict_on
from harness import HANGDOG

pytestmark = pytest.mark.nccl

PY_SPY = os.environ.get("HANGDOG_PY_SPY") or HANGDOG.parents[2] / "bin/py-spy"


def before_each_close_look(job, command):
    """The environment for a py-spy that runs this shell command first."""
    py_spy = job.folder / "py-spy"
    py_spy.write_text(f"""#!/bin/sh
if [ "$1" = record ]; then {command}; fi
exec '{PY_SPY}' "$@"
""")
    py_spy.chmod(0o755)
    return {"HANGDOG_PY_SPY": str(py_spy)}


def start_spinning_rank(unwatched, nccl_script, cuda_env, before="pass"):
    """A job whose rank 0 spins in item(), since rank 1 is idle. Both run that statement first."""
    source = f"""
        def worker(rank, ones):
            {before}
            say("ready")
            if rank == 1:
                threading.Event().wait()
            dist.all_reduce(ones)
            ones[0].item()
        run(worker)
    """
    job = unwatched(nccl_script(source), env=cuda_env)
    await_ranks(job, 2)
    return job


def test_a_rank_that_spins_in_item_waits_for_the_idle_one(unwatched, nccl_script, cuda_env):
    job = start_spinning_rank(unwatched, nccl_script, cuda_env)
    incident = verdict_on(job, "rank_stuck", [1], at="Event().wait")
    assert incident["rows"][1]["remark"].startswith("waits for its GPU")


def test_a_job_that_is_nearly_always_in_item_makes_progress(unwatched, nccl_script, cuda_env):
    source = """
        def worker(rank, ones):
            say("ready")
            while True:
                keep_gpu_busy(0.1)
                dist.all_reduce(ones.fill_(1))
                ones[0].item()
                # With no core to spare, py-spy runs only while this thread does not.
                threading.Event().wait(0.001)
        run(worker)
    """
    job = unwatched(nccl_script(source), env=cuda_env)
    await_ranks(job, 2)
    # The first look at one of the ranks sees nothing, as can happen on a busy machine.
    misses_once = before_each_close_look(job, "mkdir missed 2>/dev/null && exec sleep 2")
    shown = attach(job.folder, job.pid, env=misses_once)
    assert shown.stdout.startswith("hangdog: the job is making progress"), shown.stdout


@pytest.mark.stand_in
def test_a_spin_is_dated_from_the_last_backward_pass_but_not_on_one_look(
    unwatched, nccl_script, cuda_env
):
    backward = "floats().requires_grad_().clone().backward(floats())"
    job = start_spinning_rank(unwatched, nccl_script, cuda_env, before=backward)
    # Once it is dated back, the wait is long enough for a verdict.
    time.sleep(10)
    looks = job.folder / "looks"
    counts_looks = before_each_close_look(job, "echo >>looks")

    def is_older_than_attach():
        looks.write_text("")
        began = time.monotonic()
        shown = attach(job.folder, job.pid, env=counts_looks)
        print(shown.stdout)
        waited = re.search(r"most likely, rank 1 .* (\d+) s", shown.stdout)
        return waited and int(waited[1]) > time.monotonic() - began

    # On a busy machine, a rank that gets no core for a whole poll does not seem to spin.
    job.wait_for(is_older_than_attach, "attach dated the wait back")
    assert len(looks.read_text().splitlines()) > 1
