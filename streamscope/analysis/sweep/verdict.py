"""Tells a full engine from sessions that stall each other, and how many sessions keep up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streamscope.analysis.sharing.engine_use import FULL_PERCENT
from streamscope.analysis.sweep.points import ENGINES, Point, Sync

_FALL = 0.9  # a total below this share of an earlier one has fallen; one run per point shows no less
_SCALES = 0.5  # the last added sessions brought at least this share of what they would have alone
_WAITS = 0.1  # from this share of their time, waiting for turns can explain a fall
_KEEPS_UP = 0.98  # frames arrive whole, so a paced session measures a little above or below its rate

Kind = Literal["scales", "saturation", "contention", "plateau", "falls", "paced", "unknown"]


@dataclass(frozen=True)
class ScalingVerdict:
    """`before` and `at` are the two points that show it."""

    kind: Kind
    before: Point | None = None
    at: Point | None = None
    engine: str | None = None  # the full one
    sync: Sync | None = None  # the one that blocks longest

    @property
    def fell(self) -> bool:
        return bool(self.before and self.at and _total(self.at) < _FALL * _total(self.before))


@dataclass(frozen=True)
class Capacity:
    target: float
    sessions: int  # the most that were tried and kept up, with all fewer doing so too
    first_behind: Point | None


def judge(points: Sequence[Point]) -> ScalingVerdict:
    good = [point for point in points if point.total]
    if len(good) < 2:
        return ScalingVerdict("unknown")
    previous, last = good[-2:]
    peak = max(good, key=_total)
    fallen = [p for p in good if p.sessions > peak.sessions and _total(p) < _FALL * _total(peak)]
    if stalled := [point for point in fallen if point.engines and not _full_engine(point)]:
        worst = min(stalled, key=_total)
        # Where an engine was full at the peak, it is still the stall that took the total below that.
        return ScalingVerdict("contention", peak, worst, sync=next(iter(worst.syncs or ()), None))
    if engine := _full_engine(last):
        first_full = next(point for point in good if _full_engine(point) == engine)
        return ScalingVerdict("saturation", first_full, last, engine)
    if fallen:
        return ScalingVerdict("falls", peak, min(fallen, key=_total))
    gain = (_total(last) - _total(previous)) / (last.sessions - previous.sessions)
    if gain >= _SCALES * _total(good[0]) / good[0].sessions:
        return ScalingVerdict("scales", good[0], last)
    knee = next(point for point in good if _total(point) >= _FALL * _total(peak))
    kind: Kind = "contention" if last.engines and _turns_fill_the_gpu(last) else "plateau"
    return ScalingVerdict(kind, knee, last, sync=next(iter(last.syncs or ()), None))


def hardly_waited(point: Point) -> bool:
    """Whether the trace shows that turns among the processes are not the cause."""
    if point.waited_ns_per_frame is None or point.wait_is_partial:
        return False
    return point.sharing is None or (point.sharing.waiting_share < _WAITS and not _turns_fill_the_gpu(point))


def _turns_fill_the_gpu(point: Point) -> bool:
    sharing = point.sharing
    return sharing is not None and not sharing.overlaps and 100 * sharing.taken_share >= FULL_PERCENT


def capacity(points: Sequence[Point], target: float) -> Capacity:
    most = 0
    for point in points:
        if (point.slowest or 0) < _KEEPS_UP * target:
            return Capacity(target, most, point)
        most = point.sessions
    return Capacity(target, most, None)


def _total(point: Point) -> float:
    return point.total or 0


def _full_engine(point: Point) -> str | None:
    """NVML's `sm` counts changes of hands as work, so time-slicing alone can fill it."""
    use = {name: point.engines.get(name, 0) for name in ENGINES}
    if (sharing := point.sharing) and sharing.changing_ns:
        use["sm"] *= sharing.busy_ns / (sharing.busy_ns + sharing.changing_ns)
    use["sm"] = point.engines.get("sm_active", use["sm"])
    fullest = max(use, key=lambda name: use[name])
    return fullest if use[fullest] >= FULL_PERCENT else None
