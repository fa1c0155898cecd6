"""Time that `hangdog doctor` takes to refuse 8 ranks on one GPU.

The wall time of the executable, against the double of the driver. A real driver adds its own
start-up time.
"""

import os
import subprocess
import time

from harness import GPU_DOUBLES, HANGDOG
from table import Figure, Row


def _milliseconds():
    environment = {**os.environ, "LD_LIBRARY_PATH": str(GPU_DOUBLES)}
    command = [HANGDOG, "doctor", "--nprocs=8", "--json"]
    began = time.monotonic()
    result = subprocess.run(command, env=environment, capture_output=True)
    assert b"invalid_device" in result.stdout
    return (time.monotonic() - began) * 1000


def rows():
    figure = Figure([_milliseconds() for _ in range(21)], "ms")
    yield Row("`hangdog doctor`, refusing 8 ranks on one GPU", figure)
