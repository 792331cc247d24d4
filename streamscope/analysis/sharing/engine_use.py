"""The samples of a process's engine use that say nothing about that process.

With several processes on an H200, each of NVML's samples gave the whole GPU's use of an engine to one of
them, and 0 or nothing to the others. Sixteen equal sessions then read as anything from 0 to 99%.
"""

import numpy as np

from streamscope.errors import Notice
from streamscope.trace.arrays import ints
from streamscope.trace.intervals import Flags, Intervals, covered_twice
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE

FULL_PERCENT = 90  # from which an engine counts as full
NOT_DIVIDED = Notice("NVML did not divide the GPU's engine use among processes, so theirs is unknown")
_ENGINES = ("sm", "mem", "enc", "dec")
_SAME_SAMPLE_NS = 20_000_000  # NVML takes about five a second


def undivided(trace: Trace) -> Flags:
    """For each row of the counters, whether it is such a sample."""
    counters, found = trace.counters, np.zeros(len(trace.counters), dtype=bool)
    if trace.facts.source != "streamscope":
        return found
    own = ints(counters, "process") != NONE
    engines = own & counters["name"].isin(_ENGINES).to_numpy()
    for device in counters["device"][engines].unique():
        here = ints(counters, "device") == device
        samples = counters[engines & here]
        users = counters[here & counters["process"].isin(samples["process"]).to_numpy()]
        lives = users.groupby("process")["time"].agg(["min", "max"])
        credited = samples[samples["value"] > 0].sort_values("time").groupby("name", observed=True)
        steps = credited[["time", "process"]].diff()
        divides = ((steps["time"] < _SAME_SAMPLE_NS) & (steps["process"] != 0)).any()
        if not divides and covered_twice(Intervals(ints(lives, "min"), ints(lives, "max") + 1)):
            found |= engines & here
    return found
