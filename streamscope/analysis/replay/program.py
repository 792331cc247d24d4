"""A trace as the graph's builders need it: what each call is, and the order in which work was issued."""

from typing import get_args

import numpy as np

from streamscope.analysis.columns import codes, ints, labels, times
from streamscope.analysis.replay.graph import Points
from streamscope.trace.cuda_api import Role, role_of
from streamscope.trace.intervals import Flags, Intervals
from streamscope.trace.linking import latest_earlier
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints, take

_ROLES: tuple[Role, ...] = get_args(Role)


def stable_order(keys: Ints) -> Ints:
    """Small keys, such as threads and streams, get NumPy's radix sort."""
    small = len(keys) and keys.min() >= NONE and keys.max() <= np.iinfo(np.int16).max
    return np.argsort(keys.astype(np.int16) if small else keys, kind="stable")


def neighbours(group: Ints) -> tuple[Ints, Ints]:
    """For each row, the previous and the next row of its group, or NONE."""
    order = stable_order(group)
    same = np.flatnonzero(np.diff(group[order]) == 0)
    previous, following = np.full((2, len(group)), NONE)
    previous[order[same + 1]], following[order[same]] = order[same], order[same + 1]
    return previous, following


def earliest_later(keys: Ints, gives: Flags, seeks: Flags) -> Ints:
    """The mirror image of `latest_earlier`."""
    found = latest_earlier(keys[::-1], gives[::-1], seeks[::-1])[::-1]
    return np.where(found == NONE, NONE, len(keys) - 1 - found)


class Program:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.points = Points(len(trace.work), len(trace.calls), len(trace.ranges))
        self.work, self.launch = times(trace.work), ints(trace.work, "call")
        self.name, self.names = codes(trace.calls, "name"), labels(trace.calls, "name")
        self._role = np.array([_ROLES.index(role_of(name)) for name in self.names], dtype=np.int8)[self.name]
        self.thread = ints(trace.calls, "thread")
        self.process = ints(trace.threads, "process")[self.thread]
        start, end = times(trace.calls)
        self.by_start = np.lexsort((end, start))
        self.previous_call, self.next_call = np.full((2, len(start)), NONE)
        self.previous_call[self.by_start], self.next_call[self.by_start] = (
            take(self.by_start, rows) for rows in neighbours(self.thread[self.by_start])
        )
        self.calls = Intervals(
            start, np.where(self.next_call == NONE, end, np.minimum(end, start[self.next_call]))
        )
        linked = np.flatnonzero(self.launch != NONE)
        self.work_count = np.bincount(self.launch[linked], minlength=len(start))
        self.own_work = np.full(len(start), NONE)  # of several, any one
        self.own_work[self.launch[linked]] = linked
        self.executes = ~self._captured()

    def having(self, *roles: Role) -> Flags:
        return np.array([role in roles for role in _ROLES])[self._role]

    def named(self, *endings: str) -> Flags:
        return np.array([name.endswith(endings) for name in self.names], dtype=bool)[self.name]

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
