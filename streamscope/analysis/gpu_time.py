"""How the GPU's time was spent: by device, by stream and by kernel."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from streamscope.analysis.columns import codes, ints, labels, times
from streamscope.analysis.processes import process_keys
from streamscope.trace.intervals import Intervals, covered_twice, sum_by_group, union, union_by_group
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints

Floats = npt.NDArray[np.float64]

# Measured on an H100: this many threads keep an SM busy, though four times as many fit on it.
_THREADS_THAT_FILL_AN_SM = 512


@dataclass(frozen=True, eq=False)
class GpuTime:
    span_ns: int
    busy_ns: int
    overlap_ns: int
    idle_ns: int
    streams: pd.DataFrame


def gpu_time(trace: Trace, window: Intervals | None) -> GpuTime:
    """Idle time and percentages refer to the GPU span, less its gaps outside `window` if there is one."""
    stream, busy = union_by_group(ints(trace.work, "stream"), times(trace.work))
    first, last = (int(busy.start.min()), int(busy.end.max())) if len(stream) else (0, 0)
    observed = last - first
    if window is not None:
        both = (np.concatenate(pair).clip(first, last) for pair in zip(busy, window, strict=True))
        observed = union(Intervals(*both)).length
    device = ints(trace.streams, "device")[stream]
    devices = [busy.at(device == number) for number in np.flatnonzero(np.bincount(device))]
    busy_ns = sum(union(on_device).length for on_device in devices)
    return GpuTime(
        span_ns=last - first,
        busy_ns=busy_ns,
        overlap_ns=sum(map(covered_twice, devices)),
        idle_ns=observed * len(devices) - busy_ns,
        streams=_stream_table(trace, stream, busy, observed),
    )


def _stream_table(trace: Trace, stream: Ints, busy: Intervals, observed_ns: int) -> pd.DataFrame:
    streams, firsts = trace.streams, np.flatnonzero(np.diff(stream, prepend=NONE))
    used = stream[firsts]
    # Launch order is the program's own; the order in which streams begin to run can be a race.
    first_launch = np.full(len(streams), np.iinfo(np.int64).max)
    call = ints(trace.work, "call")
    launched = ints(trace.calls, "start")[call[call != NONE]]
    np.minimum.at(first_launch, ints(trace.work, "stream")[call != NONE], launched)
    process, device = ints(streams, "process"), ints(streams, "device")
    used = used[np.lexsort((busy.start[firsts], first_launch[used], device[used], process[used]))]
    busy_ns = sum_by_group(stream, busy.end - busy.start, len(streams))[used]
    percent = 100 / observed_ns if observed_ns else np.nan
    return pd.DataFrame(
        {
            "pid": np.array([trace.facts.processes[row].pid for row in process[used]], dtype=np.int64),
            "id": ints(streams, "number")[used],
            "operations": np.bincount(trace.work["stream"], minlength=len(streams))[used],
            "busy_ns": busy_ns,
            "busy_percent": busy_ns * percent,
            "sm_percent": np.minimum(_sm_time(trace)[used], busy_ns) * percent,
        },
        index=pd.Index(stream_names(trace, used), dtype=object, name="stream"),
    )


def stream_names(trace: Trace, used: Ints) -> list[str]:
    """Streams are numbered by first use, since their ids move from build to build."""
    rows, keys = trace.streams.iloc[used], process_keys(trace)
    several = rows["process"].nunique() > 1
    names, seen = [], Counter[str]()
    for process, device, kind in zip(rows["process"], rows["device"], rows["kind"], strict=True):
        owner = (f"{keys[process]}." if several else "") + trace.facts.devices[device].label
        stem = f"{owner}.{'default' if kind == 'legacy' else 'stream'}"
        seen[stem] += 1
        names.append(stem if kind == "legacy" and seen[stem] == 1 else f"{stem}{seen[stem]}")
    return names


def _sm_time(trace: Trace) -> Floats:
    """For each stream, its kernels' time weighted by the share of the SMs they held. NaN if unknown."""
    stream, lasting = ints(trace.work, "stream"), times(trace.work)
    device = ints(trace.streams, "device")[stream]
    computes = trace.work["kind"].isin(["kernel", "graph"]).to_numpy()
    held = np.zeros(len(stream))
    for number in np.flatnonzero(np.bincount(device)):
        rows = np.flatnonzero(computes & (device == number))
        demand = _sm_demand(trace, rows, int(number))
        held[rows] = demand * _unshared_time(lasting.at(rows), np.nan_to_num(demand))
    return np.bincount(stream, held, len(trace.streams)).astype(np.float64)


def _sm_demand(trace: Trace, rows: Ints, device_number: int) -> Floats:
    device = trace.facts.devices[device_number]

    def known(column: str) -> Floats:
        values = trace.work[column].to_numpy()[rows]
        return np.where(values > 0, values, np.nan)

    blocks = known("grid_x") * known("grid_y") * known("grid_z")
    threads = known("block_x") * known("block_y") * known("block_z")
    fitting = np.fmin(
        np.floor((device.registers_per_sm or np.nan) / (known("registers") * threads)),
        np.floor((device.shared_bytes_per_sm or np.nan) / known("shared_bytes")),
    )
    filling = np.minimum(_THREADS_THAT_FILL_AN_SM / threads, np.fmin(fitting, device.blocks_per_sm or np.inf))
    demand: Floats = np.minimum(1, blocks / ((device.sm_count or np.nan) * np.maximum(1, filling)))
    return demand


def _unshared_time(lasting: Intervals, demand: Floats) -> Floats:
    """Each duration, scaled down wherever the kernels running together ask for more than all SMs."""
    moments = np.concatenate(lasting)
    order = np.argsort(moments, kind="stable")
    asked = np.cumsum(np.concatenate([demand, -demand])[order])
    clock = np.zeros(len(moments))
    clock[order[1:]] = np.cumsum(np.diff(moments[order]) / np.maximum(1, asked[:-1]))
    return clock[len(demand) :] - clock[: len(demand)]


def kernel_table(trace: Trace) -> pd.DataFrame:
    """A row per kernel name, with its summed time."""
    kernels, names = (trace.work["kind"] == "kernel").to_numpy(), labels(trace.work, "name")
    name, (start, end) = codes(trace.work, "name")[kernels], times(trace.work).at(kernels)
    table = pd.DataFrame(
        {
            "count": np.bincount(name, minlength=len(names)),
            "time_ns": sum_by_group(name, end - start, len(names)),
        },
        index=pd.Index(names, dtype=object, name="kernel"),
    )
    return table[table["count"] > 0]
