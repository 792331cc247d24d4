"""CUPTI comes and goes. The stand-in aborts if it is finalised beside a launch or running work."""

import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from streamscope.recording.bursts.cutting import cut_burst
from streamscope.recording.observation import Observation
from streamscope.recording.observer import observing
from streamscope.recording.runner import run_from
from streamscope.recording.sampler import CounterSamples
from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool.assembly import assemble
from streamscope.recording.spool.reading import parse_spool
from streamscope.recording.spool.records import LAYOUTS, Note
from streamscope.recording.spool.symbols import Symboliser
from tests.recording.test_assembly import spool_bytes
from tests.stand_in import compile_cpp

MS = 1_000_000
pytestmark = pytest.mark.usefixtures("stand_in_cupti")
HELPERS = """from streamscope import record, stage
def until(traced):
    while cuda.is_traced() != traced: cuda.launch(2, 9); time.sleep(0.001)
def graph(): cuda.driver_call(b'cuGraphLaunch', (ctypes.c_uint64 * 2)(), 0)
"""
UNTIL_CLOSED = (
    "while not any(name.endswith('closed') for name in os.listdir(os.environ['STREAMSCOPE_SPOOL']))"
)


def observed(command, stays_attached=False, **bounds):
    with observing(command, Settings(bounds=Bounds(**bounds), stays_attached=stays_attached)) as watch:
        environment = [f"{name}={value}" for name, value in watch.variables.items()]
        watch.seen.exit_status = subprocess.run(["env", *environment, *command], timeout=60).returncode
    assert watch.seen.exit_status == 0
    return watch.seen


def test_cupti_is_there_only_for_the_captured_range(script):
    body = "assert not cuda.is_traced()\nwith stage('fit'): cuda.launch(1, 5)\nuntil(False)"
    trace = run_from(observed(script(HELPERS + body), capture="fit"), Symboliser()).trace
    assert (trace.facts.complete, trace.work["call"].tolist()) == (True, [0])


def test_cupti_can_be_told_to_stay(script):
    body = """assert cuda.is_traced()
with stage('fit'): cuda.launch(1, 5)
cuda.await_flush(); cuda.launch(1, 5); assert cuda.is_traced()"""
    trace = run_from(observed(script(HELPERS + body), True, capture="fit"), Symboliser()).trace
    assert trace.work["call"].tolist() == [0]


@pytest.mark.parametrize(("then", "stays"), [("time.sleep(60)", True), ("pass", False)])
def test_a_thread_that_launched_a_graph_must_have_ended(script, then, stays):
    body = f"""import threading
launched = threading.Event()
def launch():
    graph(); launched.set(); {then}
with record(detach=True) as run:
    (thread := threading.Thread(target=launch, daemon=True)).start(); launched.wait()
    while not {stays} and os.path.exists(f'/proc/self/task/{{thread.native_id}}'): time.sleep(0.001)
print("other threads" in str(run.runs[0].facts.warnings))"""
    assert subprocess.check_output(script(HELPERS + body), text=True) == f"{stays}\n"


@pytest.mark.parametrize(
    ("waiting", "options", "stays"),
    [
        ("threading.Event().wait()", "", False),
        ("threading.Event().wait(60)", "", True),
        ("time.sleep(60)", "", True),
        ("os.read(os.pipe()[0], 1)", "", True),
        ("time.sleep(60)", "detach=True", False),
    ],
)
def test_a_block_leaves_cupti_attached_beside_a_thread_that_could_wake(script, waiting, options, stays):
    body = f"""import threading
threading.Thread(target=lambda: {waiting}, daemon=True).start()
with record({options}) as run: cuda.launch(1, 5)
print("detach=True" in str(run.runs[0].facts.warnings), run.runs[0].work["call"].tolist())"""
    assert subprocess.check_output(script(HELPERS + body), text=True) == f"{stays} [0]\n"


@pytest.mark.parametrize("cause", ["JAX", "CUPTI 13.1"])
def test_where_coming_and_going_has_hung_cupti_is_there_from_the_start(script, tmp_path, monkeypatch, cause):
    if cause == "JAX":
        compile_cpp("-shared", "-xc++", os.devnull, "-o", plugin := tmp_path / "xla_cuda_plugin.so")
        monkeypatch.setenv("LD_PRELOAD", str(plugin))
    else:
        monkeypatch.setenv("STAND_IN_IS_NEWER", "1")
    body = "assert cuda.is_traced()\nwith stage('fit'): cuda.launch(1, 5)"
    trace = run_from(observed(script(HELPERS + body), capture="fit"), Symboliser()).trace
    assert any("CUPTI stays attached" in text and cause in text for text in trace.facts.warnings)
    block = "with record() as run: cuda.launch(1, 5)\nprint(run.runs[0].facts.warnings)"
    assert cause in subprocess.check_output(script(HELPERS + block), text=True)


def test_each_block_leaves_cupti_finalised(script):
    body = """for _ in range(2):
    with record() as run: cuda.launch(1, 5)
    print(cuda.is_traced(), run.runs[0].work["call"].tolist(), "stays" in str(run.runs[0].facts.warnings))"""
    assert subprocess.check_output(script(HELPERS + body), text=True) == "0 [0] False\n" * 2


def test_a_program_that_is_idle_when_its_trace_is_written_is_detached_at_its_next_call(script):
    body = f"with stage('fit'): cuda.launch(1, 5)\n{UNTIL_CLOSED}: time.sleep(0.01)\nuntil(False)"
    observed(script(HELPERS + body), capture="fit")


def test_threads_that_take_turns_go_through_many_bursts_and_each_kernel_keeps_its_launch(script):
    body = """from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1) as other:
    for traced in [True, False] * 6:
        while cuda.is_traced() != traced: cuda.launch(1, 5); other.submit(cuda.launch, 2, 5).result()"""
    (spool,) = observed(script(body), every_ns=300 * MS, duration_ns=50 * MS).spools
    assert len(spool.noted(Note.DETACHED)) >= 6
    assert len(np.unique(spool.calls["correlation"])) == len(spool.calls)
    assert np.isin(spool.aliases["inner"], spool.work["correlation"]).all()


def test_beside_threads_that_launch_at_once_cupti_stays_and_the_trace_says_so(script):
    body = f"""import threading
def launch():
    while True: cuda.launch(1, 5); time.sleep(0.001)
with stage('fit'):
    graph(); cuda.enqueue(3, 200_000_000)
    threading.Thread(target=launch, daemon=True).start()
    cuda.cuStreamSynchronize(ctypes.c_void_p(3))
{UNTIL_CLOSED}: graph(); time.sleep(0.01)
assert cuda.is_traced()"""
    trace = run_from(observed(script(HELPERS + body), capture="fit"), Symboliser()).trace
    assert any("CUPTI stays attached" in text and "other threads" in text for text in trace.facts.warnings)


def test_beside_a_kernel_that_never_ends_cupti_stays_and_the_trace_says_so(script):
    body = f"""with stage('fit'): cuda.run_endless_kernel(1); cuda.launch(1, 5)
{UNTIL_CLOSED}: cuda.launch(1, 5); time.sleep(0.01)
assert cuda.is_traced()"""
    trace = run_from(observed(script(HELPERS + body), capture="fit"), Symboliser()).trace
    assert any("CUPTI stays attached" in text and "still under way" in text for text in trace.facts.warnings)


def burst_with_notes(*notes):
    """Of a real spool, in which the notes' times are shares of its calls' span."""
    spool = parse_spool(1, spool_bytes("thrust_sync"))
    opens, closes = int(spool.calls["start"].min()), int(spool.calls["end"].max())
    rows = [(opens + round(share * (closes - opens)), value, kind, 0) for share, kind, value in notes]
    spool = replace(spool, notes=np.append(spool.notes, np.array(rows, LAYOUTS["notes"])))
    bounds = Bounds(0, closes - opens, every_ns=10**11)
    seen = Observation(["app"], False, 1, 10**15, 0, 0, [spool], CounterSamples(), bounds)
    return assemble(cut_burst(seen, opens, closes), Symboliser())


def test_a_burst_begins_when_a_late_cupti_has_attached():
    whole, late = burst_with_notes(), burst_with_notes((0.9, Note.ATTACHED, 10**9))
    assert late.facts.complete
    assert late.facts.wall_ns < whole.facts.wall_ns / 2


@pytest.mark.parametrize(("order", "complete"), [(1, True), (-1, False)])
def test_only_the_last_attempt_to_attach_counts_for_a_burst(order, complete):
    attempts = [(Note.CUPTI_FAILURE, 39), (Note.ATTACHED, 1)][::order]
    assert burst_with_notes((-0.02, *attempts[0]), (-0.01, *attempts[1])).facts.complete == complete
