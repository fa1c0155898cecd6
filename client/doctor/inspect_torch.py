"""Describes this Python's torch, and measures what a process pays for it.

`hangdog doctor` runs it with `python -c`, giving it a command that prints the private memory of a
process. Each fact is printed as soon as it is known, so that a crash loses only the later ones.
"""

import datetime
import gc
import importlib
import multiprocessing
import os
import subprocess
import sys
from typing import Any, Callable


def report(name: str, value: object) -> None:
    text = " ".join(str(value).split())
    sys.stdout.buffer.write(f"\nhangdog.{name}={text}\n".encode(errors="replace"))
    sys.stdout.flush()


def private_bytes() -> int:
    return int(subprocess.check_output([*sys.argv[1:], str(os.getpid())]))


class WorkerCost:
    """A dataset whose one item is the private memory of the worker that loads it."""

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> int:
        # Sooner or later a worker collects garbage, which copies the pages that hold objects.
        gc.collect()
        return private_bytes()


def error_of(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except Exception as error:
        return str(error)
    return ""


def check_windows_build(dist: Any) -> None:
    def start_gloo() -> None:
        dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")

    def start_store() -> None:
        # A server would listen on every adapter. This client fails either way, but says why.
        dist.TCPStore("127.0.0.1", 0, timeout=datetime.timedelta(milliseconds=1), use_libuv=True)

    if "unsupported gloo device" in error_of(start_gloo):
        report("gloo_broken", "yes")
    wants_libuv = getattr(
        sys.modules["torch.distributed.rendezvous"], "_get_use_libuv_from_query_dict", None
    )
    if wants_libuv and "without libuv" in error_of(start_store):
        report("lacks_libuv", "yes")
        if wants_libuv({}):
            report("wants_libuv", "yes")


def main() -> None:
    report("python", ".".join(map(str, sys.version_info[:3])))
    report("platform", sys.platform)
    try:
        torch: Any = importlib.import_module("torch")
        report("torch", torch.__version__)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        report("missing" if missing else "error", f"{type(error).__name__}: {error}")
        return
    report("cuda", torch.version.cuda or "")
    report("hip", getattr(torch.version, "hip", None) or "")
    if torch.distributed.is_available():
        for backend in ("gloo", "nccl", "mpi"):
            if getattr(torch.distributed, f"is_{backend}_available")():
                report("backend", backend)
        if sys.platform == "win32":
            check_windows_build(torch.distributed)
    report("import_bytes", private_bytes())
    if multiprocessing.get_start_method() == "fork":
        for cost in torch.utils.data.DataLoader(WorkerCost(), batch_size=None, num_workers=1):
            report("fork_bytes", cost)
    else:
        report("spawns", "yes")


if __name__ == "__main__":
    main()
