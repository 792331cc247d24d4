"""How much of its GPU a kernel asks for, told from its geometry, and how sharing slows it."""

import numpy as np

from streamscope.trace.arrays import device_of_work, ints
from streamscope.trace.intervals import Intervals
from streamscope.trace.linking import distinct_rows
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Floats, Ints

_WARP = 32


class Occupancy:
    """Each array has a figure per row of `trace.work`, which is NaN where the trace does not tell."""

    def __init__(self, trace: Trace) -> None:
        self._threads = _volume(trace, "block")
        own = ints(trace.streams, "sm_count")[ints(trace.work, "stream")]
        whole = device_limit(trace, "sm_count")
        usable = np.where(own > 0, own, whole)
        self.usable_share = usable / whole  # below 1 in a green context
        self.blocks_per_sm = _volume(trace, "grid") / usable
        # How many times the grid fills every slot for a resident block.
        self.waves = self.blocks_per_sm / _resident_blocks(trace, self._threads)

    def demand(self, threads_that_fill_an_sm: int) -> Floats:
        """The share of the SMs that its stream may use, from 0 to 1."""
        width = np.minimum(self._threads / threads_that_fill_an_sm, 1)
        return np.asarray(np.minimum(np.maximum(self.blocks_per_sm * width, self.waves), 1))


def sm_pools(trace: Trace) -> Ints:
    """For each operation, a number shared by all that vie for the same SMs: a GPU's or a green context's."""
    streams = trace.streams
    owner = (
        np.where(ints(streams, "sm_count") > 0, ints(streams, key), NONE) for key in ("process", "context")
    )
    return distinct_rows(ints(streams, "device"), *owner)[0][ints(trace.work, "stream")]


def device_limit(trace: Trace, name: str) -> Floats:
    """For each operation, that fact of its device."""
    values = [getattr(device, name) or np.nan for device in trace.facts.devices]
    return np.array(values, dtype=float)[device_of_work(trace)]


def _positive(trace: Trace, column: str) -> Floats:
    values = ints(trace.work, column)
    return np.where(values > 0, values, np.nan)


def _volume(trace: Trace, prefix: str) -> Floats:
    x, y, z = (_positive(trace, f"{prefix}_{axis}") for axis in "xyz")
    return x * np.fmax(y, 1) * np.fmax(z, 1)


def _resident_blocks(trace: Trace, threads: Floats) -> Floats:
    threads = np.ceil(threads / _WARP) * _WARP
    most = np.fmin(device_limit(trace, "blocks_per_sm"), device_limit(trace, "threads_per_sm") / threads)
    most = np.fmin(most, device_limit(trace, "registers_per_sm") / (_positive(trace, "registers") * threads))
    most = np.fmin(most, device_limit(trace, "shared_bytes_per_sm") / _positive(trace, "shared_bytes"))
    return np.asarray(np.maximum(np.floor(np.nan_to_num(most, nan=np.inf)), 1))


def unshared_times(spans: Intervals, demand: Floats, *until: Ints) -> list[Floats]:
    """The time from each start to each of `until`, scaled down wherever the demands together pass 1."""
    moments = np.concatenate(spans)
    if not len(moments):
        return [np.zeros(0) for _ in until]
    order = np.argsort(moments, kind="stable")
    load = np.cumsum(np.concatenate([demand, -demand])[order])
    clock = np.append(0, np.cumsum(np.diff(moments[order]) / np.maximum(load[:-1], 1)))
    begun, *reached = (np.interp(at, moments[order], clock) for at in (spans.start, *until))
    return [progress - begun for progress in reached]
