"""What each operation asks of the SMs or a copy engine, told from its geometry and from the recording."""

from enum import Enum

import numpy as np

from streamscope.analysis.columns import ints, times
from streamscope.analysis.replay.program import stable_order
from streamscope.analysis.replay.schedule import Floats, Load
from streamscope.trace.intervals import Intervals
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints

UNLIMITED = 0  # the unit of work that competes with nothing
_SMS, _UPLOADS, _DOWNLOADS, _MEMORY = _UNITS = range(4)
_WARP = 32
_SATURATING_THREADS = 512  # four warps for each of an SM's four schedulers hide arithmetic latency
_BANDWIDTH_BOUND_BYTES = 1 << 20
_DEMAND_STEPS = 1 << 16  # demands are multiples of its inverse, so that their sums are exact
_PCIE_4, _PCIE_5 = 32, 64  # bytes per nanosecond over 16 lanes
_PAYLOAD_SHARE = 0.8  # of a link; the rest is packet headers
_FIRST_WITH_PCIE_5 = 9  # compute capability
_COPY_SET_UP_NS = 2_000


class Outlook(Enum):
    HOPEFUL = "low"
    LIKELY = "predicted"
    WARY = "high"


class Hardware:
    """`ready` is when the last dependency of each operation was met in the recording."""

    def __init__(self, trace: Trace, ready: Ints) -> None:
        work = trace.work
        self._times = times(work)
        self._device = ints(trace.streams, "device")[ints(work, "stream")]
        self._trace = trace
        self._on_sms = work["kind"].isin(["kernel", "graph"]).to_numpy()
        self.unit = self._units().astype(np.int32)
        self._blocks, self._threads = (self._volume(prefix) for prefix in ("grid", "block"))
        self._per_sm = self._blocks / self._limit("sm_count")
        self._waves = self._per_sm / self._resident_blocks()
        self.unknown_shapes = int(np.count_nonzero(self._on_sms & np.isnan(self._per_sm * self._threads)))

        by_start = np.argsort(self._times.start, kind="stable")
        order = by_start[stable_order(self.unit[by_start].astype(np.int64))]
        self.queues = np.split(order, np.flatnonzero(np.diff(self.unit[order])) + 1) if len(order) else []
        self._opens = self._planned_openings()
        self.held_until = np.full(len(work), NONE)
        for rows in self.queues:
            self._observe_gates(rows, ready[rows])

    def _limit(self, name: str) -> Floats:
        values = [getattr(device, name) or np.nan for device in self._trace.facts.devices]
        return np.array(values, dtype=float)[self._device]

    def _positive(self, column: str) -> Floats:
        values = self._trace.work[column].to_numpy(float)
        return np.where(values > 0, values, np.nan)

    def _volume(self, prefix: str) -> Floats:
        x, y, z = (self._positive(f"{prefix}_{axis}") for axis in "xyz")
        return x * np.fmax(y, 1) * np.fmax(z, 1)

    def _units(self) -> Ints:
        work = self._trace.work
        upload, download = ((work["direction"] == way).to_numpy() for way in ("HtoD", "DtoH"))
        kind = np.select(
            [self._on_sms, upload | download & (self._limit("copy_engines") == 1), download],
            [_SMS, _UPLOADS, _DOWNLOADS],
            _MEMORY,
        )
        slight = (kind == _MEMORY) & (ints(work, "bytes") < _BANDWIDTH_BOUND_BYTES)
        return np.where(slight, UNLIMITED, 1 + len(_UNITS) * self._device + kind)

    def _resident_blocks(self) -> Floats:
        threads = np.ceil(self._threads / _WARP) * _WARP
        limits = (
            self._limit("blocks_per_sm"),
            self._limit("threads_per_sm") / threads,
            self._limit("registers_per_sm") / (self._positive("registers") * threads),
            self._limit("shared_bytes_per_sm") / self._positive("shared_bytes"),
        )
        return np.asarray(np.maximum(np.floor(np.fmin.reduce(limits)), 1))

    def _planned_openings(self) -> Ints:
        """A copy keeps its engine. A grid that fills every slot keeps others out until its last wave."""
        start, end = self._times
        waves = np.where(self._on_sms & (self._waves >= 1), self._waves, 0)
        share = np.floor(waves) / np.maximum(np.ceil(waves), 1)
        on_engine = (self.unit != UNLIMITED) & np.isin((self.unit - 1) % len(_UNITS), (_UPLOADS, _DOWNLOADS))
        return np.asarray(start + ((end - start) * np.where(on_engine, 1, share)).astype(np.int64))

    def _observe_gates(self, rows: Ints, ready: Ints) -> None:
        """Where the next operation got in sooner or later than planned, the recording is right."""
        (start, end), opens = self._times.at(rows), self._opens[rows]
        tested = np.flatnonzero(np.minimum(ready, start)[1:] < opens[:-1])
        tested = tested[opens[tested] > start[tested]]
        opens[tested] = np.minimum(start[tested + 1], end[tested])
        self._opens[rows] = opens
        closed = np.roll(np.maximum.accumulate(np.where(opens > start, opens, NONE)), 1)
        closed[0] = NONE
        self.held_until[rows] = np.where(ready < closed, closed, NONE)

    def load(self, outlook: Outlook) -> Load:
        """Takes the recorded sharing out of each duration, under the demands that the replay will use."""
        demand = np.round(self._demands(outlook) * _DEMAND_STEPS) / _DEMAND_STEPS
        amount, hold = np.zeros((2, len(demand)))
        for rows in self.queues:
            spans = self._times.at(rows)
            moments, progress = _progress(spans, demand[rows])
            begun, ended, opened = (np.interp(at, moments, progress) for at in (*spans, self._opens[rows]))
            amount[rows], hold[rows] = ended - begun, opened - begun
        delay = np.where(self.held_until == NONE, 0.0, self._times.start - self.held_until)
        return Load(self.unit, amount, demand, hold, delay)

    def _demands(self, outlook: Outlook) -> Floats:
        if outlook is Outlook.HOPEFUL:  # kernels wait for memory, and overlap as far as they fit
            kernels = np.nan_to_num(self._waves, nan=0)
        else:
            width = 1 if outlook is Outlook.WARY else np.minimum(self._threads / _SATURATING_THREADS, 1)
            kernels = np.nan_to_num(np.fmax(self._per_sm * width, self._waves), nan=1)
        return np.where(self._on_sms, np.minimum(kernels, 1), self.unit != UNLIMITED)


def pinned_times(trace: Trace, outlook: Outlook) -> Floats:
    """How long each copy to or from the host would take from pinned memory; NaN for all other work.

    The rate is that of the trace's own large pinned copies, or else that of the device's link.
    """
    work, (start, end) = trace.work, times(trace.work)
    size = ints(work, "bytes")
    majors = ((device.compute_capability or "").partition(".")[0] for device in trace.facts.devices)
    links = [
        _PCIE_5 if major.isdecimal() and int(major) >= _FIRST_WITH_PCIE_5 else _PCIE_4 for major in majors
    ]
    link = np.array(links)[ints(trace.streams, "device")[ints(work, "stream")]]
    rate = np.full(len(work), np.nan)
    large = (work["host_memory"] == "pinned").to_numpy() & (size >= _BANDWIDTH_BOUND_BYTES) & (end > start)
    for way in ("HtoD", "DtoH"):
        copies = (work["direction"] == way).to_numpy() & (size > 0)
        if len(seen := np.flatnonzero(copies & large)):
            rate[copies] = np.median(size[seen] / (end - start)[seen])
        else:
            rate[copies] = _PCIE_5 if outlook is Outlook.HOPEFUL else _PAYLOAD_SHARE * link[copies]
    return np.asarray(_COPY_SET_UP_NS + size / rate)


def _progress(spans: Intervals, demand: Floats) -> tuple[Floats, Floats]:
    moments = np.concatenate(spans)
    order = np.argsort(moments, kind="stable")
    load = np.cumsum(np.concatenate([demand, -demand])[order])
    steps = np.diff(moments[order]) / np.maximum(load[:-1], 1)
    return moments[order].astype(float), np.concatenate([[0], np.cumsum(steps)])
