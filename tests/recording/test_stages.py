import subprocess
import sys

import pytest

import streamscope
from tests.commands import counts, record

PRELUDE = "import streamscope, types; stream = lambda n: types.SimpleNamespace(ptr=n)\n"


def test_outside_a_recording_a_stage_loads_nothing_heavy():
    code = "import streamscope, sys\nwith streamscope.stage('a'): pass\nsys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_decorated_function_keeps_its_name_and_result():
    assert streamscope.stage("sum")(sum)([1, 2]) == 3
    assert streamscope.stage("sum")(sum).__name__ == "sum"


def test_a_decorator_without_a_name_is_refused():
    with pytest.raises(TypeError, match="needs a name"):
        streamscope.stage(sum)


def test_stages_nest_recurse_and_survive_exceptions(script, tmp_path):
    body = """
@streamscope.stage("down")
def down(depth):
    cuda.launch(1, 5)
    return 1 / depth and down(depth - 1)
try: down(2)
except ZeroDivisionError: pass
"""
    trace = record(tmp_path, *script(PRELUDE + body))
    assert counts(trace.ranges["name"]) == {"down": 3}
    assert trace.ranges["end"].is_monotonic_decreasing
    assert not any("never closed" in warning for warning in trace.facts.warnings)


def test_stages_may_end_out_of_order_and_one_may_be_open_in_two_threads(script, tmp_path):
    body = """
import threading
first, second, third, shared = map(streamscope.stage, ("first", "second", "third", "shared"))
for one in (first, second, third, shared): one.__enter__()
entered, may_leave = threading.Event(), threading.Event()
def beside():
    with shared: entered.set(); may_leave.wait()
thread = threading.Thread(target=beside); thread.start(); entered.wait()
for one in (first, shared, first, third, second): one.__exit__(None, None, None)
may_leave.set(); thread.join()
"""
    ranges = record(tmp_path, "--light", *script(PRELUDE + body)).ranges.sort_values("end")
    assert ranges["name"].tolist() == ["first", "shared", "third", "second", "shared"]
    assert ranges["thread"].iloc[:4].nunique() == 1


@pytest.mark.parametrize("slowest", [10, 30, 40, 55])
def test_a_light_stage_lasts_until_its_slowest_stream_without_waiting_for_it(script, tmp_path, slowest):
    body = f"""
with streamscope.stage('fit', stream=[stream(n) for n in (10, 30, 40, 55)]):
    cuda.enqueue({slowest}, 300_000_000)
"""
    trace = record(tmp_path, "--light", *script(PRELUDE + body))
    (stage,) = trace.ranges.itertuples()
    assert (trace.facts.mode, len(trace.calls), len(trace.work)) == ("light", 0, 0)
    assert stage.event_end - stage.event_start >= 299_999_000
    assert stage.start <= stage.event_start < stage.end < stage.event_end


@pytest.mark.parametrize("idle", [30, 40, 50])
def test_a_light_stage_starts_on_the_first_stream_that_is_free(script, tmp_path, idle):
    body = f"""
for busy in {{30, 40, 50}} - {{{idle}}}: cuda.enqueue(busy, 300_000_000)
with streamscope.stage('fit', stream=[stream(n) for n in (30, 40, 50)]): pass
"""
    (stage,) = record(tmp_path, "--light", *script(PRELUDE + body)).ranges.itertuples()
    assert stage.start <= stage.event_start < stage.end < stage.event_end


def test_a_light_stage_on_idle_streams_records_only_one_event(script, tmp_path):
    body = f"""
with streamscope.stage('fit', stream=[stream(n) for n in range(30, 40)]): time.sleep(0.01)
open("{tmp_path}/events", "w").write(str(cuda.events_recorded()))
"""
    (stage,) = record(tmp_path, "--light", *script(PRELUDE + body)).ranges.itertuples()
    assert (tmp_path / "events").read_text() == "1"
    assert stage.event_end - stage.event_start >= 9_999_000


def test_a_stream_that_is_named_twice_gets_its_events_once(script, tmp_path):
    body = f"""
with streamscope.stage('fit', stream=[stream(n) for n in (10, 11, 10, 11)]): pass
open("{tmp_path}/events", "w").write(str(cuda.events_recorded()))
"""
    record(tmp_path, "--light", *script(PRELUDE + body))
    assert (tmp_path / "events").read_text() == "4"


def test_a_light_stage_leaves_out_its_wait_for_earlier_work(script, tmp_path):
    body = """
with streamscope.stage('earlier', stream=stream(30)): cuda.enqueue(30, 300_000_000)
with streamscope.stage('later', stream=stream(30)): cuda.cudaStreamSynchronize(30); time.sleep(0.01)
"""
    earlier, later = record(tmp_path, "--light", *script(PRELUDE + body)).ranges.itertuples()
    assert later.event_start == pytest.approx(earlier.event_end, abs=1000)
    assert later.event_end - later.event_start >= 9_999_000


def test_blocks_of_a_running_program_are_recorded_apart(script, tmp_path):
    body = """
cuda.launch(1, 5)
for launches in (2, 3):
    with streamscope.record(f"{launches}.json") as run, streamscope.stage("cell"):
        for _ in range(launches): cuda.launch(1, 5)
    assert len(run.work) == launches and streamscope.summarize(run).to_json()["stages"]["cell"]["count"] == 1
    cuda.launch(1, 5)
try:
    with streamscope.record("failed.json"):
        cuda.launch(1, 5)
        raise KeyError
except KeyError:
    assert not any(name.startswith("STREAMSCOPE_SPOOL") for name in os.environ)
else:
    sys.exit("the exception was swallowed")
"""
    subprocess.run(script(PRELUDE + body), cwd=tmp_path, check=True)
    runs = [streamscope.load(tmp_path / f"{name}.json").runs[0] for name in ("2", "3", "failed")]
    assert [(len(run.work), run.facts.complete) for run in runs] == [(2, True), (3, True), (1, False)]


def test_a_block_does_not_run_if_it_cannot_be_traced(script, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_SUBSCRIBE_ERROR", "39")
    done = subprocess.run(
        script(PRELUDE + "with streamscope.record(): print('ran')"), capture_output=True, text=True
    )
    assert done.stdout == ""
    assert "StreamscopeError: nothing was recorded: CUPTI could not start" in done.stderr
