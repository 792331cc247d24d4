"""Operators and memory against PyTorch's own figures and a program's source, on a real GPU."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

import streamscope
from streamscope.analysis.memory import memory_use
from tests.commands import PROGRAMS, line_of, record
from tests.formats.kineto.test_gpu_profile import (  # noqa: F401 - they run on the `profiled` below
    test_backward_work_goes_to_its_forward_operator_and_module,
    test_operators_agree_with_key_averages,
    test_the_pools_peak_agrees_with_max_memory_allocated,
)

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    folder = tmp_path_factory.mktemp("profiled")
    trace, figures = folder / "trace.json", folder / "figures.json"
    subprocess.run([sys.executable, PROGRAMS / "torch_profiled.py", trace, figures], check=True)
    return streamscope.load(trace).runs[0], json.loads(figures.read_text())


def test_the_drivers_peak_agrees_with_the_source(build, tmp_path):
    (use,) = memory_use(record(tmp_path, build("held_memory"))).values()
    assert (use.source, use.peak_bytes, use.unsized) == ("driver", 352 << 20, 0)
    assert use.holders == {
        f"held_memory.cu:{line_of('held_memory.cu', name)}": size << 20
        for name, size in (("&scratch", 256), ("&weights", 64), ("&ordered", 32))
    }
    assert use.in_use_bytes[-1] == 80 << 20
