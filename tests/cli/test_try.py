"""The real skipper over a stand-in for CUDA. tests/gpu covers the real thing."""

import json
import os
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest

import streamscope
from streamscope.experiment.trial import plan as planning
from streamscope.experiment.trial.result import Sample, conclude
from streamscope.experiment.trial.runner import Trials
from streamscope.recording.library import collector_path, preloading
from streamscope.recording.process import Launcher
from tests.commands import line_of, run
from tests.stand_in import compile_cpp

MS = 1_000_000
# Five rounds of 10 ms on the host, then 10 ms on the GPU: 100 ms as written, 60 ms overlapped.
OVERLAP = """from streamscope.recording.stages import stage
with stage("loop"):
    for _ in range(5):
        time.sleep(0.01)
        cuda.enqueue(1, 10_000_000); cuda.cudaStreamSynchronize(1)
    done = cuda.is_idle(1)
"""
# The last kernel is long enough to be running still when `done` is read, however busy the machine is.
UNFINISHED = OVERLAP.replace("10_000_000", "400_000_000 if _ == 4 else 1")
SITE = "script.py:6"
LAST_WAIT = "    cuda.cudaStreamSynchronize(1)\n"


def trial(*args, **options):
    return json.loads(run("try", "--json", *args, **options).stdout)


def test_the_gain_is_measured_with_an_interval_beside_the_prediction(script, tmp_path):
    """Rounds of 50 ms give a gain of 200 ms, which a busy machine does not hide."""
    command = script(OVERLAP.replace("0.01", "0.05").replace("10_000_000", "50_000_000") + LAST_WAIT)
    found = trial("--skip", SITE, "--repeat", 4, "--", *command, env={"HOME": str(tmp_path)})
    assert (found["timed"], found["skipped_calls"]) == ("stages", 5)
    assert found["normal_ns"] >= 500 * MS
    assert found["skipped_ns"] >= 300 * MS
    assert 0 < found["corrected_ns"] <= found["skipped_ns"]
    assert found["gain_ns"] == found["normal_ns"] - found["corrected_ns"] > 0
    assert found["gain_low_ns"] <= found["gain_ns"] <= found["gain_high_ns"]
    assert found["predicted_gain_ns"] > 0
    assert found["results"] == {"exit status": "identical", "stdout": "identical"}
    assert "can make results wrong" in found["warnings"][0]
    assert not any(words in " ".join(found["warnings"]) for words in ("be false", "be timed", "CUPTI"))


def test_a_range_that_loses_its_last_wait_has_no_gain(script):
    found = trial("--skip", SITE, "--repeat", 1, "--", *script(UNFINISHED))
    assert (found["skipped_calls"], found["gain_ns"]) == (5, None)
    assert any("its last wait" in warning and "--within" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("ending", "withheld"), [("", True), (LAST_WAIT, False), (LAST_WAIT.replace("1", "2"), True)]
)
def test_without_a_good_replay_a_wait_must_follow_on_the_same_stream(
    script, tmp_path, monkeypatch, ending, withheld
):
    monkeypatch.setattr(
        planning,
        "predict",
        lambda *_: Mock(gain_ns=9, replayed_ns=19, measured_ns=10, within=None, warnings=[]),
    )
    run("record", "-o", tmp_path / "t.json", "--", *script(OVERLAP + ending))
    (trace,) = streamscope.load(tmp_path / "t.json").runs
    assert bool(planning.plan_trial(trace, [SITE], None).false_gain) == withheld


@pytest.mark.parametrize("wrapper", [[], ["env", "LD_PRELOAD="]])
def test_cupti_skips_the_syncs_that_a_preloaded_library_cannot_reach(script, tmp_path, wrapper):
    """One program has its own LD_PRELOAD. The other makes a few of its syncs by a link to the driver."""
    (tmp_path / "linked.cpp").write_text(
        '#include <cuda.h>\nextern "C" int wait_for(CUstream on) { return cuStreamSynchronize(on); }'
    )
    compile_cpp("-shared", "-fPIC", tmp_path / "linked.cpp", "-o", tmp_path / "linked.so")
    body = UNFINISHED if wrapper else UNFINISHED.replace("cuda.cudaStreamSynchronize", "linked.wait_for")
    load = "; ctypes.CDLL('libcuda.so.1', os.RTLD_GLOBAL); linked = ctypes.CDLL('./linked.so')\n"
    reachable = "" if wrapper else "    for _ in range(500): cuda.cudaStreamSynchronize(2)\n"
    command = [
        *wrapper,
        *script(body.replace("\n", load, 1) + reachable + "open('out', 'w').write(str(done))"),
    ]
    sites = ("--skip", SITE) if wrapper else ("--skip", SITE, "--skip", "script.py:8")
    found = trial(*sites, "--repeat", 1, "--output", "out", "--", *command, cwd=tmp_path)
    assert (found["skipped_calls"], found["results"]["file out"]) == (5 if wrapper else 505, "differs")
    assert any("the preloaded library missed 5 of them" in warning for warning in found["warnings"])


def with_sync(sync, body=UNFINISHED):
    """The rounds end in another sync, which may use `event`."""
    event = "; event = ctypes.c_void_p(); cuda.cuEventCreate(ctypes.byref(event), 0)\n"
    call = f"cuda.cudaEventRecord(event, 1); cuda.{sync}"
    return body.replace("\n", event, 1).replace("cuda.cudaStreamSynchronize(1)", call, 1)


@pytest.mark.parametrize(
    ("sync", "wrapper"),
    [
        ("cudaEventSynchronize(event)", []),
        ("cudaEventSynchronize(event)", ["env", "LD_PRELOAD="]),
        ("cuEventSynchronize(event)", []),
        ("cudaDeviceSynchronize()", []),
        ("cuCtxSynchronize()", []),
        ("cuCtxSynchronize_v2(None)", []),
    ],
)
def test_event_and_device_syncs_are_skipped_and_give_no_false_gain(script, sync, wrapper):
    found = trial("--skip", SITE, "--repeat", 1, "--", *wrapper, *script(with_sync(sync) + "print(done)"))
    assert (found["skipped_calls"], found["results"]["stdout"], found["gain_ns"]) == (5, "differs", None)
    assert any("its last wait" in warning for warning in found["warnings"])
    assert any("CUPTI" in warning for warning in found["warnings"]) == bool(wrapper)


@pytest.mark.parametrize("sync", ["cudaEventSynchronize(event)", "cudaDeviceSynchronize()"])
def test_event_and_device_syncs_have_a_measured_and_a_predicted_gain(script, sync):
    body = OVERLAP.replace("0.01", "0.05").replace("10_000_000", "50_000_000")
    command = script(with_sync(sync, body) + "    cuda.cudaDeviceSynchronize()")
    found = trial("--skip", SITE, "--repeat", 1, "--", *command)
    assert found["skipped_calls"] == 5
    assert found["skipped_ns"] >= 300 * MS
    assert min(found["gain_ns"], found["predicted_gain_ns"], found["empty_calls_ns"]) > 0


@pytest.mark.parametrize("sync", ["cudaEventSynchronize(event)", "cudaDeviceSynchronize()"])
@pytest.mark.parametrize(("ending", "withheld"), [(LAST_WAIT, True), ("    cuda.cuCtxSynchronize()", False)])
def test_without_a_replay_a_device_sync_must_follow_the_other_kinds(
    script, tmp_path, monkeypatch, sync, ending, withheld
):
    prediction = Mock(gain_ns=None, replayed_ns=None, measured_ns=10, within=None, warnings=[])
    monkeypatch.setattr(planning, "predict", lambda *_: prediction)
    run("record", "-o", tmp_path / "t.json", "--", *script(with_sync(sync, OVERLAP) + ending))
    (trace,) = streamscope.load(tmp_path / "t.json").runs
    assert bool(planning.plan_trial(trace, [SITE], None).false_gain) == withheld


def test_a_device_sync_that_preloading_misses_is_refused(script):
    command = ["env", "LD_PRELOAD=", *script(with_sync("cudaDeviceSynchronize()", OVERLAP))]
    message = run("try", "--skip", SITE, "--", *command, status=2).stderr
    assert "only the preloaded library can skip a device sync" in message


def test_a_site_of_several_parts_is_taken_where_one_part_names_the_same_syncs(script):
    command = script("""def wait(): cuda.enqueue(1, 10); cuda.cudaStreamSynchronize(1)
def forward(): wait()
def step(): forward(); wait()
step()
forward()""")
    assert trial("--skip", "script.py:6 > wait", "--repeat", 1, "--", *command)["skipped_calls"] == 1
    refused = run("try", "--skip", "script.py:5 > forward", "--", *command, status=2)
    assert "give script.py:5 alone, which skips 2 syncs in place of 1" in refused.stderr


def test_a_run_that_fails_under_the_preloaded_library_is_named(script):
    command = script(OVERLAP + LAST_WAIT + "sys.exit(3 * ('skipper' in os.environ.get('LD_PRELOAD', '')))")
    found = trial("--skip", SITE, "--repeat", 1, "--", *command)
    assert found["skipped_calls"] == 5
    assert any("preloaded library failed with status 3" in warning for warning in found["warnings"])


def test_preloading_leaves_other_lookups_to_their_caller(stand_in, tmp_path):
    """A library loaded on its own finds itself by RTLD_DEFAULT, and what it links by RTLD_NEXT."""
    (tmp_path / "asks.cpp").write_text(
        '#include <dlfcn.h>\nextern "C" int asks() {'
        'return dlsym(RTLD_DEFAULT, "asks") && dlsym(RTLD_NEXT, "cuInit") && !dlsym(RTLD_NEXT, "asks"); }'
    )
    linking = ("-Wl,--no-as-needed", stand_in / "libcuda.so.1", "-ldl")
    compile_cpp("-shared", "-fPIC", tmp_path / "asks.cpp", *linking, "-o", tmp_path / "asks.so")
    command = [sys.executable, "-c", "import ctypes; print(ctypes.CDLL('./asks.so').asks())"]
    variables = os.environ | preloading(str(collector_path("skipper")))
    assert subprocess.check_output(command, cwd=tmp_path, env=variables, text=True) == "1\n"


def test_empty_calls_are_not_taken_off_while_the_gpu_sets_the_pace(script):
    """30 ms on the host, then 60 ms on the GPU, during which all the empty calls are made."""
    command = script("""from streamscope.recording.stages import stage
with stage("loop"):
    time.sleep(0.03)
    for _ in range(3000):
        cuda.enqueue(1, 20_000); cuda.cudaStreamSynchronize(1)
    cuda.cudaStreamSynchronize(1)""")
    assert trial("--skip", SITE, "--repeat", 1, "--", *command)["corrected_ns"] >= 89.9 * MS


def test_gpu_work_outside_the_stages_does_not_hold_the_correction_back(script):
    command = script("""from streamscope.recording.stages import stage
with stage("loop"):
    for _ in range(3000):
        cuda.enqueue(1, 10)
        cuda.cudaStreamSynchronize(1)
cuda.enqueue(1, 900_000_000)""")
    found = trial("--skip", SITE, "--repeat", 1, "--", *command)
    assert found["corrected_ns"] == found["skipped_ns"] - found["empty_calls_ns"]


@pytest.mark.parametrize(("calls_ns", "warned"), [(MS // 10, False), (2 * MS, True)])
def test_a_large_correction_is_doubted(calls_ns, warned):
    plan = Mock(warnings=[], false_gain=None, work_left_ns=0)
    normal, skipping = (Sample(time * MS, 480, calls_ns, 0, {"exit status": "0"}, []) for time in (6, 4))
    warnings = conclude([SITE], plan, [normal], [skipping]).warnings
    assert any("may lie above" in warning for warning in warnings) == warned


def test_the_interval_holds_the_gain_whether_or_not_the_gpu_hid_the_empty_calls():
    plan = Mock(warnings=[], false_gain=None, work_left_ns=0)
    normal, skipping = (
        [Sample(time * MS + run, 480, MS, 0, {"exit status": "0"}, []) for run in range(10)]
        for time in (6, 5)
    )
    found = conclude([SITE], plan, normal, skipping)
    assert (found.gain_low_ns, found.gain_ns, found.gain_high_ns) == pytest.approx((MS, 2 * MS, 2 * MS), 1e-3)


def test_a_run_that_hangs_without_its_syncs_is_killed_with_its_children(
    script, stand_in_cupti, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamscope.experiment.trial.runner.SPARE_S", 1)
    spin = """open('out', 'w').write(str(done))
if not done: open('pids', 'a').write(f'{os.getpid()} '); time.sleep(99)"""
    command = ["sh", "-c", " ".join(script(UNFINISHED + spin)) + "; true"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        found = Trials(command, [], Launcher(), print).run([SITE], None, 5)
        assert bystander.poll() is None
    assert (found.results["exit status"], found.gain_ns) == ("differs", None)
    assert any("seems to hang" in warning for warning in found.warnings)
    (pid,) = (tmp_path / "pids").read_text().split()
    assert int(pid) not in {
        one.pid for one in psutil.process_iter(["status"]) if one.info["status"] != "zombie"
    }
    assert (tmp_path / "out").read_text() == "1"


def test_a_native_site_is_told_from_another_at_the_same_depth(stand_in):
    site = f"stand_in_app.cpp:{line_of('stand_in_app.cpp', 'another at')}"
    assert trial("--skip", site, "--repeat", 1, "--", stand_in / "app")["skipped_calls"] == 1000


def test_changed_results_are_named_and_files_are_left_as_a_normal_run_writes_them(script, tmp_path):
    (tmp_path / "stale").write_text("mine")
    command = script(UNFINISHED + "print(os.getpid()); open('out', 'w').write(str(done))")
    options = ("--skip", SITE, "--repeat", 2, "--output", "out", "--output", "stale")
    done = run("try", *options, "--", *command, cwd=tmp_path)
    assert "file out: DIFFERS" in done.stdout
    assert "file stale: cannot tell: no run wrote it" in done.stdout
    assert "stdout: cannot tell: it already varies" in done.stdout
    assert "no gain is given" in done.stderr
    assert [(tmp_path / name).read_text() for name in ("out", "stale")] == ["1", "mine"]


def test_a_program_that_fails_without_its_syncs_has_no_gain(script):
    found = trial("--skip", SITE, "--repeat", 1, "--", *script(UNFINISHED + "sys.exit(1 - done)"))
    assert found["results"]["exit status"] == "differs"
    assert found["gain_ns"] is None


@pytest.mark.parametrize(
    ("ending", "options", "message"),
    [
        ("", ("--skip", "script.py:5"), f"no sync was made there; choose from {SITE}"),
        ("", ("--skip", SITE, "--within", "lop"), "loop"),
        ("", ("--skip", SITE, "--output", "."), "is not a plain file"),
        ("sys.exit(3)", ("--skip", SITE), "failed with status 3 with nothing skipped"),
    ],
)
def test_a_trial_that_cannot_work_is_refused(script, ending, options, message):
    assert message in run("try", *options, "--", *script(OVERLAP + ending), status=2).stderr
