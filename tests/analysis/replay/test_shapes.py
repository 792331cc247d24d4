"""Made-up traces, in microseconds, of the ways in which programs wait."""

import pytest

import streamscope
from tests.builders import TraceBuilder

US = 1000
SYNC = "cudaStreamSynchronize"


def call(build, name, start, end, **more):
    return build.call(name, start * US, end * US, **more)


def kernel(build, at, start, end, stream=7, tid=1, blocks=4, name="k"):
    launch = call(build, "cudaLaunchKernel", at, at + 4, tid=tid, stream=stream)
    build.work(name, start * US, end * US, stream, call=launch, grid_x=blocks, block_x=256)


def predicted(build, **change):
    found = streamscope.whatif(build.recording(), **change)
    assert found.replayed_ns == pytest.approx(found.measured_ns, rel=0.001)
    assert found.low_ns <= found.predicted_ns <= found.high_ns
    return found.predicted_ns / US


def test_a_polling_loop_is_a_wait_that_follows_the_kernel():
    build = TraceBuilder()
    kernel(build, 0, 6, 1006)
    for at in range(10, 1010, 10):
        call(build, "cudaStreamQuery", at, at + 2, stream=7, status=600)
    call(build, "cudaStreamQuery", 1010, 1012, stream=7, status=0)
    kernel(build, 1014, 1020, 2020, stream=8, name="other")
    assert predicted(build, scale={"k": 0.5}) == pytest.approx(1514, abs=5)
    assert predicted(build, remove="cudaStreamQuery") == pytest.approx(1012, abs=10)


def test_a_grid_that_fills_every_slot_keeps_a_small_kernel_from_starting():
    build = TraceBuilder()
    kernel(build, 0, 6, 1006, blocks=8000)
    call(build, SYNC, 5, 1009, stream=7)
    kernel(build, 1010, 1016, 1516, stream=8)
    assert predicted(build, remove=SYNC) == pytest.approx(1500, abs=5)


@pytest.mark.parametrize(("name", "expected"), [("gemm", 2000), ("ncclKernel_AllReduce", 1005)])
def test_without_its_shape_a_kernel_fills_the_gpu_and_a_collective_does_not(name, expected):
    build = TraceBuilder()
    kernel(build, 0, 6, 1006, blocks=-1, name=name)
    call(build, SYNC, 5, 1009, stream=7)
    kernel(build, 1010, 1016, 2016, stream=8, blocks=-1)
    assert predicted(build, remove=SYNC) == pytest.approx(expected, abs=5)


@pytest.mark.parametrize(("second", "expected"), [("HtoD", 2000), ("DtoH", 1005)])
def test_copies_in_one_direction_share_an_engine(second, expected):
    build = TraceBuilder()
    for at, stream, direction in ((0, 7, "HtoD"), (1010, 8, second)):
        copy = call(build, "cudaMemcpyAsync", at, at + 4, stream=stream)
        build.work(
            "copy", (at + 6) * US, (at + 1006) * US, stream, kind="copy", call=copy, direction=direction
        )
        call(build, SYNC, at + 5, at + 1009, stream=stream)
    assert predicted(build, remove=SYNC) == pytest.approx(expected, abs=5)


def test_a_consumer_thread_follows_its_producer():
    build = TraceBuilder()
    for at in range(0, 10_000, 1000):
        kernel(build, at, at + 6, at + 990)
        call(build, SYNC, at + 5, at + 993, stream=7)
        kernel(build, at + 1010, at + 1016, at + 1026, stream=8, tid=2, name="use")
    assert predicted(build, scale={"k": 0.5}) == pytest.approx(5100, rel=0.02)


def test_a_full_launch_queue_moves_with_the_kernels():
    build, at = TraceBuilder(), 0
    for number in range(1500):
        end = max(at + 4, 7 + 101 * (number - 1024) + 100)
        launch = call(build, "cudaLaunchKernel", at, end, stream=7)
        build.work("k", (6 + 101 * number) * US, (106 + 101 * number) * US, call=launch)
        at = end + 1
    assert predicted(build, scale={"k": 0.1}) == pytest.approx(1500 * 11, rel=0.02)


def test_nothing_is_predicted_while_video_engines_work():
    build = TraceBuilder()
    kernel(build, 0, 6, 106)
    build.counter("dec", 0, 40)
    found = streamscope.whatif(build.recording())
    assert found.predicted_ns is None
    assert "video engines" in found.warnings[-1]


def upload(build, at, start, end, stream):
    copy = call(build, "cudaMemcpyAsync", at, at + 4, stream=stream)
    build.work("copy", start * US, end * US, stream, kind="copy", call=copy, direction="HtoD")


def test_a_removal_that_loses_the_race_for_a_copy_engine_says_so():
    build = TraceBuilder()
    kernel(build, 0, 6, 1006)
    upload(build, 5, 1007, 1010, stream=7)
    kernel(build, 10, 1011, 6011)
    call(build, "cudaMalloc", 15, 1100)
    upload(build, 1101, 1107, 6000, stream=8)
    found = streamscope.whatif(build.recording(), remove="cudaMalloc")
    assert found.predicted_ns > 1.5 * found.replayed_ns
    assert found.low_ns <= found.replayed_ns
    assert "yet comes out slower" in found.warnings[-1]
    assert streamscope.whatif(build.recording(), scale={"k": 2}).warnings == []


@pytest.mark.parametrize(("start", "warned"), [(106, False), (5000, True)])
def test_work_that_starts_late_for_no_visible_reason_is_warned_of_everywhere(start, warned):
    build = TraceBuilder()
    kernel(build, 0, 6, 50)
    kernel(build, 100, start, 6000)
    found = streamscope.whatif(build.recording(), scale={"k": 0.5})
    for result in (found, found.recording, streamscope.explain(build.recording())):
        assert any("no recorded work explains 8" in warning for warning in result.warnings) == warned


def test_a_prediction_from_an_incomplete_run_says_so():
    build = TraceBuilder()
    kernel(build, 0, 6, 50)
    recording = build.recording(untimed=3)
    for result in (streamscope.whatif(recording), streamscope.explain(recording)):
        assert any("incomplete" in warning for warning in result.warnings)
