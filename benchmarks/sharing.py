"""Sweeps examples/transcode.cu and examples/small_kernels.cu as processes and as threads of one context.

    python benchmarks/sharing.py FOLDER [--repeats 4]

It needs a GPU with NVDEC, nvcc, nv-codec-headers and PyAV, and changes no setting of the GPU. Starting 16
processes takes far longer than measuring them. So unlike `streamscope sweep`, whose files it writes, it
starts them once for all the points of a pass. Those that a point does not need sleep meanwhile.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from msgspec import structs

from streamscope.errors import Notice
from streamscope.experiment.sweep.cropping import crop
from streamscope.recording.observation import Observation
from streamscope.recording.observer import observing, timing
from streamscope.recording.sampler import Sampler
from streamscope.recording.settings import Settings
from streamscope.recording.spool.assembly import assemble
from streamscope.recording.spool.symbols import Symboliser
from streamscope.trace.facts import OwnMetric
from streamscope.trace.model import Trace
from streamscope.trace.storage import write_runs
from streamscope.trace.subset import subset
from streamscope.trace.sweep_labels import THROUGHPUT, UNITS, Method, SweepLabels, session_name
from streamscope.trace.tables import NONE
from streamscope.workloads.transcode.decoder import make_clip
from streamscope.workloads.transcode.sizes import Sizes

ROOT = Path(__file__).resolve().parent.parent
CLIP = "clip.h264"
# How long a point runs, and from when it is kept. NVML's figures are those of the last 0.2 to 0.4 s.
UNTRACED_S, TRACED_S = {"transcode": (0.8, 0.4), "small_kernels": (0.45, 0.3)}, (0.2, 0.03)
MOST_TRACED_STEPS = {"frames": 400, "regex": 1000}  # of a point, to keep the files small
DECODE_ONLY = Notice("decode only: the sessions had no encoder, so these are no figures of a whole transcode")


@dataclass(frozen=True)
class Point:
    sweep: str
    curve: str
    sessions: int
    as_threads: bool
    arguments: str


@dataclass(frozen=True)
class Measured:
    point: Point
    start: int
    end: int
    rates: dict[int, float]  # by pid


def points_of(program: str, sessions: Sequence[int], radii: Sequence[int]) -> Iterator[Point]:
    curves = [("kernels", f"radius={radius}", str(radius)) for radius in radii]
    if program == "transcode":
        curves = [(v, f"aq={aq}", f"{CLIP} {aq} {v}") for aq, v in product((1, 0), ("sync", "nosync"))]
    for count, (name, curve, arguments), form in product(sessions, curves, ("processes", "threads")):
        yield Point(f"{name}-{form}", curve, count, form == "threads", arguments)


def ask(workers: Sequence[subprocess.Popen[str]], line: str) -> dict[int, float]:
    """Has them all run at once, and returns their rates."""
    for worker in workers:
        print(line, file=worker.stdin, flush=True)
    rates = {}
    for worker in workers:
        if not (answer := next((text for text in worker.stdout or () if text.startswith("done:")), "")):
            raise SystemExit(f"{worker.args!r} ended at `{line}`")
        _, steps, _, seconds, _ = answer.split()
        rates[worker.pid] = int(steps) / max(float(seconds), 1e-9)
    return rates


def measure(
    program: Path, points: Sequence[Point], variables: Mapping[str, str], seconds: float, settling: float
) -> list[Measured]:
    found, most = [], max(point.sessions for point in points)
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [program, "-"],
                    cwd=program.parent,
                    env={**os.environ, **variables},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for _ in range(most)
        ]
        for worker in workers:  # so that they end together
            stack.callback(worker.stdin.close if worker.stdin else int)
        ask(workers, f"1 0 {points[0].arguments}")
        for point in points:
            threads, chosen = (point.sessions, 1) if point.as_threads else (1, point.sessions)
            ask(workers[:chosen], f"{threads} 0 {point.arguments}")
            began = time.monotonic_ns()
            rates = ask(workers[:chosen], f"{threads} {seconds} {point.arguments}")
            found.append(Measured(point, began + int(settling * 1e9), began + int(seconds * 1e9), rates))
    return found


def runs_of(seen: Observation, found: Sequence[Measured], method: Method) -> Iterator[tuple[Point, Trace]]:
    whole = assemble(seen, Symboliser())
    for one in found:
        point, start, end = one.point, one.start - seen.start, one.end - seen.start
        names = {pid: session_name(number) for number, pid in enumerate(one.rates)}
        if not seen.light:
            end = min(end, start + int(1e9 * MOST_TRACED_STEPS[method] / sum(one.rates.values())))
        run = crop(whole, start, end)
        run = subset(
            run,
            processes=np.isin([process.pid for process in run.facts.processes], [*names]),
            # A traced point is too short for NVML.
            counters=(run.counters["process"] == NONE).to_numpy() & seen.light,
        )
        rates = {THROUGHPUT: sum(one.rates.values())}
        rates |= {} if point.as_threads else {names[pid]: rate for pid, rate in one.rates.items()}
        labels = SweepLabels(
            sweep="untraced" if seen.light else "traced",
            sessions=point.sessions,
            curve=point.curve,
            method=method,
            window_start_ns=start,
            window_end_ns=end,
        )
        facts = structs.replace(
            run.facts,
            mode="counters" if seen.light else "full",
            command=(*seen.command, point.sweep),
            processes=tuple(structs.replace(p, name=names[p.pid]) for p in run.facts.processes),
            labels=labels.to_labels(),
            metrics=tuple(
                OwnMetric(name=name, value=rate, unit=UNITS[method], better="higher")
                for name, rate in rates.items()
            ),
            warnings=(*run.facts.warnings, *[DECODE_ONLY] * (method == "frames")),
        )
        yield point, replace(run, facts=facts)


def sweeps_of(program: Path, points: Sequence[Point]) -> dict[str, list[Trace]]:
    method: Method = "frames" if program.name == "transcode" else "regex"
    with timing([program.name], Sampler()) as seen:
        found = measure(program, points, {}, *UNTRACED_S[program.name])
    runs = list(runs_of(seen, found, method))
    chosen = [point for point in points if not point.as_threads]
    with observing([program.name], Settings()) as watch:
        found = measure(program, chosen, watch.variables, *TRACED_S)
    sweeps = defaultdict[str, list[Trace]](list)
    for point, run in [*runs, *runs_of(watch.seen, found, method)]:
        sweeps[point.sweep].append(run)
    return sweeps


def built(name: str, folder: Path) -> Path:
    if not (program := folder / name).exists():
        flags = ["-O2", "-g", "-std=c++17", "-arch=native", f"-I{ROOT}/streamscope/workloads/transcode"]
        subprocess.run(["nvcc", *flags, ROOT / f"examples/{name}.cu", "-o", program], check=True)
    return program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--sessions", type=int, nargs="+", default=[1, 4, 8, 16])
    parser.add_argument(
        "--radii", type=int, nargs="+", default=[1, 100, 500, 1500, 4000], help="of the small kernels"
    )
    parser.add_argument("--programs", nargs="+", choices=list(UNTRACED_S), default=list(UNTRACED_S))
    parser.add_argument("--built", type=Path, help="a folder that holds the programs, compiled already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        build = (options.built or Path(temporary)).absolute()
        (build / CLIP).write_bytes(make_clip(Sizes(540), "h264"))
        for repeat, name in product(range(1, options.repeats + 1), options.programs):
            points = list(points_of(name, options.sessions, options.radii))
            for sweep, runs in sweeps_of(built(name, build), points).items():
                (options.folder / sweep).mkdir(parents=True, exist_ok=True)
                write_runs(runs, options.folder / sweep / f"{repeat}.json.gz")
                print(f"wrote {options.folder / sweep}/{repeat}.json.gz", flush=True)


if __name__ == "__main__":
    main()
