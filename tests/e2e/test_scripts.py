"""The way that scripts/test goes through its suites."""

import os
import signal

from harness import ROOT


def run_suites(start, tmp_path, source):
    preamble = f'set -euo pipefail; source "{ROOT}/scripts/common.sh"\n'
    return start("bash", "-c", preamble + source, "test", env={"HANGDOG_CACHE_DIR": str(tmp_path)})


def test_a_suite_stops_at_its_first_failure_and_the_later_ones_run(start, tmp_path):
    source = """
        step() { false; echo "went on in a function"; }
        suite_fails() { echo fails; step; echo "went on"; }
        suite_dies() { echo dies; die "of something"; }
        suite_passes() { echo passes; }
        run_suites fails dies passes
    """
    job = run_suites(start, tmp_path, source)
    assert job.wait() == 1
    assert job.stdout == "fails\ndies\npasses\n"
    assert job.stderr.endswith("test: these suites failed: fails dies\n")


def test_suites_that_all_pass_give_status_zero(start, tmp_path):
    assert run_suites(start, tmp_path, "suite_a() { true; }; run_suites a a").wait() == 0


def test_ctrl_c_starts_no_further_suite(start, tmp_path):
    source = """
        suite_slow() { bash -c 'trap "exit 2" INT; echo ready; while :; do sleep 0.1; done'; }
        suite_next() { echo next; }
        run_suites slow next
    """
    job = run_suites(start, tmp_path, source)
    job.wait_for_output("ready")
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait() == 130
    assert job.stdout == "ready\n"
