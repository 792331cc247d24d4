"""The real kernels and host code, run through the stand-in for CuPy and, where there is one, on a GPU."""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import streamscope
from streamscope.workloads.tracking import reference
from streamscope.workloads.tracking.simulation import NOISE, Timeframe, simulate
from tests.workloads import running
from tests.workloads.fake_cupy import CUDARuntimeError

VARIANTS = ("serial", "streams", "pooled")
SMALL = ("--tracks", 200, "--timeframes", 1)


track, outcome, refusal = (
    partial(how, "tracking") for how in (running.run, running.outcome, running.refusal)
)


def raiser(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def stages(monkeypatch, cupy):
    """Each stage's name, number of streams and calls."""
    seen = []

    @contextmanager
    def stage(name, stream):
        before = cupy.calls.copy()
        yield
        seen.append((name, len(stream), cupy.calls - before))

    monkeypatch.setitem(vars(streamscope), "stage", stage)
    return seen


def test_every_variant_finds_the_tracks_of_the_reference(cupy):
    found = [outcome("--variant", name, "--tracks", 400, "--timeframes", 2, "--verify") for name in VARIANTS]
    assert len({each["checksum"] for each in found}) == 1
    assert all(each["matches_reference"] and each["efficiency_percent"] > 99 for each in found)
    assert found[0]["warnings"] == []
    assert not cupy.buffers


def test_competing_roads_are_settled_as_in_the_reference(cupy):
    found = outcome("--variant", "streams", "--tracks", 2500, "--timeframes", 1, "--verify")
    assert found["matches_reference"]
    assert 0 < found["fake_percent"] < 1


def simulate_as(monkeypatch, change):
    def changed(*arguments):
        frame = simulate(*arguments)
        change(frame.hits)
        return frame

    monkeypatch.setattr("streamscope.workloads.tracking.run.simulate", changed)


def test_roads_of_equal_cost_are_settled_as_in_the_reference(cupy, monkeypatch):
    simulate_as(monkeypatch, lambda hits: np.copyto(hits[3, :110], hits[3, 110:]))
    found = outcome(*SMALL, "--verify")
    assert found["matches_reference"]
    assert found["tracks_found"] > 50


def test_a_timeframe_without_tracks_has_an_unknown_fake_rate_and_a_warning(cupy, monkeypatch):
    simulate_as(monkeypatch, lambda hits: hits[2, :, 1].fill(2_000_000))
    found = outcome(*SMALL, "--verify")
    assert (found["tracks_found"], found["fake_percent"], found["matches_reference"]) == (0, None, True)
    assert "0.0% of the tracks" in found["warnings"][0]


def test_one_track_is_enough(cupy):
    result = track("--tracks", 1, "--timeframes", 1, "--variant", "Pooled")
    assert result.stdout.startswith("pooled: 1 tracks of 1, efficiency 100.00%, fakes 0.00%, checksum ")


def test_the_seed_changes_the_checksum(cupy):
    assert outcome(*SMALL, "--seed", 1)["checksum"] != outcome(*SMALL, "--seed", 2)["checksum"]


@pytest.mark.parametrize(
    ("variant", "streams", "allocates"),
    [("serial", [1] * 5, True), ("streams", [7, 6, 5, 4, 1], True), ("pooled", [7, 6, 5, 4, 1], False)],
)
def test_variants_differ_in_streams_and_allocations(cupy, stages, variant, streams, allocates):
    outcome("--variant", variant, *SMALL)
    names, stream_counts, calls = zip(*stages, strict=True)
    assert names == (
        "timeframe_initialisation",
        "tracklet_finding",
        "cell_finding",
        "neighbour_finding",
        "road_finding",
    )
    assert list(stream_counts) == streams
    assert [each["malloc"] > 0 for each in calls] == [allocates] * 5
    in_stages = sum(calls, Counter())
    assert in_stages.total() - in_stages["malloc"] == 69
    assert cupy.calls["prefix_sum"] == 2 * in_stages["prefix_sum"], "the warm-up is outside the stages"


def test_a_reserve_that_is_too_small_is_an_error(cupy):
    assert "raise --reserve-mib" in refusal("--variant", "pooled", "--tracks", 2000, "--reserve-mib", 1)
    assert not cupy.buffers


def test_a_difference_from_the_reference_fails(cupy, monkeypatch):
    find_tracks = reference.find_tracks
    monkeypatch.setattr(reference, "find_tracks", lambda hits: find_tracks(hits)[1:])
    result = track(*SMALL, "--verify")
    assert result.exit_code == 1
    assert "differ" in result.stderr


def test_only_tracks_of_one_particle_count_as_true():
    frame = Timeframe(hits=None, particles=np.tile([0, 1, NOISE], (7, 1)))
    assert frame.count_true(np.array([[0] * 7, [1] * 6 + [0], [2] * 7])) == 1


def test_options_that_cannot_work_are_refused():
    assert "--tracks 4000 or fewer" in refusal("--verify")
    assert "--variant pooled" in refusal("--reserve-mib", 64)


def test_without_cupy_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert 'pip install ".[cuda13]"' in refusal()


def test_without_a_gpu_the_error_says_what_to_check(cupy):
    cupy.cuda.runtime.getDeviceCount = raiser(CUDARuntimeError("cudaErrorNoDevice"))
    assert "(cudaErrorNoDevice): check nvidia-smi" in refusal()


def test_without_a_compiler_the_error_says_how_to_get_it(cupy):
    cupy.RawModule = raiser(OSError("\n=====\nlibnvrtc.so.13 is missing\nmore"))
    assert "(libnvrtc.so.13 is missing): run pip install" in refusal()


def test_running_out_of_gpu_memory_is_one_line(cupy):
    cupy.cuda.runtime.malloc = raiser(CUDARuntimeError("out of memory"))
    assert "(out of memory): try a smaller size" in refusal(*SMALL)


@pytest.mark.gpu
def test_on_a_gpu_every_variant_finds_the_same_true_tracks():
    found = [outcome("--variant", name, "--timeframes", 2) for name in VARIANTS]
    assert len({each["checksum"] for each in found}) == 1
    assert found[0]["efficiency_percent"] > 99
    assert found[0]["fake_percent"] < 1


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS)
def test_on_a_gpu_the_tracks_are_those_of_the_reference(variant):
    assert outcome("--variant", variant, "--tracks", 2000, "--timeframes", 2, "--verify")["matches_reference"]
