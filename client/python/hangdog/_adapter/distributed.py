"""Follows torch.distributed's groups from init_process_group to destroy_process_group."""

from __future__ import annotations

import atexit
import datetime
import os
import re
import sys
import threading
from typing import Any, Callable, Generator

from .._system import ON_WINDOWS
from . import (
    capabilities,
    counter,
    ddp,
    dispatcher,
    frames,
    hooks,
    methods,
    probe,
    recorder,
    streams,
    watcher,
)
from .capabilities import Completion
from .patching import Outcome, Steps, arguments, observe


def install(c10d: Any) -> None:
    torch = sys.modules["torch"]
    release = str(getattr(sys.modules.get("torch.version"), "__version__", "0.0"))
    version = tuple(int(number) for number in re.findall(r"\d+", release)[:2])
    row = capabilities.of_torch(version)
    if row is None:
        probe.note("notice", f"torch {release} is older than 1.9, so its collectives are unwatched")
        return
    world = _World(torch, c10d, row)
    for name, observer in (
        ("init_process_group", world.init_process_group),
        ("new_group", world.new_group),
        ("split_group", world.split_group),
        ("destroy_process_group", world.destroy_process_group),
    ):
        original = getattr(c10d, name, None)
        if original is None:
            continue
        observe(c10d, name, _by_name(original, observer))
        # Under hangdog.spawn the package has copied the name already.
        package = sys.modules["torch.distributed"]
        if vars(package).get(name) is original:
            setattr(package, name, getattr(c10d, name))


def _by_name(
    function: Callable[..., Any], observer: Callable[[dict[str, Any]], Steps]
) -> Callable[..., Steps]:
    def named(*args: Any, **kwargs: Any) -> Steps:
        yield from observer(arguments(function, *args, **kwargs))

    return named


def _timeout(passed: dict[str, Any]) -> probe.Json:
    timeout = passed.get("timeout")
    given = isinstance(timeout, datetime.timedelta)
    return {"timeout_seconds": timeout.total_seconds()} if timeout and given else {}


def _membership(passed: dict[str, Any]) -> probe.Json | None:
    """Works out rank, world size and store as torch will. None if torch will refuse them."""
    from urllib.parse import parse_qsl, urlparse

    store = passed.get("store")
    url = urlparse(str(passed.get("init_method") or ("env://" if store is None else "")))
    known = dict(parse_qsl(url.query))
    membership: probe.Json = {"site": frames.user_site(), **_timeout(passed)}
    try:
        for name in ("rank", "world_size"):
            value = int(passed.get(name, -1))
            if value < 0:
                value = int(known.get(name) or os.environ[name.upper()])
            membership[name] = value
        if job := _hangdog_url(passed):
            membership["store"] = job
        elif url.scheme == "env":
            membership["store"] = _tcp(os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"])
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


def _hangdog_url(passed: dict[str, Any]) -> str:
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


def _waiting(wait: probe.Json) -> Generator[None, Outcome, Outcome]:
    thread = threading.get_native_id()
    watcher.in_group_change.add(thread)
    probe.note("wait_began", {**wait, "thread": thread, "site": frames.user_site()})
    result, error = yield
    watcher.in_group_change.discard(thread)
    probe.note("wait_ended", {"thread": thread, "failed": error is not None})
    return result, error


class _World:
    def __init__(self, torch: Any, c10d: Any, row: capabilities.Torch) -> None:
        self._torch = torch
        self._c10d = c10d
        self._native = torch._C._distributed_c10d
        self._capabilities = row
        self._source = ""
        self._joined_pid = 0
        self._requests = 0

    @property
    def _joined(self) -> bool:
        return self._joined_pid == os.getpid()

    def _prepare(self) -> None:
        """Leaves torch untouched until a process turns out to be a rank."""
        if self._source:
            return
        dispatches = self._capabilities.dispatches_collectives
        if hooks.is_available(self._native):
            self._source = "hooks"
            atexit.register(self._detach_hooks)
        elif dispatches and dispatcher.is_available(self._torch, self._native):
            self._source = "dispatcher"
            dispatcher.install(self._torch, self._native)
        else:
            self._source = "counter"
            counter.install(self._torch.distributed, self._native)
        methods.install(self._native, sees_collectives=self._source != "counter")
        observe(self._native.Reducer, "prepare_for_backward", ddp.prepare_for_backward)
        observe(self._torch._C.Future, "wait", watcher.wait_for_future)

    def _detach_hooks(self) -> None:
        for process_group in list(recorder.groups):
            hooks.detach(process_group)

    def init_process_group(self, passed: dict[str, Any]) -> Steps:
        simulated = capabilities.of_backend(str(passed.get("backend"))).simulated
        if simulated or not probe.run_dir or self._c10d.is_initialized():
            return
        membership = _membership(passed)
        if membership is not None:
            self._begin_joining(membership)
        _, error = yield from _waiting({"kind": "WAIT_KIND_JOIN"})
        if error is not None:
            if membership is not None:
                probe.note("join_failed", True)
            return
        world = self._c10d.GroupMember.WORLD
        if membership is None:
            # The rank was assigned, by hangdog's coordinator or by MPI.
            known = {
                "store": _hangdog_url(passed),
                "site": frames.user_site(),
                **_timeout(passed),
            }
            self._begin_joining({"rank": world.rank(), "world_size": world.size(), **known})
        self._joined_pid, self._requests = os.getpid(), 0
        probe.note("joined", True)
        self._add_group(world, passed, "0")

    def _begin_joining(self, membership: probe.Json) -> None:
        probe.enable_events()
        probe.start_heartbeat()
        watcher.start()
        self._prepare()
        probe.note("joining", membership)
        if self._source == "counter":
            probe.note("limit", counter.LIMIT)

    def new_group(self, passed: dict[str, Any]) -> Steps:
        if not self._joined:
            return
        ranks = passed.get("ranks")
        if ranks is None:
            ranks = range(self._c10d.get_world_size())
        # Anything else may be an iterator, which must be left for torch to use up.
        members = sorted(int(rank) for rank in ranks) if hasattr(ranks, "__len__") else []
        local = bool(passed.get("use_local_synchronization"))
        self._requests += not local
        request = {
            "number": 0 if local else self._requests,
            "ranks": members,
            "site": frames.user_site(),
            "waits_for_world": not local and self._ends_in_barrier(),
            **_timeout(passed),
        }
        group, error = yield from _waiting({"kind": "WAIT_KIND_NEW_GROUP", "request": request})
        if error is None:
            self._add_group(group, passed)

    def _ends_in_barrier(self) -> bool:
        asked = getattr(self._c10d, "_is_barrier_after_init", None)
        return self._capabilities.new_group_ends_in_barrier if asked is None else bool(asked())

    def split_group(self, passed: dict[str, Any]) -> Steps:
        process_group, _ = yield
        if self._joined:
            self._add_group(process_group, passed)

    def _add_group(self, process_group: Any, passed: dict[str, Any], name: str = "") -> None:
        is_group = isinstance(process_group, self._native.ProcessGroup)
        if not is_group or process_group in recorder.groups:
            return
        c10d = self._c10d
        state = getattr(c10d, "_world", None)
        ranks = (state.pg_group_ranks if state else c10d._pg_group_ranks)[process_group]
        names = state.pg_names if state else c10d._pg_names
        config = str(c10d.get_backend(process_group))
        if config == "undefined":
            config = str(c10d.get_backend_config(process_group))
        members = tuple(map(int, sorted(ranks, key=ranks.get)))
        group = recorder.new_group(members, *capabilities.of_config(config))
        recorder.groups[process_group] = group
        description = {
            "ranks": [] if name else members,
            "site": frames.user_site(),
            **_timeout(passed),
        }
        name = name or str(names[process_group])
        self._announce(group, {**description, "name": name})
        if group.cpu_side is not None:
            self._announce(group.cpu_side, {**description, "name": f"{name}:cpu"})
            methods.watch_barriers(self._native)
        if group.backend.completion == Completion.STREAM:
            streams.attach(self._native, process_group, group)
        if self._source == "hooks":
            hooks.attach(self._native, process_group, group)
        elif self._source == "counter":
            counter.attach(process_group, group)

    def _announce(self, group: recorder.Group, description: probe.Json) -> None:
        backend = group.backend
        description.update(
            backend=backend.name,
            connects_eagerly=backend.connects_eagerly,
            unknown_backend=backend.completion == Completion.UNKNOWN,
        )
        probe.note("group_made", {"id": group.id, "group": description})
        for sentence, is_notice in capabilities.limits(backend, self._source):
            probe.note_limit(sentence, is_notice=is_notice)

    def destroy_process_group(self, passed: dict[str, Any]) -> Steps:
        if not self._joined:
            return
        chosen = passed.pop("group", None)
        leaving = chosen is None or chosen is self._c10d.GroupMember.WORLD
        del chosen
        watcher.catch_up()
        recorder.note_exception_in_flight()
        before = set(recorder.groups.values())
        _, error = yield from _waiting({"kind": "WAIT_KIND_DESTROY"})
        if error is not None:
            return
        state = getattr(self._c10d, "_world", None)
        living = state.pg_map if state else self._c10d._pg_map
        for process_group in [group for group in recorder.groups if group not in living]:
            del recorder.groups[process_group]
            counter.detach(process_group)
            if self._source == "hooks":
                hooks.detach(process_group)
        for group in before - set(recorder.groups.values()):
            streams.detach(group)
            for side in filter(None, (group, group.cpu_side)):
                for call in [*recorder.pending.values(), *recorder.unpolled.values()]:
                    if call.group is side:
                        recorder.end(call, False)
                probe.note("group_destroyed", side.id)
        if leaving:
            self._joined_pid = 0
            probe.note("left", frames.user_site())
