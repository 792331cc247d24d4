"""Made-up sweeps for tests of verdicts and views. None of them is a recording."""

from streamscope.trace.facts import OwnMetric, Process
from streamscope.trace.model import Recording
from streamscope.trace.sweep_labels import SweepLabels
from tests.builders import TraceBuilder

SECOND = 10**9
PUBLISHED = {1: 578, 2: 458, 4: 456, 8: 456, 16: 432, 24: 408}


def _facts(kind, sessions, total, **labels):
    rates = {"throughput": total} | {f"session {n}": total / sessions for n in range(sessions)}
    window = {"window_start_ns": SECOND, "window_end_ns": 2 * SECOND}
    return {
        "labels": SweepLabels(sweep=kind, sessions=sessions, **window, **labels).to_labels(),
        "metrics": tuple(
            OwnMetric(name=n, value=v, unit="fps", better="higher") for n, v in rates.items() if v
        ),
        "processes": tuple(Process(pid=100 + n, name=f"session {n}") for n in range(sessions)),
    }


def untraced(sessions, total, engines=(), **labels):
    """The engines are idle outside the window."""
    built = TraceBuilder()
    for name, percent in dict(engines).items():
        for time, value in ((0, 0), (SECOND + 1, percent), (2 * SECOND - 1, percent), (3 * SECOND, 0)):
            built.counter(name, time, value)
    return built.build(mode="counters", **_facts("untraced", sessions, total, **labels))


def traced(sessions, total, **labels):
    """Each frame has a kernel, a sync of 1 ms and an allocation."""
    built = TraceBuilder()
    site = built.site(("push_frame", "/src/filter.c", 88))
    for frame in range(total):
        at, process = SECOND + frame * SECOND // total, frame % sessions
        built.launch("scale", at, at + 10, at + 10**6, process=process)
        built.call("cuStreamSynchronize", at + 5, at + 5 + 10**6, process=process, site=site)
        built.call("cuMemAlloc", at + 2, at + 4, process=process, site=site)
    return built.build(**_facts("traced", sessions, total, **labels))


def sweep(totals, engines=(), with_syncs=False, **labels):
    runs = []
    for sessions, total in totals.items():
        runs.append(untraced(sessions, total, engines, **labels))
        runs += [traced(sessions, total, **labels)] if with_syncs else []
    return Recording(tuple(runs), "made-up")
