"""Acts when a module is imported. `import hangdog` loads this, so it loads next to nothing."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable, Sequence


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Calls back as soon as the module has run, before its importer can copy names from it."""
    if sys.modules.get(name) is not None:
        callback(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.callbacks.setdefault(name, []).append(callback)


class _Finder:
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[Any], None]]] = {}
        # Another finder may ask all the others in turn, as this one does.
        self._searches: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        search = (_thread.get_ident(), name)
        if name not in self.callbacks or search in self._searches:
            return None
        self._searches.add(search)
        try:
            for finder in sys.meta_path:
                spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
                if spec:
                    self._observe_loader(spec.loader)
                    return spec
        finally:
            self._searches.discard(search)
        return None

    def _observe_loader(self, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            try:
                original(module)
            except BaseException as error:
                # From Python 3.11 on, this keeps the present frame out of the traceback.
                BaseException.with_traceback(
                    error, error.__traceback__ and error.__traceback__.tb_next
                )
                raise
            for callback in self.callbacks.pop(module.__name__, ()):
                callback(module)

        try:
            original = loader.exec_module
            loader.exec_module = exec_module
        except (AttributeError, TypeError):
            return


_finder = _Finder()
