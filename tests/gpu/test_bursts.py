import sys
from importlib.util import find_spec

import pytest

import streamscope
from tests.commands import PROGRAMS, counts, run
from tests.gpu.test_ranks import torchrun  # noqa: F401

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("ranks", [1, 2])
def test_later_bursts_are_whole_though_the_gpu_never_rests(torchrun, tmp_path, ranks):  # noqa: F811
    job, launcher = tmp_path / "job", torchrun if ranks > 1 else [sys.executable]
    run("record", "-o", job, "--every", 2, "--duration", 0.3, "--", *launcher, PROGRAMS / "torch_job.py", job)
    burst = streamscope.load(job).runs[2]
    assert burst.facts.complete, burst.facts.warnings
    assert (burst.work["call"] >= 0).sum() == counts(burst.calls["name"])["cudaLaunchKernel"]
    assert set(burst.streams["kind"]) == {"legacy"}
    assert len(burst.counters)
    assert streamscope.summarize(job).to_json()["drift"]["bursts"][2]["kernels"] == pytest.approx(20, abs=1)
    assert len(streamscope.load(job / "light").ranges) > len(streamscope.load(job).ranges)
