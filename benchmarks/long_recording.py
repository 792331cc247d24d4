"""Records ten million launches, and tells what was lost and how the program grew. Needs a GPU and nvcc.

python benchmarks/long_recording.py
"""

import json
import sys
import tempfile
from pathlib import Path

from measuring import CASES, STREAMSCOPE, build_cuda, measure

# A small parent reports the peak memory of the traced process alone.
PEAK = """
import os, sys
print("peak", os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)
"""
WARM_UPS = 49  # and the measured run, of 200,000 launches each
LAUNCHES, MOST_GROWTH_MIB = 10_000_000, 256e6 / 2**20

with tempfile.TemporaryDirectory() as folder:
    program = [sys.executable, "-S", "-c", PEAK, build_cuda(CASES, Path(folder)), "launches", "before", "0"]
    trace = f"{folder}/trace.json"
    plain = measure([*program, "0"])
    traced = measure([*STREAMSCOPE, "record", "-o", trace, "--", *program, str(WARM_UPS)])
    before, after = (int(cost.stdout.split("peak")[1]) / 1024 for cost in (plain, traced))
    print(f"peak memory {after:.0f} MiB, against {before:.0f} MiB untraced", flush=True)
    summary = json.loads(measure([*STREAMSCOPE, "summary", trace, "--json"]).stdout)
print(f"{summary['kernels']:,} kernels in {traced.wall_s:.0f} s, complete: {summary['complete']}")
whole = summary["complete"] and summary["kernels"] == LAUNCHES
sys.exit(0 if whole and after - before < MOST_GROWTH_MIB else 1)
