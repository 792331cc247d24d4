"""Recordings that last a set time hold more steps of a quicker program, so their sums say nothing."""

from collections.abc import Sequence
from dataclasses import replace

from streamscope.analysis.bursts import runs_with_steps
from streamscope.errors import Notice
from streamscope.trace.measurements import Measurements, Metric
from streamscope.trace.model import Recording


def all_have_steps(sides: Sequence[object]) -> bool:
    return all(isinstance(s, Recording) and len(runs_with_steps(s.runs)) == len(s.runs) for s in sides)


def without_verdicts(measured: Measurements) -> Measurements:
    def undirected(metric: Metric) -> Metric:
        return replace(metric, better="neither") if metric.unit == "ns" else metric

    note = Notice(
        "a window of a set time holds no set amount of work, so without steps no time is better or worse",
        "name a range that repeats with --within",
    )
    metrics = tuple(map(undirected, measured.metrics))
    return replace(measured, metrics=metrics, warnings=(*measured.warnings, note))
