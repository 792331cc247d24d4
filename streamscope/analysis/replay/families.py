"""The families of edges that share a typical latency."""

import numpy as np

from streamscope.trace.intervals import Flags
from streamscope.trace.tables import WORK, Ints

KINDS = len(WORK["kind"].choices)
AFTER_JOIN = KINDS  # in place of the kind of the operation before: an event or a barrier
IN_GRAPH = KINDS + 1

QUEUE = 0
INSTANT = 1  # takes no time unless the recording says so
_LAUNCH = 2
_ORDER = _LAUNCH + 2 * KINDS
_CALLS = _ORDER + (IN_GRAPH + 1) * KINDS


def launch(kind: Ints, from_start: Flags | bool) -> Ints:
    """From a call's end, or its start, to the start of its work."""
    return np.asarray(_LAUNCH + KINDS * from_start + kind)


def order(before: Ints | int, kind: Ints) -> Ints:
    """From the end of one operation to the start of the next."""
    return np.asarray(_ORDER + KINDS * before + kind)


def cost(api: Ints) -> Ints:
    """The length of a call that could have blocked, but did not."""
    return _CALLS + 2 * api


def wake_up(api: Ints) -> Ints:
    """From the end of the awaited work to the return of the call."""
    return cost(api) + 1


def count(apis: int) -> int:
    return _CALLS + 2 * apis
