"""The time of each stage, their total, and how they nest."""

from collections import defaultdict

import numpy as np
import pandas as pd

from streamscope.analysis.gpu_time import times_on_gpu
from streamscope.analysis.own_time import own_times
from streamscope.analysis.ownership import RangeInstances
from streamscope.trace.intervals import Flags, Intervals, covered_by_group, sum_by_group, union
from streamscope.trace.linking import distinct_rows
from streamscope.trace.model import Trace
from streamscope.trace.quick_pandas import frame, names_index
from streamscope.trace.tables import NONE, take


def stage_table(trace: Trace, whole: Trace | None = None) -> tuple[pd.DataFrame, Intervals]:
    """A row per stage in order of first start, and the time that the stages cover together.

    `whole` is the run before --within narrowed it.
    """
    ranges = trace.index(RangeInstances)
    names, own = ranges.names, ranges.is_stage
    stage, host, full = ranges.stage[own], ranges.host.at(own), ranges.full.at(own)
    orphans = _cut_from_parents(ranges) if trace.facts.burst else np.zeros(len(own), dtype=bool)
    in_order = pd.unique(stage[np.lexsort((-host.end, host.start, orphans[own]))])
    parents = _parents(ranges, in_order.tolist(), orphans)
    time_ns, staged = covered_by_group(stage, full, len(names)), union(full)
    traced, unknown = trace.facts.mode == "full", np.full(len(names), np.nan)
    columns = {
        "parent": np.array([names[parents[n]] if n in parents else None for n in range(len(names))], object),
        "count": np.bincount(stage, minlength=len(names)),
        "time_ns": time_ns,
        "host_ns": covered_by_group(stage, host, len(names)),
        "gpu_ns": ranges.work.busy_ns(ranges.stage, len(names), times_on_gpu(trace)) if traced else unknown,
        "own_ns": np.minimum(own_times(trace, ranges, staged, whole or trace), time_ns)
        if traced
        else unknown,
    }
    index = names_index([names[n] for n in in_order], "stage")
    return frame({name: values[in_order] for name, values in columns.items()}, index), staged


def _parents(ranges: RangeInstances, in_order: list[int], orphans: Flags) -> dict[int, int]:
    """The innermost stage around all of a stage's instances, or else the one around most of their time."""
    stage, host = ranges.stage, ranges.host
    outer = take(stage, ranges.parent)
    links = np.flatnonzero((stage != outer) & ~orphans)
    link, firsts = distinct_rows(stage[links], outer[links])
    weight = sum_by_group(link, (host.end - host.start)[links], len(firsts))
    heaviest = links[firsts][np.lexsort((outer[links[firsts]], -weight))]
    around: dict[int, list[int]] = defaultdict(list)
    for inner, candidate in zip(stage[heaviest].tolist(), outer[heaviest].tolist(), strict=True):
        around[inner].append(candidate)

    parents: dict[int, int] = {}
    # Twice, since a stage can first appear before some of the stages that hold it have been placed.
    for inner in 2 * in_order:
        lines = [line for one in around[inner] if inner not in (line := _lineage(one, parents))]
        if lines and all(lines):
            parents[inner] = next((s for s in lines[0] if all(s in line for line in lines)), lines[0][0])
    return parents


def _cut_from_parents(ranges: RangeInstances) -> Flags:
    """The instances before a stage's first nested one or after its last. A burst lacks what held them."""
    start = ranges.host.start
    nested = pd.Series(start).where(ranges.parent != NONE).groupby(ranges.stage)
    return np.asarray((start < nested.transform("min")) | (start > nested.transform("max")))


def _lineage(stage: int, parents: dict[int, int]) -> list[int]:
    line = []
    while stage != NONE:
        line.append(stage)
        stage = parents.get(stage, NONE)
    return line
