"""Twenty steps that each launch one multiply and one add on a side stream, then read a value back."""

import contextlib
import sys

import torch

import streamscope

profiler = torch.profiler.profile() if sys.argv[1:] == ["profile"] else contextlib.nullcontext()
values = torch.ones(1 << 26, device="cuda")
side = torch.cuda.Stream()
values.mul_(1).add_(0)
torch.cuda.synchronize()
with profiler, torch.cuda.stream(side):
    for _ in range(20):
        with streamscope.stage("update", stream=side):
            values.mul_(0.5).add_(1)
        with torch.cuda.nvtx.range("read"):
            values[0].item()
