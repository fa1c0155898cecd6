"""Time added to a DDP step of about 20 ms, with 2 ranks on gloo.

Trial runs pick the batch size for that step. Then three jobs take turns of 25 steps: one under
hangdog, one without, and a second without, which shows what luck alone adds. Those that wait are
stopped whole, so an agent cannot slow another job. A sample is the ratio of the mean steps in a
round: a mean, because the agent disturbs only some steps. All start anew several times, since each
process has its own luck with memory.

Wall time is noisy, so one more row gives the CPU of the supervisor and agent in those same turns.
"""

import contextlib
import signal
import statistics
import time

import jobs
from harness import PYTHON
from table import Figure, Row, at_most, interleave

_STEP_MS, _STEPS = 20, 25


def _command(python, backend, batch):
    return jobs.workload("ddp_steps", backend, batch, _STEPS, python=python)


def _choose_batch(python, backend, batch):
    for _ in range(2):
        with jobs.playing(_command(python, backend, batch), 2) as player:
            step_ms = min(player.take_turn() for _ in range(4))
        batch = max(32, round(batch * _STEP_MS / step_ms / 32) * 32)
    return batch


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


def compare(python, backend, trial_batch, flags_by_measure, starts, rounds):
    """Yields the rows for `hangdog run` with each list of flags."""
    command = _command(python, backend, _choose_batch(python, backend, trial_batch))
    commands = {
        measure: jobs.watched(command, *flags) for measure, flags in flags_by_measure.items()
    }
    commands.update(plain=command, control=command)
    turns = {name: [] for name in commands}
    for _ in range(starts):
        with contextlib.ExitStack() as stack:
            players = {
                name: stack.enter_context(_stopped_between_turns(argv))
                for name, argv in commands.items()
            }
            for name, results in interleave(rounds, **players).items():
                turns[name] += results
    plain = [step_ms for step_ms, _ in turns["plain"]]

    def slowdown(name):
        return Figure([(ms / base - 1) * 100 for (ms, _), base in zip(turns[name], plain)], "%")

    beside = f"no hangdog, {statistics.median(plain):.1f} ms"
    for measure in flags_by_measure:
        yield at_most(measure, slowdown(measure), 0.5, beside)
        shares = Figure([share for _, share in turns[measure]], "% of a core")
        yield Row("Agent and coordinator, during those steps", shares)
    yield Row("Time added to that step by nothing: a second job without", slowdown("control"))


def rows():
    return compare(
        PYTHON, "gloo", 512, {"Time added to a DDP step, 2 ranks": []}, starts=5, rounds=20
    )
