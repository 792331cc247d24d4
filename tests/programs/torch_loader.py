"""Reads batches through a pinned-memory DataLoader, which is safe. With `reuse`, it then is not."""

import sys

import torch

data = torch.utils.data.TensorDataset(torch.randn(4096, 256))
total = torch.zeros(1, device="cuda")
for _ in range(2):
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=64, pin_memory=True, num_workers=2):
        total += batch.to("cuda", non_blocking=True).sum()
print(total.item())

if "reuse" in sys.argv:
    staging = torch.ones(1024).pin_memory()
    on_gpu = staging.to("cuda", non_blocking=True)  # the copy
    staging[0] = 2  # too early
    torch.cuda.synchronize()
