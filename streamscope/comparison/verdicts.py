"""From samples to verdicts, with one chance in twenty of any false alarm in a whole comparison."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamscope.comparison.pairing import Pair
from streamscope.comparison.result import Bounds, MetricVerdict, Row
from streamscope.comparison.statistics import ALPHA, MIN_RUNS, estimate_change, exceeds, swing
from streamscope.trace.tables import Floats

HEADLINE_GROUPS = ("total", "stage", "benchmark", "run")
# Hundreds of kernel and counter rows must not cost the total and the stages their power.
_WEIGHTS = {True: 4, False: 1}


def judge(pairs: Sequence[Pair], threshold: float, alpha: float, *, repetitions: bool = False) -> list[Row]:
    """The pairs' rows with their verdicts. Pairs with the same numbers of runs are tested in one batch."""
    rows = [pair.row for pair in pairs]
    batches = defaultdict[tuple[int, int], list[int]](list)
    for index, row in enumerate(rows):
        if row.verdict != "missing" and min(row.n_old, row.n_new) >= MIN_RUNS:
            batches[row.n_old, row.n_new].append(index)
    tested = Counter(_is_headline(rows[index]) for batch in batches.values() for index in batch)
    weight = sum(_WEIGHTS[tier] for tier in tested)
    alphas = {tier: alpha * _WEIGHTS[tier] / weight / count for tier, count in tested.items()}
    samples = [
        (np.array([pairs[index].old for index in batch]), np.array([pairs[index].new for index in batch]))
        for batch in batches.values()
    ]
    groups = [np.array([rows[index].group for index in batch]) for batch in batches.values()]
    swings = [
        _benchmark_swings(sides, group) if repetitions else np.zeros(len(group))
        for sides, group in zip(samples, groups, strict=True)
    ]
    # What disturbed some repetitions of one benchmark may have lasted through all those of another.
    widest = max(map(np.max, swings), default=0)
    for batch, sides, group, swung in zip(batches.values(), samples, groups, swings, strict=True):
        change = estimate_change(*sides, exact=group == "memory")
        shares = np.array([alphas[_is_headline(rows[index])] for index in batch])
        joint = change.interval(shares)
        if repetitions:
            own = np.maximum(*(swing(side, change.in_logs) for side in sides))
            drift = np.maximum(own, widest * change.in_logs)
            joint = change.interval(shares, np.where(exceeds(*joint, threshold), drift, 0.0))
        lone = change.interval(2 * ALPHA)
        ends = (np.column_stack(bounds).tolist() for bounds in (joint, lone))
        for index, changed, own_swing, together, alone in zip(
            batch, exceeds(*joint, threshold).tolist(), swung.tolist(), *ends, strict=True
        ):
            row = rows[index]
            interval = _bounds(row, *together)
            rows[index] = replace(
                row,
                interval=interval,
                lone_interval=_bounds(row, *alone),
                changed=changed,
                swing=own_swing,
                verdict=_verdict(row, interval, changed, threshold),
            )
    return rows


def _benchmark_swings(sides: tuple[Floats, Floats], groups: NDArray[np.str_]) -> Floats:
    counted = (groups == "benchmark") & (np.hstack(sides).min(axis=1) > 0)
    return np.where(counted, np.maximum(*(swing(side, counted) for side in sides)), 0)


def _is_headline(row: Row) -> bool:
    return row.group in HEADLINE_GROUPS


def _bounds(row: Row, low: float, high: float) -> Bounds:
    return (-high, -low) if (row.old or 0) < 0 else (low, high)


def _verdict(row: Row, interval: Bounds, changed: bool, threshold: float) -> MetricVerdict:
    low, high = interval
    if changed and row.better != "neither":
        return "worse" if row.loss(low) > 0 else "better"
    if row.stalls and row.stalls.severe and row.stalls.mean_percent > threshold:
        return "unsure"
    return "same" if -threshold <= low and high <= threshold else "unsure"
