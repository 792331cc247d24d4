"""Deals one stream's work out to several. Importing this module imports numba."""

import numpy as np

from streamscope.analysis.replay.needs import Bits
from streamscope.analysis.replay.simulator import compiled
from streamscope.trace.intervals import Flags
from streamscope.trace.tables import NONE, Ints


@compiled
def _lane_for(needs: Ints, last: Ints, ended: Ints, synced: int) -> int:
    """The lane whose last operation it needs, or else the one that has rested longest."""
    own, joins = 0, False
    for lane in range(len(last)):
        if last[lane] != NONE and needs[lane] == last[lane] and ended[last[lane]] > synced:
            if not joins or last[lane] > last[own]:
                own, joins = lane, True
        elif not joins and last[lane] < last[own]:
            own = lane
    return own


@compiled
def deal(
    known: Ints, needed: Bits, ended: Ints, synced: Ints, starts_anew: Flags, result: tuple[Ints, Ints, Ints]
) -> None:
    """`known` and `needed` are as in `Needs`. What had `ended` when the host last `synced` needs no event.

    The result has each operation's lane, what it follows in every lane, and how many events that takes.
    """
    lane, follows, events = result
    lanes = follows.shape[1]
    last, awaited = np.full(lanes, NONE), np.full((lanes, lanes), NONE)
    for op in range(len(known)):
        if starts_anew[op]:
            last[:] = NONE
        for back in range(known[op]):
            if needed[op, back >> 3] >> (back & 7) & 1 and follows[op, lane[op - 1 - back]] == NONE:
                follows[op, lane[op - 1 - back]] = op - 1 - back
        own = _lane_for(follows[op], last, ended, synced[op])
        # A further lane in use must be waited for in the end.
        busy = op > 0 and not starts_anew[op] and ended[op - 1] > synced[op]
        events[op] = busy and (last[own] == NONE or ended[last[own]] <= synced[op])
        for other in range(lanes):
            if other != own and follows[op, other] > awaited[own, other]:
                awaited[own, other] = follows[op, other]
                events[op] += ended[follows[op, other]] > synced[op]
        lane[op], follows[op, own], last[own] = own, last[own], op
