"""CPU that the NCCL plugin adds to a collective.

nccl_plugin_bench.cc makes all 13 callbacks of interface 5 for one collective on one channel, under
`hangdog run`. Each sample is the thread's CPU time in one of Google Benchmark's repetitions. NCCL's
own cost of reporting is not in it.
"""

import json
import subprocess

from harness import HANGDOG
from table import BUILD, Figure, Row


def rows():
    program = [BUILD / "tests/bench/nccl_plugin_bench", "--benchmark_format=json"]
    runs = json.loads(subprocess.check_output([HANGDOG, "run", "--", *program]))["benchmarks"]
    samples = [run["cpu_time"] / 1000 for run in runs if run["run_type"] == "iteration"]
    yield Row("CPU added per collective by the NCCL plugin", Figure(samples, "µs"))
