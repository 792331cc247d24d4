"""Taking the tracer's cost out of a replay."""

import pytest

import streamscope
from streamscope.trace.facts import TracerCost
from streamscope.trace.model import Recording
from tests.builders import TraceBuilder

US, LAUNCHES = 1000, 100
COST = TracerCost(
    launch_ns=3 * US,
    copy_ns=0,
    order_ns=0,
    other_ns=0,
    graph_node_ns=US,
    gpu_ns=US // 2,
    launch_lasted_ns=5 * US,
)


def launches(call_ns, pause_ns, kernel_ns, cost=COST):
    built, free = TraceBuilder(), 0
    for number in range(LAUNCHES):
        at = number * (call_ns + pause_ns)
        call = built.call("cuLaunchKernel", at, at + call_ns, stream=7)
        start = max(at + call_ns + 2 * US, free + US)
        built.work("step", start, free := start + kernel_ns, call=call)
    return Recording((built.build(tracer_cost=cost),))


@pytest.mark.parametrize(
    ("call_ns", "kernel_ns", "saved_ns"),
    [(5 * US, US, 3 * US), (10 * US, US, 6 * US), (5 * US, 100 * US, US // 2)],
    ids=["bound by launches", "on a host half as quick", "bound by the GPU"],
)
def test_the_cost_counts_where_it_sets_the_pace(call_ns, kernel_ns, saved_ns):
    found = streamscope.explain(launches(call_ns, 5 * US, kernel_ns), whole_run=True).to_json()
    assert found["replayed_ns"] == found["measured_ns"]
    assert found["untraced_ns"] == found["measured_ns"] - (LAUNCHES - 1) * saved_ns


def test_gains_are_those_of_the_untraced_program_and_the_predicted_trace_is_as_recorded():
    known, unknown = (
        streamscope.whatif(launches(5 * US, 5 * US, US, cost), graph=True) for cost in (COST, None)
    )
    assert unknown.untraced_ns is None
    assert known.gain_ns == known.untraced_ns - known.predicted_ns < 0.75 * unknown.gain_ns
    assert known.recording.runs[0].work["end"].tolist() == unknown.recording.runs[0].work["end"].tolist()


def test_a_graph_launch_loses_the_cost_of_its_nodes():
    built = TraceBuilder()
    for at in range(0, 300 * US, 30 * US):
        call = built.call("cuGraphLaunch", at, at + 26 * US, stream=7)
        for start in range(at + 28 * US, at + 38 * US, US // 2):
            built.work("node", start, start + US // 2, call=call)
    found = streamscope.explain(Recording((built.build(tracer_cost=COST),)), whole_run=True).to_json()
    assert 100 * US <= found["untraced_ns"] < 120 * US < found["measured_ns"] / 2  # the nodes take 100 µs
