"""What each operation needs of the earlier ones on its stream, going by the work that `check` listed.

The two runs may differ in length, in their stream ids and in how their threads interleave. So an operation
is known by the names that lead up to it on its stream. Of `a b c a b c`, the last may stand for either `c`
in a list `a b c a b c a b c` that has the most names before it in common, and needs what any of those needs.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from streamscope.trace.arrays import calls_that, codes, ints, labels
from streamscope.trace.buffer_log import ListedWork
from streamscope.trace.intervals import Flags
from streamscope.trace.model import Trace
from streamscope.trace.sites import bare_name
from streamscope.trace.tables import Ints, take

Bits = npt.NDArray[np.uint8]
_REACH = 128
_FEWEST_NAMES = 8  # that must agree, since shorter runs of names recur by chance


class _Listed(NamedTuple):
    """Listed pieces of work that follow one another."""

    name: Ints
    place: Ints
    known: Ints
    needed: Bits


class Needs:
    """`rows` has the trace's work in the order of its streams, and the other arrays follow it.

    Of the `known` operations before it, one needs those whose bits are set in `needed`, the nearest in the
    lowest bit. It may need any that lie further back.
    """

    def __init__(self, trace: Trace, processes: tuple[ListedWork, ...]) -> None:
        work, numbers = trace.work, dict[str, int]()
        spelled: Callable[[str], str] = str if trace.facts.source == "streamscope" else bare_name

        def numbered(names: Sequence[str]) -> Ints:
            return np.array([numbers.setdefault(spelled(name), len(numbers)) for name in names], np.int64)

        rows = np.flatnonzero(work["kind"].isin(["kernel", "copy", "memset"]))
        self.rows = rows = rows[np.lexsort((ints(work, "start")[rows], ints(work, "stream")[rows]))]
        name, kind = (numbered(labels(work, key))[codes(work, key)[rows]] for key in ("name", "kind"))
        name = np.where((work["kind"] == "kernel").to_numpy()[rows], name, kind)
        stream = ints(work, "stream")[rows]
        place = np.arange(len(rows)) - stream.searchsorted(stream)
        parts = [part for one in processes for part in _sequences(one, numbered(one.names))]
        listed = _Listed(*map(np.concatenate, zip(*parts, strict=True)))

        self.known = np.zeros(len(rows), np.int64)
        self.needed = np.zeros((len(rows), _REACH // 8), np.uint8)
        matched = self._match(listed, name, place)
        # A graph's nodes are listed in an order of their own.
        nodes = np.cumsum(take(calls_that(trace.calls, "graph_launch"), ints(work, "call")[rows]) == 1)
        near_graph = nodes > np.append(np.zeros(_FEWEST_NAMES), nodes)[: len(nodes)]
        # The first few of a window lack the names before them.
        self.differs = ~matched & ~near_graph & ((place >= _FEWEST_NAMES - 1) | ~matched.any())

    def _match(self, listed: _Listed, name: Ints, place: Ints) -> Flags:
        """Numbers the runs of 2, 4, 8… names that end at each place. A longer match overrules a shorter.

        Returns which operations match, and in places that agree on whether they need the one before.
        """
        count, length = len(listed.name), 1
        run, place = np.append(listed.name, name), np.append(listed.place, place)
        matched = np.zeros(len(name), dtype=bool)
        while length <= max(listed.place.max() + 1, _FEWEST_NAMES):
            earlier = np.where(place >= length, np.roll(run, length) + 1, 0)
            run, length = pd.factorize(run << 32 | earlier)[0], 2 * length
            if length < _FEWEST_NAMES:
                continue
            listed_runs = int(run[:count].max()) + 1  # they come first, and so do their numbers
            if not len(found := np.flatnonzero(run[count:] < listed_runs)):
                break
            known, needed = np.full(listed_runs, length - 1), np.zeros((listed_runs, _REACH // 8), np.uint8)
            np.minimum.at(known, run[:count], listed.known)
            np.bitwise_or.at(needed, run[:count], listed.needed)
            free = np.bincount(run[:count], (listed.known > 0) & (listed.needed[:, 0] & 1 == 0)) > 0
            unclear, same = free & (needed[:, 0] & 1 == 1), run[count:][found]
            self.known[found], self.needed[found], matched[found] = known[same], needed[same], ~unclear[same]
        return matched


def _sequences(work: ListedWork, numbers: Ints) -> Iterator[_Listed]:
    """That of each stream, and that of them all, which a recording may have on one stream."""
    stream, name = np.array(work.stream), numbers[np.array(work.name)]
    anywhere = np.array([back is None for back in work.needs])
    later = np.repeat(np.arange(len(name)), [len(back or ()) for back in work.needs])
    earlier = later - np.array([one for back in work.needs for one in back or ()], np.int64)
    streams = [stream == one for one in np.unique(stream)]
    for member in streams + [np.ones(len(name), dtype=bool)] * (len(streams) > 1):
        rows, place_of = np.flatnonzero(member), np.cumsum(member) - 1
        place = np.arange(len(rows))
        first_known = np.maximum(
            rows.searchsorted(rows - work.reach), np.maximum.accumulate((place + 1) * anywhere[rows])
        )
        back = place_of[later] - place_of[earlier]
        kept = member[later] & member[earlier] & (back <= _REACH)
        needed = np.zeros((len(rows), _REACH), dtype=bool)
        needed[place_of[later[kept]], back[kept] - 1] = True
        known = np.clip(place - first_known, 0, _REACH)
        yield _Listed(name[rows], place, known, np.packbits(needed, axis=1, bitorder="little"))
