import pytest

from tests.commands import counts, record

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(60)]


def launched_kernels(trace):
    return int(((trace.work["kind"] == "kernel") & (trace.work["call"] >= 0)).sum())


def test_a_captured_range_has_its_own_kernels_only(build, tmp_path):
    trace = record(
        tmp_path, "--capture", "measured", "--detach", build("cases"), "thrust_sync", "before", 0, 2
    )
    assert trace.facts.complete, trace.facts.warnings
    assert launched_kernels(trace) == 480
    ranges = counts(trace.ranges["name"])
    assert (ranges["measured"], "warmup" in ranges) == (1, False)
    assert 0 < trace.facts.tracer_cost.launch_ns < 100_000
    assert not any("stays attached" in text for text in trace.facts.warnings)


def test_a_window_ends_whole_while_the_program_launches_on(build, tmp_path):
    bounds = ["--capture", "warmup", "--duration", 0.05]
    trace = record(tmp_path, *bounds, build("cases"), "launches", "before", 0, 5)
    assert trace.facts.complete, trace.facts.warnings
    assert 0 < launched_kernels(trace) == counts(trace.calls["name"])["cudaLaunchKernel"] < 200_000
