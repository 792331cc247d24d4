"""Limits that all the sessions on a GPU share, such as the capacity of a video engine.

Each thread's time is cut into stretches, with an edge from the first launch of one to that of the next. If
the decoder was 40% busy during a stretch, no replay gets through it in less than 40% of its recorded time.
"""

import numpy as np
import pandas as pd

from streamscope.analysis.replay.graph import Cause, EdgeList, Graph
from streamscope.analysis.replay.program import Program
from streamscope.analysis.sharing.engine_use import FULL_PERCENT
from streamscope.trace.intervals import Intervals
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Floats, Ints

VIDEO_ENGINES = {"enc": "encoder", "dec": "decoder", "jpg": "JPEG decoder", "ofa": "optical flow engine"}
_STRETCH_NS = 10_000_000


def video_use(trace: Trace) -> dict[str, "pd.Series[float]"]:
    """For each video engine that was active, its use in percent by time. Of several GPUs, the highest."""
    counters = trace.counters
    active = counters["name"][counters["name"].isin(VIDEO_ENGINES) & (counters["value"] > 0)].unique()
    found = {}
    for name in active:
        samples = counters[counters["name"] == name]
        whole = samples[samples["process"] == NONE]
        table = (whole if len(whole) else samples).pivot_table("value", "time", "device", "max")
        found[name] = table.ffill().max(axis=1)
    return found


def add_stretches(edges: EdgeList, program: Program) -> None:
    calls = program.by_start[program.work_count[program.by_start] > 0]
    calls = calls[np.argsort(program.thread[calls], kind="stable")]
    thread, stretch = program.thread[calls], program.calls.start[calls] // _STRETCH_NS
    begins, ends = np.diff(thread, prepend=NONE) != 0, np.diff(thread, append=NONE) != 0
    marks = calls[begins | ends | (np.diff(stretch, prepend=NONE) != 0)]
    alike = np.diff(program.thread[marks]) == 0
    starts = program.points.call_start(marks)
    edges.add(Cause.PACE, starts[:-1][alike], starts[1:][alike])


def stretches(graph: Graph) -> tuple[Ints, Intervals]:
    """Those edges, and their recorded times."""
    rows = np.flatnonzero(graph.edges.cause == Cause.PACE)
    return rows, Intervals(graph.recorded[graph.edges.source[rows]], graph.recorded[graph.edges.target[rows]])


def video_shares(trace: Trace, spans: Intervals) -> Floats:
    """For each span, the use of the busiest video engine, from 0 to 1."""
    percent = np.zeros(len(spans.start))
    for samples in video_use(trace).values():
        # A sample tells of the time before it.
        after = samples.index.searchsorted(spans.end).clip(max=len(samples) - 1)
        percent = np.maximum(percent, samples.to_numpy()[after])
    return np.where(percent >= FULL_PERCENT, 1, percent / 100)
