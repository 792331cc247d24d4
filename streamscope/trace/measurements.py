"""Measurements: named metrics with one sample per run. This is all that `compare` knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from streamscope.errors import Notice
from streamscope.trace.facts import Better, Facts
from streamscope.trace.tables import Floats

Samples = Floats

Group = Literal[
    "total",  # the whole that stages are parts of; at most one, named "total"
    "stage",
    "benchmark",  # an independent benchmark's main time; only these enter the geometric mean
    "run",  # wall time, time outside stages, and a run's own metrics such as fps
    "memory",  # the peak of each GPU
    "operator",
    "kernel",
    "copy",  # by direction
    "sync",  # time blocked, by API
    "gpu",  # busy, overlap and idle time
    "stream",
    "process",
    "counter",
    "extra",  # a benchmark's other figures
]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    unit: str  # every time is in "ns"
    better: Better
    group: Group
    samples: Samples  # NaN where a run skipped it or failed
    calls: Samples | None = None  # how many calls or instances each sample adds up
    parent: str | None = None  # the stage that this one is nested in
    causes: Mapping[str, Samples] | None = None  # of a stage or the total: parts that add up to each sample
    repetitions: Samples | None = None  # all of them, where each sample is the median of a file's
    runs: int | None = None  # of the pooled files that have it, however often each repeated it
    unknown_direction: bool = False  # `better` is "neither" only because nothing tells
    own: Samples | None = (
        None  # the part of each sample that is neither a wait for other work nor another operator's
    )

    @property
    def every_value(self) -> Samples:
        return self.samples if self.repetitions is None else self.repetitions


@dataclass(frozen=True)
class SlowStep:
    run: int  # both count from 1
    step: int
    time_ns: int


@dataclass(frozen=True, kw_only=True)
class StepTimes:
    """How the steps of a run vary. They rise and fall together, so they are never samples of a metric."""

    found_by: Literal["profiler", "range", "launches"]
    range: str | None  # the one that begins each step
    runs: int  # that have steps
    count: int  # warm-up included
    warm_up: int
    warm_up_ns: int
    # The rest is of the steady steps.
    min_ns: int
    p10_ns: int
    median_ns: int
    p90_ns: int
    max_ns: int
    outliers: tuple[SlowStep, ...]  # slowest first


@dataclass(frozen=True, eq=False)
class Measurements:
    """Metric names are distinct. Where there are stages, there is a total."""

    label: str
    metrics: tuple[Metric, ...]
    facts: tuple[Facts, ...] = ()  # of each run, or of each file where a file says nothing per run
    warnings: tuple[Notice, ...] = ()
    exhaustive: tuple[Group, ...] = ()  # the groups in which a metric that is not listed was zero
    steps: StepTimes | None = None  # of a single run
    per_turn: bool = False  # times and counts are means per step or per range

    @property
    def table(self) -> pd.DataFrame:
        """One row per sample."""
        rows = [
            (metric.name, metric.group, metric.unit, run, value)
            for metric in self.metrics
            for run, value in enumerate(metric.samples)
        ]
        return pd.DataFrame(rows, columns=["name", "group", "unit", "run", "value"])
