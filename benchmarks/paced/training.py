"""Runs the loop of torch_training.py for each line of input. With `profiled`, under torch.profiler."""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import torch

training = runpy.run_path(str(Path(__file__).parents[2] / "tests/programs/torch_training.py"))
prepared = training["prepare"]()
for _ in sys.stdin:
    with torch.profiler.profile() if "profiled" in sys.argv else nullcontext():
        milliseconds = training["loop_milliseconds"](*prepared)
    print(f"{milliseconds:.3f} ms", flush=True)
