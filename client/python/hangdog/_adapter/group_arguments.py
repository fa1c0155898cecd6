"""Reads the arguments of init_process_group and its like, before torch has acted on them."""

from __future__ import annotations

import datetime
import os
import sys
from typing import Any

from .._system import ON_WINDOWS
from . import capabilities, frames, probe
from .capabilities import Completion


def timeout(passed: dict[str, Any]) -> probe.Json:
    given = passed.get("timeout")
    is_duration = isinstance(given, datetime.timedelta)
    return {"timeout_seconds": given.total_seconds()} if given and is_duration else {}


def connects_on_device(passed: dict[str, Any], row: capabilities.Torch) -> probe.Json:
    asked = passed.get("backend")
    backend, _ = capabilities.of_config(str(asked).lower())
    is_nccl = backend.completion == Completion.STREAM
    if passed.get("device_id") is not None:
        return {"connects_on_device": is_nccl or asked is None}
    return {"connects_on_device": is_nccl and row.connects_at_init}


def describe_membership(passed: dict[str, Any]) -> probe.Json | None:
    """Works out rank, world size and store as torch will. None if torch will refuse them."""
    from urllib.parse import parse_qsl, urlparse

    store = passed.get("store")
    url = urlparse(str(passed.get("init_method") or ("env://" if store is None else "")))
    known = dict(parse_qsl(url.query))
    membership: probe.Json = {"site": frames.user_site(), **timeout(passed)}
    try:
        for name in ("rank", "world_size"):
            value = int(passed.get(name, -1))
            if value < 0:
                value = int(known.get(name) or os.environ[name.upper()])
            membership[name] = value
        if job := hangdog_url(passed):
            membership["store"] = job
        elif url.scheme == "env":
            membership["store"] = _tcp(os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"])
            membership["store_had_data"] = _has_old_torchrun_store()
        elif url.scheme == "tcp":
            membership["store"] = _tcp(url.hostname, url.port)
        elif url.scheme == "file":
            path = _store_path(url)
            membership["store"] = f"file://{path}"
            membership["store_had_data"] = os.path.isfile(path) and os.path.getsize(path) > 0
        elif store is not None and hasattr(store, "host") and hasattr(store, "port"):
            membership["store"] = _tcp(store.host, store.port)
        elif store is not None and hasattr(store, "path"):
            membership["store"] = f"file://{os.path.normcase(os.path.abspath(store.path))}"
    except (KeyError, OSError, TypeError, ValueError):
        return None
    return membership if 0 <= membership["rank"] < 2**24 > membership["world_size"] > 0 else None


def _has_old_torchrun_store() -> bool:
    """torchrun keeps its store through its restarts. Old torch has a prefix for each attempt."""
    return (
        os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        and os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
        and not hasattr(sys.modules.get("torch.distributed.rendezvous"), "PrefixStore")
    )


def hangdog_url(passed: dict[str, Any]) -> str:
    """Empty if the store is of another kind."""
    from .._rendezvous.urls import parse_url

    try:
        return str(parse_url(str(passed.get("init_method")), ("rank", "world_size"))[0])
    except ValueError:
        return str(getattr(passed.get("store"), "hangdog_url", ""))


def _store_path(url: Any) -> str:
    """On Windows, file:///d:/f, file://D:/f and file://d:\\f are one file."""
    path = url.path
    if ON_WINDOWS:
        from urllib.request import url2pathname

        path = url2pathname(url.netloc + path)
    return str(os.path.normcase(os.path.abspath(path)))


def _tcp(host: object, port: Any) -> str:
    if int(port) == 0:  # Any free port, so it names no store.
        return ""
    return f"tcp://{'127.0.0.1' if host == 'localhost' else host}:{int(port)}"
