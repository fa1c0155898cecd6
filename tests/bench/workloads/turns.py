"""The ranks' side of jobs.Player."""

import json
import os

import toy

# multiprocessing closes the standard input of its children.
_INPUT = os.dup(0)


def play(rank, turn):
    while os.read(_INPUT, 1):
        result = turn()
        if rank == 0:
            toy.say(json.dumps(result))
