"""Puts slices that overlap into lanes, so that none hides another."""

import numpy as np

from streamscope.trace.intervals import Intervals, ordered_keys
from streamscope.trace.tables import Ints


def assign_lanes(row: Ints, slices: Intervals) -> Ints:
    """Each slice takes the lane of its row that was freed last, or a new one.

    That uses the fewest lanes possible, and gives nested slices their depth.
    """
    size = len(row)
    start, end = ordered_keys((row, slices.start), (row, np.maximum(slices.end, slices.start + 1)))
    opening = np.lexsort((-end, start))
    start, end = start[opening], end[opening]
    closing = size - 1 - np.argsort(end[::-1], kind="stable")  # of equal ends, the inner one first
    counted = np.arange(size)
    open_before = counted - end[closing].searchsorted(start, side="right")
    open_after = np.empty(size, dtype=np.int64)
    open_after[closing] = start.searchsorted(end[closing]) - counted - 1

    # While a row stays busy, starts from and ends down to one level alternate, as brackets do:
    # so the k-th start from a level inherits the lane of the end just before it.
    stretch = np.cumsum(open_before == 0)
    start_level, end_level = ordered_keys((stretch, open_before), (stretch, open_after))
    starts = np.argsort(start_level, kind="stable")
    ends = closing[np.argsort(end_level[closing], kind="stable")]
    inherits = np.flatnonzero(np.diff(start_level[starts]) == 0)
    donor = counted.copy()
    donor[starts[inherits + 1]] = ends[inherits]
    while not np.array_equal(first := donor[donor], donor):
        donor = first
    lanes = np.empty(size, dtype=np.int64)
    lanes[opening] = open_before[donor]
    return lanes
