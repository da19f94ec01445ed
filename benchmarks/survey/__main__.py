"""Time every feature through every interface, and print a Markdown table, worst ratio first."""

import argparse
import logging
import re
import sys
import time
import traceback
import warnings
from dataclasses import replace

import numpy as np

from benchmarks.survey import analysis, commands, families, formulas, lassos, learners, serving
from benchmarks.survey.contest import contest

ROWS = [
    row
    for module in (families, formulas, lassos, analysis, learners, serving, commands)
    for row in module.ROWS
]


def _time(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def _line(row, outcome, slack):
    """The ratio, which is infinite without a peer, and the table's line."""
    ours = _time(outcome.ours) + f" (**off by {outcome.excess:.0e}**)" * (
        not outcome.excess <= slack
    )
    if times := outcome.times or outcome.bounds:
        name, over = min(times, key=times.get), "" if outcome.times else "over "
        ratio = times[name] / outcome.ours
        rest = f"{name} {over}{_time(times[name])} | {over}{ratio:.2f}x"
    else:
        ratio, rest = np.inf, f"{'none as accurate' if outcome.others else 'none'} | -"
    return ratio, f"| {row} | {ours} | {rest} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for 'feature | interface | size'")
    parser.add_argument("--size", choices=["small", "large"], help="large is over 5,000 rows")
    parser.add_argument("--ours", action="store_true", help="time raphson alone")
    parser.add_argument("--seed", type=int, default=0, help="changes the data and their shapes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()  # adelie logs being interrupted

    lines = []
    for row in sorted(ROWS, key=lambda row: row.size.large):  # small fits warm the peers up
        kind = "large" if row.size.large else "small"
        if not re.search(arguments.only, str(row)) or arguments.size not in (None, kind):
            continue
        row, began = replace(row, size=row.size.varied(arguments.seed)), time.perf_counter()
        try:
            task = row.build(np.random.default_rng([arguments.seed, 1]), row.size, row.interface)
            outcome = contest(task, arguments.ours)
        except Exception:  # it counts as the worst of losses, and the other rows still run
            lines.append((0.0, f"| {row} | **failed** | | |"))
            print(lines[-1][1], traceback.format_exc(), sep="\n", file=sys.stderr)
            continue
        lines.append(_line(row, outcome, task.slack))
        notes = {name: _time(seconds) for name, seconds in outcome.times.items()} | outcome.others
        detail = "".join(f"; {name}: {note}" for name, note in notes.items() if note != "slower")
        spent = time.perf_counter() - began
        print(f"{lines[-1][1]}\n      took {spent:.1f} s{detail}", file=sys.stderr)

    print("| feature | interface | size | raphson | fastest peer | ratio |\n" + "|---" * 6 + "|")
    print(*(line for _, line in sorted(lines)), sep="\n")
    if ratios := [ratio for ratio, _ in lines if ratio < np.inf]:
        under = [sum(ratio < mark for ratio in ratios) for mark in (1, 2)]
        print(
            f"\n{len(lines)} rows, {len(ratios)} with a peer: {under[0]} under 1x, "
            f"{under[1]} under 2x, median {np.median(ratios):.1f}x"
        )


if __name__ == "__main__":
    main()
