"""Each stage's time as a sum of causes, from the recording alone, so that `compare` needs no replay."""

from dataclasses import replace

import numpy as np
import pandas as pd

from streamscope.analysis.activities import Activity, activities_with_trimming
from streamscope.analysis.ownership import RangeInstances, steps_window
from streamscope.analysis.replay.unseen import LONGEST_LATENCY_NS
from streamscope.analysis.selection import Selection, select_runs
from streamscope.trace.arrays import computes, is_text, labels, times
from streamscope.trace.intervals import Intervals, inside, sum_by_group, union, union_by_group
from streamscope.trace.measurements import Measurements, Metric
from streamscope.trace.model import Recording, Trace
from streamscope.trace.quick_pandas import frame, names_index
from streamscope.trace.tables import NONE, Ints, take


def with_causes(measurements: Measurements, recording: Recording, selection: Selection) -> Measurements:
    """Adds the causes to the total and the stages, if every run shows GPU work and calls."""
    runs = select_runs(recording, selection)
    if not all(run.facts.mode == "full" and len(run.calls) and len(run.work) for run in runs):
        return measurements
    tables = [stage_causes(run) for run in runs]
    rows = [dict(zip(table.index, table.to_numpy(np.float64), strict=True)) for table in tables]
    absent = np.full(len(tables[0].columns), np.nan)

    def explained(metric: Metric) -> Metric:
        if metric.group not in ("total", "stage"):
            return metric
        name = (
            metric.name if any(metric.name in run for run in rows) else metric.name.removesuffix(" (stage)")
        )
        samples = np.array([run.get(name if metric.group == "stage" else None, absent) for run in rows])
        return replace(metric, causes=dict(zip(tables[0].columns, samples.T, strict=True)))

    return replace(measurements, metrics=tuple(map(explained, measurements.metrics)))


def stage_causes(trace: Trace) -> pd.DataFrame:
    """A row per stage, and one named None for the total. Each adds up to that time.

    `kernel` and `copy` sum the stage's own work, and `overlap` takes back what ran side by side. `other_work`
    is the GPU's time on work from elsewhere. While the GPU is idle, the host's activity is the cause.
    A host function counts as `host`.
    """
    names = [*labels(trace.ranges, "name"), None]
    ranges = trace.index(RangeInstances)
    group, windows = _windows(trace, ranges)

    def by_stage(disjoint: Intervals) -> Ints:
        return sum_by_group(group, inside(disjoint, windows), len(names))

    kernel, copy, host_functions, own_busy = _own_work(trace, ranges)
    covered = union(times(trace.work))
    explained = by_stage(covered)
    causes = {"kernel": kernel, "copy": copy, "overlap": own_busy - kernel - copy - host_functions}
    causes["other_work"] = explained - own_busy
    doing, calls = trace.index(activities_with_trimming), times(trace.calls)
    spans = {"unknown": _overdue(calls.at(doing == Activity.SYNC), covered)}
    spans |= {activity.cause: calls.at(doing == activity) for activity in Activity}
    for cause, more in spans.items():
        covered = union(Intervals(*map(np.concatenate, zip(covered, more, strict=True))))
        causes[cause] = by_stage(covered) - explained
        explained = explained + causes[cause]
    causes["host"] = sum_by_group(group, windows.end - windows.start, len(names)) - explained + host_functions
    rows = np.flatnonzero(np.bincount(group))
    index = names_index([names[row] for row in rows], "stage")
    return frame({cause: ns[rows] for cause, ns in causes.items()}, index)


def _overdue(syncs: Intervals, busy: Intervals) -> Intervals:
    """The ends of syncs that went on long after the GPU's last recorded work."""
    last_end = take(busy.end, busy.start.searchsorted(syncs.end) - 1)
    tails = Intervals(np.maximum(syncs.start, last_end), syncs.end)
    return tails.at(tails.end - tails.start > LONGEST_LATENCY_NS)


def _windows(trace: Trace, ranges: RangeInstances) -> tuple[Ints, Intervals]:
    """Of each stage, and then of the total."""
    own, total = ranges.is_stage, len(ranges.names)
    full, (start, end) = ranges.full.at(own), times(trace.work)
    whole = steps_window(trace) or (
        full if own.any() else Intervals(start.min(keepdims=True), end.max(keepdims=True))
    )
    group = np.concatenate([ranges.stage[own], np.full(len(whole.start), total)])
    return union_by_group(group, Intervals(*map(np.append, full, whole)))


def _own_work(trace: Trace, ranges: RangeInstances) -> tuple[Ints, Ints, Ints, Ints]:
    """Time in kernels, copies, host functions and their union: of each stage, then of the total."""
    work, kernels, stages = times(trace.work), computes(trace), len(ranges.names)
    staged = np.full(len(kernels), not ranges.is_stage.any() or steps_window(trace) is not None)
    staged[ranges.work.owned_work(np.where(ranges.is_stage, 0, NONE))[1]] = True
    on_host = is_text(trace.work, "kind", "host_function")
    kernel, copy, host = (
        np.append(ranges.work.sums(ranges.stage, ns, stages), ns[staged].sum())
        for ns in ((work.end - work.start) * part for part in (kernels, ~kernels & ~on_host, on_host))
    )
    busy = np.append(ranges.work.busy_ns(ranges.stage, stages), union(work.at(staged)).length)
    return kernel, copy, host, busy
