"""Samples every GPU's counters on the collector's clock while a run lasts."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil
import pynvml

from streamscope.errors import Notice
from streamscope.recording.nvml import Gpu
from streamscope.trace.facts import Device

PERIOD_S = 0.1


class Sample(NamedTuple):
    time: int
    gpu: int
    pid: int | None
    name: str
    value: float  # NaN says only that the process was there


@dataclass
class CounterSamples:
    driver: str | None = None
    devices: list[Device] = field(default_factory=list)  # the cards, and their MIG instances
    rows: list[Sample] = field(default_factory=list)
    own_processes: dict[int, str] = field(default_factory=dict)  # pid to name, for us and our descendants
    warnings: list[Notice] = field(default_factory=list)


class Sampler:
    """`after_round` is called on its thread, and may remove rows."""

    def __init__(self, after_round: Callable[[CounterSamples], None] = lambda _: None) -> None:
        self._after_round = after_round
        self._samples = CounterSamples()
        self._gpus: list[Gpu] = []
        self._pids_seen: set[int] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._sample_until_stopped, name="streamscope", daemon=True)

    def __enter__(self) -> CounterSamples:
        try:
            pynvml.nvmlInit()
            self._samples.driver = pynvml.nvmlSystemGetDriverVersion()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            self._samples.warnings.append(Notice(f"there are no GPU counters: NVML did not start ({error})"))
            return self._samples
        for index in range(count):
            try:
                self._gpus.append(Gpu(index))
            except pynvml.NVMLError as error:
                self._samples.warnings.append(
                    Notice(f"gpu{index} has no counters: NVML cannot open it ({error})")
                )
        self._samples.devices = [
            device for gpu in self._gpus for device in (gpu.device, *gpu.mig_instances())
        ]
        self._thread.start()
        return self._samples

    def __exit__(self, *error: object) -> None:
        if not self._thread.ident:
            return
        self._stopping.set()
        self._thread.join()
        for gpu in self._gpus:
            gpu.close()
            if gpu.failures:
                failed = ", ".join(f"{query} ({cause})" for query, cause in gpu.failures.items())
                self._samples.warnings.append(
                    Notice(f"{gpu.device.label} lacks samples: NVML failed on {failed}")
                )
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def _sample_until_stopped(self) -> None:
        with suppress(OSError):  # by this name the collector knows that it launches nothing
            Path("/proc/thread-self/comm").write_bytes(b"[streamscope]")
        while not self._stopping.is_set():
            for gpu in self._gpus:
                readings = gpu.read()
                now = time.monotonic_ns()
                for name, value, pid, age_ns in readings:
                    self._samples.rows.append(Sample(now - age_ns, gpu.device.index, pid, name, value))
                    self._identify(pid)
            self._after_round(self._samples)
            self._stopping.wait(PERIOD_S)

    def _identify(self, pid: int | None) -> None:
        if pid is None or pid in self._pids_seen:
            return
        self._pids_seen.add(pid)
        with suppress(psutil.Error):  # it has ended, or its pid is of another namespace
            process: psutil.Process | None = psutil.Process(pid)
            while process and process.pid != os.getpid():
                process = process.parent()
            if process:
                self._samples.own_processes[pid] = psutil.Process(pid).name()
