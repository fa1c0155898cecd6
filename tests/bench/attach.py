"""Time for `hangdog attach` to explain eight ranks, and whether it changes a job's result.

Eight forked ranks hang, with one of them elsewhere. The time is that of the whole command, on a
job that has only just hung, and again on the same job, which by then has hung for longer.

Then two ranks train with DDP, and are attached to 100 times, ten at a time. They sleep between
steps until that is over. Their weights are compared with those of a run that was left alone.
"""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import jobs
from harness import HANGDOG, TRACEABLE
from table import Figure, Row, at_most

_ROUNDS = 5
_ATTACHES = 100


def _attach(job):
    began = time.monotonic()
    command = [HANGDOG, "attach", "--json", str(job.pid)]
    shown = subprocess.run(command, cwd=job.folder, capture_output=True, check=True)
    return json.loads(shown.stdout)["incidents"], time.monotonic() - began


def _time_a_hang():
    with jobs.running(jobs.workload("unwatched", "hang"), TRACEABLE) as job:
        job.wait_for(lambda: job.stdout.count("ready") == 8, "the hang")
        results = [_attach(job), _attach(job)]
    assert all(incidents[0]["culprit_ranks"] == [5] for incidents, _ in results)
    return [seconds for _, seconds in results]


def _weights(attaches):
    with jobs.running(jobs.workload("unwatched", "train"), TRACEABLE) as job:
        job.wait_for(lambda: job.stdout.count("ready") == 2, "the training")
        with ThreadPoolExecutor(10) as pool:
            alarms = sum(len(found) for found, _ in pool.map(_attach, [job] * attaches))
        assert job.running()
        (job.folder / "hurry").touch()
        assert job.wait() == 0
        return [line for line in job.stdout.splitlines() if line.startswith("weights")], alarms


def rows():
    fresh, old = zip(*(_time_a_hang() for _ in range(_ROUNDS)))
    yield at_most("attach on 8 ranks that have just hung", Figure(list(fresh), "s"), 10)
    yield at_most("The same once they have hung for 10 s", Figure(list(old), "s"), 10)
    (alone, _), (attached, alarms) = _weights(0), _weights(_ATTACHES)
    assert len(alone) == 2
    assert attached == alone, "the weights differ"
    yield Row(f"False alarms in {_ATTACHES} attaches", Figure([alarms], ""), "the same weights")
