"""Chooses the runs that the timeline holds, and gives a name the same look on every side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from streamscope.analysis.explain.result import Diagnosis
from streamscope.analysis.selection import select_runs
from streamscope.analysis.sharing.engine_use import NOT_DIVIDED, undivided
from streamscope.analysis.summary.step_times import steps_of
from streamscope.analysis.sweep.curves import is_sweep, point_name
from streamscope.api.sides import Side
from streamscope.errors import Notice
from streamscope.report.html.dependencies import renumber_for_timeline
from streamscope.report.html.findings import Explained
from streamscope.report.html.operators import brief
from streamscope.report.html.packing import Json
from streamscope.report.html.predictions import drawn_prediction
from streamscope.report.html.runs import Run, pack_run
from streamscope.report.html.slices import Slices, make_slices, merge_short
from streamscope.report.names import shorten
from streamscope.report.numbers import format_duration
from streamscope.report.sides import drawable_runs, event_count, roles, run_names, run_totals
from streamscope.report.terminal.console import printable
from streamscope.trace.ranks import noun_for
from streamscope.trace.sweep_labels import SweepLabels
from streamscope.trace.tables import WORK_KINDS

_PALETTE_SIZE = 8  # the --series colours of report.css
_LABEL_WIDTH = 60
_EVENTS_PER_PREDICTED = 4  # predictions may add this part of a side's limit


@dataclass
class Timeline:
    sides: list[Json] = field(default_factory=list)
    has_calls: bool = False
    absent: list[str] = field(default_factory=list)  # why a side is not drawn
    warnings: list[Notice] = field(default_factory=list)


def build_timeline(sides: Sequence[Side], explained: Sequence[Explained], most_events: int) -> Timeline:
    timeline = Timeline()
    limit = most_events // len(sides)
    chosen = [
        _choose_runs(side, own.diagnosis, limit, timeline) for side, own in zip(sides, explained, strict=True)
    ]
    if not any(chosen):
        return timeline
    predicted = [
        _predictions(side, own, limit // _EVENTS_PER_PREDICTED)
        for side, own in zip(sides, explained, strict=True)
    ]
    names = _names([run.slices for runs in (*chosen, *predicted) for run in runs.values()])
    for position, (side, role, runs) in enumerate(zip(sides, roles(sides), chosen, strict=True)):
        if not runs:
            continue
        numbers, typical = sorted(runs), next(iter(runs))
        timeline.sides.append(
            {
                "label": printable(side.label),
                "position": position,
                "role": role,
                "shown": numbers.index(typical),
                "explained": runs[typical].found is not None,
                "runs": [_packed(runs[number], names) for number in numbers],
                "predictions": {n: _packed(run, names) for n, run in predicted[position].items()},
            }
        )
        timeline.has_calls |= any(len(run.trace.calls) for run in runs.values())
    return timeline


def _packed(run: Run, names: Mapping[str, Json]) -> Json:
    return {"label": printable(run.label), "data": pack_run(run, names)}


def _choose_runs(side: Side, found: Diagnosis | None, limit: int, timeline: Timeline) -> dict[int, Run]:
    """As many runs as fit, by their numbers: the one that was explained, then the most typical."""
    if side.recording is None or all(run.facts.mode == "timings" for run in side.recording.runs):
        return {}
    traces, totals = select_runs(side.recording, side.selection), run_totals(side)
    filled = sorted(drawable_runs(side), key=lambda number: not (found and number == found.run))
    if not filled:
        reason = "it has no GPU work, calls, ranges or counters to draw"
        timeline.absent.append(f"{side.label} is empty: {reason}.")
        return {}
    runs, room, names = dict[int, Run](), limit, run_names(side)
    for number in filled:
        whole = side.recording.runs[number]
        if runs and event_count(traces[number]) > room:
            break
        own = renumber_for_timeline(found, whole, traces[number]) if found and number == found.run else None
        label = names[number] + ("" if np.isnan(totals[number]) else f": {format_duration(totals[number])}")
        if is_sweep(side.recording):
            point = SweepLabels.of(whole.facts, side.label)
            label = f"{point_name(point.curve, point.sessions)}, {point.sweep}"
        steps = steps_of(whole, side.selection)
        slices = merge_short(make_slices(traces[number], whole, steps, side.selection), limit)
        room -= len(slices.table)
        runs[number] = Run(label, traces[number], slices, steps, side.selection, own)
    if any(run.trace.index(undivided).any() for run in runs.values()):
        timeline.warnings.append(NOT_DIVIDED)
    if len(runs) < len(filled):
        noun = noun_for([trace.facts for trace in traces]) + "s"
        held = f"the timeline holds {len(runs)} of {len(traces)} {noun}, to stay within {limit:,} events"
        remedy = f"the tables use all {noun}, and --within RANGE makes room for more"
        timeline.warnings.append(Notice(f"{side.label}: {held}", remedy))
    if resolution := runs[filled[0]].slices.resolution:
        merges = f"the timeline merges neighbours shorter than {format_duration(resolution)}"
        remedy = "the tables are exact, and --within RANGE shows a part in full"
        timeline.warnings.append(Notice(f"{side.label}: has more than {limit:,} events, so {merges}", remedy))
    return runs


def _predictions(side: Side, explained: Explained, limit: int) -> dict[int, Run]:
    """By the position of the finding, for as many of the first findings as fit."""
    if side.recording is None or explained.diagnosis is None:
        return {}
    recorded, runs = side.recording.runs[explained.diagnosis.run], {}
    cards = explained.cards[: limit // event_count(recorded)]
    for position, (card, finding) in enumerate(zip(cards, explained.diagnosis.findings, strict=False)):
        if finding.predicted_run:
            runs[position] = drawn_prediction(
                f"finding {position + 1} fixed · {card.title}",
                recorded,
                finding.predicted_run(),
                side.selection,
            )
    return runs


def _names(runs: Sequence[Slices]) -> dict[str, Json]:
    """Colours go by time taken, so that the stages and the kernels that fill the picture all differ."""
    parts = []
    for slices in runs:
        table = slices.table
        time = np.bincount(table["variant"], table["end"] - table["start"], len(slices.variants))
        parts.append(slices.variants[["name", "kind"]].assign(time=time))
    variants = pd.concat(parts)
    family = variants["kind"].replace(dict.fromkeys(WORK_KINDS, "kernel"))
    totals = variants.assign(kind=family).groupby("name").agg(kind=("kind", "first"), time=("time", "sum"))
    ranks = totals.groupby("kind")["time"].rank(method="first", ascending=False).astype(int) - 1
    short = shorten(map(brief, ranks.index), _LABEL_WIDTH)
    looks: dict[str, Json] = {}
    for name, rank in zip(ranks.index, ranks.tolist(), strict=True):
        label = printable(short[brief(name)].removeprefix("void "))
        looks[name] = {"full": printable(name), "short": label, "colour": rank % _PALETTE_SIZE}
    return looks
