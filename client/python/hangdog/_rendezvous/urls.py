"""A job's URL, hangdog://HOST:PORT/JOB, and the variables that fill its gaps."""

from __future__ import annotations

import os
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from . import SCHEME

_DEFAULT_PORT = 29600
_FORM = "hangdog://HOST:PORT/JOB"


class JobUrl(NamedTuple):
    address: str
    job: str

    def __str__(self) -> str:
        escaped = self.job.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
        return f"{SCHEME}://{self.address}/{escaped}"


def job_url(address: str, job: str, address_hint: str, job_hint: str) -> JobUrl:
    """Either may be empty. The hints say how the caller would have given them."""
    address = address or os.environ.get("HANGDOG_COORDINATOR", "")
    job = job or os.environ.get("HANGDOG_JOB", "")
    if not address:
        raise ValueError(f"no coordinator is named: {address_hint}, or set HANGDOG_COORDINATOR")
    if not job:
        raise ValueError(f"no job is named: {job_hint}, or set HANGDOG_JOB")
    return JobUrl(_with_port(address), job)


def _with_port(address: str) -> str:
    if "@" in address:
        raise ValueError("a coordinator's address takes no password: set HANGDOG_TOKEN_FILE")
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        if host and port != 0 and parts.netloc == address:
            return f"{f'[{host}]' if ':' in host else host}:{port or _DEFAULT_PORT}"
    except ValueError:
        pass
    raise ValueError(f"{address!r} is no coordinator's address: write HOST:PORT, as in node0:29600")


def parse_url(url: str, allowed_options: tuple[str, ...] = ()) -> tuple[JobUrl, dict[str, str]]:
    """The job's URL, and the options after `?`."""
    parts = urlsplit(url)
    if parts.scheme != SCHEME or parts.path[:1] not in ("", "/") or parts.fragment:
        raise ValueError(f"{url!r} does not have the form {_FORM}")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    for name in options:
        if name not in allowed_options:
            allowed = " and ".join(allowed_options) or "none"
            raise ValueError(f"{name!r} is no option of {_FORM}, which here takes {allowed}")
    hint = f"write {_FORM}"
    return job_url(parts.netloc, unquote(parts.path[1:]), hint, hint), options
