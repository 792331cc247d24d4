"""Runs the loop of torch_training.py for each line of input.

With `profiled` it does so under torch.profiler, and with `after-a-block` it first records one loop.
"""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import torch

import streamscope

training = runpy.run_path(str(Path(__file__).parents[2] / "tests/programs/torch_training.py"))
prepared = training["prepare"]()
if "after-a-block" in sys.argv:
    with streamscope.record():
        training["loop_milliseconds"](*prepared)
for _ in sys.stdin:
    with (
        torch.profiler.profile() if "profiled" in sys.argv else nullcontext(),
        torch.cuda.nvtx.range("measured"),
    ):
        milliseconds = training["loop_milliseconds"](*prepared)
    print(f"{milliseconds:.3f} ms", flush=True)
