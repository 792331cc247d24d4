"""A trace as the graph's builders need it: what each call is, and the order in which work was issued."""

import numpy as np

from streamscope.analysis.columns import codes, has_role, ints, labels, matching, process_of, times
from streamscope.analysis.replay.graph import Points
from streamscope.trace.cuda_api import Role
from streamscope.trace.intervals import Flags, Intervals
from streamscope.trace.linking import latest_earlier, neighbours
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints, take


class Program:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.points = Points(len(trace.work), len(trace.calls), len(trace.ranges))
        self.work, self.launch = times(trace.work), ints(trace.work, "call")
        self.name, self.names = codes(trace.calls, "name"), labels(trace.calls, "name")
        self.thread = ints(trace.calls, "thread")
        self.process = process_of(trace, trace.calls)
        start, end = times(trace.calls)
        self.by_start = np.lexsort((end, start))
        following = np.full(len(start), NONE)
        following[self.by_start] = take(self.by_start, neighbours(self.thread[self.by_start])[1])
        self.calls = Intervals(start, np.where(following == NONE, end, np.minimum(end, start[following])))
        linked = np.flatnonzero(self.launch != NONE)
        self.work_count = np.bincount(self.launch[linked], minlength=len(start))
        self.own_work = np.full(len(start), NONE)  # of several, any one
        self.own_work[self.launch[linked]] = linked
        self.executes = ~self._captured()

    def having(self, *roles: Role) -> Flags:
        return has_role(self.trace, *roles)

    def named(self, *endings: str) -> Flags:
        return matching(self.trace.calls, "name", lambda name: name.endswith(endings))

    def latest(self, group: Ints, gives: Flags, seeks: Flags) -> Ints:
        """For each call that seeks, the last call of its group that gives and began before it."""
        found = np.full(len(group), NONE)
        if gives.any() and seeks.any():
            order = self.by_start
            found[order] = take(order, latest_earlier(group[order], gives[order], seeks[order]))
        return found

    def _captured(self) -> Flags:
        begins = self.named("StreamBeginCapture", "StreamBeginCaptureToGraph")
        bound = self.latest(self.thread, begins | self.named("StreamEndCapture"), self.work_count == 0)
        return np.asarray((bound != NONE) & begins[bound])
