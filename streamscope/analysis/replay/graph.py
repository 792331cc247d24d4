"""Points in time and the dependencies between them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from streamscope.trace.tables import NONE, Ints

Rows = npt.NDArray[np.int32]
Codes = npt.NDArray[np.int8]
ORIGIN = 0  # the point at time zero
DROPPED = -1  # the latency of an edge that does not hold


class Cause(IntEnum):
    HOST = 0  # the thread's own work between calls
    CALL = 1  # a call's own cost
    HANDOFF = 2  # another thread
    LAUNCH = 3
    STREAM = 4
    EVENT = 5
    DEFAULT_STREAM = 6
    WAIT = 7  # from the GPU to the return of a blocked call
    QUEUE = 8  # a full launch queue
    JOIN = 9  # takes no time
    BACKLOG = 10  # work from before the trace, which ends when it did, however soon others are launched
    HARDWARE = 11  # a full GPU or a busy copy engine; no edge has this cause or the next
    RUN = 12
    PACE = 13  # a limit that the sessions on a GPU share


class Trust(IntEnum):
    RULE = 0  # CUDA promises it
    USUAL = 1  # holds unless the recording contradicts it
    GUESS = 2  # like USUAL, but the trace lacks the evidence: the low end does without it
    DOUBT = 3  # merely possible: only the high end has it


@dataclass(frozen=True)
class Points:
    """After the origin come the starts and ends of work, calls and ranges, and then the joins."""

    work: int
    calls: int
    ranges: int

    @property
    def first_join(self) -> int:
        return 1 + 2 * (self.work + self.calls + self.ranges)

    def work_start(self, rows: Ints) -> Ints:
        return 1 + 2 * rows

    def work_end(self, rows: Ints) -> Ints:
        return self.work_start(rows) + 1

    def call_start(self, rows: Ints) -> Ints:
        return 1 + 2 * self.work + 2 * rows

    def call_end(self, rows: Ints) -> Ints:
        return self.call_start(rows) + 1

    def range_start(self, rows: Ints) -> Ints:
        return 1 + 2 * (self.work + self.calls) + 2 * rows

    def range_end(self, rows: Ints) -> Ints:
        return self.range_start(rows) + 1

    def work_of(self, points: Ints) -> Ints:
        return _within((points - 1) >> 1, self.work)

    def call_of(self, points: Ints) -> Ints:
        return _within(((points - 1) >> 1) - self.work, self.calls)


def _within(rows: Ints, count: int) -> Ints:
    return np.where((rows >= 0) & (rows < count), rows, NONE)


class Edges(NamedTuple):
    source: Rows
    target: Rows
    cause: Codes
    trust: Codes
    owner: Rows  # the call whose removal changes the edge, or NONE
    # Edges of one family share a typical latency. With NONE, the latency is just what was recorded.
    family: Rows

    def at(self, rows: Ints) -> "Edges":
        return Edges._make(column[rows] for column in self)


class EdgeList:
    """Collects edges in bulk and hands out joins: points that fire as soon as all before them have."""

    def __init__(self, points: Points) -> None:
        self.point_count = points.first_join
        self._blocks: list[list[npt.NDArray[np.int64]]] = []

    def joins(self, count: int) -> Ints:
        self.point_count += count
        return np.arange(self.point_count - count, self.point_count)

    def add(
        self,
        cause: Cause | Codes,
        source: Ints | int,
        target: Ints | Rows,
        *,
        owner: Ints | Rows | int = NONE,
        family: Ints | Rows | int = NONE,
        trust: Ints | Codes | int = Trust.RULE,
    ) -> None:
        """Edges whose source or target is NONE are left out."""
        columns = list(np.broadcast_arrays(source, target, cause, trust, owner, family))
        real = (columns[0] != NONE) & (columns[1] != NONE)
        self._blocks.append(columns if real.all() else [column[real] for column in columns])

    def edges(self) -> Edges:
        types = (np.int32, np.int32, np.int8, np.int8, np.int32, np.int32)
        columns = zip(zip(*self._blocks, strict=True), types, strict=True)
        return Edges(*(np.concatenate(parts, dtype=dtype, casting="unsafe") for parts, dtype in columns))


@dataclass(frozen=True, eq=False)
class Graph:
    points: Points
    edges: Edges
    recorded: Ints  # the time of each point
    unseen: Ints  # how long after its last edge each point comes, for a reason that the trace does not show
    # The edges that leave each point, as linked lists.
    first_edge: Rows
    next_edge: Rows
