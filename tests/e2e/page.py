"""Finds a live page, and asks it things as a program would."""

import http.client
import re
from urllib.parse import urlsplit

from harness import TIMEOUT_S

ANY_PORT = ("--http", "127.0.0.1:0")


def page_link(job):
    """The link, with its key, that `run` or `serve` has printed last."""
    pattern = re.compile(r"hangdog: the page is at (\S+)\n")
    return job.wait_for(lambda: pattern.findall(job.stderr), "the page's address")[-1]


def page_url(job):
    """That link without its key."""
    return page_link(job).partition("?")[0]


def page_key(job):
    """That link's key, as a header for `ask`."""
    return {"Authorization": f"Bearer {page_link(job).partition('?key=')[2]}"}


def ask(url, method="GET", tls=None, **headers):
    """Returns the response, with its body as `text`. Write a header's name with _ for -."""
    parts = urlsplit(url)
    if tls:
        link = http.client.HTTPSConnection(parts.netloc, timeout=TIMEOUT_S, context=tls)
    else:
        link = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
    try:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        link.request(method, f"{parts.path}?{parts.query}", headers=named)
        response = link.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        link.close()
