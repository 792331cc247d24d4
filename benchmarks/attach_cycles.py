"""Attaches and detaches CUPTI many times under programs that check their own results. Needs a GPU and nvcc.

    python benchmarks/attach_cycles.py [CUPTI...] [--cycles N] [--every S] [--seconds S] [--only PROGRAM,...]

All programs run at once, each under every CUPTI, in bursts as `record --every` makes them. A program's memory
is compared between its third tenth of the cycles and its last. Some bursts are assembled, and must be whole.
The first program that fails ends them all. One from which CUPTI cannot be detached safely ends early.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from measuring import build_cuda

from streamscope.recording.bursts.cutting import cut_burst
from streamscope.recording.cupti import find_cupti, version_name
from streamscope.recording.observer import observing
from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool.assembly import assemble
from streamscope.recording.spool.reading import parse_spool
from streamscope.recording.spool.records import Note
from streamscope.recording.spool.symbols import Symboliser

CYCLED = Path(__file__).resolve().parent / "cycled"
PROGRAMS = ("threads", "torch_graphs", "jax_steps")
DURATION_NS, DELAY_NS = 15_000_000, 10**9
BURSTS_READ = 10
MOST_KIB_A_CYCLE = 20
PATIENCE_S = 20


def noted(folder, kind):
    return [
        value for path in folder.glob("*.spool") for value, _ in parse_spool(0, path.read_bytes()).noted(kind)
    ]


def run_cycles(command, watch, folder, options):
    """Its exit status, and rows of the cycles so far and its resident KiB."""
    program = psutil.Popen(command, env=os.environ | watch.variables, stdin=subprocess.PIPE)
    memory, done, progressed, deadline = [], 0, time.monotonic(), time.monotonic() + options.seconds
    while done < options.cycles and program.poll() is None and not options.failed.exists():
        if time.monotonic() > min(progressed + PATIENCE_S, deadline) or any(
            noted(folder, Note.STAYS_ATTACHED)
        ):
            break
        if (count := len(noted(folder, Note.DETACHED))) > done:
            done, progressed = count, time.monotonic()
            memory.append((done, program.memory_info().rss >> 10))
        time.sleep(0.25)
    program.stdin.close()
    try:
        status = program.wait(PATIENCE_S / 2)
    except psutil.TimeoutExpired:
        program.kill()
        status = "none, since it hung"
    if status != 0:
        options.failed.touch()
    return status, np.array(memory)


def late_bursts(seen):
    """Of the second half, when even the slowest program is in its loop."""
    bounds, symboliser = seen.bounds, Symboliser()
    opens = np.arange(seen.start + bounds.delay_ns, seen.end - 10**9, bounds.every_ns)
    chosen = opens[np.linspace(len(opens) // 2, len(opens) - 1, BURSTS_READ).astype(int)].tolist()
    return [assemble(cut_burst(seen, time, time + bounds.duration_ns), symboliser) for time in chosen]


def trial(name, command, cupti, options):
    bounds = Bounds(DELAY_NS, DURATION_NS, every_ns=round(options.every * 1e9))
    settings = Settings(cupti=cupti, bounds=bounds, samples=True, sampled=False)
    with tempfile.TemporaryDirectory() as temporary:
        with observing(command, settings, folder := Path(temporary)) as watch:
            status, memory = run_cycles(command, watch, folder, options)
        attached, detached = noted(folder, Note.ATTACHED), noted(folder, Note.DETACHED)
        versions = ", ".join(map(version_name, noted(folder, Note.CUPTI)))
    stays = {text for spool in watch.seen.spools for _, text in spool.noted(Note.STAYS_ATTACHED)}
    lines = [f"{name} under CUPTI {versions}: {len(detached)} cycles, exit status {status}"]
    lines += [f"it stayed attached {text}" for text in stays]
    met = status == 0 and len(detached) >= options.cycles
    if status == 0 and len(memory) >= 10:
        early, late = (np.median(np.array_split(memory, 10)[tenth], axis=0) for tenth in (2, -1))
        growth, bursts = (late[1] - early[1]) / (late[0] - early[0]), late_bursts(watch.seen)
        whole = sum(burst.facts.complete for burst in bursts)
        launched = sum(int((burst.work["call"] >= 0).sum()) for burst in bursts)
        unknown = sum(int((burst.streams["kind"] == "").sum()) for burst in bursts)
        lines += [
            f"{early[1] / 1024:.1f} to {late[1] / 1024:.1f} MiB, {growth:+.1f} KiB a cycle",
            f"attaching {np.median(attached) / 1e6:.1f} ms, detaching {np.median(detached) / 1e6:.1f} ms",
            f"{whole} of {len(bursts)} bursts whole: {launched:,} operations, {unknown} unknown streams",
            *{text.cause for burst in bursts if not burst.facts.complete for text in burst.facts.warnings},
        ]
        met &= growth < MOST_KIB_A_CYCLE and whole == len(bursts) and launched > 0
    print(*lines, sep="\n  ", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cupti", nargs="*", type=Path)
    parser.add_argument("--cycles", type=int, default=500)
    parser.add_argument("--every", type=float, default=0.2)
    parser.add_argument("--seconds", type=float, default=600, help="after which the programs end anyway")
    parser.add_argument("--only", default=",".join(PROGRAMS))
    options = parser.parse_args()
    libraries, names = options.cupti or [find_cupti()], options.only.split(",")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(len(libraries) * len(names)) as pool:
        trials, options.failed = [], Path(folder, "failed")
        for name in names:
            source = CYCLED / f"{name}.cu"
            command = (
                [build_cuda(source, Path(folder))]
                if source.exists()
                else [sys.executable, CYCLED / f"{name}.py"]
            )
            trials += [
                pool.submit(trial, name, list(map(str, command)), cupti, options) for cupti in libraries
            ]
        sys.exit(0 if all(one.result() for one in trials) else 1)


if __name__ == "__main__":
    main()
