"""`explain` beside `summary` as traces grow, and beside HolisticTraceAnalysis's critical path.

    python -m venv /tmp/hta && /tmp/hta/bin/pip install HolisticTraceAnalysis "pandas<3"
    python benchmarks/explain_speed.py /tmp/hta/bin/python

It prints the tables of docs/explain.md, and exits 1 if a goal is missed. The inputs are generated, not
recorded. Each figure is a whole command, from the file to the result.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import generated_trace
import kineto_speed
from measuring import STREAMSCOPE, measure, median_run

from streamscope.trace.storage import write_runs

MOST_OF_SUMMARY, MOST_GROWTH, LEAST_SPEEDUP = 5, 1.25, 20
OUR_RUNS = 3
PEER = """
import sys
from importlib.metadata import version
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
names = analysis.t.symbol_table.get_sym_table()
step_names = [i for i, name in enumerate(names) if "ProfilerStep" in name]
last = int(analysis.t.get_trace(0)["name"].isin(step_names).sum()) - 1
graph, found = analysis.critical_path_analysis(rank=0, annotation="ProfilerStep", instance_id=(0, last))
print(version("HolisticTraceAnalysis"), found)
"""


def ours(verb, path):
    return median_run([measure([*STREAMSCOPE, verb, path, "--json"]) for _ in range(OUR_RUNS)])


def against_summary(folder, events):
    print("| Events | summary | explain | Ratio | Per million | Peak memory |\n|--:|--:|--:|--:|--:|--:|")
    ratios, paces = {}, {}
    for size in (events // 4, events, 4 * events):
        path = Path(folder, "generated.json")
        write_runs([generated_trace.generate(size)], path)
        summary, explain = ours("summary", path), ours("explain", path)
        if not json.loads(explain.stdout)["findings"]:
            sys.exit("explain found nothing in the generated trace")
        ratios[size], paces[size] = explain.wall_s / summary.wall_s, explain.wall_s / size * 1e6
        print(
            f"| {size:,} | {summary.wall_s:.2f} s | {explain.wall_s:.2f} s | {ratios[size]:.1f}× "
            f"| {paces[size]:.2f} s | {explain.peak_mb:,.0f} MB |",
            flush=True,
        )
    return ratios[events] <= MOST_OF_SUMMARY and paces[4 * events] <= MOST_GROWTH * paces[events]


def against_peer(folder, events, peer_python):
    path = Path(folder, "generated.json")
    events, _ = kineto_speed.generate(path, events)
    explain, peer = ours("explain", path), measure([peer_python, "-c", PEER, folder])
    version, found = peer.stdout.split()[-2:]
    if found != "True":
        sys.exit("HolisticTraceAnalysis found no critical path")
    print(f"\n| {events:,} torch.profiler events | Wall | Peak memory |\n|---|--:|--:|")
    for name, cost in (("streamscope explain", explain), (f"HolisticTraceAnalysis {version}", peer)):
        print(f"| {name} | {cost.wall_s:.2f} s | {cost.peak_mb:,.0f} MB |")
    print(f"| Ratio | {peer.wall_s / explain.wall_s:.1f}× quicker | {explain.peak_mb / peer.peak_mb:.2f} |")
    return peer.wall_s >= LEAST_SPEEDUP * explain.wall_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer_python", nargs="?", help="a Python that has HolisticTraceAnalysis")
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = against_summary(folder, options.events)
        if options.peer_python:
            met &= against_peer(folder, options.events, options.peer_python)
    return not met


if __name__ == "__main__":
    sys.exit(main())
