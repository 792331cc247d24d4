"""What `check` costs a program, beside compute-sanitizer's memcheck. Needs a GPU, nvcc and torchvision.

    python benchmarks/check_cost.py [--only PROGRAM,...] [--rounds N]

Each program is started once under each tool. After a turn to warm up they run their loops in turns, and a
figure is the median of those. Memory is that of the checked process, after each turn of 20,000 launches.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from measuring import STREAMSCOPE, build_cuda
from turns import Waiting

PACED = Path(__file__).resolve().parent / "paced"
PROGRAMS = {"tracking": [PACED / "tracking.py", "1"], "resnet": [PACED / "resnet.py"]}
TOOLS = {
    "alone": [],
    "check": [*STREAMSCOPE, "check", "--"],
    "check --no-footprints": [*STREAMSCOPE, "check", "--no-footprints", "--"],
    "memcheck": ["compute-sanitizer", "--tool", "memcheck", "--report-api-errors", "no"],
}
MOST_TIMES_SLOWER = 15
MOST_BYTES_A_LAUNCH = 1
LAUNCHES_IN_TURN, TURNS_OF_LAUNCHES = 20_000, 11


def end(processes):
    for process in processes:
        process.dismiss()
    for process in processes:
        process.wait()


def times_are_met(names, rounds, folder):
    started = {
        (name, tool): Waiting(command, [sys.executable, *PROGRAMS[name]], folder / f"{name}-{number}")
        for name in names
        for number, (tool, command) in enumerate(TOOLS.items())
    }
    with ThreadPoolExecutor(len(started)) as pool:
        list(pool.map(Waiting.take_turn, started.values()))
    medians, ratios = {}, {}
    for (name, tool), process in started.items():
        turns = [process.take_turn() for _ in range(rounds)]
        medians[name, tool] = median(turns)
        ratios[name, tool] = median(turns) / medians[name, "alone"]
        print(f"{name:9} {tool:22} {ratios[name, tool]:6.1f} times, of {turns} ms", flush=True)
    end(started.values())
    return all(ratios[name, "check"] <= MOST_TIMES_SLOWER for name in names)


def memory_is_flat(folder):
    process = Waiting(
        TOOLS["check"], [build_cuda(PACED / "cases.cu", folder), "launches"], folder / "launches"
    )
    sizes = []
    process.take_turn()  # the first launches are listed for `explain`
    for _ in range(TURNS_OF_LAUNCHES):
        milliseconds = process.take_turn()
        sizes.append(psutil.Process(int((folder / "launches/pid").read_text())).memory_info().rss)
        print(
            f"launches  {sizes[-1] / 2**20:.2f} MiB, {milliseconds * 1e3 / LAUNCHES_IN_TURN:.1f} us a launch"
        )
    end([process])
    return sizes[-1] - sizes[0] <= MOST_BYTES_A_LAUNCH * LAUNCHES_IN_TURN * (TURNS_OF_LAUNCHES - 1)


parser = argparse.ArgumentParser()
parser.add_argument("--only", default="tracking,resnet,launches", type=lambda text: text.split(","))
parser.add_argument("--rounds", default=3, type=int)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as made:
    timed = [name for name in options.only if name in PROGRAMS]
    met = [times_are_met(timed, options.rounds, Path(made))] if timed else []
    met += [memory_is_flat(Path(made))] if "launches" in options.only else []
sys.exit(not all(met))
