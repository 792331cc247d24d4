"""Profiles two training steps on the GPU, and saves what PyTorch itself says of them.

python torch_profiled.py TRACE FIGURES
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.profiler import profile, schedule

trace_path, figures_path = sys.argv[1:]
model = nn.Sequential(nn.Linear(2048, 4096), nn.Tanh(), nn.Linear(4096, 8)).cuda()
batch = torch.randn(1024, 2048, device="cuda")


def step():
    model.zero_grad()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = model(batch).float().pow(2).sum()
    loss.backward()


# The profiler fetches its buffers during the warm-up. Without one, key_averages() counts some work twice.
warmed_up = schedule(wait=0, warmup=1, active=1, repeat=1)
with profile(schedule=warmed_up, record_shapes=True, profile_memory=True, with_stack=True) as profiler:
    step()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    profiler.step()
    step()
    step()
profiler.export_chrome_trace(trace_path)


def figures(row):
    times = (row.device_time_total, row.self_device_time_total, row.cpu_time_total)
    names = ("gpu_ns", "self_gpu_ns", "host_ns")
    return {"count": row.count} | {name: round(1000 * us) for name, us in zip(names, times, strict=True)}


by_shapes = profiler.key_averages(group_by_input_shape=True)
said = {
    "operators": {row.key: figures(row) for row in profiler.key_averages() if row.key.startswith("aten::")},
    "addmm_shapes": {str(row.input_shapes): row.count for row in by_shapes if row.key == "aten::addmm"},
    "peak_bytes": torch.cuda.max_memory_allocated(),
    "reserved_bytes": torch.cuda.max_memory_reserved(),
}
Path(figures_path).write_text(json.dumps(said) + "\n")
