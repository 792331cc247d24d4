"""The collector under the sanitizers. Building it twice is slow, so only `make sanitize` runs this."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamscope.recording.records import Note
from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool import read_spools
from tests.stand_in import build_stand_in, compile_cpp

SOURCES = Path(__file__).parents[2] / "streamscope/recording/collector"
COLLECTOR = "libstreamscope_collector.so"
OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0",  # sessions are never freed, by design
    "TSAN_OPTIONS": "atexit_sleep_ms=200",
}
# The thread sanitizer of older compilers cannot live with the address randomisation of newer kernels.
FIXED_ADDRESSES = ["setarch", "-R"]


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    flags = [f"-fsanitize={request.param}", "-fno-sanitize-recover=all", "-g1", "-pthread"]

    def compiled(source):
        compile_cpp(*flags, "-fPIC", "-DNVTX_NO_IMPL", "-c", source, "-o", folder / f"{source.stem}.o")
        return folder / f"{source.stem}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, SOURCES.glob("*.cpp")))
    exports = f"-Wl,-z,nodelete,--version-script={SOURCES / 'exports.map'}"
    compile_cpp(*flags, "-shared", exports, *objects, "-ldl", "-o", folder / COLLECTOR)
    return build_stand_in(folder, *flags)


@pytest.fixture
def spool_of(built, monkeypatch, tmp_path):
    monkeypatch.setattr("streamscope.recording.settings.find_cupti", lambda: built / "libcupti.so.13")
    monkeypatch.setattr("streamscope.recording.library.collector_path", lambda _: built / COLLECTOR)
    can_fix = shutil.which("setarch") and subprocess.run([*FIXED_ADDRESSES, "true"]).returncode == 0

    def run(*arguments, before=":", **options):
        settings = Settings(**options)
        variables = settings.variables(tmp_path) | settings.bounds.variables(time.monotonic_ns())
        command = ["sh", "-c", f'{before}; exec "$@"', "sh", built / "app", *arguments]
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


def test_threads_ranges_and_forks(spool_of):
    spool = spool_of(launch_stacks=True)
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


def test_a_spool_that_cannot_grow(spool_of):
    assert spool_of("0.5", before="ulimit -f 64").write_error == "File too large"
