"""What NVML can tell about one GPU at one moment."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from streamscope.trace.facts import Device

_UNSUPPORTED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)
_THROTTLE_BITS = {"throttle_power": 0x04, "throttle_thermal": 0x20 | 0x40, "throttle_hardware": 0x08 | 0x80}
_GPM_METRICS = {
    "sm_active": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "sm_occupancy": pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
}
_GPM_SHORTEST_INTERVAL_S = 0.1
_MIB = 1 << 20


class Reading(NamedTuple):
    name: str
    value: float
    pid: int | None = None
    age_ns: int = 0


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
        return readings

    def close(self) -> None:
        for sample in self._gpm_samples:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlGpmSampleFree(sample)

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
        yield Reading("power", pynvml.nvmlDeviceGetPowerUsage(self._handle) / 1000)

    def _clocks(self) -> Iterator[Reading]:
        yield Reading("sm_clock", pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM))
        yield Reading("mem_clock", pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_MEM))

    def _temperature(self) -> Iterator[Reading]:
        yield Reading(
            "temperature", pynvml.nvmlDeviceGetTemperature(self._handle, pynvml.NVML_TEMPERATURE_GPU)
        )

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
