"""--one-context: the processes that share a GPU become threads of one context, and no longer take turns."""

from typing import Self

import numpy as np

from streamscope.analysis.replay.changes.change import Change, Matching
from streamscope.analysis.replay.draft import Draft, HostTime
from streamscope.analysis.replay.gaps import is_interpreted
from streamscope.analysis.replay.graph import Cause
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.obstacles import processes_take_turns
from streamscope.analysis.replay.pace import stretches
from streamscope.analysis.replay.schedule import NO_SLICING
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import device_of_work
from streamscope.trace.intervals import Flags
from streamscope.trace.tables import NONE

PYTHON_LOCK = "Python's lock can hold threads far below this prediction, so prefer MPS"
# A context takes one launch at a time for this share of the call. It is fitted to 16 threads on an H100.
_LOCKED_SHARE = {Estimate.LOW: 0.35, Estimate.LIKELY: 0.45, Estimate.HIGH: 0.55}
_CALL_TIME = {Estimate.LOW: 0.8, Estimate.LIKELY: 1, Estimate.HIGH: 1.2}
# Of a recorded launch: the least that is kept, and what is kept where the machine's usual one is unknown.
_LEAST_SHARE = {Estimate.LOW: 1 / 3, Estimate.LIKELY: 1 / 3, Estimate.HIGH: 1}
_GUESSED_SHARE = {Estimate.LOW: 0.5, Estimate.LIKELY: 0.75, Estimate.HIGH: 1}


class OneContext(Change):
    flag = "--one-context"
    applies_last = True  # to the launches that the others leave

    @property
    def flags(self) -> tuple[str, ...]:
        return (self.flag,)

    def resolve(self, run: Matching) -> Self:
        if not processes_take_turns(run.model.trace):
            raise StreamscopeError(
                f"{self.flag}: no processes take turns on a GPU here", "record a script that starts several"
            )
        if is_interpreted(run.model.trace):
            run.warnings.append(Notice(PYTHON_LOCK))
        return self

    def apply(self, draft: Draft) -> None:
        draft.slicing = NO_SLICING
        edges, launch_ns = draft.graph.edges, _launch_among_threads(draft)
        wakes = np.flatnonzero((edges.cause == Cause.WAIT) & (edges.family != NONE))
        draft.cap(wakes, launch_ns)
        own_costs = draft.own_costs(np.ones_like(draft.removed))
        left = (draft.latency[own_costs] > 0) & ~draft.removed[:-1]
        draft.latency[own_costs[left & draft.program.having("launch")]] = launch_ns
        calls = np.flatnonzero(edges.cause == Cause.CALL)
        draft.scale_host(HostTime(calls, np.ones(1)), _CALL_TIME[draft.estimate])
        _queue_for_the_lock(draft, left, launch_ns * _LOCKED_SHARE[draft.estimate])


def _launch_among_threads(draft: Draft) -> int:
    """The recorded launches are a poor guide: after a long wait they take up to three times as long.

    Threads slow each other's launches about as much as the tracer does, so this is a traced one.
    """
    if cost := draft.program.trace.facts.tracer_cost:
        return max(cost.launch_lasted_ns, int(draft.latencies.call_ns * _LEAST_SHARE[draft.estimate]))
    return int(draft.latencies.call_ns * _GUESSED_SHARE[draft.estimate])


def _queue_for_the_lock(draft: Draft, left: Flags, locked_ns: float) -> None:
    """No stretch ends before its GPU's context has taken all the launches that were made during it."""
    program, (rows, spans) = draft.program, stretches(draft.graph)
    gpu = np.full(draft.graph.points.calls + 1, NONE)
    gpu[program.launch] = device_of_work(program.trace)
    gpu_of_stretch = gpu[draft.graph.points.call_of(draft.graph.edges.source[rows].astype(np.int64))]
    for one in np.unique(gpu_of_stretch):
        launches, own = np.sort(program.calls.start[left & (gpu[:-1] == one)]), gpu_of_stretch == one
        meanwhile = launches.searchsorted(spans.end[own]) - launches.searchsorted(spans.start[own])
        draft.latency[rows[own]] = np.maximum(draft.latency[rows[own]], meanwhile * locked_ns)
