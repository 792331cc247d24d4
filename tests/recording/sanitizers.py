"""Our libraries under the sanitizers. Building them twice is slow, so only `make sanitize` runs this."""

import os
import re
import shutil
import struct
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool.check import buffer_log
from streamscope.recording.spool.reading import read_spools
from streamscope.recording.spool.records import Note
from streamscope.recording.spool.symbols import Symboliser
from tests.commands import PROGRAMS
from tests.stand_in import build_program, build_stand_in, compile_cpp

SOURCES = Path(__file__).parents[2] / "streamscope/recording/collector"
OWN_SOURCES = {
    "collector": [SOURCES / "inject_tracer.cpp"],
    "checker": [*SOURCES.glob("checker/*.cpp"), *SOURCES.glob("footprints/*.cpp")],
    "skipper": list(SOURCES.glob("skipper/*.cpp")),
}
SHARED_SOURCES = list(set(SOURCES.glob("*.cpp")) - set(OWN_SOURCES["collector"]))
SUPPRESSIONS = Path(__file__).with_name("tsan.supp")
OPTIONS = {
    # Sessions are never freed, by design. The checker must come before the sanitizer to see free().
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0",
    # The checker allocates in its fault handler, which is safe since no guard covers the allocator's data.
    "TSAN_OPTIONS": f"atexit_sleep_ms=200:report_signal_unsafe=0:suppressions='{SUPPRESSIONS}'",
}
# A sanitizer calls free() and dlsym() while it starts, before instrumented code can run.
UNINSTRUMENTED = "interposers.cpp"
PRECOMPILED = (
    "algorithm array atomic chrono cupti_activity.h deque map memory mutex string thread unordered_map"
)
# The thread sanitizer of older compilers cannot live with the address randomisation of newer kernels.
FIXED_ADDRESSES = ["setarch", "-R"]


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    flags = [f"-fsanitize={request.param}", "-fno-sanitize-recover=all", "-g1", "-pthread"]
    header = folder / "common.h"
    header.write_text("".join(f"#include <{name}>\n" for name in PRECOMPILED.split()))
    compile_cpp(*flags, "-fPIC", header)
    subprocess.run([sys.executable, SOURCES / "write_cuda_calls.py", folder / "cuda_calls.h"], check=True)
    subprocess.run(
        [sys.executable, SOURCES / "footprints/write_device_code.py", folder / "device_code.h"], check=True
    )

    def compiled(source):
        target = folder / f"{source.parent.name}-{source.stem}.o"
        own_flags = ["-O2"] if source.name == UNINSTRUMENTED else [*flags, "-include", header]
        compile_cpp(
            *own_flags, "-fPIC", "-DNVTX_NO_IMPL", f"-I{SOURCES}", f"-I{folder}", "-c", source, "-o", target
        )
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        copier = pool.submit(lambda: build_program(build_stand_in(folder, *flags), "copier", *flags))
        own = {name: pool.map(compiled, sources) for name, sources in OWN_SOURCES.items()}
        shared = list(pool.map(compiled, SHARED_SOURCES))
        copier.result()
    for name, objects in own.items():
        exports = SOURCES / ("exports.map" if name == "collector" else f"{name}/exports.map")
        linking = ["-shared", f"-Wl,-z,nodelete,--version-script={exports}"]
        compile_cpp(*flags, *linking, *shared, *objects, "-ldl", "-o", library(folder, name))
    return folder


def library(folder, name):
    return folder / f"libstreamscope_{name}.so"


@pytest.fixture
def spool_of(built, monkeypatch, tmp_path):
    monkeypatch.setattr("streamscope.recording.settings.find_cupti", lambda: built / "libcupti.so.13")
    monkeypatch.setattr("streamscope.recording.library.collector_path", lambda name: library(built, name))
    can_fix = shutil.which("setarch") and subprocess.run([*FIXED_ADDRESSES, "true"]).returncode == 0

    def run(*arguments, program="app", before=":", **options):
        settings = Settings(**options)
        variables = settings.variables(tmp_path) | settings.bounds.variables(time.monotonic_ns())
        command = ["sh", "-c", f'{before}; exec "$@"', "sh", built / program, *arguments]
        done = subprocess.run(
            [*FIXED_ADDRESSES, *command] if can_fix else command,
            env=os.environ | variables | OPTIONS | {"LD_LIBRARY_PATH": str(built)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, "Sanitizer" in done.stderr) == (0, False), done.stderr
        (spool,) = read_spools(tmp_path)
        return spool

    return run


@pytest.mark.parametrize("launch_stacks", [False, True])
def test_threads_ranges_and_forks(spool_of, launch_stacks):
    spool = spool_of(launch_stacks=launch_stacks)
    assert (len(spool.calls), len(spool.work)) == (12000, 6000)


@pytest.mark.parametrize("light", [False, True])
def test_an_exit_while_threads_are_at_work(spool_of, light):
    spool = spool_of("0.5", light=light)
    assert spool.noted(Note.END)
    assert len(spool.stage_events)


def test_a_window_that_ends_while_threads_are_at_work(spool_of):
    spool = spool_of("3", bounds=Bounds(duration_ns=300_000_000, capture="request"))
    assert spool.noted(Note.WINDOW_CLOSED)
    assert 0 < len(spool.calls) < 12000


@pytest.mark.parametrize("asked", [False, True])
def test_bursts_while_threads_are_at_work(spool_of, tmp_path, asked):
    (tmp_path / "request").write_bytes(struct.pack("=q", time.monotonic_ns()))
    bounds = Bounds(0, 10**9, on_signal=True) if asked else Bounds(0, 10**8, every_ns=3 * 10**8)
    spool = spool_of("3.5" if asked else "1.5", bounds=bounds)
    assert spool.noted(Note.END)
    assert len(spool.parts) > 1
    assert len(spool.noted(Note.WINDOW_OPENED)) == asked
    assert len(spool.range_begins)


def test_sampling_a_python_whose_threads_and_code_come_and_go(spool_of, built):
    linked = subprocess.check_output(["ldd", built / "app"], text=True)
    runtime = re.search(r"=> (\S+/lib[at]san\.so\S*)", linked)[1]
    preloading = f"export LD_PRELOAD={runtime}"
    spool = spool_of(PROGRAMS / "restless_python.py", program=sys.executable, before=preloading, samples=True)
    assert spool.noted(Note.END)
    assert len(set(spool.samples["tid"])) > 3


def test_a_spool_that_cannot_grow(spool_of):
    assert spool_of("0.5", before="ulimit -f 64").write_error == "File too large"


PRELOADING = 'export LD_PRELOAD="$STREAMSCOPE_COLLECTOR"'
CHECKING = {"program": "copier", "injected": "checker", "before": PRELOADING}


def test_the_checker_with_threads_that_share_guarded_pages(spool_of):
    hazards = Counter()
    for outcome in buffer_log(spool_of(**CHECKING), Symboliser()).outcomes:
        if not outcome.covers and outcome.memory == "pageable":
            hazards[outcome.fate] += outcome.count
    assert hazards == {"target_read": 800, "source_freed": 800}


def test_the_checker_at_an_exit_while_threads_are_at_work(spool_of):
    spool = spool_of("0.3", **CHECKING)
    assert spool.noted(Note.END)
    assert len(spool.outcomes)


@pytest.mark.parametrize("seconds", [[], ["0.3"]])
@pytest.mark.parametrize("before", [":", f"{PRELOADING} STREAMSCOPE_WITHOUT_CUPTI=1"])
def test_the_skipper_with_threads_forks_and_an_exit(spool_of, built, tmp_path, monkeypatch, seconds, before):
    recorded = spool_of()
    frames = {(int(frame["offset"]), recorded.texts[frame["module"]]) for frame in recorded.frames}
    for path in tmp_path.iterdir():
        path.unlink()
    listing = "".join(f"native {offset} {module}\n" for offset, module in frames if module.endswith("/app"))
    monkeypatch.setenv("STREAMSCOPE_SKIP_FRAMES", listing)
    monkeypatch.setenv("STREAMSCOPE_SKIP", "1")
    assert len(spool_of(*seconds, injected="skipper", before=before).calls) >= 6000
