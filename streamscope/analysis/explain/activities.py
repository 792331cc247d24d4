"""What the host is doing during each call, in the terms that `explain` and `compare` share."""

import re
from enum import IntEnum

import numpy as np

from streamscope.analysis.blocked import can_block
from streamscope.analysis.columns import codes, ints, labels, times
from streamscope.trace.cuda_api import role_of
from streamscope.trace.intervals import Flags, Intervals, ordered_keys
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints, take

_SETTING_UP = re.compile(
    r"(cuda|cu|hip)(Init\w*|(Module|Library)(Load|Unload)\w*|(Device)?PrimaryCtx(Retain|Release|Reset)"
    r"|Ctx(Create|Destroy)|DeviceReset|GraphInstantiate\w*|Link\w+)"
)
_POOLED_FREE = re.compile(r"\w+FreeAsync")
_SLOW_FIRST_LAUNCH_NS = 500_000  # an ordinary launch takes a hundredth of this


class Activity(IntEnum):
    """Where threads differ, the one that comes first here names the moment."""

    STARTUP = 0
    ALLOCATION = 1
    PAGEABLE_COPY = 2
    LAUNCH = 3  # and every other call that does not block
    SYNC = 4

    @property
    def cause(self) -> str:
        return self.name.lower()


def activities(trace: Trace) -> Ints:
    names = labels(trace.calls, "name")
    found = np.array([_activity(name) for name in names], dtype=np.int64)[codes(trace.calls, "name")]
    pageable = ints(trace.work, "call")[(trace.work["host_memory"] == "pageable").to_numpy()]
    pageable = pageable[pageable != NONE]
    found[pageable[can_block(trace)[pageable]]] = Activity.PAGEABLE_COPY
    found[loading_launches(trace)] = Activity.STARTUP
    return found


def _activity(name: str) -> Activity:
    role = role_of(name)
    if role in ("allocate", "free"):
        return Activity.ALLOCATION
    if role.endswith("_sync") or role == "blocking_copy":
        return Activity.SYNC
    return Activity.STARTUP if _SETTING_UP.fullmatch(name) else Activity.LAUNCH


def loading_launches(trace: Trace) -> Ints:
    """The slow first launches of kernels, in which CUDA loads them."""
    call, name = ints(trace.work, "call"), codes(trace.work, "name")
    kernels = (call != NONE) & (trace.work["kind"] == "kernel").to_numpy()
    call, name = call[kernels], name[kernels]
    start, end = times(trace.calls).at(call)
    first = np.full(len(labels(trace.work, "name")), np.iinfo(np.int64).max)
    np.minimum.at(first, name, start)
    return np.unique(call[(start == first[name]) & (end - start > _SLOW_FIRST_LAUNCH_NS)])


def named(trace: Trace, pattern: re.Pattern[str]) -> Flags:
    matches = [pattern.fullmatch(name) is not None for name in labels(trace.calls, "name")]
    return np.array(matches, dtype=bool)[codes(trace.calls, "name")]


def with_trimming(trace: Trace, activity: Ints) -> Ints:
    """Counts as allocation the syncs that follow a free into a pool, since they give its memory back."""
    frees = named(trace, _POOLED_FREE)
    if not frees.any():
        return activity
    order = np.lexsort((ints(trace.calls, "start"), ints(trace.calls, "thread")))
    breaks = np.diff(ints(trace.calls, "thread")[order], prepend=NONE) != 0
    marks = np.flatnonzero(breaks | (activity[order] != Activity.SYNC))
    latest = order[marks[marks.searchsorted(np.arange(len(order)), side="right") - 1]]
    found = activity.copy()
    found[order[frees[latest]]] = Activity.ALLOCATION
    return found


def time_inside(group: Ints, disjoint: Intervals, window_group: Ints, windows: Intervals) -> Ints:
    """How much of each window the intervals of its group cover. They are sorted by group and start."""
    if not len(group):
        return np.zeros(len(window_group), dtype=np.int64)
    lengths = disjoint.end - disjoint.start
    before = np.cumsum(lengths) - lengths
    keys, since, until = ordered_keys(
        (group, disjoint.start), (window_group, windows.start), (window_group, windows.end)
    )

    def covered_by(moment_keys: Ints, moments: Ints) -> Ints:
        last = keys.searchsorted(moment_keys, side="right") - 1
        begun = np.where(take(group, last) == window_group, moments - disjoint.start[last], lengths[last])
        return np.where(last == NONE, 0, before[last] + np.minimum(begun, lengths[last]))

    return covered_by(until, windows.end) - covered_by(since, windows.start)
