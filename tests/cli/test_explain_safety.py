import json
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

import streamscope
from streamscope.analysis.check.safety import UNPROVEN, Safety, SyncSite
from streamscope.api.check_file import read_check
from streamscope.cli import main
from streamscope.trace.sites import shown_frames
from tests.cli.test_explain import RECORDED, invoke
from tests.commands import run

TRACE = RECORDED / "count_fill-0-before.json.gz"
THRUST = RECORDED / "thrust_sync-0-before.json.gz"


def stream_syncs(path):
    trace = streamscope.load(path).runs[0]
    shown, calls = shown_frames(trace.frames), trace.calls
    frames = (shown[site] for site in calls["site"][calls["name"] == "cudaStreamSynchronize"])
    return sorted({frame.line: frame for frame in frames}.values(), key=lambda frame: frame.line)


def checked(frame, verdict, **changes):
    """As another executable would report it, through the driver."""
    fields = frame._asdict() | {"module": "/elsewhere/unit_tests", "offset": 1, "site": frame.label}
    fields |= {
        "api": "cuStreamSynchronize",
        "count": 1,
        "verdict": verdict,
        "reason": f"has cause to {verdict}",
    }
    return SyncSite(**fields | changes, protects=())


@pytest.fixture
def explain(tmp_path):
    def explained(trace, syncs, *flags, **facts):
        (tmp_path / "check.json").write_bytes(
            msgspec.json.encode(Safety(syncs=tuple(syncs), **facts), enc_hook=str)
        )
        text = invoke("explain", trace, "--within", "measured", "--safety", tmp_path / "check.json", *flags)
        return json.loads(text) if "--json" in flags else text

    return explained


def predicted_gain(trace, frames):
    sites = [frame.label for frame in frames]
    return streamscope.whatif(trace, within="measured", remove="cudaStreamSynchronize", at=sites).gain_ns


def test_gains_alone_and_together_are_those_of_whatif(explain):
    frames = stream_syncs(TRACE)
    safety = explain(TRACE, [checked(frame, "removable") for frame in frames], "--json")["safety"]
    gains = {sync["site"]: sync["gain_ns"] for sync in safety["syncs"] if sync["verdict"] == "removable"}
    assert gains == {frame.label: predicted_gain(TRACE, [frame]) for frame in frames}
    assert len(gains) == 2
    assert safety["together_gain_ns"] == predicted_gain(TRACE, frames)
    others = {(sync["api"], sync["verdict"]) for sync in safety["syncs"] if sync["site"] not in gains}
    assert others == {("cudaEventSynchronize", "not_checked")}


def test_one_verdict_to_keep_outweighs_the_rest_and_marks_the_finding(explain):
    (frame,) = stream_syncs(THRUST)
    syncs = [checked(frame, "removable"), checked(frame, "keep", api="cudaStreamSynchronize")]
    text = explain(THRUST, syncs)
    assert "Syncs to remove\n  None." in text
    assert f"Syncs to keep\n  cudaStreamSynchronize at {frame.label}, 480 calls: has cause to keep." in text
    assert "Keep it: it has cause to keep." in text


def test_a_file_of_the_same_name_elsewhere_clears_nothing(explain):
    (frame,) = stream_syncs(THRUST)
    found = explain(THRUST, [checked(frame, "removable", file="/other/cases.cu")], "--json", complete=False)
    assert {sync["verdict"] for sync in found["safety"]["syncs"]} == {"not_checked"}
    assert found["safety"]["together_gain_ns"] is None
    assert "the check is incomplete" in " ".join(found["warnings"])


def without_footprints(written):
    """What was written, with the keys that a check of order alone may lack."""
    return written | {
        "footprints": False,
        "work": [],
        "syncs": [sync | {"event_instead": None} for sync in written["syncs"]],
        "hazards": [hazard | {"accesses": [], "allocation": None} for hazard in written["hazards"]],
    }


def test_a_file_of_version_1_opens_whole_but_clears_nothing_by_itself():
    path = Path(__file__).parents[1] / "data/check-version-1.json"
    written, read = (
        json.loads(path.read_text()),
        json.loads(msgspec.json.encode(read_check(path), enc_hook=str)),
    )
    assert {sync["verdict"] for sync in written["syncs"]} == {"keep", "removable"}
    for sync in written["syncs"]:
        if sync["verdict"] == "removable":
            sync.update(verdict="unknown", reason=UNPROVEN)
    written["cannot_see"].append("reads of host clocks")
    assert read == without_footprints(written)


def test_a_file_of_version_2_opens_whole():
    path = Path(__file__).parents[1] / "data/check-version-2.json"
    read = json.loads(msgspec.json.encode(read_check(path), enc_hook=str))
    assert read == without_footprints(json.loads(path.read_text()))


def test_a_trace_with_pinned_memory_bears_out_nothing(explain):
    (frame,) = stream_syncs(THRUST)
    syncs = explain(THRUST, [checked(frame, "removable", reason="")], "--json", version=1)["safety"]["syncs"]
    (sync,) = [sync for sync in syncs if sync["site"] == frame.label]
    assert sync["verdict"] == "unknown"
    assert "cudaHostAlloc" in sync["reason"]


@pytest.mark.parametrize(
    ("between", "verdict", "reason"),
    [
        ("cuda.enqueue(20, 1000)", "removable", "only its own stream"),
        ("cuda.enqueue(21, 1000)", "unknown", "cudaLaunchKernel follows on another stream"),
    ],
)
def test_version_1_holds_where_the_trace_bears_it_out(script, tmp_path, between, verdict, reason):
    sync = "cuda.cudaStreamSynchronize(20)"
    run("record", "--", *script(f"cuda.enqueue(20, 1000); {sync}\n{between}\n{sync}"), cwd=tmp_path)
    syncs = tuple(checked(frame, "removable") for frame in stream_syncs(tmp_path / "trace.json"))
    (tmp_path / "check.json").write_bytes(msgspec.json.encode(Safety(version=1, syncs=syncs)))
    text = invoke("explain", tmp_path / "trace.json", "--safety", tmp_path / "check.json", "--json")
    found = {sync["site"]: sync for sync in json.loads(text)["safety"]["syncs"]}
    assert (found["script.py:2"]["verdict"], found["script.py:4"]["verdict"]) == (verdict, "unknown")
    assert reason in found["script.py:2"]["reason"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "streamscope-check", "syn', "is not whole JSON"),
        ("[1]", "is not a result of check"),
        ('{"format": "streamscope-check", "version": 3, "syncs": []}', "another version"),
        ('{"format": "streamscope-check", "version": 1, "syncs": [{"verdict": "fine"}]}', "is damaged"),
    ],
)
def test_a_bad_check_file_is_refused(tmp_path, text, message):
    (tmp_path / "check.json").write_text(text)
    result = CliRunner().invoke(main, ["explain", str(THRUST), "--safety", str(tmp_path / "check.json")])
    assert result.exit_code == 2
    assert message in result.stderr
