"""Keeps the part of a traced pass in which all sessions were producing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from streamscope.trace.intervals import Flags
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, renumbered, take


def crop(trace: Trace, start: int, end: int) -> Trace:
    """Keeps what began from `start` to `end`, and the launches of that work."""

    def inside(table: pd.DataFrame, column: str = "start") -> Flags:
        return table[column].between(start, end).to_numpy(bool, copy=True)

    def rows(table: pd.DataFrame, kept: Flags) -> pd.DataFrame:
        return table[kept].reset_index(drop=True)

    work, kept = rows(trace.work, inside(trace.work)), inside(trace.calls)
    kept[work["call"][work["call"] != NONE]] = True
    calls, new_row = rows(trace.calls, kept), renumbered(kept)
    return replace(
        trace,
        work=work.assign(call=take(new_row, work["call"]).astype(np.int32)),
        calls=calls.assign(refers_to=take(new_row, calls["refers_to"]).astype(np.int32)),
        ranges=rows(trace.ranges, inside(trace.ranges)),
        counters=rows(trace.counters, inside(trace.counters, "time")),
        frames=rows(trace.frames, trace.frames["site"].isin(calls["site"].unique()).to_numpy()),
    )
