"""Time added to a DDP step of about 20 ms, with 2 ranks.

A trial run picks the batch size for that step. Then two jobs, one under hangdog, take turns of 25
steps. The one that waits is stopped whole, so its agent cannot slow the other. A sample is the
ratio of the mean steps in a round: a mean, because the agent disturbs only some steps. Both jobs
start anew five times, since each process has its own luck with memory.

Wall time is noisy, so a second row gives the CPU of the supervisor and agent in those same turns.
"""

import contextlib
import signal
import statistics
import time

import jobs
from table import Figure, Row, at_most, interleave

_STEP_MS, _TRIAL_BATCH = 20, 512
_STARTS, _ROUNDS, _STEPS = 5, 20, 25


def _command(batch):
    return jobs.workload("ddp_steps", 2, batch, _STEPS)


def _choose_batch():
    with jobs.playing(_command(_TRIAL_BATCH), 2) as player:
        step_ms = min(player.take_turn() for _ in range(4))
    return max(32, round(_TRIAL_BATCH * _STEP_MS / step_ms / 32) * 32)


@contextlib.contextmanager
def _stopped_between_turns(command):
    """Gives a function that takes a turn, and gives the step and hangdog's share of a core."""
    with jobs.playing(command, 2) as player:
        player.take_turn()
        own = jobs.own_pids(player.job) if command[0] == jobs.HANGDOG else []
        # The agent must not see the ranks stopped.
        pids = sorted(player.job.pids(), key=own.__contains__)

        def take_turn():
            cpu, began = jobs.cpu_seconds(own), time.monotonic()
            with jobs.resumed(pids):
                step_ms = player.take_turn()
            return step_ms, (jobs.cpu_seconds(own) - cpu) / (time.monotonic() - began) * 100

        take_turn()
        yield take_turn
        jobs.send(pids, signal.SIGCONT)


def rows():
    command = _command(_choose_batch())
    plain, slowdowns, shares = [], [], []
    for _ in range(_STARTS):
        with contextlib.ExitStack() as stack:
            plain_turn = stack.enter_context(_stopped_between_turns(command))
            watched_turn = stack.enter_context(_stopped_between_turns(jobs.watched(command)))
            results = interleave(_ROUNDS, plain=plain_turn, watched=watched_turn)
        for (without, _), (under, share) in zip(results["plain"], results["watched"]):
            plain.append(without)
            slowdowns.append((under / without - 1) * 100)
            shares.append(share)
    beside = f"no hangdog, {statistics.median(plain):.1f} ms"
    yield at_most("Time added to a DDP step, 2 ranks", Figure(slowdowns, "%"), 0.5, beside)
    yield Row("Agent and coordinator, during those steps", Figure(shares, "% of a core"))
