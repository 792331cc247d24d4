"""A real profile against what PyTorch itself said of it. tests/gpu runs these on a fresh one too."""

import json
from pathlib import Path

import pytest

import streamscope
from streamscope.analysis.memory import memory_use
from streamscope.analysis.operators import Operators
from streamscope.trace.sites import Sites
from streamscope.trace.stack_names import modules_of, operators_of

FOLDER = Path(__file__).parents[2] / "data" / "gpu_profile"


@pytest.fixture(scope="module")
def profiled():
    return streamscope.load(FOLDER / "trace.json.gz").runs[0], json.loads(
        (FOLDER / "figures.json").read_text()
    )


def test_operators_agree_with_key_averages(profiled):
    trace, said = profiled
    found = Operators(trace)
    assert said["operators"]["aten::addmm"]["gpu_ns"] > 0
    for name, figures in said["operators"].items():
        assert {key: getattr(found.by_name[name], key) for key in figures} == figures, name
    shapes = {shapes: cost.count for (name, shapes), cost in found.by_shapes.items() if name == "aten::addmm"}
    assert shapes == said["addmm_shapes"]


def test_backward_work_goes_to_its_forward_operator_and_module(profiled):
    trace, found = profiled[0], Operators(profiled[0])

    def origins(name):
        sites = trace.operators["site"][trace.operators["name"] == name]
        stacks = map(trace.index(Sites, ()).stack, sites)
        return [(operators_of(stack)[0], *modules_of(stack)[:1]) for stack in stacks]

    assert origins("AddmmBackward0") == [("aten::addmm", "Linear_1"), ("aten::addmm", "Linear_0")] * 2
    assert origins("TanhBackward0") == [("aten::tanh", "Tanh_0")] * 2
    assert origins("PowBackward0") == [("aten::pow",)] * 2
    layers = found.by_module["Linear_0"].backward_gpu_ns + found.by_module["Linear_1"].backward_gpu_ns
    assert layers == found.by_name["aten::linear"].backward_gpu_ns >= found.by_name["aten::mm"].gpu_ns > 0


def test_the_pools_peak_agrees_with_max_memory_allocated(profiled):
    trace, said = profiled
    (use,) = memory_use(trace).values()
    assert (use.source, use.lower_bound) == ("pool", False)
    assert (use.peak_bytes, use.reserved_bytes) == (said["peak_bytes"], said["reserved_bytes"])
    assert sum(use.holders.values()) == use.peak_bytes
    assert any(name.endswith("(aten::linear)") for name in use.holders)
