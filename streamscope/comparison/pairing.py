"""Matches the metrics of two sides by name and describes each pair, as yet untested."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from streamscope.comparison.caveats import conditions, overlap_shift
from streamscope.comparison.outliers import find_stalls, middle, noise
from streamscope.comparison.result import Row
from streamscope.trace.measurements import Group, Measurements, Metric, Samples

_GROUPS: tuple[Group, ...] = get_args(Group)


@dataclass(frozen=True)
class Pair:
    row: Row
    old: list[float]  # finite
    new: list[float]


def pair_metrics(baseline: Measurements, candidate: Measurements) -> list[Pair]:
    olds = {metric.name: metric for metric in baseline.metrics}
    news = {metric.name: metric for metric in candidate.metrics}
    totals = _total(baseline), _total(candidate)
    metrics = _in_reading_order(list((olds | news | olds).values()))
    # Tools spell names differently and see different calls.
    if conditions(baseline, "measuring tool") == conditions(candidate, "measuring tool"):
        olds, news = _zeros(baseline, metrics) | olds, _zeros(candidate, metrics) | news
    # Operations that share a GPU or a link each last longer.
    unjudged = {"operator", "kernel", "copy"} if overlap_shift(baseline, candidate) else set()
    # The candidate may have seen only some of its operators' work, or have a total that is a mere sum.
    unjudged |= {m.group for m in candidate.metrics if m.better == "neither"} & {"operator", "total"}
    metrics = [replace(m, better="neither") if m.group in unjudged else m for m in metrics]
    return [_pair(metric, olds.get(metric.name), news.get(metric.name), totals) for metric in metrics]


def _zeros(side: Measurements, metrics: Sequence[Metric]) -> dict[str, Metric]:
    """A sync that was removed, or a kernel yet to be written, took no time."""
    zeros = np.zeros(len(side.facts))

    def if_known(samples: Samples | None) -> Samples | None:
        return None if _median(samples) is None else zeros

    listed = (metric for metric in metrics if metric.group in side.exhaustive)
    return {m.name: replace(m, samples=zeros, calls=if_known(m.calls), own=if_known(m.own)) for m in listed}


def _in_reading_order(metrics: Sequence[Metric]) -> list[Metric]:
    """Group by group, with nested stages right after their parent."""
    names = {metric.name for metric in metrics}
    children = defaultdict[str | None, list[Metric]](list)
    for metric in metrics:
        children[metric.parent if metric.parent in names else None].append(metric)
    ordered: dict[str, Metric] = {}
    # The metrics at the bottom of the stack catch stages that are nested in each other.
    pending = [*children[None], *metrics][::-1]
    while pending:
        metric = pending.pop()
        if metric.name not in ordered:
            ordered[metric.name] = metric
            pending += reversed(children[metric.name])
    return sorted(ordered.values(), key=lambda metric: _GROUPS.index(metric.group))


def _pair(
    metric: Metric, old: Metric | None, new: Metric | None, totals: tuple[float | None, float | None]
) -> Pair:
    if new and new.unit != metric.unit:
        new = None
    before, after = _OneSide.of(old), _OneSide.of(new)
    is_part = metric.group in ("total", "stage")
    row = Row(
        name=metric.name,
        unit=metric.unit,
        better=metric.better,
        group=metric.group,
        parent=metric.parent,
        old=before.median,
        new=after.median,
        old_share=_share(before.median, totals[0]) if is_part else None,
        new_share=_share(after.median, totals[1]) if is_part else None,
        old_own=before.own,
        new_own=after.own,
        old_calls=before.calls,
        new_calls=after.calls,
        n_old=len(before.samples),
        n_new=len(after.samples),
        failed_old=before.failed,
        failed_new=after.failed,
        unknown_direction=metric.unknown_direction,
        old_noise=noise(before.samples) if before.samples else 0.0,
        stalls=find_stalls(before.values, after.values, metric.better),
        verdict="untested" if before.samples and after.samples else "missing",
        causes=_causes(old, new),
    )
    return Pair(row, before.samples, after.samples)


class _OneSide(NamedTuple):
    samples: list[float]  # finite, like `values`
    values: list[float]  # of every repetition
    failed: tuple[int, int] = (0, 0)
    median: float | None = None
    own: float | None = None
    calls: float | None = None

    @classmethod
    def of(cls, metric: Metric | None) -> "_OneSide":
        if metric is None:
            return cls([], [])
        samples, runs = _finite(metric.samples), len(metric.every_value)
        values = samples if metric.repetitions is None else _finite(metric.repetitions)
        medians = middle(samples) if samples else None, _median(metric.own), _median(metric.calls)
        return cls(samples, values, (runs - len(values), runs), *medians)


def _causes(old: Metric | None, new: Metric | None) -> dict[str, float]:
    if not (old and new and old.causes and new.causes):
        return {}
    changes = {}
    for cause, samples in old.causes.items():
        before, after = _median(samples), _median(new.causes.get(cause))
        if before is not None and after is not None:
            changes[cause] = after - before
    # Kernels that share the GPU each last longer, so opposite changes in these two are one effect.
    if changes.get("kernel", 0) * changes.get("overlap", 0) < 0:
        lesser, greater = sorted(("kernel", "overlap"), key=lambda cause: abs(changes[cause]))
        changes[greater] += changes[lesser]
        changes[lesser] = 0.0
    return dict(sorted(changes.items(), key=lambda change: -abs(change[1])))


def _total(side: Measurements) -> float | None:
    return next((_median(m.samples) for m in side.metrics if m.group == "total"), None)


def _share(part: float | None, total: float | None) -> float | None:
    return 100 * part / total if part is not None and total else None


def _finite(samples: Samples) -> list[float]:
    return list(filter(math.isfinite, samples.astype(float, copy=False).tolist()))


def _median(samples: Samples | None) -> float | None:
    return middle(known) if samples is not None and (known := _finite(samples)) else None
