"""Rank 0 launches ten multiplications inside the range `step`, and rank 1 twenty."""

import os

import torch

values = torch.ones(1 << 20, device="cuda:0")
with torch.cuda.nvtx.range("step"):
    for _ in range(10 * (int(os.environ["RANK"]) + 1)):
        values.mul_(0.5)
torch.cuda.synchronize()
