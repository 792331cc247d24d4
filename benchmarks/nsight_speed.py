"""`streamscope summary` beside `nsys stats`, on a generated Nsight Systems export of a million events.

Run `python benchmarks/nsight_speed.py [PATH_OF_NSYS]`. It prints the table of docs/benchmarks.md, and exits 1
if streamscope is not twice as quick.
"""

import csv
import gzip
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
from generated_trace import generate
from measuring import STREAMSCOPE, measure, median_run

EVENTS, REPEATS, GOAL = 1_000_000, 3, 2
REPORTS = "cuda_gpu_kern_sum,cuda_api_sum,nvtx_gpu_proj_sum,cuda_kern_exec_sum"
REAL_EXPORT = Path(__file__).parents[1] / "tests/data/nsight/event_chain.sqlite.gz"
PROCESS = 1 << 48 | 1000 << 24
THREAD = PROCESS | 1000


def rows_by_table(trace):
    work, calls, ranges = trace.work, trace.calls.assign(correlationId=trace.calls.index + 1), trace.ranges
    names = pd.Index([*work["name"].cat.categories, *calls["name"].cat.categories])
    place = {"deviceId": 0, "contextId": 1, "globalPid": PROCESS}
    work = work.assign(streamId=work["stream"] + 13, correlationId=work["call"] + 1, **place)
    name = names.get_indexer(work["name"])
    kernels = work.assign(demangledName=name, shortName=name, registersPerThread=work["registers"])
    kernels = kernels.assign(staticSharedMemory=work["shared_bytes"])
    kernels.columns = [column.replace("grid_", "grid").replace("block_", "block") for column in kernels]
    syncs = calls.assign(streamId=calls["stream"] + 13, syncType=3, **place)
    return {
        "StringIds": pd.DataFrame({"id": range(len(names)), "value": names}),
        "CUPTI_ACTIVITY_KIND_KERNEL": kernels[work["kind"] == "kernel"],
        "CUPTI_ACTIVITY_KIND_MEMCPY": work[work["kind"] == "copy"].assign(copyKind=1, srcKind=1, dstKind=2),
        "CUPTI_ACTIVITY_KIND_RUNTIME": calls.assign(
            globalTid=THREAD, nameId=names.get_indexer(calls["name"])
        ),
        "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": syncs[calls["name"] == "cudaStreamSynchronize"],
        "CUPTI_ACTIVITY_KIND_CUDA_EVENT": pd.DataFrame(),
        "NVTX_EVENTS": ranges.assign(eventType=59, text=ranges["name"], globalTid=THREAD, domainId=0),
    }


def write_export(trace, path):
    """A real export gives the schema. Its events are replaced, and required columns that we lack are 0."""
    path.write_bytes(gzip.decompress(REAL_EXPORT.read_bytes()))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE TARGET_INFO_CUDA_STREAM SET processId = 1000")
        for table, rows in rows_by_table(trace).items():
            given = {column.lower(): rows[column] for column in rows}
            values = [
                given[column.lower()].tolist()
                if column.lower() in given
                else [0 if required else None] * len(rows)
                for _, column, _, required, *_ in database.execute(f"PRAGMA table_info({table})")
            ]
            database.execute(f"DELETE FROM {table}")
            marks = ", ".join("?" * len(values))
            database.executemany(f"INSERT INTO {table} VALUES ({marks})", zip(*values, strict=True))


def check_agreement(ours, theirs):
    """Both must have done the work: four reports, and the same count and time for each kernel."""
    lines = theirs.splitlines()
    if "ERROR" in theirs or "SKIPPED" in theirs or sum(line.startswith("Processing") for line in lines) != 4:
        sys.exit(f"nsys did not give all four reports:\n{theirs[:2000]}")
    first = next(number for number, line in enumerate(lines) if line.startswith("Time (%)"))
    rows = csv.DictReader(lines[first : lines.index("", first)])
    expected = {row["Name"]: (int(row["Instances"]), int(row["Total Time (ns)"])) for row in rows}
    found = {name: (row["count"], row["time_ns"]) for name, row in json.loads(ours)["per_kernel"].items()}
    if not expected or not expected.items() <= found.items():
        sys.exit("streamscope and nsys disagree about the kernels")


def main():
    nsys = shutil.which(sys.argv[1] if len(sys.argv) > 1 else "nsys")
    if not nsys:
        sys.exit("nsys was not found; give its path (docs/benchmarks.md tells where to get it)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.sqlite")
        write_export(generate(EVENTS), path)
        print(f"{EVENTS:,} generated events, {path.stat().st_size / 1e6:.0f} MB; median of {REPEATS} runs")
        print(measure([nsys, "--version"]).stdout)
        commands = [
            [*STREAMSCOPE, "summary", path, "--json"],
            [nsys, "stats", "-r", REPORTS, "-f", "csv", path],
        ]
        rounds = [[measure(command) for command in commands] for _ in range(REPEATS)]
    ours, theirs = map(median_run, zip(*rounds, strict=True))
    check_agreement(ours.stdout, theirs.stdout)
    print("| Command | Wall time | CPU time | Peak memory |\n|---|--:|--:|--:|")
    for label, cost in (("`streamscope summary`", ours), ("`nsys stats`", theirs)):
        print(f"| {label} | {cost.wall_s:.2f} s | {cost.cpu_s:.2f} s | {cost.peak_mb:.0f} MB |")
    ratio = theirs.wall_s / ours.wall_s
    print(f"| Times quicker (goal: {GOAL}) | {ratio:.1f} | {theirs.cpu_s / ours.cpu_s:.1f} | |")
    return int(ratio < GOAL)


if __name__ == "__main__":
    sys.exit(main())
