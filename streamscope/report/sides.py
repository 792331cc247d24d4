"""What the report's views ask of a side: whether it is a prediction, and which of its runs is typical."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamscope.analysis.selection import select
from streamscope.analysis.sweep.curves import Sweep, is_sweep
from streamscope.analysis.sweep.flatten import read_sweeps
from streamscope.api.sides import Side
from streamscope.report.names import shorten
from streamscope.trace.model import Trace
from streamscope.trace.ranks import ranks_of_runs

_LABEL_WIDTH = 28


def is_predicted(side: Side) -> bool:
    return any(facts.labels.get("predicted") for facts in side.measurements.facts)


def marked_label(side: Side) -> str:
    return f"{side.label} (predicted)" if is_predicted(side) else side.label


def brief_labels(labels: Sequence[str]) -> dict[str, str]:
    """For column heads and legends. Long labels lose the words that all begin or end with."""
    if len(labels) < 2 or max(map(len, labels)) <= _LABEL_WIDTH:
        return {label: label for label in labels}
    words = [re.findall(r"[^\W_]+|.", label, re.DOTALL) for label in labels]
    spare = min(map(len, words)) - 1
    head = next((n for n in range(spare) if len({own[n] for own in words}) > 1), spare)
    tail = next((n for n in range(spare - head) if len({own[-1 - n] for own in words}) > 1), spare - head)
    cores = ["…" * bool(head) + "".join(own[head : len(own) - tail]) + "…" * bool(tail) for own in words]
    short = shorten(cores, _LABEL_WIDTH)
    return {label: short[core] for label, core in zip(labels, cores, strict=True)}


def roles(sides: Sequence[Side]) -> list[str]:
    usual = ["old", *["new"] * (len(sides) - 1)] if len(sides) > 1 else [""]
    return ["predicted" if is_predicted(side) else role for side, role in zip(sides, usual, strict=True)]


def run_names(side: Side) -> list[str]:
    """Such as "run 2 of 3", "burst 7", "rank 1" or "rank 1, run 2 of 3"."""
    every = [run.facts for run in side.recording.runs] if side.recording else []
    if not (ranks := ranks_of_runs(every)):
        return [
            f"{'burst' if facts.mode == 'full' else 'stretch'} {facts.burst.number}"
            if facts.burst
            else f"run {number} of {len(every)}"
            for number, facts in enumerate(every, 1)
        ]
    return [
        f"rank {rank}" + f", run {ranks[: number + 1].count(rank)} of {runs}" * (runs > 1)
        for number, (rank, runs) in enumerate(zip(ranks, map(ranks.count, ranks), strict=True))
    ]


def sweeps_of(side: Side) -> list[Sweep]:
    """Several where files are pooled, and none for a side of another kind."""
    recording = side.recording
    return read_sweeps(recording, side.selection.hide) if recording and is_sweep(recording) else []


def run_totals(side: Side) -> list[float]:
    found = (metric.samples.tolist() for metric in side.measurements.metrics if metric.group == "total")
    return next(found, [np.nan] * len(side.recording.runs if side.recording else ()))


def drawable_runs(side: Side) -> list[int]:
    """The numbers of the runs that hold anything over time, nearest the median total first."""
    if side.recording is None:
        return []
    totals, runs = pd.Series(run_totals(side), dtype=float), side.recording.runs
    nearest = (totals - totals.median()).abs().sort_values(kind="stable").index
    if is_sweep(side.recording):  # the traced pass of the most sessions shows most
        ranks = pd.Series([(run.facts.mode == "full", run.facts.labels["sessions"]) for run in runs])
        nearest = ranks.sort_values(ascending=False, kind="stable").index
    return [number for number in nearest if event_count(runs[number]) or len(runs[number].counters)]


def typical_run(side: Side) -> Trace | None:
    numbers = drawable_runs(side)
    return select(side.recording.runs[numbers[0]], side.selection) if side.recording and numbers else None


def event_count(trace: Trace) -> int:
    return len(trace.work) + len(trace.calls) + len(trace.ranges)
