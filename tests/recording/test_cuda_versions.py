"""Calls and records of CUDA versions and GPUs that tests/gpu lacks, over a scripted stand-in for CUPTI."""

import re
import subprocess
import sys

import pytest

from streamscope.errors import StreamscopeError
from streamscope.recording import cupti, sanitizer
from tests.commands import PROGRAMS, record
from tests.stand_in import compile_cpp


@pytest.fixture(scope="module")
def library(stand_in_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "libscripted.so"
    compile_cpp("-shared", "-fPIC", "-Wl,-Bsymbolic", PROGRAMS / "stand_in_scripted_cupti.cpp", "-o", path)
    return path


@pytest.fixture
def scripted(library, script, tmp_path):
    def run(*lines, **variables):
        body = "\n".join(["from scripted_cupti import *; context(1, 0)", *lines])
        environment = {f"SCRIPTED_{name.upper()}": str(value) for name, value in variables.items()} | {
            "SCRIPTED_CUPTI": str(library),
            "SCRIPTED_FUNCTIONS": " ".join(set(re.findall(r"call\('(\w+)'", body))),
            "PYTHONPATH": str(PROGRAMS),
        }
        return record(tmp_path, "--cupti", library, *script(body), env=environment)

    return run


def stream_numbers(trace, table):
    return [trace.streams["number"].get(row) for row in table["stream"]]


STREAM_POSITIONS = {
    0: "cudaLaunchHostFunc_v10000 cuLaunchHostFunc_v2 cudaStreamAddCallback_v5000 cuStreamWaitValue32_v2 "
    "cuStreamWaitValue64 cuStreamWriteValue32_ptsz cuStreamWriteValue64_v2 cuStreamBatchMemOp_v2",
    3: "cudaMemPrefetchAsync_v8000 cudaMemPrefetchAsync_ptsz_v8000 cuMemPrefetchAsync "
    "cudaWaitExternalSemaphoresAsync_v11020 cuSignalExternalSemaphoresAsync",
    4: "cudaMemPrefetchAsync_v12020 cudaMemPrefetchAsync_v2_v12020 cuMemPrefetchAsync_v2_ptsz "
    "cuMemBatchDecompressAsync cudaMemDiscardBatchAsync_v13000",
    7: "cudaMemPrefetchBatchAsync_v13000 cuMemDiscardAndPrefetchBatchAsync",
}


def test_calls_that_hold_a_stream_name_it(scripted):
    calls = [f"call('{n}', *[99] * {at}, 5)" for at, names in STREAM_POSITIONS.items() for n in names.split()]
    trace = scripted(*calls, version=130001)
    assert stream_numbers(trace, trace.calls) == [5] * len(calls)
    assert trace.facts.complete


WORK = (
    "call('cudaLaunchHostFunc_v10000', 5, inside=lambda: host_launch(call('cuLaunchHostFunc', 5), 5, 100))",
    "graph_host_node(call('cuGraphLaunch', 0, 6), 6, 200)",
    "decompression(call('cuMemBatchDecompressAsync', 0, 0, 0, 0, 8), 8, 300, 4096)",
)


def test_host_functions_and_decompression_are_work(scripted):
    trace = scripted(*WORK)
    work = trace.work
    assert work["kind"].tolist() == ["host_function", "host_function", "decompress"]
    assert work["name"].tolist() == ["Host function", "Host function", "Decompress"]
    assert (work["end"] - work["start"]).tolist() == [100, 200, 300]
    assert (work["call"].tolist(), work["bytes"].tolist()) == ([0, 1, 2], [-1, -1, 4096])
    assert stream_numbers(trace, work) == [5, 6, 8]


def test_decompression_is_not_traced_in_a_program_that_asks_for_none(scripted):
    assert len(scripted("decompression(call('cuGraphLaunch', 0, 6), 6, 300, 4096)").work) == 0


@pytest.mark.parametrize(
    ("before", "copy", "traced"),
    [
        ("", "cuMemcpyAsync", False),
        ("", "cuMemcpyPeerAsync", True),
        ("call('cuIpcOpenMemHandle_v2')", "cuMemcpyAsync", True),
        ("call('cuCtxSynchronize'); cupti.scripted_context(2)", "cuMemcpyAsync", True),
    ],
)
def test_copies_between_gpus_are_traced_once_the_program_may_make_one(scripted, before, copy, traced):
    trace = scripted(before, f"peer_copy(call('{copy}', 0, 0, 0, 6, 0, 6), 6)")
    assert trace.work["direction"].tolist() == ["PtoP"] * traced


def test_a_refusal_to_trace_copies_between_gpus_makes_the_run_incomplete(scripted):
    facts = scripted("call('cuMemcpyPeerAsync', 0, 0, 0, 0, 0, 6)", refused_kind=22).facts
    assert (facts.complete, "copies between GPUs" in facts.warnings[0]) == (False, True)


def test_a_cupti_without_those_records_still_records(scripted):
    trace = scripted(*WORK, version=130001, refused_kind=54)
    assert (len(trace.calls), len(trace.work), trace.facts.complete) == (3, 0, True)


def test_context_calls_have_their_event_device_and_site(scripted):
    trace = scripted(
        "context(2, 1)",
        "call('cuCtxRecordEvent', 2, 70); call('cuGreenCtxWaitEvent', 3, 70)",
        "call('cudaExecutionCtxRecordEvent_v13010', 4, 71); call('cuCtxWaitEvent', 1, 71)",
        "call('cudaExecutionCtxSynchronize_v13010', 4, inside=lambda: call('cuCtxSynchronize_v2', 2))",
        "call('cuCtxSynchronize_v2', 0)",
    )
    assert trace.calls["refers_to"].tolist() == [-1, 0, -1, 2, -1, -1]
    assert trace.calls["device"].tolist() == [1, 0, 0, 0, 1, 0]
    assert (trace.calls["site"] >= 0).tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize("creation", ["green_context(2, 1, 16)", "context(2, 1, green_sms=16)"])
def test_a_green_context_has_its_device_and_sms(scripted, creation):
    trace = scripted(creation, "stream(5, 2); call('cuStreamSynchronize', 5)")
    assert trace.streams[["context", "device", "number"]].to_numpy().tolist() == [[2, 1, 5]]
    assert trace.streams["sm_count"].tolist() == [16]


def test_a_failed_flush_makes_the_run_incomplete(scripted):
    trace = scripted("call('cuStreamSynchronize', 5)", flush_error=999)
    assert not trace.facts.complete
    assert "error 999: its records could not be flushed" in trace.facts.warnings[0]


def launch(stream):
    return f"call('cudaLaunchKernel_v7000', inside=lambda: call('cuLaunchKernel', *[0] * 5, {stream}))"


BEGIN, END = "call('cuStreamBeginCapture_v2', 5)", "call('cuStreamEndCapture', 5)"
JOIN = "call('cuEventRecord', 70, 5); call('cuStreamWaitEvent', 6, 70)"


@pytest.mark.parametrize(
    ("lines", "lost"),
    [
        ([BEGIN, launch(5), JOIN, launch(6), END], 0),
        ([BEGIN, launch(5), launch(6), JOIN, launch(8), END, launch(5)], 3),
        ([launch(5), "call('cuStreamBeginRecaptureToGraph', 5)", launch(5), END], 1),
        ([BEGIN, launch(5), "call('cuStreamEndCapture', 5, status=901)", launch(5)], 1),
        (["call('cuStreamBeginCapture_v2', 5, status=900)", launch(5)], 1),
        ([launch(5), END, launch(5)], 1),
    ],
)
def test_only_launches_into_a_capture_may_lack_their_work(scripted, lines, lost):
    warnings = " ".join(scripted(*lines).facts.warnings)
    assert sum(map(int, re.findall(r"(\d+) launches of \S+ have no GPU record", warnings))) == lost


@pytest.mark.parametrize(("flags", "complete"), [(1, True), (4, False)])
def test_a_graph_for_launching_from_the_gpu_makes_the_run_incomplete(scripted, flags, complete):
    assert scripted(f"call('cuGraphInstantiateWithFlags', 0, 0, {flags})").facts.complete is complete


TWO_SESSIONS = """import streamscope
from scripted_cupti import *
from streamscope.recording import settings
settings.find_cupti = lambda: os.environ["SCRIPTED_CUPTI"]
for _ in range(2):
    with streamscope.record() as recording:
        graph_memset(call('cuGraphLaunch', 0, 5), 5)
        graph_memset(call('cuMemsetD8Async'), 5)
    print(recording.runs[0].work["call"].tolist())"""


@pytest.mark.parametrize(("version", "second"), [(130001, "[0, -1]"), (130101, "[0, 1]")])
def test_graph_work_is_not_given_to_another_call_in_a_later_session(
    library, stand_in, monkeypatch, version, second
):
    monkeypatch.setenv("SCRIPTED_CUPTI", str(library))
    monkeypatch.setenv("SCRIPTED_VERSION", str(version))
    monkeypatch.setenv("SCRIPTED_FUNCTIONS", "cuGraphLaunch cuMemsetD8Async")
    monkeypatch.setenv("PYTHONPATH", str(PROGRAMS))
    printed = subprocess.check_output([sys.executable, "-c", TWO_SESSIONS], text=True)
    assert printed.splitlines() == ["[0, 1]", second]


@pytest.fixture
def installed(monkeypatch, tmp_path):
    def install(majors, capabilities):
        for major in majors:
            (tmp_path / f"libcupti.so.{major}").touch()
        monkeypatch.setattr(cupti, "driver_cuda_version", lambda: (13, 0))
        monkeypatch.setattr(cupti, "_folders", lambda: [tmp_path])
        monkeypatch.setattr(cupti, "compute_capabilities", lambda: capabilities)

    return install


@pytest.mark.parametrize(
    ("gpus", "major"), [([], 13), ([(7, 5)], 13), ([(7, 0)], 12), ([(9, 0), (6, 1)], 12)]
)
def test_cupti_is_chosen_to_suit_the_gpus(installed, gpus, major):
    installed([12, 13], gpus)
    assert cupti.find_cupti().name == f"libcupti.so.{major}"


def test_an_old_gpu_is_told_to_install_cupti_12(installed):
    installed([13], [(7, 0)])
    with pytest.raises(StreamscopeError, match="nvidia-cuda-cupti-cu12"):
        cupti.find_cupti()


def test_a_sanitizer_api_older_than_the_driver_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr(sanitizer, "suitable_majors", lambda: [13, 12])
    monkeypatch.setattr(sanitizer, "toolkits", list)
    monkeypatch.setattr(sanitizer.sys, "path", [str(tmp_path)])
    old, new = (
        tmp_path / f"nvidia/{name}/lib/libsanitizer-public.so" for name in ("cuda_sanitizer_api", "cu13")
    )
    for path in (old, new):
        path.parent.mkdir(parents=True)
        path.touch()
    assert sanitizer.find_sanitizer() == new
    new.unlink()
    with pytest.raises(StreamscopeError, match="nvidia-cuda-sanitizer-api==13"):
        sanitizer.find_sanitizer()
