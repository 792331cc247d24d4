"""What NVML can tell about one GPU at one moment."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import pynvml

from streamscope.trace.facts import Device

_UNSUPPORTED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)
_THROTTLE_BITS = {
    "throttle_power": 0x04 | 0x200,  # the power cap, the board's limit
    "throttle_thermal": 0x20 | 0x40,
    "throttle_hardware": 0x08 | 0x80 | 0x400,  # slowdown, power brake, reliability
}
_LAST_GPU_WITH_INSTANT_POWER_USAGE = (8, 0)  # later ones average it over a second
_SHORTEST_UTILISATION_PERIOD_NS = 10**9 // 6
_ENGINES = ("sm", "mem", "enc", "dec")
_MIG_PREFIX = "MIG-"
_GPM_METRICS = {
    "sm_active": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "sm_occupancy": pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
}
_GPM_SHORTEST_INTERVAL_S = 0.1
_MIB = 1 << 20
_Answer = TypeVar("_Answer")


class Reading(NamedTuple):
    name: str
    value: float
    pid: int | None = None
    age_ns: int = 0


def compute_capabilities() -> list[tuple[int, int]]:
    return _of_each_gpu(pynvml.nvmlDeviceGetCudaComputeCapability)


def roomiest_gpus(least_bytes: int) -> list[str]:
    """The UUIDs, as hex digits, of those with so much free memory, the one with the most first."""
    found = _of_each_gpu(
        lambda gpu: (pynvml.nvmlDeviceGetMemoryInfo(gpu).free, pynvml.nvmlDeviceGetUUID(gpu))
    )
    return ["".join(uuid.split("-")[1:]) for free, uuid in sorted(found, reverse=True) if free >= least_bytes]


def _of_each_gpu(query: Callable[[Any], _Answer]) -> list[_Answer]:
    """Of the machine's GPUs, or none if NVML cannot tell."""
    try:
        pynvml.nvmlInit()
        try:
            return [
                query(pynvml.nvmlDeviceGetHandleByIndex(index))
                for index in range(pynvml.nvmlDeviceGetCount())
            ]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def cards(devices: Iterable[Device]) -> list[Device]:
    """Without the MIG instances."""
    return [device for device in devices if not (device.uuid or "").startswith(_MIG_PREFIX)]


class Gpu:
    """A query that the GPU does not support is asked once. One that fails is listed in `failures`."""

    def __init__(self, index: int) -> None:
        self._handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self.device = Device(
            index=index,
            name=pynvml.nvmlDeviceGetName(self._handle),
            uuid=pynvml.nvmlDeviceGetUUID(self._handle),
        )
        self.failures: dict[str, str] = {}
        self._processes_since_us = time.time_ns() // 1000
        self._opened_at = self._processes_read_at = time.monotonic_ns()
        self._process_period_ns = 10**9  # the shortest wait yet between two answers
        self._pids_once_active: set[int] = set()
        self._gpm_samples: list[Any] = []
        self._gpm_sampled_at: float | None = None
        self._queries: list[Callable[[], Iterator[Reading]]] = [
            self._utilisation,
            self._encoder,
            self._decoder,
            self._memory,
            self._power,
            self._clocks,
            self._temperature,
            self._throttling,
            self._sm_activity,
            self._process_memory,
            self._process_utilisation,
            self._encoder_sessions,
        ]

    def read(self) -> list[Reading]:
        readings: list[Reading] = []
        for query in list(self._queries):
            try:
                readings += query()
            except pynvml.NVMLError as error:
                if error.value in _UNSUPPORTED:
                    self._queries.remove(query)
                elif error.value != pynvml.NVML_ERROR_NOT_FOUND:  # which means no new samples
                    self.failures[query.__name__.replace("_", " ").strip()] = str(error)
        # An average that reaches back to before the run tells of something else.
        too_early = time.monotonic_ns() - self._opened_at < _SHORTEST_UTILISATION_PERIOD_NS
        if too_early:
            return [reading for reading in readings if reading.name not in _ENGINES]
        return readings + self._idle_processes(readings)

    def mig_instances(self) -> list[Device]:
        """Each carries the index of this card, whose counters are the only ones."""
        found = []
        with suppress(pynvml.NVMLError):
            for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(self._handle)):
                with suppress(pynvml.NVMLError):  # an empty slot
                    handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(self._handle, slot)
                    found.append(Device(index=self.device.index, uuid=pynvml.nvmlDeviceGetUUID(handle)))
        return found

    def close(self) -> None:
        for sample in self._gpm_samples:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlGpmSampleFree(sample)

    def _idle_processes(self, readings: list[Reading]) -> list[Reading]:
        """NVML leaves out idle processes, so these get zeros, at the pace at which busy ones get samples.

        Only pids that it has reported count, since in a container its two lists may number them differently.
        """
        engines = [reading for reading in readings if reading.name in _ENGINES]
        active = {reading.pid for reading in engines if reading.pid}
        gpu_is_idle = engines and not any(reading.value for reading in engines)
        now = time.monotonic_ns()
        waited = now - self._processes_read_at
        if active:
            if self._pids_once_active:
                self._process_period_ns = min(self._process_period_ns, waited)
            self._pids_once_active |= active
        elif not gpu_is_idle or waited < max(self._process_period_ns, _SHORTEST_UTILISATION_PERIOD_NS):
            return []
        self._processes_read_at = now
        idle = ({reading.pid for reading in readings} & self._pids_once_active) - active
        return [Reading(name, 0, pid) for pid in idle for name in {reading.name for reading in engines}]

    def _utilisation(self) -> Iterator[Reading]:
        rates = pynvml.nvmlDeviceGetUtilizationRates(self._handle)
        yield Reading("sm", rates.gpu)
        yield Reading("mem", rates.memory)

    def _encoder(self) -> Iterator[Reading]:
        yield Reading("enc", pynvml.nvmlDeviceGetEncoderUtilization(self._handle)[0])

    def _decoder(self) -> Iterator[Reading]:
        yield Reading("dec", pynvml.nvmlDeviceGetDecoderUtilization(self._handle)[0])

    def _memory(self) -> Iterator[Reading]:
        memory = pynvml.nvmlDeviceGetMemoryInfo(self._handle, version=pynvml.nvmlMemory_v2)
        yield Reading("memory_used", memory.used / _MIB)

    def _power(self) -> Iterator[Reading]:
        (field,) = pynvml.nvmlDeviceGetFieldValues(self._handle, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        if field.nvmlReturn == pynvml.NVML_SUCCESS:
            yield Reading("power", field.value.uiVal / 1000)
        elif pynvml.nvmlDeviceGetCudaComputeCapability(self._handle) <= _LAST_GPU_WITH_INSTANT_POWER_USAGE:
            yield Reading("power", pynvml.nvmlDeviceGetPowerUsage(self._handle) / 1000)
        else:
            raise pynvml.NVMLError(field.nvmlReturn)

    def _clocks(self) -> Iterator[Reading]:
        yield Reading("sm_clock", pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM))
        yield Reading("mem_clock", pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_MEM))

    def _temperature(self) -> Iterator[Reading]:
        try:
            degrees = pynvml.nvmlDeviceGetTemperatureV(self._handle, pynvml.NVML_TEMPERATURE_GPU)
        except (AttributeError, pynvml.NVMLError):  # drivers and bindings before 570 have only the older call
            degrees = pynvml.nvmlDeviceGetTemperature(self._handle, pynvml.NVML_TEMPERATURE_GPU)
        yield Reading("temperature", degrees)

    def _throttling(self) -> Iterator[Reading]:
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        for name, bits in _THROTTLE_BITS.items():
            yield Reading(name, 100 if reasons & bits else 0)

    def _sm_activity(self) -> Iterator[Reading]:
        if not self._gpm_samples:
            if not pynvml.nvmlGpmQueryDeviceSupport(self._handle).isSupportedDevice:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            self._gpm_samples = [pynvml.nvmlGpmSampleAlloc(), pynvml.nvmlGpmSampleAlloc()]
        previous_at = self._gpm_sampled_at
        if previous_at is not None and time.monotonic() - previous_at <= _GPM_SHORTEST_INTERVAL_S:
            return
        pynvml.nvmlGpmSampleGet(self._handle, self._gpm_samples[0])
        self._gpm_samples.reverse()
        self._gpm_sampled_at = time.monotonic()
        if previous_at is not None:
            yield from _gpm_readings(*self._gpm_samples)

    def _process_memory(self) -> Iterator[Reading]:
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle):
            used = process.usedGpuMemory
            yield Reading("memory_used", float("nan") if used is None else used / _MIB, process.pid)

    def _process_utilisation(self) -> Iterator[Reading]:
        for sample in pynvml.nvmlDeviceGetProcessUtilization(self._handle, self._processes_since_us):
            if not sample.pid:  # some drivers pad the list
                continue
            self._processes_since_us = max(self._processes_since_us, sample.timeStamp)
            age_ns = max(time.time_ns() - sample.timeStamp * 1000, 0)
            engines = {
                "sm": sample.smUtil,
                "mem": sample.memUtil,
                "enc": sample.encUtil,
                "dec": sample.decUtil,
            }
            yield from (Reading(name, use, sample.pid, age_ns) for name, use in engines.items() if use <= 100)

    def _encoder_sessions(self) -> Iterator[Reading]:
        sessions = pynvml.nvmlDeviceGetEncoderSessions(self._handle)
        for pid in {session.pid for session in sessions}:
            rates = [session.averageFps for session in sessions if session.pid == pid]
            yield Reading("enc_sessions", len(rates), pid)
            yield Reading("enc_fps", sum(rates), pid)


def _gpm_readings(earlier: Any, later: Any) -> Iterator[Reading]:
    request = pynvml.c_nvmlGpmMetricsGet_t()
    request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
    request.numMetrics = len(_GPM_METRICS)
    request.sample1, request.sample2 = earlier, later
    for position, metric in enumerate(_GPM_METRICS.values()):
        request.metrics[position].metricId = metric
    pynvml.nvmlGpmMetricsGet(request)
    for name, answer in zip(_GPM_METRICS, request.metrics, strict=False):
        if answer.nvmlReturn == pynvml.NVML_SUCCESS:
            yield Reading(name, answer.value)
