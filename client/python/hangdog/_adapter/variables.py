"""Hides secrets that the program has put in its own environment, as python-dotenv does.

The agent hides all the rest, but knows only the variables that it was itself started with.
"""

from __future__ import annotations

import os
import re

_SECRET_NAME = (
    r"(?i)(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|WEBHOOK(_URL)?|APIKEY"
    r"|_(KEY|PASS|PWD|PAT|DSN|AUTH))$"
)
# A shorter value would be found all over ordinary text.
_SHORTEST_VALUE = 6


def without_secrets(text: str) -> str:
    secrets = (value for name, value in os.environ.copy().items() if re.search(_SECRET_NAME, name))
    lines = (line.strip() for value in secrets for line in value.splitlines())
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _SHORTEST_VALUE and line in text:
            # A password such as "process" must leave "multiprocessing" alone.
            edge = r"\b" if line.isalpha() and line.islower() else ""
            text = re.sub(edge + re.escape(line) + edge, "(hidden)", text)
    return text
