"""Work that shares a stream goes to several, and keeps only the order that its memory needs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamscope.analysis.job.collectives import is_collective
from streamscope.analysis.ownership import RangeInstances
from streamscope.analysis.replay import families
from streamscope.analysis.replay.changes.change import Change, Matching
from streamscope.analysis.replay.draft import Draft
from streamscope.analysis.replay.graph import DROPPED, Cause, EdgeList, Edges, Graph, Trust
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.needs import Needs
from streamscope.analysis.replay.schedule import linked
from streamscope.trace.arrays import codes, computes
from streamscope.trace.buffer_log import ListedWork
from streamscope.trace.intervals import Flags
from streamscope.trace.tables import NONE, Ints, take

MOST_STREAMS = 8  # the queues that CUDA opens to a GPU by default
# Recording an event and waiting for it, in launches. On an H200 they took 2.9 µs, and a launch 7.4 µs.
_EVENT_COST = {Estimate.LOW: 0.25, Estimate.LIKELY: 0.4, Estimate.HIGH: 1}


class _Plan(NamedTuple):
    """The work that moves, in the order of its streams. A stretch of it has nothing else in between."""

    rows: Ints
    first: Ints  # the place of the first in its stretch
    known: Ints  # as in `Needs`, but within the stretch
    lane: Ints
    follows: Ints  # the place of what it waits for in each lane, or NONE
    in_stream: Ints  # the edge from what was before it on its stream, or NONE


@dataclass(frozen=True, eq=False)
class Spread(Change):
    """It takes a result of `check`, so only `explain` asks for it. Any `names` are stages."""

    flag = "spread"
    checked: tuple[ListedWork, ...] = ()

    def resolve(self, run: Matching) -> Self:
        model = run.model
        program, edges, points = model.program, model.graph.edges, model.graph.points
        movable = run.allowed & (program.work_count == 1) & ~model.waits & ~program.having("graph_launch")
        if self.names:
            ranges, calls = model.trace.index(RangeInstances), np.flatnonzero(movable)
            named = model.trace.ranges["name"].isin(self.names)
            movable[calls] = take(named, ranges.stage_around(calls)) == 1
        movable = (take(movable, program.launch) == 1) & ~is_collective(model.trace)
        # Work stays where another stream holds it back, or where it overlaps its neighbour already.
        overlap = (edges.cause == Cause.STREAM) & (edges.trust != Trust.RULE)
        tied = overlap | ~np.isin(edges.cause, (Cause.LAUNCH, Cause.STREAM))
        stays = points.work_of(np.append(edges.target[tied], edges.source[overlap]).astype(np.int64))
        movable[stays[stays != NONE]] = False
        rows = model.trace.index(Needs, self.checked).rows
        return replace(self, calls=program.launch[rows[movable[rows]]])

    def apply(self, draft: Draft) -> None:
        if not len(self.calls):
            return
        plan, events = self._plan(draft)
        own_cost = draft.own_costs(np.ones_like(draft.removed))[draft.program.launch[plan.rows]]
        cost_ns = _EVENT_COST[draft.estimate] * draft.latencies.call_ns
        draft.latency[own_cost] += (events * cost_ns).astype(np.int64)
        draft.rewire = partial(_rewired, plan)

    def _plan(self, draft: Draft) -> tuple[_Plan, Ints]:
        from streamscope.analysis.replay.lanes import deal

        program, edges, points = draft.program, draft.graph.edges, draft.graph.points
        needs, moves = program.trace.index(Needs, self.checked), draft.flags(self.calls)
        chosen = np.flatnonzero(moves[program.launch[needs.rows]])
        rows, place = needs.rows[chosen], np.arange(len(chosen))
        into = np.full(len(draft.graph.recorded), NONE)
        into[edges.target[edges.cause == Cause.STREAM]] = np.flatnonzero(edges.cause == Cause.STREAM)
        in_stream = into[points.work_start(rows)]
        anew = np.append(True, take(edges.source, in_stream[1:]) != points.work_end(rows[:-1]))
        first = np.maximum.accumulate(place * anew)
        known = np.minimum(needs.known[chosen], place - first)
        last_wait = program.latest(program.thread, draft.waits, moves[:-1])[program.launch[rows]]
        lane, events = np.zeros((2, len(rows)), np.int64)
        follows = np.full((len(rows), MOST_STREAMS), NONE)
        synced = take(program.calls.end, last_wait)
        deal(known, needs.needed[chosen], program.work.end[rows], synced, anew, (lane, follows, events))
        return _Plan(rows, first, known, lane, follows, in_stream), events


def _rewired(plan: _Plan, draft: Draft, graph: Graph) -> tuple[Graph, Ints]:
    """Whatever waited for an operation waited for its stream, so it now waits for all lanes up to there."""
    points, added, place = graph.points, EdgeList(graph.points), np.arange(len(plan.rows))
    added.point_count = len(graph.recorded)
    start, end, all_done = points.work_start(plan.rows), points.work_end(plan.rows), added.joins(len(place))
    instead = np.arange(len(graph.recorded))
    instead[end] = all_done
    source, latency = instead[graph.edges.source], draft.latency.copy()
    gap_ns = take(latency, plan.in_stream).clip(min=0)

    unknown = place - plan.known - 1
    after = np.where(unknown >= plan.first, all_done[unknown], take(source, plan.in_stream[plan.first]))
    latency[plan.in_stream[plan.in_stream != NONE]] = DROPPED
    added.add(Cause.STREAM, after, start)
    kind = codes(draft.program.trace.work, "kind")[plan.rows]
    event_ns = np.maximum(gap_ns, draft.latencies.typical[families.order(families.AFTER_JOIN, kind)])
    later, lane = np.nonzero(plan.follows != NONE)
    added.add(Cause.STREAM, end[plan.follows[later, lane]], start[later])
    # Kernels that each fill the GPU would only gain the gaps between them.
    full = np.flatnonzero(_fills_the_gpu(draft)[plan.rows])
    in_turn = full[:-1] >= plan.first[full[1:]]
    added.add(Cause.STREAM, end[full[:-1][in_turn]], start[full[1:][in_turn]])
    added.add(Cause.JOIN, end, all_done)
    added.add(Cause.JOIN, all_done[place[place > plan.first] - 1], all_done[place > plan.first])

    new = added.edges()
    waits = [gap_ns[after != NONE], np.where(lane == plan.lane[later], gap_ns[later], event_ns[later])]
    latency = np.concatenate([latency, *waits, gap_ns[full[1:][in_turn]]])
    old = graph.edges._replace(source=source.astype(np.int32))
    edges = Edges._make(np.append(getattr(old, column), getattr(new, column)) for column in Edges._fields)
    recorded, unseen = np.append(graph.recorded, graph.recorded[end]), np.pad(graph.unseen, (0, len(place)))
    return linked(points, edges, recorded, unseen), np.pad(latency, (0, len(edges.source) - len(latency)))


def _fills_the_gpu(draft: Draft) -> Flags:
    return np.asarray(computes(draft.program.trace) & (draft.load.demand >= 1))
