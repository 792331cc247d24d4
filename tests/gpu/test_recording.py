import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import streamscope
from streamscope.trace.sites import shown_frames
from tests.commands import PROGRAMS, counts, line_of, record, run

pytestmark = pytest.mark.gpu


def summary(folder, *args):
    return json.loads(run("summary", folder / "trace.json", "--json", *args).stdout)


def sites_of(trace, api):
    shown = shown_frames(trace.frames)
    return counts(trace.calls["site"][trace.calls["name"] == api].map(lambda site: shown[site].label))


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


@pytest.mark.parametrize(
    ("case", "launch", "launches", "kernels"),
    [
        ("thrust_sync", "cudaLaunchKernel", 480, 480),
        ("two_threads", "cudaLaunchKernel", 60, 60),
        ("graph", "cudaGraphLaunch", 30, 150),
        ("launches", "cudaLaunchKernel", 200_000, 200_000),
    ],
)
def test_kernel_counts_equal_the_source(build, tmp_path, case, launch, launches, kernels):
    trace = record(tmp_path, build("cases"), case, "before", 0, 0)
    launched = trace.work["call"][trace.work["kind"] == "kernel"]
    assert counts(trace.calls["name"].iloc[launched]) == {launch: kernels}
    assert launched.nunique() == launches
    assert "cuLaunchKernel" not in counts(trace.calls["name"])
    assert trace.facts.complete, trace.facts.warnings
    assert streamscope.summarize(tmp_path / "trace.json", within="measured").to_json()["kernels"] == kernels


def test_a_thrust_sync_is_at_the_callers_line(build, tmp_path):
    trace = record(tmp_path, build("cases"), "thrust_sync", "before", 0, 0)
    line = line_of("cases.cu", "else thrust::gather(thrust::cuda::par.on(S[0]), m, m + rows")
    assert sites_of(trace, "cudaStreamSynchronize") == {f"cases.cu:{line}": 480}


def test_a_child_without_ranges_yields_stages(build, tmp_path):
    record(tmp_path, "--launch-stacks", "sh", "-c", f"{build('no_ranges')}; true")
    for rules in (["count=count_hits", "fill=fill_hits"], ["count=find_seeds", "fill=fit_seeds"]):
        found = summary(tmp_path, *(f"--stage={rule}" for rule in rules))
        assert found["kernels"] == 50
        assert {name: stage["count"] for name, stage in found["stages"].items()} == {"count": 10, "fill": 10}


def test_geometry_copies_streams_events_and_allocations(build, tmp_path):
    trace = record(tmp_path, build("no_ranges"))
    work = trace.work.assign(on=trace.streams["kind"][trace.work["stream"]].to_numpy())
    first = work.drop_duplicates("name").set_index("name")
    fill = first.loc["void fill_hits<2>(float*)"]
    assert (fill.grid_x, fill.block_x, fill.shared_bytes, fill.on) == (1, 128, 512, "non_blocking")
    assert fill.registers > 0
    assert first.loc["count_hits(float*)", ["grid_x", "on"]].tolist() == [8, "blocking"]
    assert first.loc["Memcpy HtoD (pageable)", ["bytes", "on"]].tolist() == [4096, "legacy"]
    assert first.loc["Memcpy DtoH (pinned)", "bytes"] == 2048
    assert first.loc["Memset", "bytes"] == 4096

    calls = trace.calls
    waits = calls[calls["name"] == "cudaStreamWaitEvent"]
    assert waits["refers_to"].tolist() == calls.index[calls["name"] == "cudaEventRecord"].tolist()
    assert (
        set(waits["stream"])
        == set(calls["stream"][calls["name"] == "cudaStreamSynchronize"])
        == {fill.stream}
    )
    (freed,) = calls["refers_to"][calls["name"] == "cudaFree"]
    assert calls.loc[freed, ["name", "bytes"]].tolist() == ["cudaMalloc", 4096]
    assert sites_of(trace, "cudaMalloc") == {f"no_ranges.cu:{line_of('no_ranges.cu', 'cudaMalloc(')}": 1}

    (device,) = trace.facts.devices
    assert device.sm_count > 0
    assert {"sm", "mem", "memory_used", "power", "sm_clock", "temperature"} <= set(trace.counters["name"])


def cupti_libraries(major):
    named = os.environ.get("STREAMSCOPE_TEST_CUPTI", "").split()
    installed = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/lib/libcupti.so.*")]
    return [path for path in [*named, *installed] if str(path).endswith(f".so.{major}")]


@pytest.mark.parametrize("major", [12, 13])
def test_one_build_serves_each_cupti(tmp_path, major):
    if not cupti_libraries(major):
        pytest.skip(f"CUPTI {major} is neither installed nor named in STREAMSCOPE_TEST_CUPTI")
    for library in cupti_libraries(major):
        trace = record(tmp_path, "--cupti", library, sys.executable, PROGRAMS / "driver_api.py")
        print(f"recorded under CUPTI {trace.facts.cupti}")
        assert trace.facts.cupti.startswith(f"{major}.")
        assert counts(trace.work["name"]) == {"idle": 25}
        assert counts(trace.calls["name"].iloc[trace.work["call"]]) == {"cuLaunchKernel": 25}
        assert trace.facts.complete, trace.facts.warnings
        threaded = record(tmp_path, "--cupti", library, sys.executable, PROGRAMS / "driver_api.py", "threads")
        assert (len(threaded.work), threaded.facts.complete) == (150, True)


@pytest.mark.parametrize(("ending", "status", "complete"), [("kill", 137, False), ("fork", 0, True)])
def test_kills_and_forks(tmp_path, ending, status, complete):
    trace = record(tmp_path, sys.executable, PROGRAMS / "driver_api.py", ending, status=status)
    assert (len(trace.work), trace.facts.complete) == (25, complete)


@needs("torch")
def test_pytorch_sites_stages_and_light_times(tmp_path):
    trace = record(tmp_path, sys.executable, PROGRAMS / "torch_steps.py")
    assert counts(trace.work["kind"])["kernel"] == 43
    assert sites_of(trace, "cudaStreamSynchronize") == {
        f"torch_steps.py:{line_of('torch_steps.py', '.item()')}": 20
    }
    assert trace.facts.complete, trace.facts.warnings
    full = summary(tmp_path)["stages"]
    record(tmp_path, "--light", sys.executable, PROGRAMS / "torch_steps.py")
    light = summary(tmp_path)["stages"]
    assert [stages[name]["count"] for stages in (full, light) for name in ("update", "read")] == [20] * 4
    assert light["update"]["time_ns"] >= 0.9 * full["update"]["gpu_ns"]


@needs("torch")
def test_torch_profiler_is_reported(tmp_path):
    done = run("record", sys.executable, PROGRAMS / "torch_steps.py", "profile", cwd=tmp_path)
    assert any(
        "streamscope: warning" in line and "torch.profiler" in line for line in done.stderr.splitlines()
    )


@needs("cupy")
def test_late_attachment(tmp_path):
    subprocess.run([sys.executable, PROGRAMS / "notebook_cells.py", tmp_path], check=True)
    first, second, light = (
        streamscope.load(tmp_path / f"{name}.json") for name in ("first", "second", "light")
    )
    for recording, kernels in [(first, 7), (second, 11)]:
        (trace,) = recording.runs
        assert counts(trace.work["kind"]) == {"kernel": kernels}
        assert trace.streams["kind"][trace.work["stream"].unique()].tolist() == ["non_blocking"] * 2
        assert trace.facts.devices[0].sm_count > 0
        assert trace.facts.complete, trace.facts.warnings
    assert (light.ranges["event_end"] > light.ranges["end"]).tolist() == [True, True]


@needs("cupy")
def test_light_stages_cover_their_streams_and_leave_a_capture_alone(tmp_path):
    done = run("record", "--light", sys.executable, PROGRAMS / "light_stages.py", cwd=tmp_path)
    ranges = streamscope.load(tmp_path / "trace.json").runs[0].ranges.set_index("name")
    milliseconds = (ranges["event_end"] - ranges["event_start"]) / 1e6
    for name, own in json.loads(done.stdout).items():
        assert 0.99 * own <= milliseconds[name] < 1.5 * own, name
    assert ranges.index[ranges["event_start"] < 0].tolist() == ["captured"]


@needs("av")
def test_ffmpeg_decoding_shows_on_the_decoder(tmp_path):
    trace = record(tmp_path, sys.executable, PROGRAMS / "decode_video.py")
    assert len(trace.work) > 30
    assert summary(tmp_path)["counters"][f"{trace.facts.devices[0].label}.dec"]["max"] > 0


@needs("torch")
def test_torch_profiler_sees_the_same_kernels(tmp_path):
    program = [sys.executable, PROGRAMS / "torch_training.py"]
    subprocess.run([*program, "profile", tmp_path / "kineto.json"], check=True)
    tables = record(tmp_path, *program).work, streamscope.load(tmp_path / "kineto.json").work
    ours, theirs = (counts(work["name"][work["kind"] == "kernel"]) for work in tables)
    print(f"{sum(ours.values())} kernels of {len(ours)} names")
    assert ours == theirs


def test_host_functions_prefetches_and_captured_launches_name_their_stream(build, tmp_path):
    trace = record(tmp_path, build("held_streams"))
    assert trace.facts.complete, trace.facts.warnings
    (stream,) = set(trace.work["stream"])
    for name in ("cudaLaunchHostFunc", "cudaMemPrefetchAsync"):
        assert trace.calls["stream"][trace.calls["name"] == name].tolist() == [stream] * 4
    has_records = tuple(map(int, trace.facts.cupti.split("."))) >= (13, 1)
    assert counts(trace.work["kind"]) == {"kernel": 4} | ({"host_function": 4} if has_records else {})
    *_, captured, joined = trace.calls["stream"][trace.calls["name"] == "cudaLaunchKernel"]
    assert captured == stream
    assert joined not in (stream, -1)


def test_power_and_temperature_are_plausible(build, tmp_path):
    trace = record(tmp_path, "sh", "-c", f"{build('held_streams')} && sleep 0.5")
    for name, lowest, highest in [("power", 5, 1500), ("temperature", 5, 110)]:
        values = trace.counters["value"][trace.counters["name"] == name]
        assert len(values) >= 3, trace.facts.warnings
        assert values.between(lowest, highest).all()


@pytest.mark.skipif(not find_spec("optax"), reason="needs JAX and Optax")
def test_jax_launches_its_graphs_of_cublas_kernels(tmp_path):
    program = Path(__file__).parents[2] / "benchmarks/programs/jax_training.py"
    trace = record(tmp_path, sys.executable, program, env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
    assert trace.facts.complete, trace.facts.warnings
    assert counts(trace.calls["name"])["cuGraphLaunch"] >= 110


def test_the_first_copy_between_two_contexts_is_recorded(tmp_path):
    trace = record(tmp_path, sys.executable, PROGRAMS / "peer_copy.py")
    print(trace.work["name"].tolist())
    assert set(trace.work["bytes"]) == {4096}
    assert trace.facts.complete, trace.facts.warnings
