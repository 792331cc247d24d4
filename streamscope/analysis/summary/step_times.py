"""The steps of a recording in figures."""

from dataclasses import replace
from statistics import median_low

import numpy as np

from streamscope.analysis.selection import STEADY, Selection, names_steps, select, steps_within
from streamscope.analysis.steps import Steps, find_steps
from streamscope.analysis.sweep.curves import is_sweep
from streamscope.errors import Notice
from streamscope.trace.measurements import Measurements, Metric, SlowStep, StepTimes
from streamscope.trace.model import Recording, Trace
from streamscope.trace.tables import Ints

_PERCENTILES = {"min_ns": 0, "p10_ns": 10, "median_ns": 50, "p90_ns": 90, "max_ns": 100}


def step_times(recording: Recording, selection: Selection) -> StepTimes | None:
    """Medians over the runs that have steps."""
    runs = () if is_sweep(recording) else recording.runs
    found = {number: steps for number, run in enumerate(runs, 1) if (steps := steps_of(run, selection))}
    if not found:
        return None
    first = next(iter(found.values()))
    spread = np.median(
        [np.percentile(one.steady_ns, [*_PERCENTILES.values()]) for one in found.values()], axis=0
    )
    return StepTimes(
        found_by=first.found_by,
        range=first.range_name,
        runs=len(found),
        count=median_low(map(len, found.values())),
        warm_up=median_low(one.warm_up for one in found.values()),
        warm_up_ns=median_low(int(one.time_ns[: one.warm_up].sum()) for one in found.values()),
        **dict(zip(_PERCENTILES, map(int, spread), strict=True)),
        outliers=tuple(
            sorted((slow for run, one in found.items() for slow in _slow(run, one)), key=lambda s: -s.time_ns)
        ),
    )


def steps_of(run: Trace, selection: Selection) -> Steps | None:
    if selection.within in dict(selection.stages):
        return find_steps(select(run, selection))
    return steps_within(run, selection.within)


def _slow(run: int, steps: Steps) -> list[SlowStep]:
    rows = steps.outliers
    numbers, time_ns = (steps.first_number + rows).tolist(), steps.time_ns[rows].tolist()
    return [SlowStep(run, *pair) for pair in zip(numbers, time_ns, strict=True)]


def per_steady_step(measured: Measurements, recording: Recording, selection: Selection) -> Measurements:
    """Under `--within steady`, each run's sums divided by its steps.

    Otherwise a run with one more step of warm-up would seem quicker by a whole step.
    """
    if selection.within != STEADY or STEADY in dict(selection.stages):
        return measured
    if not all(names_steps(run, STEADY) for run in recording.runs):
        return measured
    counts = np.array([len(steps_within(run, STEADY) or ()) for run in recording.runs])
    return per_turn(measured, counts, "steady step")


def per_turn(measured: Measurements, counts: Ints, turn: str) -> Measurements:
    def divided(metric: Metric) -> Metric:
        if metric.group not in ("total", "stage", "operator", "kernel", "copy", "sync", "gpu"):
            return metric
        return replace(
            metric,
            samples=metric.samples / counts,
            calls=None if metric.calls is None else metric.calls / counts,
            own=None if metric.own is None else metric.own / counts,
            causes=metric.causes and {name: part / counts for name, part in metric.causes.items()},
        )

    note = Notice(f"times and counts are means per {turn}")
    metrics = tuple(map(divided, measured.metrics))
    return replace(measured, metrics=metrics, warnings=(*measured.warnings, note), per_turn=True)
