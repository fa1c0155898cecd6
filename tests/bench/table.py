"""What the parts of the benchmark share: figures, rows, and the order of runs."""

import os
import platform
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from harness import HANGDOG

BUILD = HANGDOG.parents[3]


def number(value):
    """Three digits, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


class Figure:
    """The samples of one measure. It prints as their median."""

    def __init__(self, samples, unit):
        self.samples = sorted(samples)
        self.unit = unit
        self.median = statistics.median(self.samples)

    def __str__(self):
        return f"{number(self.median)}{'' if self.unit.startswith('%') else ' '}{self.unit}".strip()

    def spread(self):
        """The range of a few samples, or the quartiles of many."""
        count = len(self.samples)
        if count == 1:
            return "n=1"
        if count < 10:
            return f"{number(self.samples[0])} to {number(self.samples[-1])}, n={count}"
        low, _, high = statistics.quantiles(self.samples)
        return f"quartiles {number(low)} to {number(high)}, n={count}"


class Row(NamedTuple):
    measure: str
    # A Figure, or words.
    figure: object
    beside: str = ""
    target: str = ""
    # None where there is no target, or no figure.
    met: object = None


def at_most(measure, figure, limit, beside=""):
    """A row whose median must not pass `limit`, in the figure's unit."""
    target = f"{Figure([limit], figure.unit)} or less"
    return Row(measure, figure, beside, target, figure.median <= limit)


def interleave(rounds, **runs):
    """Calls each function once a round, in an order that turns. Gives their results by name."""
    results = {name: [] for name in runs}
    names = list(runs)
    for round_number in range(rounds):
        first = round_number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(runs[name]())
    return results


def added(samples, baseline, unit):
    """The differences between the runs of each round."""
    return Figure([one - other for one, other in zip(samples, baseline)], unit)


def render(rows):
    """As Markdown."""
    lines = [("Measure", "Median", "Spread", "Beside", "Target", "Met")]
    for row in rows:
        spread = row.figure.spread() if isinstance(row.figure, Figure) else ""
        met = "" if row.met is None else "yes" if row.met else "NO"
        lines.append((row.measure, str(row.figure), spread, row.beside, row.target, met))
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def hardware():
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", about)
    kind = "virtual machine" if re.search(r"\bhypervisor\b", about) else "machine"
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Measured on a {kind} with {len(os.sched_getaffinity(0))} cores"
        f" ({model[1] if model else platform.machine()}), {gigabytes:.0f} GiB of memory and"
        f" {platform.system()} {platform.release()}. Its load was {os.getloadavg()[0]:.1f} at the"
        " start."
    )
