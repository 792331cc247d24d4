"""The time of each stage, their total, and how they nest."""

from collections import defaultdict

import numpy as np
import pandas as pd

from streamscope.analysis.columns import codes, ints, labels, times
from streamscope.analysis.ownership import Ownership, is_made, is_stage
from streamscope.trace.intervals import Intervals, covered_by_group, enclosing, union
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints, take


def stage_table(trace: Trace) -> tuple[pd.DataFrame, Intervals]:
    """A row per stage in order of first start, and the time that the stages cover together."""
    names, own = labels(trace.ranges, "name"), is_stage(trace)
    stage = np.where(own, codes(trace.ranges, "name"), NONE)
    ownership = Ownership(trace)
    lasting = ownership.range_times().at(own)
    owner, work = ownership.owned_work(stage)
    gpu_ns = covered_by_group(owner, times(trace.work).at(work), len(names))
    parents = _parents(trace, stage)
    table = pd.DataFrame(
        {
            "parent": pd.Series(
                [names[parents[n]] if n in parents else None for n in range(len(names))], dtype=object
            ),
            "count": np.bincount(stage[own], minlength=len(names)),
            "time_ns": covered_by_group(stage[own], lasting, len(names)),
            "host_ns": covered_by_group(stage[own], times(trace.ranges).at(own), len(names)),
            "gpu_ns": gpu_ns if trace.facts.mode == "full" else np.nan,
        }
    ).set_axis(pd.Index(names, dtype=object, name="stage"))
    host = times(trace.ranges).at(own)
    return table.iloc[pd.unique(stage[own][np.lexsort((-host.end, host.start))])], union(lasting)


def _parents(trace: Trace, stage: Ints) -> dict[int, int]:
    """The innermost stage around all of a stage's instances, or else the one around most of their time."""
    rows = np.flatnonzero(stage != NONE)
    stage, host, made = stage[rows], times(trace.ranges).at(rows), is_made(trace)[rows]
    outer = enclosing(ints(trace.ranges, "thread")[rows], host)
    while (skip := take(made, outer) == 1).any():  # a made stage holds its kernels and nothing else
        outer[skip] = outer[outer[skip]]
    links = pd.DataFrame({"stage": stage, "outer": take(stage, outer), "ns": host.end - host.start})
    weights = links[links["stage"] != links["outer"]].groupby(["stage", "outer"], as_index=False).sum()
    around: dict[int, list[int]] = defaultdict(list)
    for inner, candidate, _ in weights.sort_values("ns", ascending=False, kind="stable").to_numpy().tolist():
        around[inner].append(candidate)

    parents: dict[int, int] = {}
    # Twice, since a stage can first appear before some of the stages that hold it have been placed.
    for inner in 2 * pd.unique(stage[np.lexsort((-host.end, host.start))]).tolist():
        lines = [line for outer in around[inner] if inner not in (line := _lineage(outer, parents))]
        if lines and all(lines):
            parents[inner] = next((s for s in lines[0] if all(s in line for line in lines)), lines[0][0])
    return parents


def _lineage(stage: int, parents: dict[int, int]) -> list[int]:
    line = []
    while stage != NONE:
        line.append(stage)
        stage = parents.get(stage, NONE)
    return line
