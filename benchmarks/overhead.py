"""What recording costs a program, beside Nsight Systems and torch.profiler. Needs a GPU and nvcc.

    python benchmarks/overhead.py [NSYS] [--only PROGRAM,...] [--tracers NAME,...]
        [--processes N] [--seconds S]

Each program is started several times under each tracer. In every round each of those processes runs its
loop once, in random order and on one core. A process's figure is the mean of the times that it measured.
Without NSYS only `--light` is measured, which leaves it more rounds. `--tracers` chooses among the names in
`commands`, such as `record,no-samples,no-launch-sites` for what samples and the sites of launches each add.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import STREAMSCOPE, build_cuda, nsys_profile
from scipy import stats
from turns import Waiting

from streamscope.recording.cupti import find_cupti
from streamscope.recording.library import collector_path

PACED = Path(__file__).resolve().parent / "paced"
MOST_ADDED_BY_LIGHT = {"launches": 0.02, "launch_sync": 0.02, "tracking": 0.01, "training": 0.01}
MOST_ADDED_BESIDE_NSYS = {"launches": 1, "launch_sync": 2}
MOST_ADDED_BY_PART = {"no-samples": 0.02, "no-launch-sites": 0.03}
MOST_ADDED_WHILE_OFF = {"before-a-window": 0.02, "after-a-window": 0.02, "after-a-block": 0.02}
MOST_ADDED_BY_BURSTS_BESIDE_NSYS = {"launches": 1 / 20}
BURSTS_EVERY_S = 10
WARM_UP_ROUNDS = 2
SAVING_S = 4  # for the recorders whose window was the first round


def commands(name, program, nsys, phase):
    """For each tracer, its command and the program's. `phase`, from 0 to 1, spreads the bursts out."""

    def record(*flags):
        return [*STREAMSCOPE, "record", *map(str, flags), "--"]

    bursts = ("--detach", "--every", BURSTS_EVERY_S, "--duration", 0.2, "--delay", 1 + phase * BURSTS_EVERY_S)
    found = {
        "none": ([], program),
        "light": (record("--light"), program),
        "record": (record(), program),
        "no-samples": (record("--no-samples"), program),
        "no-launch-sites": (record(), ["env", "STREAMSCOPE_LAUNCH_STACKS=", *program]),
        "bursts": (record(*bursts), program),
        "nsys": (nsys_profile(nsys), program),
    }
    if name != "tracking":
        found["before-a-window"] = (record("--detach", "--delay", 3600), program)
        found["after-a-window"] = (record("--detach", "--capture", "measured"), program)
        found["after-a-block"] = ([], [*program, "after-a-block", collector_path(), find_cupti()])
    if name == "training":
        found["torch.profiler"] = ([], [*program, "profiled"])
    return found


def start(name, program, options, folder):
    usual = "light,record,bursts,nsys,torch.profiler," + ",".join(MOST_ADDED_WHILE_OFF)
    chosen = ["none", *(options.tracers or (usual if options.nsys else "light")).split(",")]
    return [
        (tracer, Waiting(*command, folder / f"{name}-{tracer}-{copy}", samples="record" in command[0]))
        for copy in range(options.processes)
        for tracer, command in commands(name, program, options.nsys, copy / options.processes).items()
        if tracer in chosen
    ]


def take_turns(processes, seconds):
    """Milliseconds, as [round, process]."""
    for process in processes * WARM_UP_ROUNDS:
        process.take_turn()
    for process in processes:
        process.resume()
    time.sleep(SAVING_S)
    for process in processes:
        process.pause()
        process.pin(max(os.sched_getaffinity(0)))
    rounds, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        times = {process: process.take_turn() for process in random.sample(processes, len(processes))}
        rounds.append([times[process] for process in processes])
    return np.array(rounds)


def difference(means, other_means, whole):
    """As a share of `whole`, with half the width of Welch's 95% interval."""
    low, high = stats.ttest_ind(means, other_means, equal_var=False).confidence_interval()
    return f"{(low + high) / 2 / whole:+.1%} ± {(high - low) / 2 / whole:.1%}"


def report(name, tracers, times):
    """Prints the figures, and tells whether their estimates meet the goals."""
    means = {tracer: times.mean(axis=0)[np.array(tracers) == tracer] for tracer in tracers}
    plain = means["none"].mean()
    added = {tracer: own.mean() - plain for tracer, own in means.items()}
    print(f"{name}: {plain:.1f} ms without a tracer, {len(times)} rounds")
    for tracer, own in means.items():
        share = "" if tracer == "none" else difference(own, means["none"], plain)
        print(f"  {tracer:18}{share:18}{own.round(1)}")
    met = added.get("light", 0) < MOST_ADDED_BY_LIGHT[name] * plain
    met &= all(added.get(tracer, 0) < most * plain for tracer, most in MOST_ADDED_WHILE_OFF.items())
    for without, most in MOST_ADDED_BY_PART.items():
        if without in means:
            more = difference(means["record"], means[without], plain)
            print(f"  record adds {more} more than with {without}")
            met &= added["record"] - added[without] < most * plain
    if name in MOST_ADDED_BESIDE_NSYS and {"record", "nsys"} <= means.keys():
        print(f"  record adds {difference(means['record'], means['nsys'], added['nsys'])} more than nsys")
        met &= added["record"] <= MOST_ADDED_BESIDE_NSYS[name] * added["nsys"]
    if name in MOST_ADDED_BY_BURSTS_BESIDE_NSYS and {"bursts", "nsys"} <= means.keys():
        print(f"  bursts add {difference(means['bursts'], means['none'], added['nsys'])} of what nsys adds")
        met &= added["bursts"] <= MOST_ADDED_BY_BURSTS_BESIDE_NSYS[name] * added["nsys"]
    print(f"  goals {'met' if met else 'missed'}", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nsys", nargs="?")
    parser.add_argument("--only", default=",".join(MOST_ADDED_BY_LIGHT))
    parser.add_argument("--processes", type=int, default=6, help="for each tracer")
    parser.add_argument("--seconds", type=float, default=90, help="of rounds, for each program")
    parser.add_argument("--tracers")
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in options.only.split(","):
            if name.startswith("launch"):
                program = [build_cuda(PACED / "cases.cu", folder), name]
            else:
                program = [sys.executable, PACED / f"{name}.py"]
            tracers, processes = zip(*start(name, program, options, folder), strict=True)
            try:
                met &= report(name, tracers, take_turns(processes, options.seconds))
            finally:
                for process in processes:
                    process.dismiss()
            for process in processes:
                process.wait()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
