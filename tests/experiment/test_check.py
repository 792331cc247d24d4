"""The real checker, guards and interposers in a real process, over a stand-in for CUDA."""

import json
import platform
import random
import shutil
import sys

import pytest

import streamscope
from tests.commands import PROGRAMS, run
from tests.stand_in import build_program, compile_cpp


@pytest.fixture
def check(stand_in, tmp_path):
    """Checks a program whose statements start at line 2, and gives its JSON."""

    def checked(body, *options, status=0, copies=1, footprints=False):
        (tmp_path / "app.py").write_text("from copies import *; import os, signal\n" + body.strip() + "\n")
        command = ["sh", "-c", " && ".join(f"{sys.executable} app.py {number}" for number in range(copies))]
        options = ["--json", "--hide", "copies.py", *["--no-footprints"] * (not footprints), *options]
        environment = {"PYTHONPATH": str(PROGRAMS)}
        done = run("check", *options, "--", *command, env=environment, cwd=tmp_path, status=status)
        return json.loads(done.stdout)

    return checked


def hazards(result):
    return {
        (h["kind"], h["severity"], h["copy_site"], h["access_site"], h["count"]) for h in result["hazards"]
    }


def verdicts(result):
    return {sync["site"]: sync["verdict"] for sync in result["syncs"]}


def test_each_kind_is_found_with_its_lines(check):
    program = """
a, b, c, d, e = pinned(4096), pageable(4096), pageable(4096), pinned(64), pageable(1 << 16)
for value in range(3): upload(a, 4096); write(a + 9, 0)
upload(b, 4096); write(b, read(b, 1)[0] ^ 1); sync()
upload(c, 4096)
free(c)
download(d, 64)
read(d + 8, 1)
download(e, 1 << 16); read(e + 30000, 1)
upload(a, 4096); call("cuMemFreeHost", a)
"""
    assert hazards(check(program, status=1)) == {
        ("source_changed", "error", "app.py:3", "app.py:3", 3),
        ("source_changed", "warning", "app.py:4", None, 1),
        ("source_freed", "warning", "app.py:5", "app.py:6", 1),
        ("target_read_early", "error", "app.py:7", "app.py:8", 1),
        ("target_read_early", "warning", "app.py:9", "app.py:9", 1),
        ("source_freed", "error", "app.py:10", "app.py:10", 1),
    }


def test_rightful_uses_are_no_hazard_and_keep_their_results(check):
    program = """
a, neighbour, b, heap = pinned(64), pinned(64), pinned(64), pageable(4096)
upload(a, 64); download(b, 64); read(a, 64); write(neighbour, 7, 64); assert read(neighbour, 2) == b"\\7\\7"
reader, writer = os.pipe(); libc.write(writer, ctypes.c_void_p(neighbour), 3)
assert os.read(reader, 9) == b"\\7" * 3
sync(); write(a, 1); read(b, 64)
upload(heap, 4096); download(heap, 4096); write(heap, 5, 4096); sync()
upload_rows(a, 8, 4, 16); write(a + 8, 1); sync()
download(b, 64); call("cuEventRecord", 5, 20); call("cuEventQuery", 5); read(b, 1)
download(b, 64); call("cuLaunchHostFunc", 20); read(b, 1)
download(b, 64, stream=10); call("cuMemcpyDtoH_v2", heap, 1, 8); read(b, 1)
download(b, 64)
if not os.fork(): read(b, 1); os._exit(0)
assert os.wait()[1] == 0
"""
    assert check(program, "--strict")["hazards"] == []


def test_guards_outlast_neighbours_failed_queries_and_the_programs_own_handlers(check):
    program = """
import faulthandler; faulthandler.enable()
a, neighbour = pinned(64), pinned(64)
download(a, 64); call("cuEventRecord", 5, 20); call("cuEventQuery", 5, result=600); write(neighbour, 1)
read(a, 1)
upload_rows(a, 8, 4, 16); sync(21)
write(a + 33, 1)
download(a, 64)
assert libc.write(os.pipe()[1], ctypes.c_void_p(a), 64) == 64
"""
    assert {(copy, access) for _, _, copy, access, _ in hazards(check(program, status=1))} == {
        ("app.py:4", "app.py:5"),
        ("app.py:6", "app.py:7"),
        ("app.py:8", "app.py:9"),
    }


def test_a_real_crash_is_still_a_crash(check):
    result = check("sync(); await_spooled(b'app.py'); download(pinned(64), 64); read(8, 1)", status=139)
    assert (result["complete"], verdicts(result)) == (False, {"app.py:2": "unknown"})


def test_threads_that_are_at_guarded_pages_do_not_crash_the_exit(stand_in):
    loop = f"for run in $(seq 30); do {build_program(stand_in, 'copier')} 0.005; done"
    assert json.loads(run("check", "--json", "--", "sh", "-ec", loop).stdout)["processes"] == 30


def test_a_program_built_with_the_address_sanitizer_can_be_checked(stand_in, tmp_path):
    shutil.copy(stand_in / "libcuda.so.1", tmp_path)
    program = build_program(tmp_path, "copier", "-fsanitize=address")
    done = run("check", "--json", "--", program, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert sum(hazard["count"] for hazard in json.loads(done.stdout)["hazards"]) == 1600


def test_syncs_are_judged_together(check):
    program = """
for _ in range(5):
    launch(20); sync()
    a = pageable(4096); upload(a, 4096)
    sync()
    free(a)
b = pinned(4096); upload(b, 4096)
for _ in range(3): sync()
call("cuCtxSynchronize")
write(b, 9)
sync()
"""
    result = check(program)
    assert verdicts(result) == {
        "app.py:3": "removable",
        "app.py:5": "keep",
        "app.py:8": "removable",
        "app.py:9": "keep",
        "app.py:11": "removable",
    }
    reasons = {sync["site"]: sync["reason"] for sync in result["syncs"]}
    assert reasons["app.py:5"] == "protects the buffer copied at app.py:4, which is freed at app.py:6"
    assert reasons["app.py:8"].endswith("as long as app.py:9 stays")


def judged(check, before, between):
    """The sync of line 3, which the last one makes needless unless something comes between them."""
    program = f"{before}\nlaunch(20); sync()\n{between}\nlaunch(20); call('cuCtxSynchronize')"
    result = check("import time, threading; a = pinned(4096); " + program)
    assert result["hazards"] == []
    return next(sync for sync in result["syncs"] if sync["site"] == "app.py:3")


@pytest.mark.parametrize(
    "between",
    [
        "launch(20); call('cuMemFreeAsync', 8, 20); call('cuGraphLaunch', 1, 20); upload(a, 64)",
        "call('cuEventRecord', 1, 20); call('cuStreamWaitEvent', 21, 1); launch(21)",
        "call('cuCtxRecordEvent', 1, 1); call('cuCtxWaitEvent', 2, 1); launch(55)",
        "call('cuEventRecord', 1, 21); call('cuFuncGetAttribute'); call('cuStreamQuery', 22)",
        "launch(20); sync(); launch(21); time.time(); read(a, 1)",
    ],
)
def test_a_sync_that_orders_nothing_else_is_removable(check, between):
    assert judged(check, "", between)["verdict"] == "removable"


@pytest.mark.parametrize(
    ("before", "between", "reason"),
    [
        ("", "launch(21)", "another stream, at app.py:4"),
        ("", "launch(55)", "another stream"),
        ("", "t = threading.Thread(target=launch, args=[21]); t.start(); t.join()", "another stream"),
        ("", "call('cuMemcpyDtoH_v2', pageable(8), 1, 8)", "another stream"),
        ("", "call('cuGraphLaunch', 1, 21)", "another stream"),
        ("", "call('cuMemFreeAsync', 8, 21)", "another stream"),
        ("", "call('cuMemFree_v2', 8)", "cuMemFree releases, at app.py:4"),
        ("", "read(a + 9, 1)", "pinned memory that kernels can use, at app.py:4"),
        ("", "assert libc.write(os.pipe()[1], ctypes.c_void_p(a), 8) == 8", "pinned memory"),
        ("", "assert os.preadv(os.open('app.py', 0), [(ctypes.c_char * 8).from_address(a)], 0)", "pinned"),
        ("", "time.perf_counter()", "reads a clock"),
        ("", "t = threading.Thread(target=time.time); t.start(); t.join()", "reads a clock"),
        ("", "call('cuEventElapsedTime_v2', 0, 1, 2)", "event timer, at app.py:4"),
        (
            "",
            "call('cuEventRecord', 2, 21); launch(20); call('cuCtxSynchronize'); "
            "call('cuEventElapsedTime_v2', 0, 1, 2)",
            "event timer",
        ),
        ("", "call('cuStreamQuery', 20)", "query, at app.py:4"),
        ("", "call('cuSomethingNew')", "cuSomethingNew, which check does not understand"),
        ("", "call('cuLaunchHostFunc', 20)", "host function"),
        ("call('cuLaunchHostFunc', 20)", "", "host function"),
        ("call('cuLaunchHostFunc', 21)", "", "host function"),
        ("call('cuGraphAddHostNode')", "", "a graph"),
        ("call('cuIpcGetMemHandle')", "", "cuIpcGetMemHandle"),
        ("call('cuMemHostRegister_v2', pageable(64), 64)", "", "registered"),
        ("p = ctypes.c_uint64(8); call('cuMemAllocManaged', ctypes.addressof(p), 64)", "", "managed"),
    ],
)
def test_whatever_may_rely_on_a_sync_makes_it_unknown(check, before, between, reason):
    sync = judged(check, before, between)
    assert sync["verdict"] == "unknown"
    assert reason in sync["reason"]


def test_one_of_two_syncs_stays_for_another_stream_and_the_last_for_the_exit(check):
    program = (
        "launch(20)\nfor _ in range(2): sync()\nsync()\nlaunch(21); call('cuStreamDestroy_v2', 20)\nsync(21)"
    )
    result = check(program)
    assert verdicts(result) == {"app.py:3": "removable", "app.py:4": "unknown", "app.py:6": "unknown"}
    assert result["version"] == 2


@pytest.mark.parametrize(("helper", "verdict"), [("pass", "removable"), ("launch(20)", "unknown")])
def test_a_helper_that_dies_leaves_the_verdicts_unless_it_used_the_gpu(check, helper, verdict):
    code = f"from copies import *; {helper}; os._exit(0)"
    before = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"
    assert judged(check, before, "")["verdict"] == verdict


def library(folder, name, *flags, code=""):
    (folder / "library.cpp").write_text(code)
    compile_cpp(
        "-shared", "-fPIC", f"-Wl,-soname,{name}", folder / "library.cpp", *flags, "-o", folder / name
    )
    return folder / name


STOPWATCH = """
#include <x86intrin.h>
unsigned core;
extern "C" __attribute__((aligned(4096))) long now() { return %s; }
extern "C" __attribute__((aligned(4096))) long other() { return 1; }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="rdtsc is an instruction of x86")
@pytest.mark.parametrize(
    ("level", "counter"), [("-O0", "__rdtsc()"), ("-O2", "__rdtsc()"), ("-O2", "__rdtscp(&core)")]
)
def test_the_cycle_counter_of_any_library_counts_for_the_sync_before_its_use(check, tmp_path, level, counter):
    stopwatch = library(tmp_path, "libtorch_stopwatch.so", level, code=STOPWATCH % counter)
    result = check(f"""
import ctypes; stopwatch = ctypes.CDLL('{stopwatch}'); stopwatch.now()
launch(20); sync(); stopwatch.other()
launch(20); sync(); stopwatch.now()
launch(20); sync(); stopwatch.other()
launch(20); sync(); stopwatch.now()
launch(20); sync()
""")
    found = {sync["site"]: (sync["verdict"], "stopwatch.so" in sync["reason"]) for sync in result["syncs"]}
    assert [found[f"app.py:{line}"] for line in range(3, 7)] == [("removable", False), ("unknown", True)] * 2


@pytest.mark.parametrize(
    "block",
    ["signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())", "libc.sigprocmask(0, ones, 0)"],
)
def test_a_thread_that_blocks_all_signals_is_checked_like_any_other(check, block):
    program = f"""
a, ones = pinned(64), b"\\xff" * 128; {block}
download(a, 64)
read(a, 1); assert signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, [])
"""
    result = check(program, status=1)
    assert hazards(result) == {("target_read_early", "error", "app.py:3", "app.py:4", 1)}
    assert (result["exit_status"], result["complete"]) == (0, True)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("libnvcuvid.so.1", "NVDEC"),
        ("libnvidia-encode.so.1", "NVENC"),
        ("libnvidia-opticalflow.so.1", "optical flow"),
        ("libnvoptix.so.1", "OptiX"),
    ],
)
def test_a_sync_may_guard_an_engine_that_is_opened_after_it(check, tmp_path, name, engine):
    sync = judged(check, "", f"ctypes.CDLL('{library(tmp_path, name)}')")
    assert sync["verdict"] == "unknown"
    assert f"uses {engine}" in sync["reason"]


def test_an_engine_that_a_module_links_is_in_use(check, tmp_path):
    decoder = library(tmp_path, "libnvcuvid.so.1")
    module = library(tmp_path, "video.so", "-Wl,--no-as-needed,-rpath,$ORIGIN", decoder)
    assert "uses NVDEC" in judged(check, f"ctypes.CDLL('{module}')", "")["reason"]


@pytest.mark.parametrize(("opener", "verdict"), [("libcuda.so.999", "removable"), ("libvideo.so", "unknown")])
def test_an_engine_that_only_the_driver_opens_is_not_in_use(check, tmp_path, opener, verdict):
    """It is found through the opener's RUNPATH, which standing in for dlopen must not hide."""
    (tmp_path / "engines").mkdir()
    library(tmp_path / "engines", "libnvcuvid.so.1")
    code = '#include <dlfcn.h>\nextern "C" int start() { return !!dlopen("libnvcuvid.so.1", RTLD_NOW); }'
    path = library(tmp_path, opener, "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/engines", code=code)
    assert judged(check, f"assert ctypes.CDLL('{path}').start()", "")["verdict"] == verdict


def test_pythons_wait_for_its_lock_is_no_timer(check):
    spin = "threading.Thread(target=lambda: [0 for _ in iter(int, 1) if False], daemon=True).start()"
    assert judged(check, spin, "for _ in range(3): launch(20)")["verdict"] == "removable"


@pytest.mark.parametrize(
    "wait",
    [
        "sync(20)",
        "call('cuCtxSynchronize_v2', 1)",
        "call('cuCtxRecordEvent', 1, 7); call('cuEventSynchronize', 7)",
        "call('cuEventRecord', 7, 20); call('cuCtxWaitEvent', 2, 7); launch(55); sync(55)",
    ],
)
def test_a_wait_from_another_context_covers_the_copy(check, wait):
    result = check(f"a = pinned(64); download(a, 64); cuda.use_context(2)\n{wait}\nread(a, 1)")
    assert (result["hazards"], verdicts(result)) == ([], {"app.py:3": "keep"})


def test_a_wait_for_the_wrong_context_hides_no_early_read(check):
    result = check("a = pinned(64); download(a, 64); call('cuCtxSynchronize_v2', 2)\nread(a, 1)", status=1)
    assert hazards(result) == {("target_read_early", "error", "app.py:2", "app.py:3", 1)}


@pytest.mark.parametrize(
    ("event", "warning"),
    [("call('cuStreamWaitValue32_v2', 21)", "value waits"), ("cuda.stand_in_fail_fatally()", "CUPTI failed")],
)
def test_what_cannot_be_followed_gives_no_verdict_and_no_false_error(check, event, warning):
    result = check(f"sync(22); a = pinned(64); download(a, 64); {event}; sync(21); read(a, 1)")
    assert (result["hazards"], result["complete"], verdicts(result)) == ([], False, {"app.py:2": "unknown"})
    assert warning in result["warnings"][0]


def test_another_threads_sync_does_not_stand_in_for_ones_own(check):
    program = """
import threading; a, b = pageable(64), pinned(64)
def elsewhere(): call("cuCtxSynchronize")
upload(a, 64); download(b, 64, stream=21)
other = threading.Thread(target=elsewhere); other.start(); other.join()
for _ in range(3): sync()
sync(21)
free(a)
"""
    assert verdicts(check(program)) == {"app.py:3": "keep", "app.py:6": "keep", "app.py:7": "keep"}


def test_a_copy_into_a_source_must_be_ordered_after_it(check):
    program = "a = pinned(64); upload(a, 64, stream=20)\ndownload(a, 64, stream=21)"
    assert hazards(check(program, status=1)) == {("source_changed", "error", "app.py:2", "app.py:3", 1)}


def test_one_protecting_process_makes_a_sync_one_to_keep(check):
    program = "import sys; a = pageable(64)\nif sys.argv[1] == '1': upload(a, 64)\nsync(); free(a)"
    result = check(program, copies=3)
    assert (result["processes"], result["syncs"][0]["count"], verdicts(result)) == (
        3,
        3,
        {"app.py:4": "keep"},
    )


def test_strict_suppressions_and_the_saved_result(check, tmp_path):
    program = "a = pageable(64); upload(a, 64); free(a)"
    assert check(program, "--strict", "-o", "out.json", status=1) == json.loads(
        (tmp_path / "out.json").read_text()
    )
    rules = "\ufeff# known\r\nSource_Freed app.py:*  # on purpose\r\n\r\n* other.cu:3\r\n"
    (tmp_path / "known.txt").write_bytes(rules.encode())
    result = check(program, "--strict", "--suppressions", "known.txt")
    assert (result["hazards"], result["suppressed"]) == ([], 1)
    assert result["warnings"] == ["the suppression at known.txt:4 matched nothing"]


def test_nothing_checked_and_bad_suppressions_are_refused(stand_in, tmp_path):
    assert "nothing was checked" in run("check", "true", status=2).stderr
    (tmp_path / "known.txt").write_text("app.py:3\n")
    done = run("check", "--suppressions", tmp_path / "known.txt", "true", status=2)
    assert "line 1 is no suppression" in done.stderr


@pytest.mark.parametrize("touches_early", [False, True])
def test_the_recorded_copies_and_syncs_of_the_track_finder(check, touches_early):
    """Each buffer is touched just after, or just before, the recorded sync of its stream."""
    trace = streamscope.load(PROGRAMS.parents[1] / "sample_traces/tracking-streams.json.gz").runs[0]
    directions = dict(zip(trace.work["call"], trace.work["direction"], strict=True))
    lines, pending, touched = [], {}, set()
    for call in trace.calls.itertuples():
        stream = 20 + call.stream
        if call.name == "cudaMemcpyAsync":
            copy = "upload" if directions[call.Index] == "HtoD" else "download"
            lines.append(f"b{call.Index} = pinned(4096); {copy}(b{call.Index}, 4096, {stream})")
            pending.setdefault(stream, {})[f"b{call.Index}"] = f"app.py:{len(lines) + 1}"
        elif call.name == "cudaStreamSynchronize":
            buffers = pending.pop(stream, {})
            steps = [f"sync({stream})", *(f"write({name}, 1)" for name in buffers)]
            lines += reversed(steps) if touches_early else steps
            touched.update(buffers.values())
    result = check("\n".join(lines), status=int(touches_early))
    assert len(touched) == 125
    assert {hazard["copy_site"] for hazard in result["hazards"]} == (touched if touches_early else set())


class RandomProgram:
    """Writes statements, and finds their hazards by searching the graph of what waits for what."""

    def __init__(self):
        self.lines, self.expected = [], set()
        self.work, self.events, self.seen_to_end, self.pending = [], {}, set(), {}

    def enqueue(self, stream, *also):
        def ordered(other):
            return other == stream or (min(other, stream) == 0 and max(other, stream) < 20)

        self.work.append(
            (stream, {n for n, (other, _) in enumerate(self.work) if ordered(other)} | set(also))
        )
        return len(self.work) - 1

    def observe(self, nodes):
        for node in set(nodes) - self.seen_to_end:
            self.seen_to_end.add(node)
            self.observe(self.work[node][1])

    def step(self, rng):
        stream, event = rng.choice([0, 10, 11, 20, 21]), rng.randint(1, 3)
        recorded = self.events.get(event, [])
        match rng.choice(["copy", "copy", "launch", "record", "wait", "sync", "event sync", "touch"]):
            case "copy":
                name = f"b{len(self.lines)}"
                self.pending[name] = self.enqueue(stream), f"app.py:{len(self.lines) + 2}"
                return f"{name} = pinned(512); {rng.choice(['upload', 'download'])}({name}, 512, {stream})"
            case "record":
                self.events[event] = [self.enqueue(stream)]
                return f"call('cuEventRecord', {event}, {stream})"
            case "wait":
                self.enqueue(stream, *recorded)
                return f"call('cuStreamWaitEvent', {stream}, {event})"
            case "sync":
                streams = {stream} if stream else {0, 10, 11}
                self.observe(n for n, (other, _) in enumerate(self.work) if other in streams)
                return f"sync({stream})"
            case "event sync":
                self.observe(recorded)
                return f"call('cuEventSynchronize', {event})"
            case "touch" if self.pending:
                name = rng.choice(sorted(self.pending))
                node, site = self.pending.pop(name)
                if node not in self.seen_to_end:
                    self.expected.add(site)
                return f"write({name} + 3, 1)"
        self.enqueue(stream)
        return f"launch({stream})"


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_agree_with_a_search_of_the_guaranteed_order(check, seed):
    program, rng = RandomProgram(), random.Random(seed)
    for number in range(900):
        program.lines.append(program.step(rng))
        if number % 30 == 0:
            program.pending.clear()
    found = {hazard["copy_site"] for hazard in check("\n".join(program.lines), status=1)["hazards"]}
    assert found == program.expected


def test_no_sync_is_removable_where_kernels_can_use_any_host_memory(check, monkeypatch):
    monkeypatch.setenv("STAND_IN_HAS_ATS", "1")
    (sync,) = check("launch(20); sync()")["syncs"]
    assert sync["verdict"] == "unknown" and "ATS" in sync["reason"]


LAUNCHES_WITH_AN_ARGUMENT = {
    "function": "call('cuLaunchKernel', 1, 0, 0, 0, 0, 20, at(each))",
    "kernel": "call('cuLaunchKernel', 2, 0, 0, 0, 0, 20, at(each))",
    "packed": "call('cuLaunchKernel', 1, 0, 0, 0, 0, 20, 0, at(extra))",
}


def verdict_after_launch(check, argument, form="function"):
    program = f"""
import ctypes; at, Words = ctypes.addressof, ctypes.c_uint64 * 3
packed = Words(7, 0, {argument}); each = Words(*range(at(packed), at(packed) + 24, 8))
extra = Words(1, at(packed), 0)
{LAUNCHES_WITH_AN_ARGUMENT[form]}; sync()
launch(20); sync()
"""
    return next(sync for sync in check(program)["syncs"] if sync["site"] == "app.py:5")


ORDINARY = "pageable(1 << 22)"


@pytest.mark.parametrize("form", LAUNCHES_WITH_AN_ARGUMENT)
def test_a_kernel_that_is_given_ordinary_host_memory_clears_no_sync(check, monkeypatch, form):
    monkeypatch.setenv("STAND_IN_HAS_HMM", "1")
    sync = verdict_after_launch(check, ORDINARY, form)
    assert (sync["verdict"], "HMM" in sync["reason"]) == ("unknown", True)


@pytest.mark.parametrize("argument", ["pinned(64)", "1 << 22", "1 << 40"])
def test_other_arguments_are_not_taken_for_host_memory(check, monkeypatch, argument):
    monkeypatch.setenv("STAND_IN_HAS_HMM", "1")
    assert verdict_after_launch(check, argument)["verdict"] == "removable"


def test_a_host_address_is_only_a_number_to_a_gpu_that_cannot_reach_it(check):
    assert verdict_after_launch(check, ORDINARY)["verdict"] == "removable"


def test_managed_variables_count_in_any_library_that_is_loaded(check, tmp_path):
    code = '__attribute__((section("__nv_managed_data__"))) int variable = 1;'
    sync = judged(check, f"ctypes.CDLL('{library(tmp_path, 'libkernels.so', code=code)}')", "")
    assert sync["verdict"] == "unknown"
    assert "libkernels.so has __managed__ variables" in sync["reason"]


def test_without_footprints_by_no_choice_a_gpu_that_can_use_any_host_memory_clears_no_sync(
    check, monkeypatch
):
    program = "launch(20); sync()\nlaunch(20); sync()"
    result = check(program, footprints=True)  # the stand-in has none to give
    assert (verdicts(result)["app.py:2"], result["footprints"]) == ("removable", False)
    assert any("no race was looked for" in warning for warning in result["warnings"])
    monkeypatch.setenv("STAND_IN_HAS_HMM", "1")
    assert verdicts(check(program, footprints=True))["app.py:2"] == "unknown"


def test_an_early_read_of_a_small_destination_is_found_or_said_to_be_unknown(check):
    result = check(
        "a = pageable(64)\ndownload(a, 8); read(a + 8, 8); sync(); read(a, 8)\ndownload(a, 8)\nread(a + 4, 1)"
    )
    if any("watchpoint" in warning for warning in result["warnings"]):
        pytest.skip("this system allows no watchpoints")
    assert hazards(result) == {("target_read_early", "warning", "app.py:4", "app.py:5", 1)}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="rdtsc is an instruction of x86")
def test_a_stopwatch_that_is_unloaded_may_have_been_read(check, tmp_path):
    stopwatch = library(tmp_path, "libstopwatch.so", code=STOPWATCH % "__rdtsc()")
    before = f"import _ctypes; stopwatch = ctypes.CDLL('{stopwatch}')"
    assert (
        judged(check, before, "stopwatch.now(); _ctypes.dlclose(stopwatch._handle)")["verdict"] == "unknown"
    )


@pytest.mark.parametrize("then", ["os.chdir('/')", "os.unlink('libkernels.so')"])
def test_a_library_whose_file_is_gone_may_have_managed_variables(check, tmp_path, then):
    library(tmp_path, "libkernels.so", code='__attribute__((section("__nv_managed_data__"))) int count = 1;')
    assert judged(check, f"ctypes.CDLL('./libkernels.so'); {then}", "")["verdict"] == "unknown"


def test_a_forked_worker_with_ranges_and_no_cuda_leaves_the_check_complete(check):
    result = check("""
import streamscope; launch(20); sync()
if not os.fork(): streamscope.stage("load").__enter__(); os._exit(0)
os.wait()""")
    assert (result["complete"], result["processes"]) == (True, 1)


def test_a_handler_that_blocks_every_signal_may_touch_a_guarded_page(check, tmp_path):
    code = """#include <signal.h>
static volatile char* flag;
extern "C" void signal_to_set(char* given) {
  struct sigaction action = {};
  flag = given, action.sa_handler = [](int) { *flag = 1; };
  sigfillset(&action.sa_mask), sigaction(SIGUSR1, &action, nullptr), raise(SIGUSR1);
}"""
    sets = f"ctypes.CDLL('{library(tmp_path, 'libhandler.so', code=code)}').signal_to_set(ctypes.c_void_p(b))"
    assert check(f"a, b = pinned(64), pinned(64); download(a, 64); {sets}; sync()")["hazards"] == []


def test_a_command_that_fails_clears_no_sync(check):
    result = check("launch(20); sync()\nlaunch(20); sync()\nraise SystemExit(3)", status=3)
    assert "removable" not in verdicts(result).values()


def test_a_library_is_still_found_after_a_change_of_folder(check, tmp_path):
    library(tmp_path, "libplain.so", code="int count = 1;")
    assert judged(check, "ctypes.CDLL('./libplain.so'); os.chdir('/')", "")["verdict"] == "removable"
