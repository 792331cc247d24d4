"""Chooses the runs that the timeline holds, and gives a name the same look on every side."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from streamscope.analysis.selection import select_runs
from streamscope.api.sides import Side
from streamscope.report.html.packing import Json
from streamscope.report.html.runs import pack_run
from streamscope.report.html.slices import Slices, make_slices, merge_short
from streamscope.report.names import shorten
from streamscope.report.terminal import format_duration, printable
from streamscope.trace.model import Trace

MAX_EVENTS = 2_000_000  # in one page, shared equally by its sides
_PALETTE_SIZE = 8  # the --series colours of report.css
_LABEL_WIDTH = 60


@dataclass
class Timeline:
    sides: list[Json] = field(default_factory=list)
    has_calls: bool = False
    absent: list[str] = field(default_factory=list)  # why a side is not drawn
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Run:
    number: int
    label: str
    trace: Trace
    slices: Slices


def build_timeline(sides: Sequence[Side]) -> Timeline:
    timeline = Timeline()
    limit = MAX_EVENTS // len(sides)
    chosen = [_choose_runs(side, limit, timeline) for side in sides]
    if not any(chosen):
        return timeline
    names = _names([run.slices for runs in chosen for run in runs])
    for position, (side, runs) in enumerate(zip(sides, chosen, strict=True)):
        if not runs:
            continue
        in_order = sorted(runs, key=lambda run: run.number)
        packed = [
            {"label": run.label, "data": pack_run(run.trace, run.slices, side.selection, names)}
            for run in in_order
        ]
        role = "" if len(sides) == 1 else "new" if position else "old"
        timeline.sides.append(
            {"label": printable(side.label), "role": role, "shown": in_order.index(runs[0]), "runs": packed}
        )
        timeline.has_calls |= any(len(run.trace.calls) for run in runs)
    return timeline


def _choose_runs(side: Side, limit: int, timeline: Timeline) -> list[_Run]:
    """As many runs as fit, the most typical first."""
    if side.recording is None or all(run.facts.mode == "timings" for run in side.recording.runs):
        return []
    traces = select_runs(side.recording, side.selection)
    totals = _totals(side, len(traces))
    filled = [n for n in _by_typicality(totals) if _events(traces[n]) or len(traces[n].counters)]
    if not filled:
        timeline.absent.append(
            f"{side.label} is empty: it has no GPU work, calls, ranges or counters to draw."
        )
        return []
    fitting = np.cumsum([_events(traces[number]) for number in filled]) <= limit
    runs = []
    for number in filled[: max(1, int(fitting.sum()))]:
        total = "" if np.isnan(totals[number]) else f": {format_duration(totals[number])}"
        slices = merge_short(make_slices(traces[number]), limit)
        runs.append(_Run(number, f"run {number + 1} of {len(traces)}{total}", traces[number], slices))
    if len(runs) < len(filled):
        timeline.warnings.append(
            f"{side.label}: the timeline holds {len(runs)} of {len(traces)} runs, to stay within {limit:,} "
            "events; the tables use all runs, and --within RANGE makes room for more"
        )
    if resolution := runs[0].slices.resolution:
        timeline.warnings.append(
            f"{side.label}: has more than {limit:,} events, so the timeline merges neighbours shorter than "
            f"{format_duration(resolution)}; the tables are exact, and --within RANGE shows a part in full"
        )
    return runs


def _events(trace: Trace) -> int:
    return len(trace.work) + len(trace.calls) + len(trace.ranges)


def _totals(side: Side, runs: int) -> list[float]:
    found = (metric.samples.tolist() for metric in side.measurements.metrics if metric.group == "total")
    return next(found, [np.nan] * runs)


def _by_typicality(totals: list[float]) -> list[int]:
    known = pd.Series(totals).dropna()
    nearest: list[int] = (known - known.median()).abs().sort_values(kind="stable").index.tolist()
    return nearest + [number for number, total in enumerate(totals) if np.isnan(total)]


def _names(runs: Sequence[Slices]) -> dict[str, Json]:
    """Colours go by time taken, so that the stages and the kernels that fill the picture all differ."""
    parts = []
    for slices in runs:
        table = slices.table
        time = np.bincount(table["variant"], table["end"] - table["start"], len(slices.variants))
        parts.append(slices.variants[["name", "kind"]].assign(time=time))
    variants = pd.concat(parts)
    family = variants["kind"].replace(dict.fromkeys(["copy", "memset", "graph"], "kernel"))
    totals = variants.assign(kind=family).groupby("name").agg(kind=("kind", "first"), time=("time", "sum"))
    ranks = totals.groupby("kind")["time"].rank(method="first", ascending=False).astype(int) - 1
    short = shorten(ranks.index, _LABEL_WIDTH)
    return {
        name: {
            "full": printable(name),
            "short": printable(short[name].removeprefix("void ")),
            "colour": rank % _PALETTE_SIZE,
        }
        for name, rank in zip(ranks.index, ranks.tolist(), strict=True)
    }
