"""How the GPU's time was spent: by device, by stream and by kernel."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamscope.analysis.idle_causes import IDLE_CAUSES, idle_causes
from streamscope.analysis.occupancy import Occupancy, sm_pools, unshared_times
from streamscope.analysis.summary.processes import process_keys
from streamscope.trace.arrays import codes, computes, ints, is_text, labels, times
from streamscope.trace.intervals import Flags, Intervals, covered_twice, sum_by_group, union, union_by_group
from streamscope.trace.model import Trace
from streamscope.trace.quick_pandas import frame, names_index
from streamscope.trace.tables import NONE, Floats, Ints

_THREADS_OF_A_FULL_SM = 512


@dataclass(frozen=True, eq=False)
class GpuTime:
    span_ns: int
    busy_ns: int
    overlap_ns: int
    idle_ns: int
    devices: pd.DataFrame
    streams: pd.DataFrame


def gpu_time(trace: Trace, window: Intervals | None) -> GpuTime:
    """Idle time and percentages refer to the GPU span, less its gaps outside `window` if there is one."""
    stream, busy = union_by_group(ints(trace.work, "stream"), times(trace.work))
    first, last = (int(busy.start.min()), int(busy.end.max())) if len(stream) else (0, 0)
    observed = Intervals(np.array([first]), np.array([last]))
    if window is not None:
        both = (np.concatenate(pair).clip(first, last) for pair in zip(busy, window, strict=True))
        observed = union(Intervals(*both))
    held_by, on_gpu = stream, busy
    if is_text(trace.work, "kind", "host_function").any():
        held_by, on_gpu = union_by_group(ints(trace.work, "stream"), times_on_gpu(trace))
    devices = _device_table(trace, held_by, on_gpu, observed)
    return GpuTime(
        span_ns=last - first,
        **{name: int(ints(devices, name).sum()) for name in ("busy_ns", "overlap_ns", "idle_ns")},
        devices=devices,
        streams=_stream_table(trace, stream, busy, observed.length),
    )


def _device_table(trace: Trace, stream: Ints, busy: Intervals, observed: Intervals) -> pd.DataFrame:
    """A row per device in use. They all share one span, so a device that starts late is idle until then."""
    rows, device = {}, ints(trace.streams, "device")[stream]
    for number in np.flatnonzero(np.bincount(device)).tolist():
        of_streams = busy.at(device == number)
        covered, streams = union(of_streams), np.count_nonzero(np.bincount(stream[device == number]))
        causes = idle_causes(trace, number, covered, observed)
        figures = (streams, observed.length, covered.length, covered_twice(of_streams), sum(causes))
        rows[trace.facts.devices[number].label] = (*figures, *causes)
    names = ["streams", "span_ns", "busy_ns", "overlap_ns", "idle_ns", *(f"idle_{c}_ns" for c in IDLE_CAUSES)]
    columns = np.array(list(rows.values()), dtype=np.int64).reshape(-1, len(names)).T
    return frame(dict(zip(names, columns, strict=True)), names_index(list(rows), "device"))


def times_on_gpu(trace: Trace) -> Intervals:
    """For each operation. A host function holds its stream, but takes none of the GPU's time."""
    start, end = times(trace.work)
    return Intervals(start, np.where(is_text(trace.work, "kind", "host_function"), start, end))


def _stream_table(trace: Trace, stream: Ints, busy: Intervals, observed_ns: int) -> pd.DataFrame:
    streams, used = trace.streams, streams_by_first_use(trace, np.ones(len(trace.work), dtype=bool))
    busy_ns = sum_by_group(stream, busy.end - busy.start, len(streams))[used]
    percent = 100 / observed_ns if observed_ns else np.nan
    pids = np.array([process.pid for process in trace.facts.processes], dtype=np.int64)
    columns = {
        "pid": pids[ints(streams, "process")[used]],
        "id": ints(streams, "number")[used],
        "operations": np.bincount(ints(trace.work, "stream"), minlength=len(streams))[used],
        "busy_ns": busy_ns,
        "busy_percent": busy_ns * percent,
        "sm_percent": np.minimum(_sm_time(trace)[used], busy_ns) * percent,
    }
    return frame(columns, names_index(stream_names(trace, used), "stream"))


def streams_by_first_use(trace: Trace, work: Flags) -> Ints:
    """Launch order is the program's own; the order in which streams begin to run can be a race."""
    stream, call = ints(trace.work, "stream"), ints(trace.work, "call")
    never, linked = np.iinfo(np.int64).max, work & (call != NONE)
    first_start, first_launch = np.full((2, len(trace.streams)), never)
    np.minimum.at(first_start, stream[work], ints(trace.work, "start")[work])
    np.minimum.at(first_launch, stream[linked], ints(trace.calls, "start")[call[linked]])
    order = np.lexsort(
        (first_start, first_launch, ints(trace.streams, "device"), ints(trace.streams, "process"))
    )
    return np.asarray(order[first_start[order] != never])


def stream_names(trace: Trace, used: Ints) -> list[str]:
    """Streams are numbered by first use, since their ids move from build to build."""
    processes, devices = (ints(trace.streams, name)[used].tolist() for name in ("process", "device"))
    keys, several = process_keys(trace), len(set(processes)) > 1
    names, seen = [], Counter[str]()
    for process, device, legacy in zip(
        processes, devices, is_text(trace.streams, "kind", "legacy")[used], strict=True
    ):
        owner = (f"{keys[process]}." if several else "") + trace.facts.devices[device].label
        stem = f"{owner}.{'default' if legacy else 'stream'}"
        seen[stem] += 1
        names.append(stem if legacy and seen[stem] == 1 else f"{stem}{seen[stem]}")
    return names


def _sm_time(trace: Trace) -> Floats:
    """For each stream, its kernels' time weighted by the share of the SMs they held. NaN if unknown."""
    pool, kernels, occupancy = sm_pools(trace), computes(trace), Occupancy(trace)
    demand, held = occupancy.demand(_THREADS_OF_A_FULL_SM), np.zeros(len(pool))
    for number in np.flatnonzero(np.bincount(pool)):
        rows = np.flatnonzero(kernels & (pool == number))
        spans = times(trace.work).at(rows)
        (unshared,) = unshared_times(spans, np.nan_to_num(demand[rows]), spans.end)
        held[rows] = demand[rows] * occupancy.usable_share[rows] * unshared
    return np.bincount(ints(trace.work, "stream"), held, len(trace.streams)).astype(np.float64)


def kernel_table(trace: Trace) -> pd.DataFrame:
    """A row per kernel name, with its summed time."""
    kernels, names = is_text(trace.work, "kind", "kernel"), labels(trace.work, "name")
    name, (start, end) = codes(trace.work, "name")[kernels], times(trace.work).at(kernels)
    count, time_ns = np.bincount(name, minlength=len(names)), sum_by_group(name, end - start, len(names))
    ran = np.flatnonzero(count)
    return frame(
        {"count": count[ran], "time_ns": time_ns[ran]}, names_index([names[n] for n in ran], "kernel")
    )
