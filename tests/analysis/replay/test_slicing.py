from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

import streamscope
from streamscope.analysis.sharing.figures import sharing_of
from streamscope.errors import StreamscopeError
from streamscope.trace.facts import TracerCost
from streamscope.trace.model import Recording
from tests.analysis.test_sharing import random_programs, take_turns, traced
from tests.builders import TraceBuilder

US = 1000
CHANGE, KERNEL, LAUNCH, WAKE = 140 * US, 20 * US, 4 * US, 4 * US
SYNC = "cudaStreamSynchronize"


def sessions(count, host=100 * US, steps=150, counters=(), site=("step", "/src/session.cu", 9)):
    """Each runs host code, launches a kernel and waits for it, on a GPU that serves them as they come."""
    built, free, holder = TraceBuilder(), 0, None
    due = dict.fromkeys(range(count), host)
    for _ in range(steps * count):
        process = min(due, key=due.get)
        at = due[process]
        start = max(at + LAUNCH + 2500, free) + CHANGE * (holder not in (None, process))
        free, holder = start + KERNEL, process
        call = built.call("cudaLaunchKernel", at, at + LAUNCH, process=process, stream=7)
        shape = {"grid_x": 4, "block_x": 128}
        built.work("step", start, free, call=call, process=process, stream=7, **shape)
        built.call(SYNC, at + LAUNCH, free + WAKE, process=process, stream=7, site=built.site(site))
        due[process] = free + WAKE + host
    for name, share, percent in counters:
        built.counter(name, int(share * free), percent)
    return Recording((built.build(),), "sessions")


def alone_ns(host=100 * US, steps=150):
    return steps * (host + LAUNCH + 2500 + KERNEL + WAKE)


@pytest.mark.parametrize(("count", "host"), [(2, 100), (4, 100), (4, 1000), (8, 30)])
def test_turns_decided_anew_give_the_recorded_time_and_one_context_that_of_a_session_alone(count, host):
    found = streamscope.whatif(sessions(count, host * US), one_context=True)
    assert found.replayed_ns == pytest.approx(found.measured_ns, rel=0.01)
    assert found.predicted_ns == pytest.approx(alone_ns(host * US), rel=0.08)
    assert not found.warnings


def test_shorter_kernels_still_pay_for_every_change():
    found = streamscope.whatif(sessions(4), scale={"step": 0.5})
    assert found.predicted_ns == pytest.approx(600 * (CHANGE + KERNEL / 2), rel=0.01)


def test_without_the_sync_a_turn_takes_all_that_was_launched_meanwhile():
    found = streamscope.whatif(sessions(4, host=200 * US), remove=SYNC)
    assert found.predicted_ns == pytest.approx(150 * (200 * US + LAUNCH), rel=0.05)
    work = found.recording.runs[0].work.sort_values("start")
    pauses = work["start"].to_numpy()[1:] - work["end"].to_numpy()[:-1]
    changes = work["stream"].diff().to_numpy()[1:] != 0
    assert pauses[changes].min() >= 0.99 * CHANGE
    assert changes.sum() < 300


def test_a_process_with_a_long_queue_has_to_let_the_others_in():
    run = streamscope.whatif(sessions(2, host=US, steps=500), remove=SYNC).recording.runs[0]
    work = run.work.sort_values("start")
    turns = work.groupby((work["stream"].diff() != 0).cumsum()).agg({"start": "min", "end": "max"})
    assert (turns["end"] - turns["start"]).median() == pytest.approx(2000 * US, rel=0.05)


@pytest.mark.parametrize("change", [{"one_context": True}, {"remove": SYNC}])
def test_no_prediction_passes_the_capacity_of_a_video_engine(change):
    found = streamscope.whatif(sessions(8, counters=[("dec", 1, 60)]), **change)
    assert found.predicted_ns == pytest.approx(0.6 * found.measured_ns, rel=0.02)


def test_an_engine_that_is_full_for_a_while_holds_that_while():
    use = [("enc", 0.1, 10), ("enc", 0.25, 10), ("enc", 0.5, 10), ("enc", 1, 95)]
    found = streamscope.whatif(sessions(8, counters=use), one_context=True)
    assert 0.5 < found.predicted_ns / found.measured_ns < 0.65


def test_a_full_engine_is_promised_no_gain():
    recording = sessions(4, counters=[("dec", 0.1, 0), ("dec", 1, 97)])
    found = streamscope.whatif(recording, one_context=True)
    assert (found.predicted_ns, found.reason.startswith("the decoder is full")) == (None, True)
    assert streamscope.explain(recording).findings["gain_ns"].isna().all()


def test_one_context_needs_processes_that_take_turns():
    with pytest.raises(StreamscopeError, match="no processes take turns"):
        streamscope.whatif(sessions(1), one_context=True)


def test_python_sessions_are_warned_of_its_lock():
    found = streamscope.whatif(sessions(2, site=("step", "/src/session.py", 9)), one_context=True)
    assert ["Python's lock" in warning for warning in found.warnings] == [True]


def test_explain_gives_the_gains_that_whatif_does():
    recording = sessions(4)
    found = streamscope.explain(recording, whole_run=True).findings.set_index("kind")
    assert "--one-context" in found["whatif"]["sharing"]
    assert found["gain_ns"]["sharing"] == streamscope.whatif(recording, one_context=True).gain_ns
    assert found["gain_ns"]["sync"] == streamscope.whatif(recording, remove=SYNC).gain_ns


def test_threads_of_one_context_queue_for_its_launches():
    found = streamscope.whatif(sessions(64, host=US, steps=12), one_context=True, scale={"step": 0})
    assert found.predicted_ns == pytest.approx(64 * 12 * LAUNCH / 3, rel=0.15)


@pytest.mark.parametrize("seed", range(15))
def test_any_shared_gpu_is_replayed_with_one_process_at_a_time(seed):
    operations = random_programs(np.random.default_rng(seed))
    take_turns(operations)
    recording = Recording((traced(operations),), "random")
    (sharing,) = sharing_of(streamscope.whatif(recording, scale={"work": 2}).recording.runs[0])
    assert sharing.overlapped_ns == 0
    together = streamscope.whatif(recording, one_context=True)
    assert together.low_ns <= together.predicted_ns <= together.high_ns
    streamscope.explain(recording)


def test_launches_that_were_slow_after_a_wait_take_the_machines_usual_time_in_one_context():
    (run,) = sessions(64, host=US, steps=12).runs
    cost = TracerCost(**dict.fromkeys(TracerCost.__struct_fields__, 0) | {"launch_lasted_ns": LAUNCH // 2})
    recording = Recording((replace(run, facts=structs.replace(run.facts, tracer_cost=cost)),), "measured")
    found = streamscope.whatif(recording, one_context=True, scale={"step": 0})
    assert found.predicted_ns == pytest.approx(64 * 12 * 0.45 * LAUNCH / 2, rel=0.15)


def test_launches_that_are_gone_take_no_turn_at_the_lock():
    recording = sessions(64, host=US, steps=12)
    kept = streamscope.whatif(recording, one_context=True, scale={"step": 0})
    gone = streamscope.whatif(recording, one_context=True, remove="cudaLaunchKernel")
    assert gone.predicted_ns < kept.predicted_ns / 4
