"""The time that host threads spent inside calls that can block."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamscope.analysis.columns import codes, ints, labels
from streamscope.trace.cuda_api import role_of
from streamscope.trace.intervals import Flags
from streamscope.trace.model import Trace
from streamscope.trace.sites import shown_frames
from streamscope.trace.tables import NONE

MEMORY_ROLES = {"allocate", "free"}  # these block, but are not counted as syncs
_BLOCKING_ROLES = {"stream_sync", "event_sync", "device_sync", "blocking_copy", *MEMORY_ROLES}


def can_block(trace: Trace) -> Flags:
    """For each call, whether it is a sync, a blocking or pageable copy, an allocation or a free."""
    roles, name = [role_of(name) for name in labels(trace.calls, "name")], codes(trace.calls, "name")
    blocks = np.array([role in _BLOCKING_ROLES for role in roles], dtype=bool)[name]
    copies = np.array([role == "async_copy" for role in roles], dtype=bool)[name]
    pageable = ints(trace.work, "call")[(trace.work["host_memory"] == "pageable").to_numpy()]
    pageable = pageable[pageable != NONE]
    blocks[pageable] |= copies[pageable]
    return blocks


def _waited(calls: pd.DataFrame) -> "pd.Series[int]":
    return (calls["end"] - calls["start"] - calls["tracer_ns"].clip(lower=0)).clip(lower=0)


def syncs_by_process(trace: Trace) -> pd.DataFrame:
    """For each process of the facts, its syncs and waiting copies, and their time. NaN without calls."""
    memory = np.array([role_of(name) in MEMORY_ROLES for name in labels(trace.calls, "name")], dtype=bool)
    is_sync = can_block(trace) & ~memory[codes(trace.calls, "name")]
    process, size = ints(trace.threads, "process")[ints(trace.calls, "thread")], len(trace.facts.processes)
    waited = _waited(trace.calls.loc[is_sync, ["start", "end", "tracer_ns"]])
    sums = {
        "syncs": np.bincount(process[is_sync], None, size),
        "sync_ns": np.bincount(process[is_sync], waited, size),
    }
    seen = np.bincount(process, minlength=size) > 0
    return pd.DataFrame({name: np.where(seen, values, np.nan) for name, values in sums.items()})


def blocked_by_site(trace: Trace, hide: Sequence[str]) -> pd.DataFrame:
    """A row per API and shown frame, summed over threads. Site and function are "" where unknown."""
    calls = trace.calls.loc[can_block(trace), ["name", "site", "start", "end", "tracer_ns"]]
    grouped = _waited(calls).groupby([calls["name"], calls["site"]], observed=True)
    stacks = pd.DataFrame({"count": grouped.size(), "time_ns": grouped.sum()})
    shown = shown_frames(trace.frames[trace.frames["site"].isin(stacks.index.unique("site"))], hide)
    frames = [shown.get(site) for _, site in stacks.index]
    keys = {
        "api": [api for api, _ in stacks.index],
        "site": [frame.label if frame else "" for frame in frames],
        "function": [frame.function if frame else "" for frame in frames],
    }
    return (
        stacks.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(keys, dtype=object))).groupby(list(keys)).sum()
    )
