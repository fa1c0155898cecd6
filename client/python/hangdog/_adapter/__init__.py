"""What must live inside the interpreter: it tells the probe what Python and torch are doing."""

from __future__ import annotations

import sys

from . import children, debuggers, devices, distributed, endings, forks, frames, loaders, probe
from .patching import when_imported

if sys.platform == "win32":
    from . import traces_windows as traces
else:
    from . import traces_linux as traces

_installed = False


def install(run_dir: str) -> None:
    """Starts watching this process, for the agent that reads `run_dir`."""
    global _installed
    probe.attach(run_dir)
    if _installed:
        return
    _installed = True
    traces.install()
    children.install()
    debuggers.install()
    endings.install()
    forks.install()
    loaders.install()
    when_imported("torch.version", frames.add_torch)
    when_imported("torch.cuda", devices.install)
    when_imported("torch.distributed.distributed_c10d", distributed.install)
    when_imported("torch._dynamo.eval_frame", frames.hide_from_dynamo)
