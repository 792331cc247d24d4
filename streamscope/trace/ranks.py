"""Splitting a run of a distributed job into a trace for each rank."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from msgspec import structs

from streamscope.errors import Notice
from streamscope.trace.arrays import ints, process_of
from streamscope.trace.facts import Facts
from streamscope.trace.intervals import Flags
from streamscope.trace.model import Recording, Trace
from streamscope.trace.subset import subset
from streamscope.trace.tables import NONE, take

_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_.]?([0-9]{1,9})(?![0-9])", re.IGNORECASE)


def process_ranks(facts: Facts) -> list[int | None]:
    """Each process's rank. The run's `rank` label stands for processes without their own."""
    label = facts.labels.get("rank")
    whole = label if type(label) is int else None
    return [whole if process.rank is None else process.rank for process in facts.processes]


def ranks_in(facts: Facts) -> list[int]:
    return sorted({rank for rank in process_ranks(facts) if rank is not None})


def ranks_of_runs(runs: Iterable[Facts]) -> list[int]:
    """A folder of ranks is read as runs of one rank each. Empty for runs of another kind."""
    found = list(map(ranks_in, runs))
    ranks = [own[0] for own in found if len(own) == 1]
    return ranks if len(ranks) == len(found) and len(set(ranks)) > 1 else []


def noun_for(runs: Sequence[Facts]) -> str:
    """What users call each of these runs."""
    return "rank" if runs and len(set(ranks_of_runs(runs))) == len(runs) else "run"


def with_rank_of_name(recording: Recording) -> Recording:
    """A file that names no rank takes it from a name such as report_rank3.sqlite."""
    named = _RANK_IN_NAME.findall(PurePath(recording.label).name)
    if len(named) != 1 or any(ranks_in(run.facts) for run in recording.runs):
        return recording
    return replace(recording, runs=tuple(_labelled(run, int(named[0])) for run in recording.runs))


def has_unranked_work(trace: Trace) -> bool:
    """A launcher that only counts the GPUs has no work, range or counter of its own."""
    unranked = [rank is None for rank in process_ranks(trace.facts)]
    of_work = ints(trace.streams, "process")[ints(trace.work, "stream")]
    owners = (of_work, process_of(trace, trace.ranges), ints(trace.counters, "process"))
    return any(unranked) and any((take(unranked, process) == 1).any() for process in owners)


def split_by_rank(trace: Trace) -> dict[int | None, Trace]:
    """Every part keeps the clock. Processes without a rank go under None, unless they did nothing."""
    if not (ranks := ranks_in(trace.facts)):
        return {None: trace}
    return {rank: _of_rank(trace, rank) for rank in [*ranks, *[None] * has_unranked_work(trace)]}


def runs_of_rank(recording: Recording, rank: int) -> Recording:
    runs = tuple(_of_rank(run, rank) for run in recording.runs if rank in process_ranks(run.facts))
    return replace(recording, runs=runs)


def _of_rank(trace: Trace, rank: int | None) -> Trace:
    processes = np.array([own == rank for own in process_ranks(trace.facts)])
    part = trace if processes.all() else _of_processes(trace, processes)
    return part if rank is None else _labelled(part, rank)


def _labelled(trace: Trace, rank: int) -> Trace:
    if trace.facts.labels.get("rank") == rank:
        return trace
    return replace(trace, facts=structs.replace(trace.facts, labels=trace.facts.labels | {"rank": rank}))


def _of_processes(trace: Trace, processes: Flags) -> Trace:
    ours, theirs = _devices_used(trace, processes), _devices_used(trace, ~processes)
    sampled = trace.counters["process"].to_numpy()
    of_device = (ours | ~theirs)[trace.counters["device"]]
    counters = np.where(sampled == NONE, of_device, take(processes, sampled) == 1)
    part = subset(trace, processes=processes, counters=counters)
    facts = structs.replace(part.facts, gpu_shared=bool((ours & theirs).any()) or trace.facts.gpu_shared)
    if facts.untimed:
        warning = Notice("the count of untimed records is that of all ranks")
        facts = structs.replace(facts, warnings=(*facts.warnings, warning))
    return replace(part, facts=facts)


def _devices_used(trace: Trace, processes: Flags) -> Flags:
    used = np.zeros(len(trace.facts.devices), dtype=bool)
    for table in (trace.streams, trace.counters):
        used[table["device"].to_numpy()[take(processes, table["process"]) == 1]] = True
    return used
