"""Runs the tracking workload's timed part for each line of input, and prints its milliseconds.

An argument is the number of timeframes in a turn.
"""

import sys

from streamscope.workloads.tracking.finder import open_tracking_gpu
from streamscope.workloads.tracking.run import find_all
from streamscope.workloads.tracking.simulation import simulate

TRACKS, TIMEFRAMES = 40_000, 4
IN_TURN = int(sys.argv[1]) if sys.argv[1:] else 2 * TIMEFRAMES

with open_tracking_gpu() as gpu:
    frames = [simulate(TRACKS, 1, index) for index in range(TIMEFRAMES)]
    for _ in sys.stdin:
        _, finding_ns = find_all(gpu, "pooled", (frames * 2)[:IN_TURN], None)
        print(f"{finding_ns / 1e6:.3f} ms", flush=True)
