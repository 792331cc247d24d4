import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

import streamscope
from streamscope.recording.observation import Observation
from streamscope.recording.observer import observing
from streamscope.recording.runner import run_from
from streamscope.recording.sampler import CounterSamples, Sample
from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool.reading import parse_spool
from streamscope.recording.spool.records import LAYOUTS, Note
from streamscope.recording.spool.symbols import Symboliser
from streamscope.recording.window import WindowProgress
from tests.commands import STREAMSCOPE, counts, run
from tests.recording.test_assembly import spool_bytes

MS = 1_000_000
pytestmark = pytest.mark.usefixtures("stand_in_cupti")


def recorded(command, **bounds):
    """The run, and the spool as the collector left it."""
    with observing(command, Settings(bounds=Bounds(**bounds))) as watch:
        environment = [f"{name}={value}" for name, value in watch.variables.items()]
        watch.seen.exit_status = subprocess.run(["env", *environment, *command]).returncode
    return run_from(watch.seen, Symboliser()), watch.seen.spools[0]


def test_only_the_first_range_of_the_name_is_spooled(stand_in):
    done, spool = recorded([str(stand_in / "app")], capture="wörk")
    assert done.trace.facts.complete, done.trace.facts.warnings
    assert not done.trace.facts.timed_window
    assert "wörk" in counts(done.trace.ranges["name"])
    assert not {"before CUDA", "outer"} & set(spool.texts)


def test_a_delay_keeps_earlier_records_out_of_the_spool(script):
    wait = (
        "while time.monotonic_ns() < int(os.environ['STREAMSCOPE_NOT_BEFORE_NS']) - 10**7: cuda.launch(1, 5)"
    )
    done, spool = recorded(script(f"{wait}\ntime.sleep(0.02); cuda.launch(2, 7)"), delay_ns=300 * MS)
    assert len(spool.calls) <= 2
    assert len(spool.work) <= 2
    assert (done.trace.work["end"] - done.trace.work["start"]).tolist()[-1] == 7
    assert done.trace.facts.complete


def test_a_server_runs_on_after_its_trace_is_written(script, tmp_path):
    serve = "while True:\n  with stage('request'): cuda.launch(1, 5); time.sleep(0.01)"
    command = script(f"from streamscope import stage\nfor _ in range(99): cuda.launch(2, 9)\n{serve}")
    options = ["--capture", "request", "--duration", "0.3", "-o", tmp_path / "t.json"]
    with subprocess.Popen(
        [*STREAMSCOPE, "record", *options, *command], stderr=subprocess.PIPE, text=True
    ) as recorder:
        try:
            assert any("the program runs on" in line for line in recorder.stderr)
            (trace,) = streamscope.load(tmp_path / "t.json").runs
            assert recorder.poll() is None
        finally:
            recorder.terminate()
    assert recorder.returncode == 128 + signal.SIGTERM
    assert (trace.facts.complete, trace.facts.exit_status, trace.facts.timed_window) == (True, None, True)
    assert 300 * MS <= trace.facts.wall_ns < 1000 * MS
    assert 0 < len(trace.ranges) <= len(trace.work) == len(trace.calls) <= 30
    assert [text for text in trace.facts.warnings if "counters" not in text] == [
        "only a window was recorded (--duration 0.3 --capture request), "
        "without the ranges that cross its edges"
    ]


def test_a_range_that_never_opens_is_an_error(script, tmp_path):
    done = run("record", "--capture", "fit", *script("cuda.launch(1, 5)"), cwd=tmp_path, status=2)
    assert "no range or stage named 'fit' began" in done.stderr
    assert not (tmp_path / "trace.json").exists()


def test_a_delay_beyond_the_end_says_so(script):
    assert "shorten --delay" in recorded(script("cuda.launch(1, 5)"), delay_ns=10**12)[0].why_empty


@pytest.mark.parametrize("seed", range(4))
def test_any_window_of_a_real_run_is_complete(seed):
    spool = parse_spool(1, spool_bytes("graph" if seed % 2 else "thrust_sync"))
    starts = np.sort(spool.calls["start"])
    opens, closes = np.sort(np.random.default_rng(seed).choice(starts, 2, replace=False)).tolist()
    edges = np.array(
        [(0, opens, Note.WINDOW_OPENED, 0), (0, closes, Note.WINDOW_CLOSED, 0)], LAYOUTS["notes"]
    )
    calls = spool.calls[(spool.calls["start"] >= opens) & (spool.calls["start"] < closes)]
    begins = spool.range_begins[spool.range_begins["time"] >= opens]
    spool = replace(spool, calls=calls, range_begins=begins, notes=np.append(spool.notes, edges))
    seen = Observation(["app"], False, 1, 10**15, 0, 0, [spool], CounterSamples(), Bounds(capture="any"))
    trace = run_from(seen, Symboliser()).trace
    assert trace.facts.complete, trace.facts.warnings
    assert len(trace.calls) == len(calls)
    assert max(trace.work["end"].tolist(), default=0) <= trace.facts.wall_ns < 2 * (closes - opens) + MS


def test_samples_from_before_the_window_do_not_pile_up(tmp_path):
    with observing(["app"], Settings(light=True, bounds=Bounds(capture="late")), tmp_path) as watch:
        samples = CounterSamples(rows=[Sample(at, 0, None, "sm", 1) for at in (0, time.monotonic_ns())])
        watch.keep(samples)
    assert len(samples.rows) == 1
    assert not (tmp_path / "samples.jsonl").exists()


def test_an_idle_helper_does_not_keep_a_captured_window_open(tmp_path, monkeypatch):
    for name in ("1-a.spool", "1-a.spool.opened", "1-a.spool.closed", "2-b.spool", "2-b.spool.idle"):
        (tmp_path / name).touch()
    monkeypatch.setattr("streamscope.recording.window._PATIENCE_NS", 0)
    assert WindowProgress(Bounds(capture="fit"), tmp_path, 0).is_over()
