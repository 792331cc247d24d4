from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from msgspec import structs

import streamscope
from streamscope.analysis.sweep.curves import read_sweep
from streamscope.report.sweep_words import sentences, sweep_json
from streamscope.trace.model import Recording

SAMPLES = Path(__file__).parents[3] / "sample_traces"


@cache
def curves(name):
    return {
        one.name: one for one in read_sweep(streamscope.load(SAMPLES / f"sharing/{name}/1.json.gz")).curves
    }


@pytest.mark.parametrize(
    ("old", "curve", "change", "new"),
    [
        ("sync-processes", "aq=0", "one_context", "sync-threads"),
        ("sync-processes", "aq=1", "one_context", "sync-threads"),
        ("sync-processes", "aq=1", "without_sync", "nosync-processes"),
        ("kernels-processes", "radius=1", "one_context", "kernels-threads"),
        ("kernels-processes", "radius=100", "one_context", "kernels-threads"),
    ],
)
def test_the_processes_trace_predicts_the_changed_program(old, curve, change, new):
    for before, after in zip(curves(old)[curve].points[1:], curves(new)[curve].points[1:], strict=True):
        predicted = getattr(before.outlook(), change)
        assert predicted.total == pytest.approx(after.total, rel=0.15)
        assert predicted.low < predicted.total <= predicted.high
        assert predicted.high * before.engines["dec"] <= 100.001 * before.total


def test_processes_that_sync_contend_and_are_told_both_gains():
    curve = curves("sync-processes")["aq=1"]
    assert curve.verdict.kind == "contention"
    one_context, without_sync = sentences(curve)[-2:]
    assert one_context.startswith("Predicted for 16 sessions as threads of one context: 18,")
    assert without_sync.startswith("Predicted without cudaStreamSynchronize")


@pytest.mark.parametrize("file", ["transcode-sweep.json.gz", "sharing/nosync-processes/1.json.gz"])
def test_a_full_decoder_is_saturated_and_promised_nothing(file):
    for curve in sweep_json(read_sweep(streamscope.load(SAMPLES / file)))["curves"]:
        predicted = curve["points"][-1]["predicted"]
        assert (curve["verdict"], curve["engine"]) == ("saturation", "dec")
        assert (predicted["one_context"], predicted["without_sync"]) == (None, None)
        assert "Predicted" not in curve["explanation"]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda run: replace(run, counters=run.counters.iloc[:0]), "video engines is unknown"),
        (lambda run: replace(run, facts=structs.replace(run.facts, complete=False)), "does not show all"),
        (lambda run: replace(run, facts=structs.replace(run.facts, gpu_shared=True)), "does not show all"),
    ],
)
def test_what_is_unknown_prevents_a_prediction(spoil, reason):
    runs = streamscope.load(SAMPLES / "sharing/sync-processes/1.json.gz").runs
    chosen = tuple(spoil(run) for run in runs if run.facts.labels["sessions"] == 4)
    found = read_sweep(Recording(chosen, "spoiled")).curves[0].points[0].outlook()
    assert found.one_context is None
    assert reason in found.reason
