"""Where the time goes: along the critical path, on idle streams, and in waits."""

from typing import get_args

import numpy as np
import pandas as pd

from streamscope.analysis.activities import Activity
from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.result import Limit
from streamscope.analysis.gpu_time import stream_names, streams_by_first_use
from streamscope.analysis.ownership import is_stage
from streamscope.analysis.replay.graph import Cause
from streamscope.analysis.replay.result import Replay
from streamscope.analysis.replay.unseen import LONGEST_LATENCY_NS
from streamscope.analysis.sharing.turns import turns
from streamscope.trace.arrays import ints
from streamscope.trace.intervals import (
    Intervals,
    expand,
    inside,
    inside_by_group,
    sum_by_group,
    union,
    union_by_group,
)
from streamscope.trace.tables import NONE, Ints, take, text_from_codes

_PATH_CAUSES = (
    *(activity.cause for activity in Activity),
    "kernel",
    "copy",
    "host",
    "unknown",
    "communication",
)
_KERNEL, _COPY, _HOST, _UNKNOWN, _COMMUNICATION = range(len(Activity), len(_PATH_CAUSES))
_HELD_BY = {"event": Cause.EVENT, "default_stream": Cause.DEFAULT_STREAM, "gpu_full": Cause.HARDWARE}
_LIMITS: dict[str, Limit] = {
    "kernel": "gpu",
    "communication": "gpu",
    "copy": "copy",
    "pageable_copy": "copy",
    "launch": "launch",
    "unknown": "unknown",
}


def _set_up_until(context: Context, replay: Replay) -> int:
    """With no range to say where the work begins, it begins with the first kernel."""
    unstaged = context.within is None and not is_stage(context.trace).any()
    return int(replay.work.start[context.is_kernel].min()) if unstaged and context.is_kernel.any() else 0


def critical_path(context: Context, replay: Replay) -> pd.DataFrame:
    points = replay.critical_path()
    steps = Intervals(replay.time[points[:-1]], replay.time[points[1:]])
    counted = inside(replay.windows, steps)
    kept = counted > 0
    points, steps = points[1:][kept], steps.at(kept)
    call, work = context.model.graph.points.call_of(points), context.model.graph.points.work_of(points)
    why = replay.cause[points]
    on_host = (context.trace.work["kind"] == "host_function").to_numpy()
    doing = np.select(
        [context.is_collective, context.is_kernel, on_host], [_COMMUNICATION, _KERNEL, _HOST], _COPY
    )
    cause = np.select(
        [
            np.isin(why, (Cause.HOST, Cause.HANDOFF)),
            (why == Cause.HARDWARE) & (take(context.is_kernel, work) == 1),
            np.isin(why, (Cause.RUN, Cause.HARDWARE)),
            (why == Cause.WAIT) & (call != NONE),
            call != NONE,
        ],
        [
            _HOST,
            _KERNEL,
            np.where(work == NONE, _KERNEL, take(doing, work)),
            take(np.where(context.activity == Activity.LAUNCH, Activity.SYNC, context.cause_of_call), call),
            take(context.cause_of_call, call),
        ],
        Activity.LAUNCH,
    )
    # No launch takes this long: either other work was in the way, or the trace does not show what was.
    lengths = steps.end - steps.start
    slow = np.flatnonzero((cause == Activity.LAUNCH) & (call == NONE) & (lengths > LONGEST_LATENCY_NS))
    if len(slow):
        busy = 2 * inside(union(replay.work), steps.at(slow)) > lengths[slow]
        staging = take(context.activity, take(context.launch_of_work, work[slow])) == Activity.PAGEABLE_COPY
        cause[slow] = np.select([staging, busy], [Activity.PAGEABLE_COPY, _KERNEL], _UNKNOWN)
    cause[(work == NONE) & (2 * context.model.graph.unseen[points] > lengths)] = _UNKNOWN
    gaps, recorded = context.model.gaps, context.model.graph.recorded[points]
    dispatch = inside(union(gaps.spans.at(~gaps.is_host_code)), Intervals(recorded - 1, recorded)) > 0
    cause[(cause == _HOST) & (why != Cause.RUN) & dispatch] = Activity.LAUNCH
    cause[(cause == _HOST) & (steps.end <= _set_up_until(context, replay))] = Activity.STARTUP
    columns = {"start": steps.start, "end": steps.end, "time_ns": counted[kept], "call": call, "work": work}
    return pd.DataFrame({**columns, "cause": text_from_codes(cause, _PATH_CAUSES)})


def by_cause(path: pd.DataFrame) -> dict[str, int]:
    sums = path.groupby("cause", observed=True)["time_ns"].sum().sort_values(ascending=False)
    return {str(cause): int(ns) for cause, ns in sums.items() if ns}


def limit_of(causes: dict[str, int]) -> Limit | None:
    """The largest part of a critical path, start-up aside."""
    sums: dict[Limit, int] = dict.fromkeys(get_args(Limit), 0)
    for cause, ns in causes.items():
        if cause != "startup":
            sums[_LIMITS.get(cause, "host")] += ns
    limit = max(sums, key=sums.__getitem__) if any(sums.values()) else None
    return "communication" if limit == "gpu" and 2 * causes.get("communication", 0) > sums["gpu"] else limit


def _through_joins(context: Context, points: Ints) -> tuple[Ints, Ints]:
    """The call or work point that decided each point, and the weightiest cause on the way there."""
    replay, graph = context.model.baseline, context.model.graph.points
    source, cause = replay.decided_by[points].astype(np.int64), replay.cause[points].astype(np.int64)
    rows = np.flatnonzero(source != NONE)
    while len(rows := rows[(graph.call_of(source[rows]) == NONE) & (graph.work_of(source[rows]) == NONE)]):
        step = replay.cause[source[rows]]
        cause[rows] = np.where(np.isin(step, list(_HELD_BY.values())), step, cause[rows])
        source[rows] = replay.decided_by[source[rows]]
        rows = rows[source[rows] != NONE]
    return source, cause


def waits(context: Context) -> pd.DataFrame:
    model = context.model
    calls = np.flatnonzero(model.in_scope & model.waits & (model.blocked_ns > 0))
    source, _ = _through_joins(context, model.graph.points.call_end(calls))
    calls, source = calls[source != NONE], source[source != NONE]
    work = model.graph.points.work_of(source)
    return pd.DataFrame({"call": calls[work != NONE], "work": work[work != NONE]})


def idle_streams(context: Context) -> dict[str, dict[str, int]]:
    """Until a stream's next work is launched, the cause is what its thread was doing; then, what held it."""
    trace, model, replay = context.trace, context.model, context.model.baseline
    count, stream = len(trace.streams), ints(trace.work, "stream")
    windows = Intervals(*(side.clip(min=_set_up_until(context, replay)) for side in replay.windows))
    owner, busy = union_by_group(stream, replay.work)
    order = np.lexsort((replay.work.start, stream))
    begins = np.append(True, np.diff(stream[order]) != 0)[: len(order)]
    free_at = pd.Series(replay.work.end[order]).groupby(stream[order]).cummax().to_numpy()
    gaps = Intervals(np.where(begins, 0, np.roll(free_at, 1)), replay.work.start[order])
    work, gaps = order[gaps.end > gaps.start], gaps.at(gaps.end > gaps.start)
    call = context.launch_of_work[work]
    launched = np.where(call == NONE, gaps.end, take(replay.calls.start, call)).clip(gaps.start, gaps.end)

    def by_stream(ns: Ints) -> Ints:
        return sum_by_group(stream[work], ns, count)

    behind = np.minimum(_waits_for_turns(context)[work], gaps.end - gaps.start)
    sharing = by_stream(inside(windows, Intervals(gaps.end - behind, gaps.end)))
    unseen = (_unseen_on_streams(context, work, gaps) - behind).clip(min=0)
    gaps, launched = Intervals(gaps.start, gaps.end - behind), np.minimum(launched, gaps.end - behind)
    gaps, launched = Intervals(gaps.start + unseen, gaps.end), np.maximum(launched, gaps.start + unseen)
    unlaunched, thread = Intervals(gaps.start, launched), take(context.thread, call)
    causes = {}
    for activity in Activity:
        rows = np.flatnonzero(context.cause_of_call == activity)
        spans = replay.calls.at(rows) if activity != Activity.LAUNCH else _with_dispatch(context, rows)
        doing = _clipped(*union_by_group(context.thread[rows], spans), windows)
        causes[activity.cause] = by_stream(inside_by_group(*doing, thread, unlaunched))
    causes["host"] = (by_stream(inside(windows, unlaunched)) - sum(causes.values())).clip(min=0)
    queued = inside(windows, Intervals(launched, gaps.end))
    _, held_by = _through_joins(context, model.graph.points.work_start(work))
    causes |= {name: by_stream(queued * (held_by == cause)) for name, cause in _HELD_BY.items()}
    loading = take(context.activity, call)
    for activity in (Activity.STARTUP, Activity.PAGEABLE_COPY):
        unheld = (loading == activity) & ~np.isin(held_by, list(_HELD_BY.values()))
        causes[activity.cause] += by_stream(queued * unheld)
        queued = queued * ~unheld
    causes["launch"] += by_stream(queued * ~np.isin(held_by, list(_HELD_BY.values())))
    causes["unknown"] = by_stream(inside(windows, Intervals(gaps.start - unseen, gaps.start)))
    if sharing.any():
        causes["sharing"] = sharing
    busy_ns = sum_by_group(owner, inside(windows, busy), count)
    causes["finished"] = (windows.length - busy_ns - sum(causes.values())).clip(min=0)
    return _named(context, {"busy_ns": busy_ns, **causes})


def _waits_for_turns(context: Context) -> Ints:
    """For each operation, how long it was ready while the GPU was another process's."""
    found, table = np.zeros(len(context.trace.work), np.int64), context.trace.index(turns)
    ready = ints(table, "ready")
    found[ints(table, "work")] = np.where(ready == NONE, 0, ints(table, "start") - ready)
    return found


def _with_dispatch(context: Context, calls: Ints) -> Intervals:
    """The calls' replayed times, each from where the dispatch that leads to it begins."""
    gaps, (start, end) = context.model.gaps, context.model.baseline.calls
    start, dispatch = start.copy(), ~gaps.is_host_code
    began = np.maximum(start[gaps.calls] - (gaps.spans.end - gaps.spans.start), take(end, gaps.previous))
    start[gaps.calls[dispatch]] = np.minimum(began, start[gaps.calls])[dispatch]
    return Intervals(start, end).at(calls)


def _unseen_on_streams(context: Context, work: Ints, gaps: Intervals) -> Ints:
    """How much of the gap before each operation something unseen held its stream, or its thread's sync."""
    model = context.model
    held = np.flatnonzero(model.graph.unseen[: model.graph.points.first_join])
    own = model.graph.unseen[model.graph.points.work_start(work)]
    held = np.append(held[model.graph.points.call_of(held) != NONE], model.holders)
    ends = model.baseline.time[held]
    others = inside(union(Intervals(ends - model.graph.unseen[held], ends)), gaps)
    return np.asarray(np.minimum(own + others, gaps.end - gaps.start))


def _clipped(group: Ints, spans: Intervals, windows: Intervals) -> tuple[Ints, Intervals]:
    touched = Intervals(
        windows.end.searchsorted(spans.start, side="right"), windows.start.searchsorted(spans.end)
    )
    span, window = expand(Intervals(touched.start, np.maximum(*touched)))
    return group[span], Intervals(
        np.maximum(spans.start[span], windows.start[window]), np.minimum(spans.end[span], windows.end[window])
    )


def _named(context: Context, times: dict[str, Ints]) -> dict[str, dict[str, int]]:
    """The streams with work in scope, in order of first use, as in `summary`."""
    trace, call = context.trace, context.launch_of_work
    used = streams_by_first_use(trace, (take(context.model.in_scope, call) == 1) | (context.within is None))
    names = zip(stream_names(trace, used), used, strict=True)
    return {name: {key: int(ns[row]) for key, ns in times.items()} for name, row in names}
