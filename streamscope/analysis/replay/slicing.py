"""What a trace tells of how its processes take turns on a GPU, so that a replay can decide the turns anew."""

from dataclasses import replace

import numpy as np
import pandas as pd

from streamscope.analysis.replay.graph import Graph
from streamscope.analysis.replay.program import Program
from streamscope.analysis.replay.schedule import Slicing
from streamscope.analysis.sharing.readiness import ready_times
from streamscope.analysis.sharing.turns import holds_gpu, turns
from streamscope.trace.arrays import device_of_work, ints, times
from streamscope.trace.cuda_api import SYNC_ROLES
from streamscope.trace.intervals import Intervals, inside, inside_by_group, union, union_by_group
from streamscope.trace.tables import NONE, Ints

# Where the trace has no example.
_LAUNCH_NS, _LINGER_NS, _LONGEST_TURN_NS = 2_500, 5_000, 2_000_000
_LINGER_PERCENTILE = 99
_BLOCKED_NS = 10_000


class RecordedTurns:
    def __init__(self, program: Program) -> None:
        self._program, trace = program, program.trace
        self._table, self._gpu = trace.index(turns), device_of_work(trace)
        self._takes_turns = holds_gpu(trace) & np.isin(self._gpu, self._table["device"])
        self._process = ints(trace.streams, "process")[ints(trace.work, "stream")]
        figures = np.zeros((3, len(trace.facts.devices)))
        for gpu in self._table["device"].unique():
            figures[:, gpu] = self._figures(gpu, self._table[self._table["device"] == gpu])
        process = np.where(self._takes_turns, self._process, NONE)
        self.slicing = Slicing(process.astype(np.int32), self._gpu.astype(np.int32), *figures)
        self.waited_ns = self._waits()

    def _figures(self, gpu: int, table: pd.DataFrame) -> tuple[float, float, float]:
        """The mean change is what adds up. The other two show only while another process waits."""
        change = (table["start"] - table["change_start"])[table["change_start"] != NONE].mean()
        known = table[table["ready"] != NONE]
        somebody_waits = union(Intervals(ints(known, "ready"), ints(known, "start")))
        busy, held = union(self._program.work.at(self._takes_turns & (self._gpu == gpu))), times(table)
        pauses = Intervals(busy.end[:-1], busy.start[1:])
        lengths = pauses.end - pauses.start
        lingered = lengths[
            (inside(union(held), pauses) == lengths) & (inside(somebody_waits, pauses) == lengths)
        ]
        linger = np.percentile(lingered, _LINGER_PERCENTILE) if len(lingered) else _LINGER_NS
        return change, max(min(linger, change), 1), inside(somebody_waits, held).max(initial=_LONGEST_TURN_NS)

    def _waits(self) -> Ints:
        """For each operation, how much later it started than on a GPU of its own."""
        program, known = self._program, self._table[self._table["ready"] != NONE]
        ready, start, gpus = ready_times(program.trace), program.work.start, len(self.slicing.change_ns)
        delays = Intervals(np.where(self._takes_turns & (ready != NONE), ready, start), start)
        waits = union_by_group(
            ints(known, "process") * gpus + ints(known, "device"),
            Intervals(ints(known, "ready"), ints(known, "start")),
        )
        waited = inside_by_group(*waits, self._process * gpus + self._gpu, delays)
        return np.asarray((waited - _LAUNCH_NS).clip(min=0))

    def explaining(self, unseen: Ints) -> Ints:
        """`unseen` with the waits for turns in it, which keeps them out of every latency.

        On a shared GPU a sync may return as late as its process's next turn. That is no unseen work.
        """
        points, unseen = self._program.points, unseen.copy()
        starts = points.work_start(np.arange(points.work))
        unseen[starts] = np.maximum(unseen[starts], self.waited_ns)
        syncs = np.flatnonzero(self._program.having(*SYNC_ROLES))
        returns, (began, ended) = points.call_end(syncs), self._program.calls.at(syncs)
        awaited_work = ended - began - unseen[returns] > _BLOCKED_NS
        in_a_round = unseen[returns] < self.waited_ns.max() + 2 * self.slicing.change_ns.max()
        unseen[returns[awaited_work & in_a_round]] = 0
        return unseen

    def without_waits(self, graph: Graph) -> Graph:
        unseen = graph.unseen.copy()
        unseen[graph.points.work_start(np.arange(graph.points.work))] -= self.waited_ns
        return replace(graph, unseen=unseen)
