"""From the command's start to a printed summary, beside `nsys profile` alone. Needs a GPU and nvcc.

python benchmarks/time_to_summary.py NSYS
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measuring import CASES, STREAMSCOPE, build_cuda, measure, nsys_profile

ROUNDS = 3
GOAL = 0.5

with tempfile.TemporaryDirectory() as folder:
    program, trace = [build_cuda(CASES, Path(folder)), "launches", "before", "0", "0"], f"{folder}/trace.json"
    ways = {
        "no tracer": [program],
        "record, then summary": [
            [*STREAMSCOPE, "record", "--force", "-o", trace, "--", *program],
            [*STREAMSCOPE, "summary", trace],
        ],
        "nsys profile": [
            [*nsys_profile(sys.argv[1]), "--force-overwrite=true", "-o", f"{folder}/nsys", *program]
        ],
    }
    seconds = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, commands in ways.items():
            seconds[name].append(sum(measure(command).wall_s for command in commands))
for name, runs in seconds.items():
    print(f"{name}: {statistics.median(runs):.2f} s ({min(runs):.2f} to {max(runs):.2f})")
ratio = statistics.median(seconds["record, then summary"]) / statistics.median(seconds["nsys profile"])
print(f"ours is {ratio:.2f} of nsys's time (goal: {GOAL})")
sys.exit(0 if ratio <= GOAL else 1)
