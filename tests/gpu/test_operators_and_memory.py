"""Operators and memory against PyTorch's own figures and a program's source, on a real GPU."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

import streamscope
from streamscope.analysis.memory import memory_use
from streamscope.analysis.operators import Operators
from tests.commands import PROGRAMS, line_of, record

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    folder = tmp_path_factory.mktemp("profiled")
    trace, figures = folder / "trace.json", folder / "figures.json"
    subprocess.run([sys.executable, PROGRAMS / "torch_profiled.py", trace, figures], check=True)
    return streamscope.load(trace).runs[0], json.loads(figures.read_text())


def test_operators_agree_with_key_averages(profiled):
    trace, said = profiled
    found = Operators(trace).by_name
    assert said["operators"]["aten::addmm"]["gpu_ns"] > 0
    for name, figures in said["operators"].items():
        ours = {key: getattr(found[name], key) for key in figures}
        assert ours == pytest.approx(figures, rel=0.01), name


def test_backward_work_goes_to_its_modules(profiled):
    found = Operators(profiled[0])
    layers = found.by_module["Linear_0"].backward_gpu_ns + found.by_module["Linear_1"].backward_gpu_ns
    assert layers == found.by_name["aten::linear"].backward_gpu_ns >= found.by_name["aten::mm"].gpu_ns > 0


def test_the_pools_peak_agrees_with_max_memory_allocated(profiled):
    trace, said = profiled
    (use,) = memory_use(trace).values()
    assert (use.source, use.lower_bound) == ("pool", False)
    assert (use.peak_bytes, use.reserved_bytes) == (said["peak_bytes"], said["reserved_bytes"])


def test_the_drivers_peak_agrees_with_the_source(build, tmp_path):
    (use,) = memory_use(record(tmp_path, build("held_memory"))).values()
    assert (use.source, use.peak_bytes, use.unsized) == ("driver", 352 << 20, 0)
    assert use.holders == {
        f"held_memory.cu:{line_of('held_memory.cu', name)}": size << 20
        for name, size in (("&scratch", 256), ("&weights", 64), ("&ordered", 32))
    }
    assert use.in_use_bytes[-1] == 80 << 20
