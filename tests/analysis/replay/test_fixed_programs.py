"""Predictions from made-up programs against the same programs run with the fix."""

import pytest

import streamscope
from tests.analysis.replay.programs import LEGACY, US, Machine

MB = 1 << 20


def blocking_download(gpu, stream, fixed):
    gpu.kernel(stream, 300)
    gpu.copy("cudaMemcpyAsync" if fixed else "cudaMemcpy", LEGACY, "DtoH", 4 * MB, "pinned")


def blocking_upload(gpu, stream, fixed):
    gpu.now += 200
    gpu.copy("cudaMemcpyAsync" if fixed else "cudaMemcpy", LEGACY, "HtoD", 4 * MB, "pinned")
    gpu.kernel(LEGACY, 50)


def needless_download(gpu, stream, fixed):
    gpu.kernel(stream, 300)
    if not fixed:
        gpu.copy("cudaMemcpy", LEGACY, "DtoH", 4, "pageable")


def pageable_upload(gpu, stream, fixed):
    gpu.copy("cudaMemcpyAsync", stream, "HtoD", 8 * MB, "pinned" if fixed else "pageable")
    gpu.kernel(stream, 300)


def pageable_both_ways(gpu, stream, fixed):
    pageable_upload(gpu, stream, fixed)
    gpu.copy("cudaMemcpyAsync", stream, "DtoH", 8 * MB, "pinned" if fixed else "pageable")


def event_sync(gpu, stream, fixed):
    gpu.kernel(stream, 300)
    if fixed:
        gpu.call("cudaEventRecord", cost=1, stream=stream)
    else:
        gpu.event_sync(stream)


def pinned_scratch(gpu, stream, fixed):
    if not fixed:
        gpu.call("cudaMallocHost", cost=400)
    gpu.kernel(stream, 300)
    if not fixed:
        gpu.drain("cudaFreeHost", cost=200)


def legacy_memset(gpu, stream, fixed):
    gpu.memset(stream if fixed else LEGACY)
    gpu.kernel(stream, 300)


def memsets_beside_a_legacy_kernel(gpu, stream, fixed):
    gpu.kernel(stream, 300)
    if not fixed:
        gpu.memset(LEGACY)
    if stream == 4:
        gpu.kernel(LEGACY, 200)
        if not fixed:
            gpu.memset(LEGACY)


def staged_pipeline(gpu, stream, fixed):
    gpu.copy("cudaMemcpyAsync", stream, "HtoD", 4 * MB, "pinned")
    gpu.kernel(stream, 300)
    gpu.copy("cudaMemcpyAsync", stream, "DtoH", 4 * MB, "pinned")
    if not fixed:
        gpu.sync(stream)


def slow_kernel(gpu, stream, fixed):
    gpu.kernel(stream, 100 if fixed else 400, "slow")
    gpu.kernel(5, 250)
    gpu.sync(stream)


def polling(gpu, stream, fixed):
    gpu.kernel(stream, 300)
    if not fixed:
        gpu.poll(stream)


def hand_over(producing, lag, consuming, variety=40):
    def step(gpu, stream, fixed):
        gpu.now += producing
        gpu.kernel(stream, 200 + variety * stream)
        if not fixed:
            gpu.sync(stream)
        gpu.switch_to(2, gpu.now + lag)
        gpu.now += consuming
        gpu.kernel(5, 20, "use")
        if not fixed:
            gpu.sync(5)
        gpu.switch_to(1)

    return step


def independent_threads(first_works, second_works):
    def step(gpu, stream, fixed):
        for tid, works in ((1, first_works), (2, second_works)):
            gpu.switch_to(tid, 150 * (tid - 1))
            gpu.now += works
            gpu.kernel(tid, 150)
            if not fixed:
                gpu.sync(tid)

    return step


BLOCKING = (1, 2, 3, 4)
CASES = [
    (blocking_upload, (), {"no_wait": "cudaMemcpy"}, "sync"),
    (blocking_download, BLOCKING, {"no_wait": "cudaMemcpy"}, None),
    (needless_download, BLOCKING, {"remove": "cudaMemcpy"}, None),
    (pageable_upload, (), {"no_wait": "cudaMemcpyAsync"}, "pageable_copy"),
    (pageable_both_ways, (), {"no_wait": "cudaMemcpyAsync"}, "pageable_copy"),
    (event_sync, (), {"remove": "cudaEventSynchronize"}, "sync"),
    (pinned_scratch, (), {"remove": "cudaMallocHost,cudaFreeHost"}, "allocation"),
    (legacy_memset, BLOCKING, {"no_default_stream": True}, "default_stream"),
    (memsets_beside_a_legacy_kernel, BLOCKING, {"remove": "cudaMemset"}, "default_stream"),
    (staged_pipeline, (), {"remove": "cudaStreamSynchronize"}, "sync"),
    (polling, (), {"remove": "cudaStreamQuery"}, "sync"),
    (slow_kernel, (), {"scale": {"slow": 0.25}}, None),
]


@pytest.mark.parametrize(("step", "blocking", "fix", "cause"), CASES, ids=[c[0].__name__ for c in CASES])
def test_the_prediction_matches_the_fixed_program(step, blocking, fix, cause):
    before, after = (Machine(blocking).measured(step, fixed) for fixed in (False, True))
    found = streamscope.whatif(before, within="measured", **fix)
    assert found.replayed_ns == pytest.approx(found.measured_ns, rel=0.001)
    assert found.predicted_ns == pytest.approx(after.runs[0].ranges["end"][0], rel=0.02)
    if cause:
        assert streamscope.explain(before, within="measured").findings["kind"].iloc[0] == cause


def without_syncs(step):
    before, after = (Machine().measured(step, fixed) for fixed in (False, True))
    return streamscope.whatif(before, remove="cudaStreamSynchronize"), after.runs[0].ranges["end"][0]


def beside_host_work(host_us, kernel_us, speed):
    def step(gpu, stream, fixed):
        gpu.now += round(host_us / (speed if fixed else 1))
        gpu.kernel(1, kernel_us)
        if not fixed:
            gpu.sync(1)

    return step


@pytest.mark.parametrize("speed", [0.85, 1.2])
def test_the_range_allows_for_the_speed_of_a_host_that_sets_the_pace(speed):
    found, real = without_syncs(beside_host_work(4000, 2000, speed))
    assert found.low_ns <= real <= found.high_ns


@pytest.mark.parametrize(("host_us", "kernel_us"), [(1000, 4000), (4000, 20)])
def test_the_range_stays_narrow_where_the_gpu_sets_the_pace_or_little_changes(host_us, kernel_us):
    found, _ = without_syncs(beside_host_work(host_us, kernel_us, 1))
    assert found.high_ns - found.low_ns < 0.08 * found.predicted_ns


def test_the_range_stays_narrow_where_the_next_wait_takes_over():
    def step(gpu, stream):
        gpu.now += 4000
        gpu.kernel(1, 2000)
        gpu.sync(1)
        gpu.drain()

    found = streamscope.whatif(Machine().measured(step), remove="cudaStreamSynchronize")
    assert found.high_ns - found.low_ns < 0.02 * found.predicted_ns


@pytest.mark.parametrize(
    "times",
    [
        (0, 1, 0),
        (0, 30, 0),
        (100, 1, 0),
        (200, 60, 0),
        (200, 10, 100),
        (0, 10, 150),
        (50, 10, 250),
        (200, 10, 100, 0),
    ],
)
def test_a_consumer_follows_its_producer_even_if_it_works_before_its_first_call(times):
    found, real = without_syncs(hand_over(*times))
    assert found.predicted_ns == pytest.approx(real, rel=0.08)  # waking up counts as work


@pytest.mark.parametrize("times", [(100, 60, 0), (150, 10, 100), (100, 10, 120, 0)])
def test_the_range_covers_a_coincidence_that_looks_like_a_hand_over(times):
    found, real = without_syncs(hand_over(*times))
    assert found.low_ns <= real <= found.high_ns


@pytest.mark.parametrize("works", [(200, 200), (200, 330), (0, 400), (30, 230)])
def test_independent_threads_keep_their_host_work(works):
    found, real = without_syncs(independent_threads(*works))
    assert found.predicted_ns == pytest.approx(real, rel=0.04)


def test_a_warm_up_does_not_spill_into_the_stages_when_its_syncs_go():
    gpu = Machine()
    for _ in range(24):
        gpu.kernel(1, 1000)
        gpu.sync(1)
    found = streamscope.whatif(
        gpu.measured(lambda gpu, _: (gpu.kernel(1, 100), gpu.sync(1))), remove="cudaStreamSynchronize"
    )
    assert found.predicted_ns == pytest.approx(24 * 101 * US, rel=0.01)
    assert (found.recording.runs[0].calls["name"] == "cudaStreamSynchronize").sum() == 1


def test_a_sync_between_stages_that_waits_for_their_work_can_go():
    gpu = Machine()
    for stream in (1, 2, 3):
        start = gpu.now
        gpu.kernel(stream, 1000)
        gpu.build.range("step", start * US, gpu.now * US)
        gpu.sync(stream)
    assert streamscope.whatif(gpu.build.recording(), remove="cudaStreamSynchronize").predicted_ns < 1050 * US


def test_calls_that_never_waited_gain_nothing_and_say_so():
    fixed = Machine().measured(pageable_upload, True)
    found = streamscope.whatif(fixed, no_wait="cudaMemcpyAsync")
    assert found.gain_ns == 0
    assert "none of these calls waits" in found.warnings[0]
