"""Columns of a trace's tables as arrays."""

import numpy as np
import pandas as pd

from streamscope.trace.intervals import Intervals
from streamscope.trace.tables import Ints


def ints(table: pd.DataFrame, column: str) -> Ints:
    return table[column].to_numpy(np.int64)


def codes(table: pd.DataFrame, column: str) -> Ints:
    return np.asarray(table[column].cat.codes, dtype=np.int64)


def labels(table: pd.DataFrame, column: str) -> list[str]:
    return list(table[column].cat.categories)


def times(table: pd.DataFrame) -> Intervals:
    return Intervals(ints(table, "start"), ints(table, "end"))
