"""torch's Store, with its keys on a coordinator."""

from __future__ import annotations

import operator
from datetime import timedelta
from typing import Iterable, Sequence, Union

import torch.distributed as dist

from .channel import Assignment, Channel, Fault, Field
from .urls import JobUrl, parse_url

Text = Union[str, bytes, bytearray]

_DEFAULT_TIMEOUT = timedelta(minutes=5)
# A coordinator keeps no more, so an older store could only fail.
_KEPT_ATTEMPTS = 8

# C++ holds only half of a store that is written in Python, and does not say when it lets go. So
# these keep the other half, which is small and holds no connection.
_job_stores: list[Store] = []
_attempt_stores: dict[JobUrl, dict[int, list[AttemptStore]]] = {}


def torch_error(fault: Fault) -> Exception:
    name = "DistNetworkError" if fault.kind == "failed" else "DistStoreError"
    # Programs tell torch's timeouts from its other errors by these words.
    prefix = "wait timeout: " if fault.kind == "timed_out" else ""
    error: Exception = getattr(dist, name, RuntimeError)(f"{prefix}{fault}")
    return error


def seconds_of(timeout: timedelta) -> float | None:
    """As in torch, zero means no limit."""
    if not isinstance(timeout, timedelta):
        raise TypeError(f"a timeout must be a datetime.timedelta, not {timeout!r}")
    return max(timeout.total_seconds(), 0.0) if timeout else None


def _bytes(text: Text) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, (bytes, bytearray)):
        return bytes(text)
    raise TypeError(f"a store's keys and values must be str or bytes, not {type(text).__name__}")


def _all_bytes(texts: Iterable[Text]) -> list[bytes]:
    if isinstance(texts, (str, bytes, bytearray)):
        raise TypeError(f"this call takes a list: write [{texts!r}]")
    return [_bytes(text) for text in texts]


class _Keys(dist.Store):  # type: ignore[misc]
    """torch's documents give the meaning of each method. Any thread may call them."""

    def __init__(self, channel: Channel, assignment: Assignment | None, timeout: timedelta) -> None:
        super().__init__()
        seconds_of(timeout)
        self.set_timeout(timeout)
        self._channel = channel
        self._assignment = assignment
        self._clones: list[_Keys] = []

    @property
    def hangdog_url(self) -> JobUrl:
        return self._channel.url

    def _call(self, verb: str, *arguments: Field, timeout: timedelta | None = None) -> list[bytes]:
        attempt, rank, _ = self._assignment or (0, None, 0)
        seconds = seconds_of(self.timeout if timeout is None else timeout)
        try:
            return self._channel.call(verb, *arguments, attempt=attempt, rank=rank, timeout=seconds)
        except Fault as fault:
            raise torch_error(fault) from None

    def set(self, key: Text, value: Text) -> None:
        self._call("set", _bytes(key), _bytes(value))

    def get(self, key: Text) -> bytes:
        return self._call("get", _bytes(key))[0]

    def add(self, key: Text, amount: int) -> int:
        return int(self._call("add", _bytes(key), int(operator.index(amount)))[0])

    def wait(self, keys: Sequence[Text], timeout: timedelta | None = None) -> None:
        self._call("wait", *_all_bytes(keys), timeout=timeout)

    def check(self, keys: Sequence[Text]) -> bool:
        return self._call("check", *_all_bytes(keys)) == [b"1"]

    def compare_set(self, key: Text, expected_value: Text, desired_value: Text) -> bytes:
        # From C++, an old torch passes each value as a list of numbers.
        values = [bytes(v) if isinstance(v, list) else v for v in (expected_value, desired_value)]
        return self._call("compare_set", _bytes(key), *_all_bytes(values))[0]

    def delete_key(self, key: Text) -> bool:
        return self._call("remove", _bytes(key)) == [b"1"]

    def append(self, key: Text, value: Text) -> None:
        self._call("append", _bytes(key), _bytes(value))

    def multi_get(self, keys: Sequence[Text]) -> list[bytes]:
        return self._call("get", *_all_bytes(keys))

    def multi_set(self, keys: Sequence[Text], values: Sequence[Text]) -> None:
        names, contents = _all_bytes(keys), _all_bytes(values)
        if len(names) != len(contents):
            message = f"multi_set has {len(names)} keys for {len(contents)} values"
            raise torch_error(Fault("refused", message))
        self._call("set", *(field for pair in zip(names, contents) for field in pair))

    def num_keys(self) -> int:
        return int(self._call("count")[0])

    def list_keys(self) -> list[str]:
        return [key.decode(errors="replace") for key in self._call("list")]

    def queue_push(self, key: Text, value: Text) -> None:
        self._call("queue_push", _bytes(key), _bytes(value))

    def queue_pop(self, key: Text, block: bool = True) -> bytes:
        if values := self._call("queue_pop", _bytes(key), int(bool(block))):
            return values[0]
        raise getattr(dist, "QueueEmptyError", RuntimeError)(f"the queue {key!r} is empty")

    def queue_len(self, key: Text) -> int:
        return int(self._call("queue_len", _bytes(key))[0])

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> _Keys:
        """The same keys, with a timeout of its own."""
        copy: _Keys = type(self).__new__(type(self))
        _Keys.__init__(copy, self._channel, self._assignment, self.timeout)
        self._clones.append(copy)
        return copy

    # C++ asks for these two by its own names.
    deleteKey = delete_key
    getNumKeys = num_keys


class Store(_Keys):
    """A job's own keys, which outlive its processes and attempts. It is a torch Store.

    `url` is hangdog://HOST:PORT/JOB. HANGDOG_COORDINATOR and HANGDOG_JOB fill in what it leaves
    out. Nothing is sent until the first call, and `timeout` bounds each call.
    """

    def __init__(self, url: str = "hangdog://", timeout: timedelta = _DEFAULT_TIMEOUT) -> None:
        if not isinstance(url, str):
            raise TypeError(f"url must be a str such as 'hangdog://HOST:PORT/JOB', not {url!r}")
        super().__init__(Channel(*parse_url(url)[0]), None, timeout)
        _job_stores.append(self)


class AttemptStore(_Keys):
    """The keys of one attempt."""

    def __init__(
        self, channel: Channel, assignment: Assignment, timeout: timedelta = _DEFAULT_TIMEOUT
    ) -> None:
        super().__init__(channel, assignment, timeout)
        kept = _attempt_stores.setdefault(channel.url, {})
        # Threads that play ranks have a store each.
        kept.setdefault(assignment.attempt, []).append(self)
        if len(kept) > _KEPT_ATTEMPTS:
            del kept[next(iter(kept))]
