"""The sampler over a stand-in for NVML, for faults that a real GPU does not show on request."""

import os
import time
from types import SimpleNamespace

import pynvml
import pytest

from streamscope.recording import sampler
from streamscope.recording.sampler import Sampler


def failing(code):
    def query(*args, **options):
        raise pynvml.NVMLError(code)

    return query


@pytest.fixture
def nvml(monkeypatch):
    def answer(name, function):
        monkeypatch.setattr(pynvml, name, function)

    for name in dir(pynvml):
        if name.startswith(("nvmlDeviceGet", "nvmlGpm")):
            answer(name, failing(pynvml.NVML_ERROR_NOT_SUPPORTED))
    for name, value in {
        "nvmlInit": None,
        "nvmlSystemGetDriverVersion": "1.0",
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": None,
        "nvmlDeviceGetName": "Made-up GPU",
        "nvmlDeviceGetUUID": "GPU-0",
        "nvmlDeviceGetUtilizationRates": SimpleNamespace(gpu=40, memory=5),
    }.items():
        answer(name, lambda *args, value=value: value)
    monkeypatch.setattr(sampler, "PERIOD_S", 0.001)
    return answer


def sample(rows):
    with Sampler() as samples:
        while len(samples.rows) < rows:
            time.sleep(0.001)
    return samples


def test_an_unsupported_counter_is_absent_and_not_zero(nvml):
    samples = sample(4)
    assert {(row.name, row.value) for row in samples.rows} == {("sm", 40), ("mem", 5)}
    assert samples.warnings == []


def test_a_failure_in_mid_run_keeps_the_rest_and_warns(nvml):
    watts = [250_000]
    nvml(
        "nvmlDeviceGetPowerUsage",
        lambda _: watts.pop() if watts else failing(pynvml.NVML_ERROR_GPU_IS_LOST)(),
    )
    samples = sample(9)
    assert [row.value for row in samples.rows if row.name == "power"] == [250]
    assert samples.warnings == ["gpu0 lacks samples: NVML failed on power (GPU is lost)"]


def test_missing_nvml_is_a_warning(nvml):
    nvml("nvmlInit", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert "there are no GPU counters" in sample(0).warnings[0]


def test_only_our_own_processes_are_claimed(nvml):
    listed = [SimpleNamespace(pid=pid, usedGpuMemory=None) for pid in (os.getpid(), os.getppid(), 2**30)]
    nvml("nvmlDeviceGetComputeRunningProcesses", lambda _: listed)
    assert list(sample(5).own_processes) == [os.getpid()]


def test_encoder_sessions_add_up_per_process(nvml):
    sessions = [SimpleNamespace(pid=7, averageFps=fps) for fps in (30, 25)]
    nvml("nvmlDeviceGetEncoderSessions", lambda _: sessions)
    assert {(row.name, row.value) for row in sample(4).rows if row.pid} == {
        ("enc_sessions", 2),
        ("enc_fps", 55),
    }
