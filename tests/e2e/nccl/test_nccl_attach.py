"""`hangdog attach` on ranks that spin for their GPUs."""

import os

import pytest

from attaching import attach, await_ranks, verdict_on
from harness import HANGDOG, PYTHON

pytestmark = pytest.mark.nccl

PY_SPY = os.environ.get("HANGDOG_PY_SPY") or HANGDOG.parents[2] / "bin/py-spy"
# The first close look at one of the ranks sees nothing, as can happen on a busy machine.
MISSES_ONCE = f"""#!/bin/sh
if [ "$1" = record ] && mkdir "$0.missed" 2>/dev/null; then exec sleep 2; fi
exec '{PY_SPY}' "$@"
"""


def test_a_rank_that_spins_in_item_waits_for_the_idle_one(start, nccl_script, cuda_env):
    source = """
        def worker(rank, ones):
            say("ready")
            if rank == 1:
                threading.Event().wait()
            dist.all_reduce(ones)
            ones[0].item()
        run(worker)
    """
    job = start(PYTHON, nccl_script(source), env=cuda_env)
    await_ranks(job, 2)
    incident = verdict_on(job, "rank_stuck", [1], at="Event().wait")
    assert incident["rows"][1]["remark"].startswith("waits for its GPU")


def test_a_job_that_is_nearly_always_in_item_makes_progress(start, nccl_script, cuda_env):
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
    job = start(PYTHON, nccl_script(source), env=cuda_env)
    await_ranks(job, 2)
    py_spy = job.folder / "py-spy"
    py_spy.write_text(MISSES_ONCE)
    py_spy.chmod(0o755)
    shown = attach(job.folder, job.pid, env={"HANGDOG_PY_SPY": str(py_spy)})
    assert shown.stdout.startswith("hangdog: the job is making progress"), shown.stdout
