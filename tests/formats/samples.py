"""A small made-up file of each format, and ways to look at what was read."""

import json

from streamscope.files import Content
from streamscope.formats.detect import read
from streamscope.trace.measurements import Measurements


def read_text(text):
    return read(Content("input", text if isinstance(text, bytes) else text.encode()))


def values(result):
    """Name to samples, with None for a missing one."""
    if isinstance(result, Measurements):
        return {m.name: [None if x != x else round(x, 6) for x in m.samples.tolist()] for m in result.metrics}
    found = {}
    for run in result.runs:
        for metric in run.facts.metrics:
            found.setdefault(metric.name, []).append(metric.value)
        for row in run.counters.itertuples():
            owner = f"gpu{run.facts.devices[row.device].index}"
            if row.process >= 0:
                owner = run.facts.processes[row.process].name
            found.setdefault(f"{owner}.{row.name}", []).append(row.value)
    return found


def warns(result, words):
    return any(words in warning for warning in result.warnings)


def gbench(*rows):
    return json.dumps({"context": {}, "benchmarks": rows}, indent=1) + "\n"


def nvbench_state(name, seconds):
    summary = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": seconds}]}
    return {"name": name, "summaries": [summary] if seconds else None, "is_skipped": not seconds}


STAGES = "trk:0\ttracklet_finding\t1.5\nvtx:0\ttracklet_finding\t2e1\ntrk:0\ttracklet_finding\t2.5\n"
TABLE = "name,value,unit\ndéjà,1.5,ms\ncopy,250,µs\nrate,30,fps\n"
GBENCH = gbench({"name": "BM_a/8", "real_time": 2.5, "cpu_time": 2, "time_unit": "us", "items_per_second": 4})
CONSOLE = """\
Benchmark              Time             CPU   Iterations UserCounters...
------------------------------------------------------------------------
BM_a<int, 2>/8      2.50 us         2.00 us         1000 bytes=4.096k bytes_per_second=2k/s
BM_b       ERROR OCCURRED: 'no device'
"""
GBENCH_CSV = (
    'name,iterations,real_time,cpu_time,time_unit,error_occurred\n"BM_a",9,2.5,2,us,\n"BM_b",,,,,true\n'
)
NVBENCH = json.dumps(
    {
        "devices": [{"id": 0, "name": "Some GPU"}],
        "benchmarks": [
            {"name": "scan", "states": [nvbench_state("N=1", "0.002"), nvbench_state("N=2", None)]}
        ],
    },
    indent=1,
)
HYPERFINE = json.dumps({"results": [{"command": "a", "times": [1, 2, 3], "exit_codes": [0, 1, 0]}]}, indent=1)
PYTEST = json.dumps(
    {"machine_info": {}, "benchmarks": [{"fullname": "t.py::a", "stats": {"median": 2e-6, "data": [1, "…"]}}]}
)
DMON = """\
# gpu   pwr  temp    sm   enc  pclk
# Idx     W     C     %     %   MHz
    0    50    40    10     -  1500
    2    60    41    20     -  1600
    0    70    42    30     -  1700
"""
PMON = """\
#Time        gpu    pid  type    sm   enc   command
#HH:MM:SS    Idx      #   C/G     %     %   name
 23:59:59      0      -     -     -     -   -
 00:00:00      0     11   C+G    10     -   My Player
 00:00:00      0     12     C    20    50   ffmpeg
"""
QUERY = """\
timestamp, index, name, driver_version, utilization.gpu [%], power.draw [W], \
clocks_throttle_reasons.sw_power_cap
2025/03/01 10:00:00.000, 1, Some GPU, 570.10, 10 %, 80.50 W, Not Active
2025/03/01 10:00:00.500, 1, Some GPU, 570.10, 30 %, [N/A], Active
"""
FFMPEG = (
    "ffmpeg version 7.1\n  Stream #0:0 -> #0:0 (h264 (native) -> hevc (hevc_nvenc))\n"
    "frame=   10 fps=0.0 q=0.0 size=       0KiB time=N/A bitrate=N/A speed=N/A\r"
    "frame=  600 fps=120 q=20.0 Lsize=  900KiB time=00:00:20.00 bitrate=368.6kbits/s speed=4.01x\n"
)
PROGRESS = "frame=5\nfps=0.0\nspeed=N/A\nprogress=continue\nframe=90\nfps=29.5\nspeed= 1.2x\nprogress=end\n"

SAMPLES = {
    "stages": STAGES,
    "table": TABLE,
    "gbench": GBENCH,
    "console": CONSOLE,
    "gbench_csv": GBENCH_CSV,
    "nvbench": NVBENCH,
    "hyperfine": HYPERFINE,
    "pytest": PYTEST,
    "dmon": DMON,
    "pmon": PMON,
    "query": QUERY,
    "ffmpeg": FFMPEG,
    "progress": PROGRESS,
}
