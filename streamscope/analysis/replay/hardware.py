"""What each operation asks of the SMs or a copy engine, told from its geometry and from the recording."""

from enum import Enum

import numpy as np

from streamscope.analysis.job.collectives import is_collective
from streamscope.analysis.occupancy import Occupancy, device_limit, sm_pools, unshared_times
from streamscope.analysis.replay.schedule import Load
from streamscope.trace.arrays import computes, device_of_work, ints, times
from streamscope.trace.linking import stable_order
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Floats, Ints

UNLIMITED = 0  # the unit of work that competes with nothing
_SMS, _UPLOADS, _DOWNLOADS, _MEMORY = _UNITS = range(4)
_BANDWIDTH_BOUND_BYTES = 1 << 20
_DEMAND_STEPS = 1 << 16  # demands are multiples of its inverse, so that their sums are exact
_PCIE_4, _PCIE_5 = 32, 64  # bytes per nanosecond over 16 lanes
_PAYLOAD_SHARE = 0.8  # of a link; the rest is packet headers
_FIRST_WITH_PCIE_5 = 9  # compute capability
_COPY_SET_UP_NS = 2_000
_THREADS_OF_A_BUSY_SM = 570  # of 2,048 that fit on it: the median of benchmarks/sm_fill.cu on an H100


class Estimate(Enum):
    LOW = "low"
    LIKELY = "predicted"
    HIGH = "high"


class Hardware:
    """`ready` is when the last dependency of each operation was met in the recording."""

    def __init__(self, trace: Trace, ready: Ints) -> None:
        work = trace.work
        self._times = times(work)
        self._on_sms, self._occupancy = computes(trace), Occupancy(trace)
        self.unit = _units(trace).astype(np.int32)
        self._may_fill = self._on_sms & ~is_collective(trace)  # a collective is built to leave most SMs free
        self._demand = self._occupancy.demand(_THREADS_OF_A_BUSY_SM)
        self.unknown_shapes = int(np.count_nonzero(self._may_fill & np.isnan(self._demand)))

        by_start = np.argsort(self._times.start, kind="stable")
        order = by_start[stable_order(self.unit[by_start].astype(np.int64))]
        self.queues = np.split(order, np.flatnonzero(np.diff(self.unit[order])) + 1) if len(order) else []
        self._opens = self._planned_openings()
        self.held_until = np.full(len(work), NONE)
        for rows in self.queues:
            self._observe_gates(rows, ready[rows])

    def _planned_openings(self) -> Ints:
        """A copy keeps its engine. A grid that fills every slot keeps others out until its last wave."""
        start, end = self._times
        waves = np.where(self._on_sms & (self._occupancy.waves >= 1), self._occupancy.waves, 0)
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

    def load(self, estimate: Estimate) -> Load:
        """Takes the recorded sharing out of each duration, under the demands that the replay will use."""
        demand = np.round(self._demands(estimate) * _DEMAND_STEPS) / _DEMAND_STEPS
        amount, hold = np.zeros((2, len(demand)))
        for rows in self.queues:
            spans = self._times.at(rows)
            amount[rows], hold[rows] = unshared_times(spans, demand[rows], spans.end, self._opens[rows])
        delay = np.where(self.held_until == NONE, 0.0, self._times.start - self.held_until)
        return Load(self.unit, amount, demand, hold, delay)

    def _demands(self, estimate: Estimate) -> Floats:
        if estimate is Estimate.LOW:  # kernels wait for memory, and overlap as far as they fit
            kernels = np.nan_to_num(self._occupancy.waves, nan=0)
        elif estimate is Estimate.HIGH:  # each block takes an SM
            kernels = np.nan_to_num(self._occupancy.blocks_per_sm, nan=1)
        else:
            kernels = np.where(np.isnan(self._demand), self._may_fill, self._demand)
        return np.where(self._on_sms, np.minimum(kernels, 1), self.unit != UNLIMITED)


def _units(trace: Trace) -> Ints:
    work = trace.work
    upload, download = ((work["direction"] == way).to_numpy() for way in ("HtoD", "DtoH"))
    kind = np.select(
        [computes(trace), upload | download & (device_limit(trace, "copy_engines") == 1), download],
        [_SMS, _UPLOADS, _DOWNLOADS],
        _MEMORY,
    )
    slight = (kind == _MEMORY) & (ints(work, "bytes") < _BANDWIDTH_BOUND_BYTES)
    # A migration overlaps the kernels that fault, and a host function needs no part of the GPU.
    slight |= work["kind"].isin(["migration", "host_function"]).to_numpy()
    owner = np.where(kind == _SMS, sm_pools(trace), device_of_work(trace))
    return np.where(slight, UNLIMITED, 1 + len(_UNITS) * owner + kind)


def pinned_times(trace: Trace, estimate: Estimate) -> Floats:
    """How long each copy to or from the host would take from pinned memory; NaN for all other work.

    The rate is that of the trace's own large pinned copies, or else that of the device's link.
    """
    work, (start, end) = trace.work, times(trace.work)
    size = ints(work, "bytes")
    majors = ((device.compute_capability or "").partition(".")[0] for device in trace.facts.devices)
    links = [
        _PCIE_5 if major.isdecimal() and int(major) >= _FIRST_WITH_PCIE_5 else _PCIE_4 for major in majors
    ]
    link = np.array(links)[device_of_work(trace)]
    rate = np.full(len(work), np.nan)
    large = (work["host_memory"] == "pinned").to_numpy() & (size >= _BANDWIDTH_BOUND_BYTES) & (end > start)
    for way in ("HtoD", "DtoH"):
        copies = (work["direction"] == way).to_numpy() & (size > 0)
        if len(seen := np.flatnonzero(copies & large)):
            rate[copies] = np.median(size[seen] / (end - start)[seen])
        else:
            rate[copies] = _PCIE_5 if estimate is Estimate.LOW else _PAYLOAD_SHARE * link[copies]
    return np.asarray(_COPY_SET_UP_NS + size / rate)
