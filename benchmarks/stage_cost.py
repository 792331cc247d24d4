"""What five stages a timeframe add to the tracking workload in a light recording. Needs a GPU.

    streamscope record --light -o /tmp/stages.json --force -- python benchmarks/stage_cost.py

Marked and unmarked timeframes alternate in one process, which resolves a tenth of a percent.
"""

import random
import sys
import time

import numpy as np
from scipy import stats

from streamscope.workloads.gpu import DriverMemory, ReservedMemory
from streamscope.workloads.tracking.detector import LAYERS
from streamscope.workloads.tracking.finder import Finder, open_tracking_gpu
from streamscope.workloads.tracking.simulation import simulate

TRACKS, PAIRS, GOAL = 40_000, 400, 0.01

with open_tracking_gpu() as gpu:
    hits = simulate(TRACKS, 1, 0).hits
    pinned = gpu.pinned(hits.size).reshape(hits.shape)
    pinned[:] = hits
    finder, driver = Finder(gpu, LAYERS, hits_per_layer=hits.shape[1]), DriverMemory(gpu)
    finder.find(pinned, driver, marked=True)
    memory = ReservedMemory(driver, 2 * driver.allocated_bytes)
    seconds = {False: [], True: []}
    for _ in range(PAIRS):
        for marked in random.sample([False, True], 2):
            start = time.perf_counter()
            finder.find(pinned, memory, marked=marked)
            seconds[marked].append(time.perf_counter() - start)

plain = np.mean(seconds[False])
low, high = stats.ttest_rel(seconds[True], seconds[False]).confidence_interval()
added, margin = (low + high) / 2, (high - low) / 2
print(f"{plain * 1e3:.2f} ms a timeframe, to which stages add {added / plain:+.2%} ± {margin / plain:.2%}")
sys.exit(0 if added < GOAL * plain else 1)
