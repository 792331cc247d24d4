"""The size of our trace file, and how `streamscope summary` grows from one to ten million generated events.

Run `python benchmarks/format_scaling.py`. It prints the table of docs/benchmarks.md, and exits 1 if a goal
is missed.
"""

import json
import sys
import tempfile
from pathlib import Path

from generated_trace import generate
from measuring import STREAMSCOPE, measure, median_run

from streamscope.trace.storage import write_runs

SIZES, REPEATS = (1_000_000, 10_000_000), 3
MOST_BYTES_PER_EVENT, MOST_GROWTH, MOST_MB = 60, 12, 3000


def write_trace(events, path):
    """Returns the number of kernels."""
    trace = generate(events)
    write_runs([trace], path)
    return int((trace.work["kind"] == "kernel").sum())


def main():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"generated-{events}.json") for events in SIZES]
        kernels = list(map(write_trace, SIZES, paths))
        per_event = [path.stat().st_size / events for path, events in zip(paths, SIZES, strict=True)]
        rounds = [
            [measure([*STREAMSCOPE, "summary", path, "--json"]) for path in paths] for _ in range(REPEATS)
        ]
    small, large = costs = list(map(median_run, zip(*rounds, strict=True)))
    if [json.loads(cost.stdout)["kernels"] for cost in costs] != kernels:
        sys.exit("the summaries do not count the kernels that were written")
    print(f"Generated events; median of {REPEATS} runs\n")
    print("| Events | Bytes an event | Wall time | CPU time | Peak memory |\n|---|--:|--:|--:|--:|")
    for events, size, cost in zip(SIZES, per_event, costs, strict=True):
        print(
            f"| {events:,} | {size:.1f} | {cost.wall_s:.2f} s | {cost.cpu_s:.2f} s | {cost.peak_mb:,.0f} MB |"
        )
    growth = large.wall_s / small.wall_s
    print(f"| Growth | | {growth:.1f}× | {large.cpu_s / small.cpu_s:.1f}× | |")
    print(f"| Goal | ≤ {MOST_BYTES_PER_EVENT} | ≤ {MOST_GROWTH}× | | < {MOST_MB:,} MB |")
    return int(max(per_event) > MOST_BYTES_PER_EVENT or growth > MOST_GROWTH or large.peak_mb >= MOST_MB)


if __name__ == "__main__":
    sys.exit(main())
