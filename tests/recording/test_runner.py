import os
import signal
import subprocess

import pytest

import streamscope
from tests.commands import STREAMSCOPE, record, run
from tests.conftest import why_no_gpu

FLUSHED = "cuda.launch(1, 5); cuda.await_flush()"


ECHO = "cuda.launch(1, 5); print(sys.stdin.read())"


def test_each_run_reads_a_file_on_stdin_from_where_the_first_began(script, tmp_path):
    (tmp_path / "input").write_text("skipped events")
    with (tmp_path / "input").open("rb", buffering=0) as given:
        given.seek(8)
        done = run("record", "--repeat", 2, "--warmup", 1, *script(ECHO), stdin=given, cwd=tmp_path)
    assert done.stdout.split() == ["events"] * 3


def test_a_pipe_that_a_run_has_used_up_ends_the_series(script, tmp_path):
    done = run("record", "--repeat", 2, *script(ECHO), input="events", cwd=tmp_path, status=2)
    assert done.stdout.split() == ["events"]
    assert "an earlier run may have used it up" in done.stderr


@pytest.mark.parametrize(("body", "given"), [(ECHO, ""), ("cuda.launch(1, 5)", "unread")])
def test_a_pipe_that_is_the_same_for_every_run_is_no_obstacle(script, tmp_path, body, given):
    run("record", "-o", "trace.json", "--repeat", 2, *script(body), input=given, cwd=tmp_path)
    assert len(streamscope.load(tmp_path / "trace.json").runs) == 2


def test_input_output_and_status_pass_through(script, tmp_path):
    command = script("cuda.launch(1, 5); print(input().upper()); print('oh', file=sys.stderr); sys.exit(7)")
    done = run("record", "-o", tmp_path / "t.json", "--", *command, input="hello\n", status=7)
    assert done.stdout == "HELLO\n"
    assert done.stderr.startswith("oh\n")
    assert streamscope.load(tmp_path / "t.json").runs[0].facts.exit_status == 7


@pytest.mark.parametrize(
    ("ending", "status"), [("os._exit(0)", 0), ("os.abort()", 134), ("os.kill(os.getpid(), 9)", 137)]
)
def test_an_abrupt_end_keeps_what_was_flushed(script, tmp_path, ending, status):
    trace = record(tmp_path, *script(f"{FLUSHED}; {ending}"), status=status, cwd=tmp_path)
    assert (len(trace.work), trace.facts.complete) == (1, False)
    assert any("did not exit in good order" in warning for warning in trace.facts.warnings)


@pytest.mark.parametrize(
    ("helper", "complete"),
    [
        ("cuda.use_context(0); cuda.driver_call(b'cuDeviceGetCount', (ctypes.c_uint64 * 2)(), 0)", True),
        ("cuda.launch(1, 5)", False),
        ("import streamscope; streamscope.stage('fit').__enter__()", False),
    ],
)
def test_a_helper_that_dies_is_a_loss_only_if_it_had_a_context_or_a_range(script, tmp_path, helper, complete):
    command = script(f"""
if sys.argv[1:]: {helper}; os._exit(0)
os.spawnv(os.P_WAIT, sys.executable, [sys.executable, __file__, "helper"]); cuda.launch(1, 5)""")
    assert record(tmp_path, *command).facts.complete == complete


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_program_and_end_the_series(script, tmp_path, number):
    # Python acts on a signal that comes just before a sleep only once that sleep is over.
    command = script(f"{FLUSHED}; print('ready', flush=True)\nfor _ in range(1200): time.sleep(0.05)")
    recorder = subprocess.Popen(
        [*STREAMSCOPE, "record", "--repeat", "3", "-o", tmp_path / "t.json", *command],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    recorder.stdout.readline()
    recorder.send_signal(number)
    recorder.communicate(timeout=30)
    assert recorder.returncode == 128 + number
    (trace,) = streamscope.load(tmp_path / "t.json").runs
    assert (len(trace.work), trace.facts.complete) == (1, False)


def test_warm_ups_run_but_are_not_kept(script, tmp_path):
    command = script("log = open('log', 'a'); cuda.launch(1, log.tell()); log.write('x'); log.close()")
    done = run("record", "--repeat", 2, "--warmup", 1, *command, cwd=tmp_path)
    work = streamscope.load(tmp_path / "trace.json").work
    assert (work["run"].tolist(), (work["end"] - work["start"]).tolist()) == ([0, 1], [1, 2])
    assert "warm-up 1 of 1" in done.stderr
    assert "run 2 of 2" in done.stderr


@pytest.mark.parametrize(("output", "cause"), [("there.json", "--force"), ("no/folder.json", "No such file")])
def test_a_bad_output_is_refused_before_the_run(stand_in, tmp_path, output, cause):
    (tmp_path / "there.json").write_text("mine")
    done = run("record", "-o", output, "touch", "ran", cwd=tmp_path, status=2)
    assert cause in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("there.json", "mine")]


@pytest.mark.parametrize(
    ("program", "status", "cause"),
    [("true", 2, "no CUDA call"), ("false", 1, "failed with status 1"), ("./absent", 2, "cannot be run")],
)
def test_an_empty_trace_is_never_a_success(stand_in, tmp_path, program, status, cause):
    assert cause in run("record", program, cwd=tmp_path, status=status).stderr
    assert not os.listdir(tmp_path)  # noqa: PTH208


def test_another_cupti_client_is_named(script, tmp_path):
    environment = {"STAND_IN_SUBSCRIBE_ERROR": "39"}
    done = run("record", *script("cuda.launch(1, 5)"), cwd=tmp_path, env=environment, status=2)
    assert "another tool holds CUPTI" in done.stderr


def test_a_library_that_is_not_cupti_is_named(script, tmp_path):
    (tmp_path / "libcupti.so").write_text("not a library")
    done = run("record", "--cupti", "libcupti.so", *script("cuda.launch(1, 5)"), cwd=tmp_path, status=2)
    assert "CUPTI could not start" in done.stderr


@pytest.mark.skipif(why_no_gpu() != "no NVIDIA driver on this machine", reason="this machine has a driver")
def test_without_a_driver_nothing_runs(tmp_path):
    assert "no NVIDIA driver" in run("record", "touch", "ran", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "ran").exists()
    assert "no NVIDIA driver" in run("doctor").stdout


def test_only_allowed_variables_and_no_home_folder_are_stored(script, tmp_path):
    environment = {
        "HOME": str(tmp_path),
        "CUDA_LAUNCH_BLOCKING": "0",
        "CUDA_API_KEY": "hush",
        "OTHER": "hush",
    }
    trace = record(tmp_path, *script("cuda.cudaStreamSynchronize(1)"), env=environment)
    assert trace.facts.environment["CUDA_LAUNCH_BLOCKING"] == "0"
    assert trace.facts.command[1] == "~/script.py"
    text = (tmp_path / "trace.json").read_text()
    assert "hush" not in text
    assert str(tmp_path) not in text


def test_doctor_tries_the_whole_chain(stand_in):
    assert "13.0.1 attaches" in run("doctor", "--json").stdout
    assert "another tool holds" in run("doctor", "--json", env={"STAND_IN_SUBSCRIBE_ERROR": "39"}).stdout
