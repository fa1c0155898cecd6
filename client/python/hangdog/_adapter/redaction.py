"""Hides secrets that the program was given as arguments, or has in its own environment.

The agent hides all the rest, but knows only the variables that it was itself started with.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Iterator

_SECRET_NAME = (
    r"(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|WEBHOOK(_URL)?|APIKEY"
    r"|_(KEY|PASS|PWD|PAT|DSN|AUTH))$"
)
# Such as HF_TOKEN_2 and --api-key, but also TOKEN_LIMIT and --pad-token, so the value decides.
_DOUBTFUL_NAME = (
    r"(?i)(PASSWORD|PASSWD|SECRET|TOKEN|(API|ACCESS|WANDB)[_-]?KEY)([_-]|$)(?!.*(FILE|PATH|DIR)$)"
)
_RANDOM_VALUE = r"(?=.*\d)(?=.*[A-Za-z])\w\S*"
_URL_PASSWORD = r"://[^\s/:@]*:([^\s/@]+)@"
# A shorter value would be found all over ordinary text.
_MIN_LENGTH = 6


def _arguments() -> Iterator[tuple[str, str]]:
    """The names and values of --name value, --name=value and name=value."""
    words = [str(word) for word in getattr(sys, "argv", ())]
    for before, word in zip(words, words[1:]):
        yield before if re.fullmatch(r"-[\w.-]+", before) else "", word
        name, _, value = word.partition("=")
        yield name, value


def _secrets() -> Iterator[str]:
    variables = os.environ.copy().items()
    yield from (value for name, value in variables if re.search(_SECRET_NAME, name))
    for name, value in (*variables, *_arguments()):
        yield from re.findall(_URL_PASSWORD, value)
        if re.search(_DOUBTFUL_NAME, name) and re.fullmatch(_RANDOM_VALUE, value):
            yield value


def redact(text: str) -> str:
    lines = (line.strip() for value in _secrets() for line in value.splitlines())
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _MIN_LENGTH and line in text:
            # A password such as "process" must leave "multiprocessing" alone.
            edge = r"\b" if line.isalpha() and line.islower() else ""
            text = re.sub(edge + re.escape(line) + edge, "(hidden)", text)
    return text
