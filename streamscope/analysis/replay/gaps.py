"""The host's time between the calls that matter, and whether it is dispatch or code of its own.

Dispatch is the way from one launch to the next through a framework or a loop. A CUDA graph does away with it.
Host code is anything longer, such as loading a batch, and a graph leaves it as it is.
"""

import numpy as np
import pandas as pd

from streamscope.analysis.activities import Activity, activities
from streamscope.analysis.replay.program import Program
from streamscope.trace.arrays import codes, computes, ints, labels
from streamscope.trace.intervals import Flags, Intervals
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints, take

SCALAR_BYTES = 16
_NATIVE_DISPATCH_NS = 50_000  # enough for a library's choice of algorithm
# An interpreter may take as long as an optimizer's preparations, but no great part of a step.
_INTERPRETED_DISPATCH_NS = (200_000, 5_000_000)
_LARGEST_PART_OF_STEP = 0.2
_USUAL_STEP_NS = 5_000_000
_TURNS_PER_LAUNCH = 1 / 8  # threads that change places less often than this are taking turns
_NEARLY_ALL = 0.9
_INTERPRETED_KERNELS = ("at::native", "cupy_", "triton_")


class HostGaps:
    """An entry for each call in scope that launches, waits or allocates, by lane and time.

    A lane is a thread, or a process whose threads take turns at launching kernels, as PyTorch's do for the
    backward pass. Threads that only copy, as JAX's do, serve the others.
    """

    def __init__(
        self, program: Program, waits: Flags, in_scope: Flags, windows: Intervals, step_ns: float | None
    ) -> None:
        trace, launches = program.trace, program.work_count > 0
        self.activity = activities(trace)
        self.lane_of_thread = _lanes(program)
        feeds = np.bincount(program.thread[launches], minlength=len(trace.threads)) > 0
        matters = (launches | waits | (self.activity != Activity.LAUNCH)) & feeds[program.thread]
        calls = program.by_start[matters[program.by_start]]
        calls = calls[np.argsort(self.lane_of_thread[program.thread[calls]], kind="stable")]
        lane, (start, end) = self.lane_of_thread[program.thread[calls]], program.calls.at(calls)
        first = np.diff(lane, prepend=NONE) != 0
        since = np.where(first, 0, np.roll(pd.Series(end).groupby(lane).cummax().to_numpy(), 1))
        window = windows.start.searchsorted(start, side="right") - 1
        timed = start < take(windows.end, window)
        since = np.where(timed, np.maximum(since, take(windows.start, window)), start)

        kept = in_scope[calls]
        self.calls, self.lane, self.window = calls[kept], lane[kept], window[kept]
        self.previous = np.where(first, NONE, np.roll(calls, 1))[kept]
        self.spans = Intervals(np.minimum(since, start), start).at(kept)
        direction = take(codes(trace.work, "direction"), program.own_work)
        ways = labels(trace.work, "direction")
        self.downloads = direction == ways.index("DtoH")
        # Code that makes an upload's data, or takes a download's, is no dispatch. A scalar is no such data.
        large = take(trace.work["bytes"], program.own_work) > SCALAR_BYTES
        fetched = take(self.downloads & large, self.previous) == 1
        fetched |= np.roll(fetched, 1) & (take(waits, self.previous) == 1)
        self.handles_data = ((direction == ways.index("HtoD")) & large)[self.calls] | fetched
        longest: Ints | int = _NATIVE_DISPATCH_NS
        if is_interpreted(trace):
            part = int(_LARGEST_PART_OF_STEP * (step_ns or _USUAL_STEP_NS))
            longest = np.where(self.handles_data, 0, part).clip(*_INTERPRETED_DISPATCH_NS)
        self.is_host_code = self.spans.end - self.spans.start > longest
        # What a call is, the same in every step: its kernel, or else its API and site.
        kernel = take(
            np.where(trace.work["kind"] == "kernel", codes(trace.work, "name"), NONE), program.own_work
        )
        others = len(labels(trace.work, "name")) + program.name
        others = others + len(program.names) * (ints(trace.calls, "site") + 1)
        self.signature = np.where(kernel == NONE, others, kernel)


def _lanes(program: Program) -> Ints:
    process = ints(program.trace.threads, "process")
    launches = program.by_start[take(computes(program.trace), program.own_work)[program.by_start] == 1]
    launches = launches[np.argsort(program.process[launches], kind="stable")]
    owner, count = program.process[launches], len(program.trace.facts.processes)
    turns = np.bincount(owner, np.diff(program.thread[launches], prepend=NONE) != 0, count)
    launched = np.bincount(owner, minlength=count)
    # Workers that each run a loop of their own change places often, or launch the very same kernels.
    kernel = codes(program.trace.work, "name")[program.own_work[launches]]
    thread = pd.Series(program.thread[launches]).groupby([owner, kernel])
    twins = (
        np.bincount(owner, thread.transform("min") != thread.transform("max"), count) > _NEARLY_ALL * launched
    )
    together = (turns <= 1 + _TURNS_PER_LAUNCH * launched) & ~twins
    return np.where(together[process], len(process) + process, np.arange(len(process)))


def is_interpreted(trace: Trace) -> bool:
    return (
        trace.facts.source == "torch.profiler"
        or any(file.endswith(".py") for file in labels(trace.frames, "file"))
        or any((process.name or "").startswith("python") for process in trace.facts.processes)
        or any(sign in name for name in labels(trace.work, "name") for sign in _INTERPRETED_KERNELS)
    )
