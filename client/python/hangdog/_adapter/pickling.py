"""Finds the object that kept a child process from starting, and the way to it."""

from __future__ import annotations

import functools
import os
import time
import types
from typing import Any, Iterator

from . import frames, loaders, probe

_SEARCH_S = 3
_MAX_STEPS = 40
# Their own pickling is sound, and would copy or share their memory.
_TRUSTED_MODULES = ("multiprocessing", "numpy", "torch.storage")


def explain(error: BaseException) -> probe.Json:
    """Fields for an Exception message; none unless `error` came from pickling a child."""
    for frame, _ in frames.traceback_of(error):
        code = frame.f_code
        in_dump = code.co_name == "dump" and code.co_filename.endswith(
            os.path.join("multiprocessing", "reduction.py")
        )
        process = frame.f_locals.get("obj") if in_dump else None
        if hasattr(process, "_target"):
            path, unpicklable = _descend(_payload(process))
            return (
                {"unpicklable_path": path, "unpicklable_object": _describe(unpicklable)}
                if path
                else {}
            )
    return {}


def _payload(process: Any) -> list[tuple[str, object]]:
    """What the child was to be sent, under the names that the user knows."""
    import inspect

    target, args = process._target, list(process._args)
    if loaders.is_worker_loop(target):
        named = dict(zip(inspect.signature(target).parameters, args))
        # Some versions of torch pass it in a list.
        for dataset in named.pop("dataset_holder", ()):
            named["dataset"] = dataset
        return list(named.items())
    if getattr(target, "__module__", "") == "torch.multiprocessing.spawn":
        target, args = args[0], list(args[2])
    named_args = [(f"args[{index}]", value) for index, value in enumerate(args)]
    return [("the function to run", target), *named_args, *process._kwargs.items()]


def _descend(parts: list[tuple[str, object]]) -> tuple[str, object]:
    deadline = time.monotonic() + _SEARCH_S
    path, unpicklable = "", None
    on_path: set[int] = set()
    candidates = iter(parts)
    for _ in range(_MAX_STEPS):
        for step, value in candidates:
            if time.monotonic() > deadline:
                return path, unpicklable
            if id(value) not in on_path and not _pickles(value, on_path):
                path, unpicklable = path + step, value
                on_path.add(id(value))
                candidates = _parts_of(value)
                break
        else:
            break
    return path, unpicklable


def _pickles(value: object, on_path: set[int]) -> bool:
    """Whether `value` pickles, apart from references back up the path."""
    import pickle

    class Trial(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            trusted = str(type(obj).__module__).startswith(_TRUSTED_MODULES)
            return 0 if trusted or id(obj) in on_path else None

    try:
        Trial(types.SimpleNamespace(write=lambda _: None)).dump(value)
    except Exception:
        return False
    return True


def _parts_of(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, (list, tuple, set, frozenset)):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, functools.partial):
        yield from ((f".{name}", getattr(value, name)) for name in ("func", "args", "keywords"))
    elif isinstance(value, types.MethodType):
        yield ".__self__", value.__self__
    if not isinstance(value, (type, types.MethodType, types.FunctionType, types.ModuleType)):
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
        for name in getattr(type(value), "__slots__", ()):
            yield f".{name}", getattr(value, name, None)


def _describe(value: object) -> str:
    if isinstance(value, types.FunctionType):
        where = f"{os.path.basename(value.__code__.co_filename)}:{value.__code__.co_firstlineno}"
        is_lambda = value.__name__ == "<lambda>"
        return (
            f"a lambda ({where})" if is_lambda else f"the function {value.__qualname__} ({where})"
        )
    if isinstance(value, types.ModuleType):
        return f"the module {value.__name__}"
    kind = type(value)
    prefix = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    return f"an object of type {prefix}{kind.__qualname__}"
