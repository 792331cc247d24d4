"""The latencies and loads of one replay, while changes are applied to them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamscope.analysis.replay.dependencies import Dependencies
from streamscope.analysis.replay.graph import DROPPED, ORIGIN, Cause, Graph, Rows, Trust
from streamscope.analysis.replay.hardware import UNLIMITED, Estimate
from streamscope.analysis.replay.latencies import Latencies
from streamscope.analysis.replay.program import Program
from streamscope.analysis.replay.schedule import NO_SLICING, Load
from streamscope.analysis.replay.tracer import tracer_time
from streamscope.trace.arrays import ints
from streamscope.trace.intervals import Flags, Intervals, union
from streamscope.trace.tables import NONE, Floats, Ints

# Host code that serves only a wait, such as Python's way to and from .item(), goes with it.
VANISHING_NS = 50_000
VANISHING_SHARE = 0.6
# The host's speed differs between runs, and waits and staging copies leave its caches cold.
_HOST_SWAY = 0.2
_SWAY_OF_GAIN = 0.5  # so that a small gain keeps a small range


class HostTime(NamedTuple):
    """Some of the host's time, as edges and the share of each."""

    edges: Ints
    share: Floats

    def joined(self, other: "HostTime") -> "HostTime":
        edges, which = np.unique(np.append(self.edges, other.edges), return_inverse=True)
        return HostTime(edges, np.minimum(np.bincount(which, np.append(self.share, other.share)), 1))


NO_HOST_TIME = HostTime(np.empty(0, np.int64), np.empty(0))


class Unchanged:
    """What the drafts of one run start from."""

    def __init__(self, found: Dependencies, program: Program, latencies: Latencies) -> None:
        self.found, self.program, self.latencies, self._graph = found, program, latencies, found.graph
        self._estimates: dict[Estimate, tuple[Ints, Load]] = {}
        cause = found.graph.edges.cause
        self.own_cost = np.flatnonzero(cause == Cause.CALL)  # in the order of the calls
        self.blocking = np.flatnonzero(np.isin(cause, (Cause.WAIT, Cause.DEFAULT_STREAM)))

    def of(self, estimate: Estimate) -> tuple[Ints, Load]:
        if estimate not in self._estimates:
            self._estimates[estimate] = self._base_latency(estimate), self.latencies.hardware.load(estimate)
        return self._estimates[estimate]

    @cached_property
    def tracer_time(self) -> tuple[Ints, Ints]:
        return tracer_time(self._graph, self.program, self.latencies.latency)

    @cached_property
    def gap_before(self) -> Ints:
        """For each point of a thread, the edge from the thread's step before."""
        return self._host_edges(self._graph.edges.target)

    @cached_property
    def gap_after(self) -> Ints:
        return self._host_edges(self._graph.edges.source)

    @cached_property
    def on_threads(self) -> tuple[Ints, Ints, Intervals]:
        """The edges that are a thread's own time, with that thread and their recorded times."""
        edges, trace, recorded = self._graph.edges, self.program.trace, self._graph.recorded
        rows = np.flatnonzero(np.isin(edges.cause, (Cause.HOST, Cause.HANDOFF, Cause.CALL)))
        thread = np.append(self.program.thread, ints(trace.ranges, "thread"))
        source, target = edges.source[rows], edges.target[rows]
        return (
            rows,
            thread[((target - 1) >> 1) - len(trace.work)],
            Intervals(recorded[source], recorded[target]),
        )

    def _host_edges(self, ends: Rows) -> Ints:
        found = np.full(len(self._graph.recorded), NONE)
        rows = np.flatnonzero(self._graph.edges.cause == Cause.HOST)
        found[ends[rows]] = rows
        return found

    def _base_latency(self, estimate: Estimate) -> Ints:
        edges, latencies = self._graph.edges, self.latencies
        latency = latencies.latency.copy()
        handoffs = np.flatnonzero(edges.cause == Cause.HANDOFF)
        if len(handoffs):
            # Only the last of the threads that were waited for tells how long waking up takes.
            lag = np.full(len(self._graph.recorded), np.iinfo(np.int64).max)
            np.minimum.at(lag, edges.target[handoffs], latency[handoffs])
            latency[handoffs] = lag[edges.target[handoffs]]
            if estimate is Estimate.HIGH:
                handoffs = handoffs[edges.trust[handoffs] == Trust.RULE]
            gaps = self.gap_before[edges.target[handoffs]]
            latency[gaps] = np.minimum(latency[gaps], latency[handoffs])
        if estimate is not Estimate.HIGH:
            latency[edges.trust == Trust.DOUBT] = DROPPED
        if estimate is Estimate.LOW:
            unproven = (edges.trust == Trust.GUESS) & (edges.cause == Cause.EVENT)
            unproven[latencies.deciding] = False
            latency[unproven] = DROPPED
            latency[latencies.estimated] //= 2
        elif estimate is Estimate.HIGH:
            rows = latencies.estimated[latency[latencies.estimated] != DROPPED]
            slack = self._graph.recorded[edges.target[rows]] - self._graph.recorded[edges.source[rows]]
            latency[rows] = np.maximum(latency[rows], np.minimum(2 * latency[rows], slack))
        return latency


class Draft:
    """Flags for calls have a spare place at the end, which NONE picks."""

    def __init__(self, base: Unchanged, estimate: Estimate, boundary_waits: Callable[[], Flags]) -> None:
        self._base, self._boundary_waits, self.estimate = base, boundary_waits, estimate
        self.graph, self.waits = base.found.graph, base.found.waits
        self._unseen = self.graph.unseen
        self.program, self.latencies = base.program, base.latencies
        latency, self.load = base.of(estimate)
        self.latency, self.slicing = latency.copy(), NO_SLICING
        # Adds edges once all else is done, and gives the latencies of them all.
        self.rewire: Callable[[Draft, Graph], tuple[Graph, Ints]] | None = None
        self.removed, self.off_legacy_stream, self._changed = np.zeros((3, self.graph.points.calls + 1), bool)

    def flags(self, calls: Ints) -> Flags:
        flags = np.zeros_like(self.removed)
        flags[calls] = True
        return flags

    def ending_waits(self, calls: Ints) -> Flags:
        """Leaves out the waits that keep untimed work, such as a warm-up, from the timed stretch after it."""
        flags = self.flags(calls[~self._boundary_waits()[calls]])
        self._changed |= flags
        return flags

    def own_costs(self, calls: Flags) -> Ints:
        return self._base.own_cost[calls[:-1]]

    def blocking_edges(self, calls: Flags) -> Ints:
        return self._base.blocking[calls[self.graph.edges.owner[self._base.blocking]]]

    def edges_into_work(self, calls: Flags) -> Ints:
        starts = np.zeros(len(self.graph.recorded), dtype=bool)
        starts[self.graph.points.work_start(np.flatnonzero(calls[self.program.launch]))] = True
        return np.flatnonzero(starts[self.graph.edges.target])

    def cap(self, edges: Ints, most_ns: Ints | int) -> None:
        self.latency[edges] = np.minimum(self.latency[edges], most_ns)

    def scale_host(self, time: HostTime, factor: float) -> None:
        latency = self.latency[time.edges]
        scaled = latency * (1 + (factor - 1) * time.share)
        self.latency[time.edges] = np.where(latency == DROPPED, DROPPED, scaled)

    def scale_all_host_time(self, factor: float) -> None:
        self.scale_host(HostTime(self._base.on_threads[0], np.ones(1)), factor)

    def skip_until(self, time: int) -> None:
        """What was recorded before that time takes none."""
        recorded, points = self.graph.recorded, self.graph.points
        self.cap(np.arange(len(self.latency)), (recorded[self.graph.edges.target] - time).clip(min=0))
        self._unseen = np.minimum(self._unseen, (recorded - time).clip(min=0))
        past = recorded[points.work_end(np.arange(points.work))] <= time
        self.without_work(past)

    def without_work(self, gone: Flags) -> None:
        unit, *rest = self.load
        self.load = Load(np.where(gone, UNLIMITED, unit), *(np.where(gone, 0.0, part) for part in rest))
        if len(self.slicing.process):
            self.slicing = self.slicing._replace(process=np.where(gone, NONE, self.slicing.process))

    def without_tracer(self) -> None:
        rows, time = self._base.tracer_time
        latency = self.latency[rows]
        self.latency[rows] = np.where(latency == DROPPED, DROPPED, np.maximum(latency - time, 0))

    def finish(self, gain_ns: int) -> Graph:
        """`gain_ns`, the likely gain, bounds how far the other estimates change the host's speed."""
        graph, moved = self._base.found.legacy.without(
            self.graph, (self.removed | self.off_legacy_stream)[:-1]
        )
        self.latency[moved] = self._base.of(self.estimate)[0][moved]
        if self.estimate is Estimate.LOW:
            self._shorten_host_code(np.flatnonzero(self._changed))
        if self.estimate is not Estimate.LIKELY and gain_ns > 0:
            self._sway_host_speed(np.flatnonzero(self._changed), gain_ns)
        if graph.unseen.any():
            self._add_unseen()
        if self.rewire:
            graph, self.latency = self.rewire(self, graph)
        return graph

    def _add_unseen(self) -> None:
        """It goes only with the call whose own work it is."""
        edges, unseen, found = self.graph.edges, self._unseen.copy(), self._base.found
        backlog = np.flatnonzero(edges.cause == Cause.BACKLOG)
        self.latency[backlog] += unseen[edges.target[backlog]]
        unseen[edges.target[backlog]] = 0
        unseen[found.holders[self.removed[found.holder_calls]]] = 0
        self.latency += np.where(self.latency == DROPPED, 0, unseen[edges.target])

    def _shorten_host_code(self, calls: Ints) -> None:
        points, edges, latency = self.graph.points, self.graph.edges, self.latency
        before = self._base.gap_before[points.call_start(calls)]
        after = self._base.gap_after[points.call_end(calls)]
        gaps = np.unique(np.concatenate([before[edges.source[before] != ORIGIN], after[after != NONE]]))
        latency[gaps] -= np.minimum(latency[gaps] * VANISHING_SHARE, VANISHING_NS).astype(np.int64)

    def _sway_host_speed(self, calls: Ints, gain_ns: int) -> None:
        """For host code and calls between the first changed call and the last."""
        edges, recorded, latency = self.graph.edges, self.graph.recorded, self.latency
        changed = union(self.program.calls.at(calls))
        if not changed.length:
            return
        first, last = changed.start[0], changed.end[-1]
        share = min(_HOST_SWAY, _SWAY_OF_GAIN * gain_ns / max(last - first - changed.length, 1))
        rows = np.flatnonzero(np.isin(edges.cause, (Cause.HOST, Cause.CALL)) & (latency > 0))
        rows = rows[(recorded[edges.source[rows]] >= first) & (recorded[edges.target[rows]] <= last)]
        latency[rows] += ((-share if self.estimate is Estimate.LOW else share) * latency[rows]).astype(
            np.int64
        )
