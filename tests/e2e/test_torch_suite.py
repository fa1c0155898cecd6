"""torch's own gloo tests give the same results with hangdog as without."""

import collections
import json

import pytest

from harness import PYTHON, ROOT

RUNNER = ROOT / "tests/torch_suite/run_gloo_tests.py"
TIMEOUT_S = 3600


@pytest.mark.torch_suite
def test_the_results_are_the_same(start, watch, tmp_path):
    plain = start(PYTHON, RUNNER, "plain.json")
    watched = watch(PYTHON, RUNNER, "watched.json", flags=["--observe-only"])
    assert (plain.wait(TIMEOUT_S), watched.wait(TIMEOUT_S)) == (0, 0)
    results = json.loads((tmp_path / "plain.json").read_text())
    print(collections.Counter(results.values()))
    assert json.loads((tmp_path / "watched.json").read_text()) == results
    assert list(results.values()).count("passed") > 80
    assert "no longer watched" not in watched.stderr
