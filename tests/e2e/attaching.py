"""Runs `hangdog attach` on a job that has been started without hangdog."""

import json
import subprocess
from pathlib import Path

from harness import HANGDOG, TIMEOUT_S, clean_environment, line_of


def attach(folder, *arguments, env=None):
    return subprocess.run(
        [HANGDOG, "attach", *map(str, arguments)],
        cwd=folder,
        env={**clean_environment(), **(env or {})},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def await_ranks(job, count):
    """Each rank of a script says "ready" just before its fault."""
    job.wait_for(lambda: job.stdout.count("ready") >= count, "the ranks were ready")


def verdict_on(job, kind, culprits, at=None, pid=None):
    """`at` is text on the first line of train.py that it points to."""

    def find():
        shown = attach(job.folder, "--json", "--report-dir=reports", pid or job.pid)
        assert shown.returncode == 0, shown.stderr
        return json.loads(shown.stdout)["incidents"]

    # On a busy machine, a rank may still be on its way into the hang.
    (incident,) = job.wait_for(find, "attach found a hang")
    assert (incident["kind"], incident["culprit_ranks"]) == (kind, culprits), incident["summary"]
    assert (incident["severity"], incident["likely"]) == ("warning", True)
    if at:
        place = incident["locations"][0]
        expected = ("train.py", line_of(job.folder / "train.py", at))
        assert (Path(place["file"]).name, place["line"]) == expected
    assert job.running()
    return incident
