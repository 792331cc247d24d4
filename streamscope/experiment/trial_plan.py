"""What a full recording says about a trial: the frames to skip at, and the gain to expect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamscope.analysis.columns import ints, times
from streamscope.analysis.ownership import is_stage
from streamscope.analysis.replay.prediction import Prediction, predict
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.scope import Scope
from streamscope.errors import StreamscopeError
from streamscope.trace.cuda_api import roles
from streamscope.trace.intervals import Flags, Intervals, covered_by_group, union
from streamscope.trace.model import Recording, Trace
from streamscope.trace.sites import Frame, is_at, shown_frames

_SITES_LISTED = 10
_NEGLIGIBLE_SHARE = 0.02


@dataclass(frozen=True)
class Plan:
    frames: list[Frame]
    within: str | None
    timed: str  # "range", "stages" or "wall"
    prediction: Prediction
    busiest_stream_ns: int  # no saving on the host can bring the time below this
    warnings: list[str]


def plan_trial(trace: Trace, sites: Sequence[str], within: str | None) -> Plan:
    scope = Scope(trace, within)
    syncs = np.asarray(roles(trace.calls) == "stream_sync") & scope.calls
    frames = [frame for site in sites for frame in _frames_at(trace, site, syncs, within)]
    apis = tuple(trace.calls["name"][syncs].unique())
    prediction = predict(Recording((trace,), "the recording"), within, Request(apis, at=tuple(sites)))
    timed = "range" if within is not None else "stages" if is_stage(trace).any() else "wall"
    warnings = [*prediction.warnings, *([] if timed == "wall" else _false_gain(trace, prediction))]
    work = np.isin(ints(trace.work, "call"), np.flatnonzero(scope.calls))
    busy = covered_by_group(ints(trace.work, "stream")[work], times(trace.work).at(work), len(trace.streams))
    return Plan(frames, within, timed, prediction, int(busy.max(initial=0)), warnings)


def host_windows(trace: Trace, within: str | None) -> Intervals:
    """When the range, or else any stage, was open."""
    chosen = is_stage(trace) if within is None else np.asarray(trace.ranges["name"] == within)
    return union(times(trace.ranges).at(chosen))


def _frames_at(trace: Trace, site: str, syncs: Flags, within: str | None) -> list[Frame]:
    stacks = trace.frames[trace.frames["site"].isin(trace.calls["site"][syncs].unique())]
    rows = dict.fromkeys(zip(*(stacks[column].tolist() for column in Frame._fields), strict=True))
    if found := [frame for frame in map(Frame._make, rows) if is_at(frame, site)]:
        return found
    shown = shown_frames(stacks)
    by_count = trace.calls["site"][syncs].value_counts().index
    labels = list(dict.fromkeys(shown[number].label for number in by_count if number in shown))
    rest = f" and {len(labels) - _SITES_LISTED:,} more" if len(labels) > _SITES_LISTED else ""
    choices = f"choose from {', '.join(labels[:_SITES_LISTED])}{rest}" if labels else "there is none to skip"
    inside = "" if within is None else f" within {within}"
    raise StreamscopeError(f"--skip {site}: no stream sync was made there{inside}; {choices}")


def _false_gain(trace: Trace, prediction: Prediction) -> list[str]:
    """Timed runs see ranges on the host alone, so work that outlives its range would pass for a gain."""
    remedy = "time a range that ends with a wait which stays (--within)"
    if prediction.reason:
        return [f"the gain is overstated if a timed range loses its last wait; if so, {remedy}"]
    within = prediction.within
    untimed = _outliving_ns(prediction.recording.runs[0], within) - _outliving_ns(trace, within)
    if untimed <= _NEGLIGIBLE_SHARE * prediction.measured_ns:
        return []
    return [
        f"about {untimed / 1e6:,.2f} ms of the gain is false: a timed range loses its last wait and ends "
        f"before its GPU work does; {remedy}"
    ]


def _outliving_ns(trace: Trace, within: str | None) -> int:
    with_work = Scope(trace, within).windows(times(trace.ranges), times(trace.work))
    return with_work.length - host_windows(trace, within).length
