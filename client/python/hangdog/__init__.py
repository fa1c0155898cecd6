"""Names the rank, the cause and the line when a distributed PyTorch job hangs.

Most users need only the command: `hangdog run -- python train.py`.
"""

from __future__ import annotations

from . import _rendezvous

# The command imports this package on its way to the executable, so nothing else loads until used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._expect import expect
    from ._rendezvous.store import Store as Store
    from ._spawn import IncidentError, spawn

# Without Store, which would make `import *` load torch.
__all__ = ["IncidentError", "expect", "spawn"]

_rendezvous.register()


def __getattr__(name: str) -> object:
    if name == "Store":
        from ._rendezvous import store

        return store.Store
    if name not in __all__:
        raise AttributeError(f"module 'hangdog' has no attribute {name!r}")
    from . import _expect, _spawn

    return getattr(_expect if name == "expect" else _spawn, name)
