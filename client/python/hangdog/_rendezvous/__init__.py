"""The ranks' side of the rendezvous. docs/rendezvous.md says what it offers.

`import hangdog` runs this file, so all else in the folder loads only when it is used.
"""

from __future__ import annotations

from .._imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

SCHEME = "hangdog"


def register() -> None:
    """Teaches torch the scheme and torchrun the backend, now or when they are imported."""
    when_imported("torch.distributed.rendezvous", _register_scheme)
    when_imported("torch.distributed.elastic.rendezvous.api", _register_backend)


def torchrun_backend() -> Callable[[Any], Any]:
    """The entry point in `torchrun.handlers`."""
    return _make_handler


def _register_scheme(module: Any) -> None:
    try:
        module.register_rendezvous_handler(SCHEME, _join)
    except (AttributeError, RuntimeError):
        # Another copy of this package has the name. Nothing here may break the import of torch.
        return


def _register_backend(module: Any) -> None:
    try:
        module.rendezvous_handler_registry.register(SCHEME, _make_handler)
    except (AttributeError, ValueError):
        return


def _join(url: str, timeout: Any = None, **_: object) -> Iterator[tuple[Any, int, int]]:
    from .ranks import join

    while True:
        yield join(url, timeout)


def _make_handler(parameters: Any) -> Any:
    from .nodes import Handler

    return Handler(parameters)
