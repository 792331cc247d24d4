"""What recording costs a program, beside Nsight Systems and torch.profiler. Needs a GPU.

    python benchmarks/overhead.py CASES NSYS [--rounds N] [--only PROGRAM,...]

CASES is tests/programs/cases.cu, built. Each figure is the time that the program measures itself around
its loop. In each round every program runs under every tracer, in random order.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from measuring import STREAMSCOPE

from streamscope.recording.observer import observing
from streamscope.recording.settings import Settings

TRAINING = Path(__file__).parent.parent / "tests/programs/torch_training.py"
TRACERS = ("none", "record --light", "record", "nsys", "torch.profiler")


def output_of(command, variables=None):
    environment = os.environ | (variables or {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def milliseconds(output):
    if found := re.search(r'"finding_ns": (\d+)', output):
        return int(found[1]) / 1e6
    return float(re.search(r"([\d.]+) ms", output)[1])


def run_under(tracer, command, nsys, folder):
    if tracer == "nsys":
        return output_of([*nsys, *command])
    if tracer == "torch.profiler":
        return output_of([*command, "profile", f"{folder}/kineto.json"])
    if tracer == "none":
        return output_of(command)
    # This is all of `record` that runs beside the program. Building the trace comes after it has ended.
    with observing(command, Settings(light=tracer == "record --light")) as watch:
        return output_of(command, watch.variables)


def print_overheads(programs, rounds, nsys, folder):
    times = defaultdict(list)
    pairs = [(p, t) for p in programs for t in TRACERS if t != "torch.profiler" or p == "training"]
    for _ in range(rounds):
        for program, tracer in random.sample(pairs, len(pairs)):
            start = time.perf_counter()
            times[program, tracer].append(milliseconds(run_under(tracer, programs[program], nsys, folder)))
            took = f"{times[program, tracer][-1]:.1f} ms, in {time.perf_counter() - start:.1f} s"
            print(f"{program} under {tracer}: {took}", file=sys.stderr)
    print(f"| Median of {rounds}, ms (lowest to highest) |", " | ".join(TRACERS), "|")
    for program in programs:
        plain, cells = statistics.median(times[program, "none"]), []
        for tracer in TRACERS:
            if not (runs := times[program, tracer]):
                cells.append("")
                continue
            median = statistics.median(runs)
            added = "" if tracer == "none" else f", {median / plain - 1:+.1%}"
            cells.append(f"{median:.0f} ({min(runs):.0f}–{max(runs):.0f}){added}")
        print(f"| `{program}` |", " | ".join(cells), "|")


def seconds_for(*commands):
    start = time.perf_counter()
    for command in commands:
        output_of(command)
    return time.perf_counter() - start


def print_time_to_answer(command, nsys, folder):
    trace = f"{folder}/trace.json"
    ours = [*STREAMSCOPE, "record", "--force", "-o", trace, "--", *command], [*STREAMSCOPE, "summary", trace]
    for name, commands in {
        "alone": [command],
        "record, summary": ours,
        "nsys profile": [[*nsys, *command]],
    }.items():
        print(f"{name}: {statistics.median(seconds_for(*commands) for _ in range(3)):.2f} s")


def print_long_run(cases, folder):
    """Ten million launches. A small parent reports the peak memory of the traced process alone."""
    child = "os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)"
    peak = f"import os, sys; print('peak', os.wait4({child}, 0)[2].ru_maxrss)"
    measured = [sys.executable, "-S", "-c", peak, cases, "launches", "before", "0"]
    trace = f"{folder}/long.json"
    plain = output_of([*measured, "0"])
    start = time.perf_counter()
    traced = output_of([*STREAMSCOPE, "record", "-o", trace, "--", *measured, "49"])
    seconds = time.perf_counter() - start
    summary = json.loads(output_of([*STREAMSCOPE, "summary", trace, "--json"]))
    before, after = (int(text.split("peak")[1]) / 1024 for text in (plain, traced))
    print(f"{summary['kernels']:,} kernels in {seconds:.0f} s, complete: {summary['complete']}")
    print(f"peak memory {after:.0f} MiB, against {before:.0f} MiB untraced")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("nsys")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="launches,launch_sync,tracking,training,answer,long")
    options = parser.parse_args()
    only = options.only.split(",")
    programs = {
        "launches": [options.cases, "launches", "before", "0", "0"],
        "launch_sync": [options.cases, "launch_sync", "before", "0", "0"],
        "tracking": [
            *STREAMSCOPE,
            "workload",
            "tracking",
            "--variant",
            "pooled",
            "--timeframes",
            "8",
            "--json",
        ],
        "training": [sys.executable, TRAINING],
    }
    with tempfile.TemporaryDirectory() as folder:
        nsys = [options.nsys, "profile", "-t", "cuda,nvtx", "--force-overwrite=true", "-o", f"{folder}/nsys"]
        if chosen := {name: command for name, command in programs.items() if name in only}:
            print_overheads(chosen, options.rounds, nsys, folder)
        if "answer" in only:
            print_time_to_answer(programs["launch_sync"], nsys, folder)
        if "long" in only:
            print_long_run(options.cases, folder)


if __name__ == "__main__":
    main()
