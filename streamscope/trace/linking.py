"""Turning the ids of a source into row numbers, without a loop over events."""

import numpy as np
import numpy.typing as npt
import pandas as pd

from streamscope.trace.tables import NONE, Ints, take


def rows_of(wanted: npt.ArrayLike, keys: npt.ArrayLike) -> Ints:
    """For each wanted key the first row of `keys` that holds it, or NONE."""
    index = pd.Index(np.asarray(keys, dtype=np.int64))
    firsts = np.flatnonzero(~index.duplicated())
    return take(firsts, index[firsts].get_indexer(pd.Index(np.asarray(wanted, dtype=np.int64))))


def latest_earlier(keys: Ints, gives: npt.NDArray[np.bool_], seeks: npt.NDArray[np.bool_]) -> Ints:
    """For each row that seeks, the nearest row above it that gives the same key. NONE elsewhere."""
    rows = np.flatnonzero(gives | seeks)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    giver = take(rows, np.maximum.accumulate(np.where(gives[rows], np.arange(len(rows)), NONE)))
    found = np.full(len(keys), NONE, dtype=np.int64)
    found[rows] = np.where(seeks[rows] & (keys[giver] == keys[rows]), giver, NONE)
    return found


def pair_key(high: npt.ArrayLike, low: npt.ArrayLike) -> Ints:
    """One key from two ids of 32 bits, such as a process and a correlation id."""
    return np.asarray(high, dtype=np.int64) << 32 | np.asarray(low, dtype=np.int64) & 0xFFFFFFFF
