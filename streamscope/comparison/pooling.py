"""Joins the Measurements of several files into the runs of one side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamscope.comparison.caveats import listed
from streamscope.comparison.statistics import MIN_RUNS
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.measurements import Measurements, Metric, Samples


def pool(parts: Sequence[Measurements], label: str) -> Measurements:
    """A metric has samples only from the files that name it, so each file may hold a suite of its own."""
    by_name = defaultdict[str, list[Metric]](list)
    for part in parts:
        for metric in part.metrics:
            alike = by_name[metric.name]
            if alike and alike[0].unit != metric.unit:
                raise StreamscopeError(
                    f"{part.label}: gives {metric.name} in '{metric.unit}', and an earlier file of {label} "
                    f"in '{alike[0].unit}'",
                    "pool only files of one kind",
                )
            alike.append(replace(metric, runs=metric.runs or len(part.facts)))
    if not any(map(_sample_is_a_process, parts)):
        by_name |= {name: list(map(_as_one_run, ms)) for name, ms in by_name.items() if len(ms) >= MIN_RUNS}
    warned = defaultdict[Notice, list[str]](list)
    for part in parts:
        for text in part.warnings:
            warned[text].append(part.label)
    warnings = [text.qualified(f"in {listed(files)}") for text, files in warned.items()]
    if patchy := [n for n, alike in by_name.items() if alike[0].group == "stage" and len(alike) < len(parts)]:
        warnings.append(
            Notice(f"some of the pooled files lack the stage {listed(patchy)}, so their totals differ")
        )
    return Measurements(
        label,
        tuple(_joined(alike) for alike in by_name.values()),
        tuple(facts for part in parts for facts in part.facts),
        tuple(warnings),
    )


def counts_repetitions(*sides: Measurements) -> bool:
    """Whether a side's samples are a benchmark's repetitions, from too few processes to count those."""
    return any(
        metric.group == "benchmark" and (metric.runs or len(side.facts)) < MIN_RUNS <= len(metric.samples)
        for side in sides
        if not _sample_is_a_process(side)
        for metric in side.metrics
    )


def _sample_is_a_process(part: Measurements) -> bool:
    return any(facts.source == "hyperfine" for facts in part.facts)


def _as_one_run(metric: Metric) -> Metric:
    """Repetitions within a process rise and fall together, so counting each would overstate the evidence."""
    if len(metric.samples) < 2:
        return metric
    known = metric.samples[~np.isnan(metric.samples)]
    calls = None if metric.calls is None else np.median(metric.calls, keepdims=True)
    median = np.array([np.median(known) if len(known) else np.nan])
    return replace(metric, samples=median, calls=calls, repetitions=metric.samples)


def _joined(alike: list[Metric]) -> Metric:
    counted = any(metric.calls is not None for metric in alike)
    return replace(
        alike[0],
        samples=np.concatenate([metric.samples for metric in alike]),
        calls=np.concatenate([_calls(metric) for metric in alike]) if counted else None,
        repetitions=np.concatenate([metric.every_value for metric in alike]),
        runs=sum(metric.runs or 1 for metric in alike),
    )


def _calls(metric: Metric) -> Samples:
    return np.full(len(metric.samples), np.nan) if metric.calls is None else metric.calls
