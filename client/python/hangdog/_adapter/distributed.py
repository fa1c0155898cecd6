"""Follows torch.distributed's groups from init_process_group to destroy_process_group."""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
from typing import Any, Callable, Generator

from .._system import after_fork
from . import (
    call_stacks,
    capabilities,
    completion,
    counter,
    ddp,
    devices,
    dispatcher,
    frames,
    group_arguments,
    hooks,
    methods,
    probe,
    recorder,
    stores,
    streams,
    watcher,
)
from .capabilities import Completion
from .operations import note_unknown
from .patching import Outcome, Steps, arguments, observe
from .recorder import Operation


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
        ("shrink_group", world.shrink_group),
        ("destroy_process_group", world.destroy_process_group),
        ("_abort_process_group", world.abort_process_group),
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


def _waiting(wait: probe.Json) -> Generator[None, Outcome, Outcome]:
    thread = threading.get_native_id()
    watcher.in_group_change.add(thread)
    probe.note("wait_began", {**wait, "thread": thread, "site": frames.user_site()})
    result, error = yield
    watcher.in_group_change.discard(thread)
    probe.note("wait_ended", {"thread": thread, "failed": error is not None})
    return result, error


def _reconfigure(process_group: Any, *_: object, **__: object) -> Steps:
    """The group gets other members, in another order, and none of that is told."""
    group = recorder.groups.get(process_group)
    if group is not None:
        streams.may_recover("it has reconfigured a group")
        note_unknown("reconfigure")
        methods.issued(recorder.begin(group, Operation.UNSPECIFIED, None, -1, 0, 0), None, None)
    yield


class _World:
    def __init__(self, torch: Any, c10d: Any, row: capabilities.Torch) -> None:
        self._torch = torch
        self._c10d = c10d
        self._native = torch._C._distributed_c10d
        self._capabilities = row
        self._source = ""
        self._joined_pid = 0
        self._requests = 0
        self._store = ""
        self._groups: set[recorder.Group] = set()
        after_fork(self._groups.clear)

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
        call_stacks.install()
        stores.install(self._native)
        observe(self._native.Reducer, "prepare_for_backward", ddp.prepare_for_backward)
        observe(self._torch.distributed, "_broadcast_coalesced", ddp.broadcast)
        observe(self._torch._C.Future, "wait", watcher.wait_for_future)
        observe(self._native.ProcessGroup, "reconfigure", _reconfigure)

    def _detach_hooks(self) -> None:
        for process_group in list(recorder.groups):
            hooks.detach(process_group)

    def init_process_group(self, passed: dict[str, Any]) -> Steps:
        simulated = capabilities.of_backend(str(passed.get("backend"))).simulated
        if simulated or not probe.run_dir or self._c10d.is_initialized():
            return
        membership = group_arguments.describe_membership(passed)
        if membership is not None:
            self._begin_joining(
                {**membership, **group_arguments.connects_on_device(passed, self._capabilities)}
            )
        devices.note_group_device(self._torch.cuda, passed.get("device_id"))
        _, error = yield from _waiting({"kind": "WAIT_KIND_JOIN"})
        if error is not None:
            if membership is not None:
                probe.note("join_failed", True)
            return
        world = self._c10d.GroupMember.WORLD
        if membership is None:
            # The rank was assigned, by hangdog's coordinator or by MPI.
            known = {
                "store": group_arguments.hangdog_url(passed),
                "site": frames.user_site(),
                **group_arguments.timeout(passed),
            }
            self._begin_joining({"rank": world.rank(), "world_size": world.size(), **known})
        self._finish_joining(world, passed)

    def _finish_joining(self, world: Any, passed: dict[str, Any]) -> None:
        self._joined_pid, self._requests = os.getpid(), 0
        probe.note("joined", True)
        self._add_group(world, passed, "0")

    def _begin_joining(self, membership: probe.Json) -> None:
        probe.enable_events()
        probe.start_heartbeat()
        watcher.start()
        self._prepare()
        self._store = membership.get("store", "")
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
            "waits_for_world": not local and (self._ends_in_barrier() or self._splits(passed)),
            **group_arguments.timeout(passed),
        }
        group, error = yield from _waiting({"kind": "WAIT_KIND_NEW_GROUP", "request": request})
        if error is None:
            self._add_group(group, passed)

    def _ends_in_barrier(self) -> bool:
        asked = getattr(self._c10d, "_is_barrier_after_init", None)
        return self._capabilities.new_group_ends_in_barrier if asked is None else bool(asked())

    def _is_connected(self, process_group: Any) -> bool:
        backend = streams.backend_of(self._torch, process_group)
        return streams.connected_gpu(process_group, backend) >= 0

    def _can_split(self, parent: Any) -> bool:
        """Whether it has a communicator of NCCL's, which only all its ranks can split."""
        group = recorder.groups.get(parent)
        return (
            group is not None
            and group.backend.completion == Completion.STREAM
            and group.backend.connects_eagerly
            and getattr(streams.backend_of(self._torch, parent), "supports_splitting", True)
        )

    def _splits(self, passed: dict[str, Any]) -> bool:
        """Whether this call of new_group is a split of the world's communicator."""
        world = self._c10d.GroupMember.WORLD
        if not self._capabilities.splits_eagerly or not self._can_split(world):
            return False
        asked = passed.get("backend")
        name = recorder.groups[world].backend.name
        is_same = not asked or capabilities.of_config(str(asked).lower())[0].name == name
        return is_same and not getattr(passed.get("pg_options"), "lazy_init", False)

    def split_group(self, passed: dict[str, Any]) -> Steps:
        if not self._joined:
            return
        world = self._c10d.GroupMember.WORLD
        parent = passed.get("parent_pg") or world
        if not isinstance(parent, self._native.ProcessGroup) or not self._can_split(parent):
            process_group, _ = yield
        else:
            # A split of the world takes a place among the calls of new_group.
            of_world = parent is world
            self._requests += of_world
            request = {
                "number": self._requests if of_world else 0,
                "ranks": [] if of_world else sorted(recorder.groups[parent].ranks),
                "site": frames.user_site(),
                "waits_for_world": of_world,
                **group_arguments.timeout(passed),
            }
            wait = {"kind": "WAIT_KIND_NEW_GROUP", "request": request}
            process_group, _ = yield from _waiting(wait)
        self._add_group(process_group, passed)

    def shrink_group(self, passed: dict[str, Any]) -> Steps:
        """torch destroys or aborts the old group itself. A new world has new ranks."""
        if not self._joined:
            return
        streams.may_recover("it has called shrink_group")
        process_group, error = yield
        if error is not None:
            return
        if process_group is not self._c10d.GroupMember.WORLD:
            self._add_group(process_group, passed)
            return
        self._forget_destroyed(leaving=self._joined)
        ranks = {"rank": process_group.rank(), "world_size": process_group.size()}
        self._begin_joining({**ranks, "store": self._store, "site": frames.user_site()})
        self._finish_joining(process_group, passed)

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
        # A world that has shrunk still lists its members by their old ranks.
        members = tuple(range(len(ranks)) if name else map(int, sorted(ranks, key=ranks.get)))
        backend, on_cpu = capabilities.of_config(config)
        on_stream = backend.completion == Completion.STREAM
        if on_stream:
            backend = backend._replace(connects_eagerly=self._is_connected(process_group))
        group = recorder.new_group(members, backend, on_cpu)
        recorder.groups[process_group] = group
        self._groups.add(group)
        description = {
            "ranks": [] if name else members,
            "site": frames.user_site(),
            **group_arguments.timeout(passed),
        }
        name = name or str(names[process_group])
        self._announce(group, {**description, "name": name})
        if group.cpu_side is not None:
            self._announce(group.cpu_side, {**description, "name": f"{name}:cpu"})
            methods.watch_barriers(self._native)
        if on_stream:
            streams.attach(self._torch, self._capabilities, process_group, group)
        if self._source == "hooks":
            hooks.attach(self._torch, process_group, group)
        elif self._source == "counter":
            counter.attach(process_group, group)

    def _announce(self, group: recorder.Group, description: probe.Json) -> None:
        backend = group.backend
        description.update(
            backend=backend.name,
            connects_eagerly=backend.connects_eagerly,
            unknown_backend=backend.completion == Completion.UNKNOWN,
            order_unsure=backend.completion == Completion.STREAM and self._source == "counter",
        )
        probe.note("group_made", {"id": group.id, "group": description})
        for sentence, is_notice in capabilities.limits(backend, self._source):
            probe.note_limit(sentence, is_notice=is_notice)

    def _names_world(self, passed: dict[str, Any]) -> bool:
        """Takes the group out of the arguments, which must not keep it alive."""
        chosen = passed.pop("group", None)
        return chosen is None or chosen is self._c10d.GroupMember.WORLD

    def destroy_process_group(self, passed: dict[str, Any]) -> Steps:
        if not self._joined:
            return
        leaving = self._names_world(passed)
        watcher.catch_up()
        recorder.note_exception_in_flight()
        _, error = yield from _waiting({"kind": "WAIT_KIND_DESTROY", "destroys_all": leaving})
        if error is None:
            self._forget_destroyed(leaving=leaving)

    def abort_process_group(self, passed: dict[str, Any]) -> Steps:
        if not self._joined:
            return
        leaving = self._names_world(passed)
        streams.may_recover("it has aborted a group")
        _, error = yield
        if error is None:
            self._forget_destroyed(leaving=leaving)

    def _forget_destroyed(self, *, leaving: bool) -> None:
        state = getattr(self._c10d, "_world", None)
        living = state.pg_map if state else self._c10d._pg_map
        for process_group in [group for group in recorder.groups if group not in living]:
            del recorder.groups[process_group]
            counter.detach(process_group)
            if self._source == "hooks":
                hooks.detach(process_group)
        # Some are no longer in the table, which does not keep them alive.
        for group in self._groups - set(recorder.groups.values()):
            self._groups.remove(group)
            completion.detach(group)
            for side in filter(None, (group, group.cpu_side)):
                for call in [*recorder.pending.values(), *recorder.unpolled.values()]:
                    if call.group is side:
                        recorder.end(call, False)
                probe.note("group_destroyed", side.id)
        if leaving:
            self._joined_pid = 0
            probe.note("left", frames.user_site())
