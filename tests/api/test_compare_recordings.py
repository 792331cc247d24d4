import re

import pytest

import streamscope
from streamscope.analysis.selection import Selection
from streamscope.api.sides import resolve_sides
from streamscope.comparison.engine import compare_measurements
from streamscope.comparison.gate import check_gate
from streamscope.trace.model import Recording
from tests.builders import TraceBuilder

SYNC = "blocked in cudaDeviceSynchronize"


def runs(fill, **facts):
    traces = []
    for jitter in range(5):
        builder = TraceBuilder()
        builder.launch("fit", 0, 10, 1000 + jitter)
        fill(builder, jitter)
        traces.append(builder.build(**facts))
    return Recording(tuple(traces), fill.__name__)


def plain(builder, jitter):
    builder.launch("tidy", 1, 2000, 3000 + jitter)


def wasteful(builder, jitter):
    plain(builder, jitter)
    builder.call("cudaDeviceSynchronize", 5, 1010 + jitter)
    builder.launch("spare", 1100, 1200, 1700 + jitter)


def graphed(builder, jitter):
    builder.work("Graph", 1200, 3000 + jitter, kind="graph")


def overlapped(builder, jitter):
    builder.launch("tidy", 1, 10, 1500 + jitter, stream=8)


def rows(old, new):
    return streamscope.compare(old, new).candidates[0].rows


@pytest.mark.parametrize("name", [SYNC, "spare"])
def test_what_a_side_never_ran_took_no_time(name):
    gone, come = rows(runs(wasteful), runs(plain))[name], rows(runs(plain), runs(wasteful))[name]
    assert (gone.new, gone.new_calls, gone.percent, gone.verdict) == (0, 0, -100, "better")
    assert (come.old, come.percent, come.verdict) == (0, None, "worse")


@pytest.mark.parametrize("facts", [{"complete": False}, {"mode": "light"}, {"source": "torch.profiler"}])
def test_what_a_side_may_not_have_seen_stays_missing(facts):
    found = rows(runs(wasteful), runs(plain, **facts))
    assert found[SYNC].verdict == found["spare"].verdict == "missing"


def test_a_graph_without_nodes_may_hide_kernels_but_no_syncs():
    found = rows(runs(wasteful), runs(graphed))
    assert (found["spare"].verdict, found[SYNC].verdict) == ("missing", "better")


@pytest.mark.parametrize(
    ("old", "new", "outcome"), [(wasteful, plain, "passed"), (plain, wasteful, "failed")]
)
def test_the_gate_can_watch_for_a_new_sync(old, new, outcome):
    sides = [side.measurements for side in resolve_sides([runs(old), runs(new)], Selection())]
    only = re.compile("Synchronize")
    assert check_gate(compare_measurements(sides, only=only), sides, 5, only).outcome == outcome


def test_a_kernel_that_lasts_longer_as_it_overlaps_is_not_called_worse():
    comparison = streamscope.compare(runs(plain), runs(overlapped))
    found = comparison.candidates[0].rows
    assert (found["total"].verdict, found["tidy"].changed, found["tidy"].better) == (
        "better",
        True,
        "neither",
    )
    assert any("share the GPU" in warning for warning in comparison.warnings)


def test_the_ranks_of_one_job_are_not_taken_for_repeated_runs():
    def job(fill):
        return Recording(tuple(runs(fill, labels={"rank": rank}).runs[rank] for rank in range(5)), "job")

    comparison = streamscope.compare(job(plain), job(overlapped))
    assert comparison.candidates[0].total.verdict == "untested"
    assert any("ranks of a job" in warning for warning in comparison.warnings)
