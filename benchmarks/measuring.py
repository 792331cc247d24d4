"""Runs a command as a user would, and tells what it cost."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

STREAMSCOPE = (sys.executable, "-m", "streamscope")
CASES = Path(__file__).resolve().parent.parent / "tests/programs/cases.cu"

# Linux carries a process's peak memory over to its child, so a small process starts the command.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    stdout: str


def measure(command: Sequence[str | os.PathLike[str]]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "cost")
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, report, *command]
        done = subprocess.run(launcher, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{command[0]} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
        wall_s, cpu_s, peak_kib = map(float, report.read_text().split())
    return Cost(wall_s, cpu_s, peak_kib * 1024 / 1e6, done.stdout)


def median_run(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_s)[len(costs) // 2]


def build_cuda(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    if not program.exists():
        subprocess.run(["nvcc", "-O2", "-g", "-arch=native", "-std=c++17", source, "-o", program], check=True)
    return program


def nsys_profile(nsys: str) -> list[str]:
    return [nsys, "profile", "-t", "cuda,nvtx"]
