"""The real kernels and host code, run through the stand-in for CuPy and, where there is one, on a GPU."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import streamscope
from streamscope.workloads.nosync import reference
from tests.workloads.running import outcome, run

VARIANTS = ("sync", "nosync", "final-sync")
SMALL = ("--rows", 256, "--columns", 3, "--repetitions", 1)
EXAMPLE = Path(__file__).parents[2] / "examples" / "thrust_nosync.cu"


@pytest.mark.parametrize("rows", [2, 257, 1024])
def test_the_reference_formulas_are_numpys_own_operations(rows):
    positions = np.arange(rows)
    source, order = reference.values(5, positions), positions * reference.PRIME % rows
    scattered = np.full(rows, -1)
    scattered[order] = source
    for operation, result in {
        "gather": source[order],
        "scatter": scattered,
        "concatenate": np.concatenate([source[rows // 2 :], source[: rows // 2]]),
        "contains": [value in set(reference.KEYS) for value in source],
    }.items():
        np.testing.assert_array_equal(reference.expected(operation, rows, 5, positions), result)


def test_every_variant_gives_numpys_results_and_one_checksum(cupy):
    sizes = ("--rows", 2, "--rows", 257, "--rows", 9001, "--columns", 2, "--repetitions", 1)
    found = [outcome("nosync", "--variant", name, *sizes) for name in VARIANTS]
    assert [each["warnings"] for each in found] == [[]] * 3
    assert len({each["context"]["checksum"] for each in found}) == 1
    assert found[0]["context"]["checksum"] != outcome("nosync", *SMALL)["context"]["checksum"]
    assert not cupy.buffers


def test_variants_wait_after_each_launch_never_or_once_per_operation(cupy):
    syncs = {}
    for name in VARIANTS:
        cupy.syncs = 0
        cupy.calls.clear()
        outcome("nosync", "--variant", name, *SMALL)
        syncs[name] = cupy.syncs
    launches = sum(cupy.calls[name] for name in ("gather", "scatter", "copy_rows", "contains"))
    assert syncs["sync"] - syncs["nosync"] == launches
    assert syncs["final-sync"] - syncs["nosync"] == 4 * cupy.calls["gather"] // 3


def test_compare_reads_the_output_as_benchmarks_with_several_samples(cupy, tmp_path):
    for name in ("sync", "nosync"):
        (tmp_path / name).write_text(run("nosync", "--variant", name, "--rows", 1024, "--json").stdout)
    (candidate,) = streamscope.compare(tmp_path / "sync", tmp_path / "nosync").to_json()["candidates"]
    assert {name: row["n_new"] for name, row in candidate["rows"].items()} == {
        f"{operation}/1024/8": 5 for operation in ("gather", "scatter", "concatenate", "contains")
    }


def test_a_wrong_result_fails_and_is_marked_as_an_error(cupy, monkeypatch):
    expected = reference.expected
    monkeypatch.setattr(
        reference, "expected", lambda name, *rest: expected(name, *rest) + (name == "scatter")
    )
    result = run("nosync", *SMALL, "--json")
    assert result.exit_code == 1
    assert "scatter/256/3: the result differs" in result.stderr
    failed = [row["name"] for row in json.loads(result.stdout)["benchmarks"] if row["error_occurred"]]
    assert failed == ["scatter/256/3"]


def test_without_json_each_benchmark_has_a_line(cupy):
    *benchmarks, last = run("nosync", *SMALL).stdout.splitlines()
    assert benchmarks[0].split()[::2] == ["gather/256/3", "µs"]
    assert len(benchmarks) == 4
    assert last.startswith("sync: checksum ")


@pytest.mark.gpu
def test_on_a_gpu_every_variant_gives_numpys_results_and_one_checksum():
    found = [outcome("nosync", "--variant", name, "--rows", 257, "--rows", 1 << 21) for name in VARIANTS]
    assert len({each["context"]["checksum"] for each in found}) == 1


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_on_a_gpu_the_thrust_example_gives_one_checksum(tmp_path):
    program = tmp_path / "thrust_nosync"
    subprocess.run(["nvcc", "-O2", "-std=c++17", "-arch=native", EXAMPLE, "-o", program], check=True)
    found = [json.loads(subprocess.check_output([program, name])) for name in VARIANTS]
    assert len({each["context"]["checksum"] for each in found}) == 1
