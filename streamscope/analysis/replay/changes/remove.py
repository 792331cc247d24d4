"""--remove: calls go, with their cost, their wait and their GPU work."""

from dataclasses import replace
from typing import Self

import numpy as np

from streamscope.analysis.replay.changes.change import Change, Matching
from streamscope.analysis.replay.draft import Draft
from streamscope.analysis.replay.graph import DROPPED, Cause
from streamscope.trace.arrays import ints
from streamscope.trace.intervals import Flags


class Remove(Change):
    flag = "--remove"

    def resolve(self, run: Matching) -> Self:
        calls = self._calls_named(run, run.allowed, "call")
        run.unblocked |= calls
        return replace(self, calls=np.flatnonzero(calls))

    def apply(self, draft: Draft) -> None:
        calls, edges, latency = draft.ending_waits(self.calls), draft.graph.edges, draft.latency
        draft.removed |= calls
        _stop_trimming(draft, calls)
        rows = np.flatnonzero(calls[edges.owner] & (latency != DROPPED))
        keeps_order = np.isin(edges.cause[rows], (Cause.CALL, Cause.LAUNCH, Cause.STREAM))
        latency[rows] = np.where(keeps_order, 0, DROPPED)
        if (gone := calls[draft.program.launch]).any():
            draft.without_work(gone)


def _stop_trimming(draft: Draft, calls: Flags) -> None:
    """A pool that is not used has nothing to give back at the next sync."""
    trim, free = draft.latencies.trim_of_sync, draft.latencies.free_of_sync
    if not trim.any():
        return
    allocation = ints(draft.program.trace.calls, "refers_to")[free]
    spared = draft.flags(np.flatnonzero((trim > 0) & (calls[free] | calls[allocation])))
    rows = np.concatenate([draft.own_costs(spared), draft.blocking_edges(spared)])
    draft.cap(rows, draft.latencies.typical[draft.graph.edges.family[rows]])
