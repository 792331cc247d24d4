"""A trace made ready for many cheap replays."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

import numpy as np

from streamscope.analysis.replay.dependencies import Dependencies
from streamscope.analysis.replay.draft import Draft, HostTime, Unchanged
from streamscope.analysis.replay.gaps import HostGaps
from streamscope.analysis.replay.graph import DROPPED, Cause, Trust
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.latencies import Latencies
from streamscope.analysis.replay.obstacles import check_replayable, obstacle, processes_take_turns
from streamscope.analysis.replay.pace import stretches, video_shares
from streamscope.analysis.replay.program import Program
from streamscope.analysis.replay.result import Replay
from streamscope.analysis.replay.schedule import NO_SLICING, schedule
from streamscope.analysis.replay.scope import Scope
from streamscope.analysis.replay.slicing import RecordedTurns
from streamscope.analysis.selection import steps_within
from streamscope.analysis.steps import Steps
from streamscope.errors import Notice
from streamscope.trace.arrays import ints, times
from streamscope.trace.intervals import (
    Flags,
    Intervals,
    inside,
    inside_by_group,
    sum_by_group,
    union,
    union_by_group,
)
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints
from streamscope.wording import counted


class Applicable(Protocol):
    def apply(self, draft: Draft) -> None: ...


class Model:
    """Takes a whole trace: work from before `within` still delays what happens inside it.

    On a shared GPU each replay decides anew whose turn it is, unless `keep_turns` is set.
    """

    def __init__(self, trace: Trace, within: str | None = None, *, keep_turns: bool = False) -> None:
        check_replayable(trace)
        self.trace, self._within = trace, within
        self._scope = Scope(trace, within)
        self.in_scope = self._scope.calls
        self.windows = self._scope.windows(times(trace.ranges), times(trace.work), times(trace.calls))
        self.measured_ns = self.windows.length
        self.knows_tracer = trace.facts.tracer_cost is not None
        self.program = program = Program(trace)
        self.is_sliced = not keep_turns and processes_take_turns(trace) and not obstacle(trace)
        turns = RecordedTurns(program) if self.is_sliced else None
        found = Dependencies(program, turns)
        self.polls, self.barriers, self.holders = found.polls, found.barriers, found.holders
        self._latencies = Latencies(found.graph, program)
        self._slicing = turns.slicing if turns else NO_SLICING
        if turns:
            found.graph = turns.without_waits(found.graph)
            rows, spans = stretches(found.graph)
            self._latencies.latency[rows] = (spans.end - spans.start) * video_shares(trace, spans)
        self.graph, self.waits = found.graph, found.waits
        self._unchanged = Unchanged(found, program, self._latencies)
        self.warnings = found.warnings
        if unknown := self._latencies.hardware.unknown_shapes:
            kernels = counted(unknown, "kernel or graph", "kernels or graphs")
            self.warnings.append(
                Notice(
                    f"the trace does not tell how much of the GPU {kernels} can fill",
                    "the model takes each to fill it, and the low end lets them overlap freely",
                )
            )

    def replay(
        self,
        changes: Iterable[Applicable],
        estimate: Estimate = Estimate.LIKELY,
        *,
        untraced: bool | None = None,
        gain_ns: int = 0,
        host_time: float = 1,
    ) -> Replay:
        """`untraced` takes out what is known of the tracer's time, by default if all of it is.

        `gain_ns` is the likely gain, and `host_time` multiplies all the host's own time.
        """
        draft = Draft(self._unchanged, estimate, lambda: self._boundary_waits)
        draft.slicing = self._slicing
        if self.knows_tracer if untraced is None else untraced:
            draft.without_tracer()
        if host_time != 1:
            draft.scale_all_host_time(host_time)
        for change in changes:
            change.apply(draft)
        graph = draft.finish(gain_ns)
        timed = schedule(graph, draft.latency, draft.load, slicing=draft.slicing)
        return Replay(graph, self._scope, timed, draft.removed[:-1])

    @cached_property
    def gaps(self) -> HostGaps:
        step_ns = self.steps.median_ns if self.steps else None
        return HostGaps(self.program, self.waits | self.polls, self.in_scope, self.windows, step_ns)

    def host_time(self, lane: Ints, spans: Intervals) -> HostTime:
        """What the threads of each lane did in its spans."""
        filled = spans.end > spans.start
        edges, thread, recorded = self._unchanged.on_threads
        merged = union_by_group(lane[filled], spans.at(filled))
        covered = inside_by_group(*merged, self.gaps.lane_of_thread[thread], recorded)
        rows = np.flatnonzero(covered > 0)
        return HostTime(edges[rows], covered[rows] / (recorded.end - recorded.start)[rows])

    @cached_property
    def _boundary_waits(self) -> Flags:
        """Before each window, the last wait of each thread, API and stream that blocked outside them."""
        calls, windows = self.trace.calls, self.windows
        rows = np.flatnonzero(self.blocked_ns > 0)
        rows = rows[np.argsort(ints(calls, "start")[rows], kind="stable")]
        start, blocked = ints(calls, "start")[rows], self.blocked_ns[rows]
        gap = windows.start.searchsorted(start, side="right")
        outside = 2 * inside(windows, Intervals(start, start + blocked)) < blocked
        outside &= gap < len(windows.start)
        waits = calls[["thread", "name", "stream"]].iloc[rows[outside]].assign(gap=gap[outside])
        fences = np.zeros(len(calls), dtype=bool)
        fences[rows[outside][~waits.duplicated(keep="last").to_numpy()]] = True
        return fences

    @cached_property
    def steps(self) -> Steps | None:
        """Those of the scope, as recorded. For `steady` and `step:N`, just the ones named."""
        return steps_within(self.trace, self._within)

    @cached_property
    def baseline(self) -> Replay:
        """What gains are measured from."""
        return self.replay(())

    @cached_property
    def as_recorded(self) -> Replay:
        return self.replay((), untraced=False) if self.knows_tracer else self.baseline

    @cached_property
    def unseen_share(self) -> float:
        """Of the time, that in which something that the trace does not show held a stream or a sync up."""
        unseen, time = self.graph.unseen, self.baseline.time
        held = np.flatnonzero(unseen)
        spans = union(Intervals(time[held] - unseen[held], time[held]))
        return float(inside(self.baseline.windows, spans).sum() / max(self.measured_ns, 1))

    @cached_property
    def blocked_ns(self) -> Ints:
        """For each call, the recorded time from its start until the GPU work that it awaited had ended."""
        edges, points, recorded = self.graph.edges, self.graph.points, self.graph.recorded
        rows = np.flatnonzero(np.isin(edges.cause, (Cause.WAIT, Cause.DEFAULT_STREAM)))
        rows = rows[(self._latencies.latency[rows] != DROPPED) & (edges.trust[rows] != Trust.DOUBT)]
        rows = rows[points.call_of(edges.target[rows].astype(np.int64)) != NONE]
        returns = edges.target[rows]
        waited = np.minimum(recorded[edges.source[rows]], recorded[returns]) - recorded[returns - 1]
        blocked = np.zeros(points.calls, np.int64)
        np.maximum.at(blocked, edges.owner[rows], waited)
        return blocked

    @cached_property
    def trim_ns(self) -> Ints:
        """For each cudaFreeAsync, the time that later syncs spent giving its memory back to the system."""
        trim, free = self._latencies.trim_of_sync, self._latencies.free_of_sync
        return sum_by_group(free[trim > 0], trim[trim > 0], len(trim))
