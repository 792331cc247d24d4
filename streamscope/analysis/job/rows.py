"""The figures of each rank. All ranks of a trace are computed at once, since a job may have thousands."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamscope.analysis.blocked import can_block
from streamscope.analysis.gpu_time import times_on_gpu
from streamscope.analysis.job.collectives import Collectives, collectives_by_rank
from streamscope.analysis.job.communication import busy_ns, communication, count
from streamscope.analysis.ownership import RangeInstances, is_chosen, is_made, steps_window
from streamscope.analysis.selection import Selection, is_step_name, select
from streamscope.analysis.summary.result import known_median
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import device_of_work, ints, is_text, process_of, times
from streamscope.trace.intervals import Intervals, covered_by_group, sum_by_group
from streamscope.trace.model import Recording, Trace
from streamscope.trace.ranks import has_unranked_work, process_ranks, ranks_in, split_by_rank
from streamscope.trace.tables import NONE, Floats, Ints, take


class RankRow(Struct, frozen=True):
    """Medians over the runs. None is unknown."""

    rank: int
    world_size: int | None
    file: str
    runs: int
    complete: bool
    total_ns: float | None
    kernels: float | None
    gpu_span_ns: float | None
    gpu_busy_ns: float | None
    gpu_idle_ns: float | None
    blocked_ns: float | None
    communication_kernels: float | None
    compute_ns: float | None
    communication_ns: float | None
    communication_overlap_ns: float | None
    point_to_point_ns: float | None
    host_collectives: float | None
    opaque_graphs: float | None
    communication_overlap_percent: float | None
    exposed_ns: float | None
    # These take other ranks to know.
    matched_collectives: float | None = None
    transfer_ns: float | None = None
    waiting_ns: float | None = None


class RankRun(NamedTuple):
    collectives: Collectives
    since: int  # from its first call, range or GPU work to the end of its last
    until: int


@dataclass(frozen=True, eq=False)
class RankDigest:
    """All that is kept of a rank to compare it with others."""

    row: RankRow
    runs: tuple[RankRun, ...]


class _Measured(NamedTuple):
    figures: dict[str, float]
    run: RankRun
    trace: Trace


def rank_digests(recording: Recording, selection: Selection) -> tuple[list[RankDigest], list[Notice]]:
    found, lacking, warnings = defaultdict[int, list[_Measured]](list), set[int](), []
    for run in filter(lambda run: ranks_in(run.facts), recording.runs):
        measured = _measure_selected(run, selection)
        lacking.update(set(ranks_in(run.facts)) - measured.keys())
        for rank, one in measured.items():
            found[rank].append(one)
    if any(map(has_unranked_work, recording.runs)) and (found or lacking):
        warnings.append(Notice("processes without a rank count in the file's figures, but in no rank's row"))
    warnings += [
        Notice(f"rank {rank} has no range named {selection.within!r}, and so no row")
        for rank in sorted(lacking)
    ]
    return [_digest(rank, recording.label, found[rank]) for rank in sorted(found.keys() - lacking)], warnings


def _measure_selected(trace: Trace, selection: Selection) -> dict[int, _Measured]:
    """Steps and the stages of --stage are each rank's own, so those need the trace split."""
    parts = [trace]
    if selection.stages or is_step_name(selection.within):
        parts = [part for rank, part in split_by_rank(trace).items() if rank is not None]
    found: dict[int, _Measured] = {}
    for part in parts:
        try:
            found |= _measure(select(part, selection), selection.within)
        except StreamscopeError:
            continue
    return found


def _measure(trace: Trace, within: str | None) -> dict[int, _Measured]:
    """Leaves out the ranks that lack the range `within`."""
    ranks = ranks_in(trace.facts)
    size, numbers = len(ranks), {rank: number for number, rank in enumerate(ranks)}
    of_process = np.array([NONE if rank is None else numbers[rank] for rank in process_ranks(trace.facts)])
    of_work = of_process[ints(trace.streams, "process")][ints(trace.work, "stream")]
    of_range, of_call = (of_process[process_of(trace, table)] for table in (trace.ranges, trace.calls))
    figures = _totals(trace, within, of_work, of_range, of_call, size)
    figures |= communication(trace, of_work, of_range, size)
    collectives = collectives_by_rank(trace, of_work, of_range, size)
    events = zip(*map(times, (trace.work, trace.calls, trace.ranges)), strict=True)
    of_event = np.concatenate([of_work, of_call, of_range])
    since, until = _extent(of_event, Intervals(*map(np.concatenate, events)), size)
    wanted = count(of_range, is_text(trace.ranges, "name", within), size) > 0 if within is not None else None
    return {
        rank: _Measured(
            {key: float(values[number]) for key, values in figures.items()},
            RankRun(collectives[number], int(since[number]), int(until[number])),
            trace,
        )
        for number, rank in enumerate(ranks)
        if wanted is None or wanted[number]
    }


def _totals(
    trace: Trace, within: str | None, of_work: Ints, of_range: Ints, of_call: Ints, size: int
) -> dict[str, Floats]:
    """What the summary of each rank alone would say."""
    work, ranges = times(trace.work), trace.index(RangeInstances)
    span, busy = _extent(of_work, work, size), busy_ns(trace, of_work, times_on_gpu(trace), size)
    observed = span.end - span.start
    if within is not None:
        named = is_text(trace.ranges, "name", within)
        rank = np.append(of_work, of_range[named])
        both = (
            np.append(*pair).clip(span.start[rank], span.end[rank])
            for pair in zip(work, ranges.full.at(named), strict=True)
        )
        observed = _covered(rank, Intervals(*both), size)
    devices = max(len(trace.facts.devices), 1)
    used = np.unique((of_work * devices + device_of_work(trace))[of_work != NONE]) // devices

    chosen = is_chosen(trace)
    has_own = take(count(of_range, chosen & ~is_made(trace), size) > 0, of_range) == 1
    stage = np.where(has_own, ranges.is_stage, chosen)
    total = np.where(np.bincount(used, minlength=size), span.end - span.start, np.nan)
    total = np.where(
        count(of_range, stage, size), _covered(of_range[stage], ranges.full.at(stage), size), total
    )
    if steps := steps_window(trace):
        total[:] = steps.length

    blocks, (start, end) = can_block(trace) & (of_call != NONE), times(trace.calls)
    waited = (end - start - ints(trace.calls, "tracer_ns").clip(min=0)).clip(min=0)
    has_calls = (count(of_call, of_call != NONE, size) > 0) | (within is not None)
    seen = {
        "kernels": count(of_work, is_text(trace.work, "kind", "kernel"), size),
        "gpu_span_ns": span.end - span.start,
        "gpu_busy_ns": busy,
        "gpu_idle_ns": observed * np.bincount(used, minlength=size) - busy,
        "blocked_ns": np.where(has_calls, sum_by_group(of_call[blocks], waited[blocks], size), np.nan),
    }
    known = 1.0 if trace.facts.mode == "full" else np.nan
    return {"total_ns": total, **{key: values * known for key, values in seen.items()}}


def _extent(rank: Ints, spans: Intervals, size: int) -> Intervals:
    """Empty for a rank without spans."""
    rows, first, last = rank != NONE, np.full(size, np.iinfo(np.int64).max), np.zeros(size, np.int64)
    np.minimum.at(first, rank[rows], spans.start[rows])
    np.maximum.at(last, rank[rows], spans.end[rows])
    return Intervals(np.minimum(first, last), last)


def _covered(rank: Ints, spans: Intervals, size: int) -> Ints:
    return covered_by_group(rank[rank != NONE], spans.at(rank != NONE), size)


def _digest(rank: int, file: str, runs: list[_Measured]) -> RankDigest:
    figures = {
        key: known_median([int(run.figures[key]) for run in runs if not np.isnan(run.figures[key])])
        for key in runs[0].figures
    }
    talked, hidden = figures["communication_ns"], figures["communication_overlap_ns"] or 0
    size = runs[0].trace.facts.labels.get("world_size")
    row = RankRow(
        rank=rank,
        world_size=size if type(size) is int else None,
        file=file,
        runs=len(runs),
        complete=all(run.trace.facts.complete and not run.trace.facts.untimed for run in runs),
        **figures,
        communication_overlap_percent=100 * hidden / talked if talked else None,
        exposed_ns=None if talked is None else talked - hidden,
    )
    return RankDigest(row, tuple(run.run for run in runs))
