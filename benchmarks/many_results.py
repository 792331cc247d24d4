"""The CPU time of `summary` and `compare` on many small runs and many benchmarks, beside an earlier version.

Run `python benchmarks/many_results.py CHECKOUT`, where CHECKOUT is a folder with that version's source.
It prints the table of docs/benchmarks.md, and exits 1 if a command is less than its limit times quicker.
"""

import compileall
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from generated_trace import generate
from measuring import measure

from streamscope.trace.storage import write_runs

RUNS, EVENTS, BENCHMARKS, REPETITIONS, ROUNDS = 200, 500, 20_000, 5, 3
LEAST_GAIN = 5


def write_version_1(runs, path):
    """Every version of streamscope reads that format."""
    write_runs(runs, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 1}))


def write_benchmarks(path, seed):
    times = np.random.default_rng(seed).uniform(99, 101, (BENCHMARKS, REPETITIONS, 2)).tolist()
    rows = [
        {"name": name, "run_name": name, "run_type": "iteration", "repetition_index": repetition}
        | {"iterations": 9, "real_time": real, "cpu_time": cpu, "time_unit": "us"}
        for number, repetitions in enumerate(times)
        for name in [f"BM_Family{number // 10}<float>/{2 ** (number % 10)}"]
        for repetition, (real, cpu) in enumerate(repetitions)
    ]
    path.write_text(json.dumps({"context": {"num_cpus": 8}, "benchmarks": rows}))


def cpu_s(checkout, arguments):
    return measure(
        ["env", f"PYTHONPATH={checkout}", sys.executable, "-P", "-m", "streamscope", *arguments]
    ).cpu_s


def against_earlier(earlier, title, write_cases):
    """Prints the table and returns the exit status. write_cases(folder) gives each row's arguments."""
    if not (earlier / "streamscope").is_dir():
        sys.exit(f"{earlier} holds no source of streamscope")
    checkouts, gains = (earlier.resolve(), Path(__file__).resolve().parent.parent), []
    for checkout in checkouts:  # as installing does; otherwise each run may compile the source anew
        compileall.compile_dir(checkout / "streamscope", quiet=1)
    print(f"| {title} | Earlier | Now | Times quicker |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in write_cases(Path(folder)).items():
            rounds = [[cpu_s(checkout, arguments) for checkout in checkouts] for _ in range(ROUNDS)]
            before, after = map(median, zip(*rounds, strict=True))
            gains.append(before / after)
            print(f"| {name} | {before:.1f} s | {after:.1f} s | {gains[-1]:.1f} |", flush=True)
    return int(min(gains) < LEAST_GAIN)


def write_cases(folder):
    runs, old, new = (folder / f"{name}.json" for name in ("runs", "old", "new"))
    write_version_1([generate(EVENTS)] * RUNS, runs)
    write_benchmarks(old, 1)
    write_benchmarks(new, 2)
    return {
        f"`summary`, {RUNS} runs": ["summary", runs],
        f"`compare`, {RUNS} runs a side": ["compare", runs, runs],
        f"`summary`, {BENCHMARKS:,} benchmarks": ["summary", old],
        f"`compare`, {BENCHMARKS:,} benchmarks a side": ["compare", old, new],
    }


def main(earlier):
    print(f"CPU time; median of {ROUNDS} runs\n")
    return against_earlier(earlier, "Command", write_cases)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
