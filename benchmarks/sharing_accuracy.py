"""Holds what is predicted from the processes' traces against the sweeps of the changed program.

    python benchmarks/sharing_accuracy.py [FOLDER]

FOLDER is what benchmarks/sharing.py wrote, by default the bundled sample_traces/sharing. Rates are medians
over the repeats, and each error is that of one repeat's prediction. It needs no GPU.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import streamscope
from streamscope.analysis.sweep.curves import read_sweep
from streamscope.analysis.sweep.points import Point

BUNDLED = Path(__file__).resolve().parent.parent / "sample_traces/sharing"
# The sweep that predicts, the prediction, and the sweep that tests it.
PAIRS = [
    ("sync-processes", "one_context", "sync-threads"),
    ("nosync-processes", "one_context", "nosync-threads"),
    ("kernels-processes", "one_context", "kernels-threads"),
    ("sync-processes", "without_sync", "nosync-processes"),
]


def points_in(folder: Path) -> dict[tuple[str, int], list[Point]]:
    found = defaultdict[tuple[str, int], list[Point]](list)
    for file in sorted(folder.glob("*.json.gz")):
        for curve in read_sweep(streamscope.load(file)).curves:
            for point in curve.points:
                found[curve.name, point.sessions].append(point)
    return found


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else BUNDLED
    for old, change, new in PAIRS:
        print(f"\n{old} → {new}\n{'':<12}{'Sessions':>9}{'Before':>9}{'Predicted':>10}{'Real':>9}  Errors")
        changed = points_in(folder / new)
        for (curve, sessions), points in points_in(folder / old).items():
            before, real = (median(p.total or 0 for p in some) for some in (points, changed[curve, sessions]))
            outlooks = [one for point in points if (one := point.outlook())]
            row = f"{curve:<12}{sessions:>9}{before:>9,.0f}"
            if predicted := [found for one in outlooks if (found := getattr(one, change))]:
                errors = " ".join(f"{one.total / real - 1:+.1%}" for one in predicted)
                inside = sum(one.low <= real <= one.high for one in predicted)
                middle = median(one.total for one in predicted)
                print(f"{row}{middle:>10,.0f}{real:>9,.0f}  {errors}; {inside} in range")
            else:
                print(f"{row}{'':>10}{real:>9,.0f}  {next((one.reason for one in outlooks), '')}")


if __name__ == "__main__":
    main()
