"""Every figure of one run. `summary` takes their medians and `metrics` keeps them as samples."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamscope.analysis.blocked import blocked_by_site
from streamscope.analysis.gpu_time import gpu_time, kernel_table
from streamscope.analysis.memory import MemoryUse, memory_use
from streamscope.analysis.operators import Operators
from streamscope.analysis.ownership import is_stage, range_times, steps_window
from streamscope.analysis.selection import Selection, select_runs
from streamscope.analysis.sharing.engine_use import NOT_DIVIDED
from streamscope.analysis.stages import stage_table
from streamscope.analysis.summary.operator_tables import operator_tables
from streamscope.analysis.summary.processes import counter_table, process_table, uninformative
from streamscope.analysis.sweep.curves import is_sweep
from streamscope.analysis.sweep.flatten import flatten, read_sweeps
from streamscope.analysis.transfers import transfer_tables
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import codes, ints, is_text, labels
from streamscope.trace.facts import Facts
from streamscope.trace.intervals import sum_by_group
from streamscope.trace.measurements import Group
from streamscope.trace.model import Recording, Trace
from streamscope.trace.quick_pandas import frame, names_index
from streamscope.trace.tables import NONE
from streamscope.wording import listed

_NAMES_LISTED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    stages: pd.DataFrame
    devices: pd.DataFrame
    streams: pd.DataFrame
    operators: pd.DataFrame
    operator_shapes: pd.DataFrame
    modules: pd.DataFrame
    functions: pd.DataFrame
    kernels: pd.DataFrame
    transfers: pd.DataFrame
    transfer_sites: pd.DataFrame
    blocked: pd.DataFrame
    sites: pd.DataFrame
    processes: pd.DataFrame
    counters: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Figures(Tables):
    facts: Facts
    totals: dict[str, int | None]
    memory: dict[str, MemoryUse]
    stackless_launches: bool  # which its operators, told from stacks, leave out
    opaque_graphs: int  # launches recorded without their nodes
    warnings: list[Notice]

    def lists_all(self, group: Group) -> bool:
        """Whether a row of this group that the run does not list never happened."""
        if not (self.facts.mode == "full" and self.facts.complete):
            return False
        if group == "operator" and (self.stackless_launches or not len(self.operators)):
            return False
        return group == "sync" or not self.opaque_graphs


def figures_of_runs(recording: Recording, selection: Selection) -> list[Figures]:
    if is_sweep(recording):
        if selection.within is not None or selection.stages:
            raise StreamscopeError(f"{recording.label}: is a sweep", "leave out --within and --stage")
        return [_figures(flatten(sweep), selection) for sweep in read_sweeps(recording, selection.hide)]
    selected = zip(select_runs(recording, selection), recording.runs, strict=True)
    return [_figures(trace, selection, whole) for trace, whole in selected]


def _figures(trace: Trace, selection: Selection, whole: Trace | None = None) -> Figures:
    facts, full = trace.facts, trace.facts.mode == "full"
    stages, staged = stage_table(trace, whole)
    within = selection.within
    window = None if within is None else range_times(trace).at(is_text(trace.ranges, "name", within))
    gpu = gpu_time(trace, window)
    sites = blocked_by_site(trace, selection.hide)
    operators = trace.index(Operators, selection.hide)
    transfers, transfer_sites = transfer_tables(trace, selection.hide)
    kinds = Counter(
        dict(zip(labels(trace.work, "kind"), np.bincount(codes(trace.work, "kind")), strict=False))
    )
    seen = {
        "kernels": int(kinds["kernel"]),
        "copies": int(kinds["copy"]),
        "memsets": int(kinds["memset"]),
        "untimed": facts.untimed,
        "unlinked": _unlinked(trace),
        "streams": len(gpu.streams),
        "gpu_span_ns": gpu.span_ns,
        "gpu_busy_ns": gpu.busy_ns,
        "gpu_overlap_ns": gpu.overlap_ns,
        "gpu_idle_ns": gpu.idle_ns,
        "blocked_ns": int(ints(sites, "time_ns").sum()) if len(trace.calls) or within is not None else None,
    }
    has_stages, wall = len(stages) > 0, facts.wall_ns
    total = staged.length if has_stages else gpu.span_ns if len(trace.work) else None
    if steps := steps_window(trace):
        total = steps.length
    totals = {
        "total_ns": total,
        "wall_ns": wall,
        "outside_stages_ns": max(0, wall - staged.length) if has_stages and wall is not None else None,
        **(seen if full else dict.fromkeys(seen)),
    }
    return Figures(
        facts=facts,
        totals=totals,
        stackless_launches=operators.lacks_stacks,
        opaque_graphs=int(kinds["graph"]),
        stages=stages,
        devices=gpu.devices,
        streams=gpu.streams,
        memory=memory_use(trace, selection.hide),
        **operator_tables(operators),
        kernels=kernel_table(trace),
        transfers=transfers,
        transfer_sites=transfer_sites,
        blocked=_by_api(sites),
        sites=sites,
        processes=process_table(trace),
        counters=counter_table(trace),
        warnings=warnings_of_run(trace, selection),
    )


def _by_api(sites: pd.DataFrame) -> pd.DataFrame:
    apis = dict[str, int]()
    row = np.array([apis.setdefault(api, len(apis)) for api, _, _ in sites.index.tolist()], dtype=np.int64)
    sums = {name: sum_by_group(row, ints(sites, name), len(apis)) for name in ("count", "time_ns")}
    return frame(sums, names_index(list(apis), "api"))


def _unlinked(trace: Trace) -> int:
    return int((ints(trace.work, "call") == NONE).sum())


def warnings_of_run(trace: Trace, selection: Selection) -> list[Notice]:
    """The trace is what the selection left."""
    facts, within, found = trace.facts, selection.within, [*trace.facts.warnings]
    if facts.mode == "full" and not len(trace.work):
        found.append(
            Notice("the trace holds no GPU work")
            if within is None
            else Notice(f"{within!r} launched no GPU work")
        )
    if graphs := int(is_text(trace.work, "kind", "graph").sum()):
        found.append(
            Notice(f"graph launches recorded without their nodes count as busy time only: {graphs:,}")
        )
    if unlinked := _unlinked(trace):
        found.append(
            Notice(f"GPU operations whose launch is not in the trace belong to no range: {unlinked:,}")
        )
    if facts.gpu_shared:
        found.append(Notice("another process used the GPU, so times and device counters include its share"))
    if uninformative(trace).any():
        found.append(NOT_DIVIDED)
    # Other sources count these among the losses that make a run incomplete, and have said so.
    if facts.untimed and (facts.complete or facts.source == "Nsight Systems"):
        found.append(Notice(f"GPU records left out for lack of valid times: {facts.untimed:,}"))
    if not facts.complete:
        found.append(Notice("the run is incomplete, so its figures may be too low"))
    if facts.mode != "full" and facts.burst:
        found.append(Notice("stages have their host time only, without GPU work still running"))
    elif facts.mode != "full" and (names := _host_only_stages(trace)):
        text = f"host time only, without GPU work still running, for {listed(names, _NAMES_LISTED)}"
        ours = facts.source == "streamscope"  # another tool's reader gives that tool's remedy
        found.append(Notice(text, "use streamscope.stage(), or record without --light" if ours else None))
    return found + trace.index(Operators, selection.hide).warnings


def _host_only_stages(trace: Trace) -> list[str]:
    untimed = np.logical_and(is_stage(trace), ints(trace.ranges, "event_start") == NONE)
    return [repr(name) for name in trace.ranges["name"][untimed].unique()]
