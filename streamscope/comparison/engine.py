"""Compares Measurements: each candidate against the baseline."""

import math
import re
from collections.abc import Sequence

from streamscope.comparison import caveats
from streamscope.comparison.bursts import one_run_per_job
from streamscope.comparison.families import geomean_percent, roll_up
from streamscope.comparison.pairing import pair_metrics
from streamscope.comparison.pooling import counts_repetitions
from streamscope.comparison.result import Candidate, Comparison
from streamscope.comparison.statistics import ALPHA, MIN_RUNS
from streamscope.comparison.verdicts import judge
from streamscope.errors import StreamscopeError
from streamscope.trace.measurements import Measurements

EVERYTHING = re.compile("")


def compare_measurements(
    sides: Sequence[Measurements], threshold: float = 1.0, only: re.Pattern[str] = EVERYTHING
) -> Comparison:
    """The first side is the baseline. `only` picks metrics by name; the total stays, for the shares."""
    if len(sides) < 2:
        raise StreamscopeError("nothing to compare with", "give a baseline and at least one candidate")
    if not (math.isfinite(threshold) and threshold >= 0):
        raise StreamscopeError(f"the threshold is {threshold}", "give a percentage of 0 or more")
    if only.pattern and not any(only.search(metric.name) for side in sides for metric in side.metrics):
        raise StreamscopeError(f"no metric's name matches '{only.pattern}'", "leave out --filter to see them")
    sides = list(map(one_run_per_job, sides))
    baseline, *others = sides
    candidates = [_candidate(baseline, side, threshold, only, ALPHA / len(others)) for side in others]
    # Defects come first, since a view may fold the rest away.
    warnings = [text for side in sides for text in caveats.defects(side)]
    warnings += [text for side in sides for text in caveats.side_caveats(side)]
    for side, candidate in zip(others, candidates, strict=True):
        warnings += [*caveats.differences(baseline, side), *caveats.row_caveats(candidate, baseline.label)]
        if counts_repetitions(baseline, side):
            warnings += caveats.unconfirmed(candidate, threshold)
    return Comparison(
        baseline=baseline.label,
        candidates=tuple(candidates),
        threshold=threshold,
        warnings=list(dict.fromkeys(warnings)),
    )


def _candidate(
    baseline: Measurements, side: Measurements, threshold: float, only: re.Pattern[str], alpha: float
) -> Candidate:
    pairs = [p for p in pair_metrics(baseline, side) if p.row.group == "total" or only.search(p.row.name)]
    too_few_jobs = any((caveats.runs_per_rank(one) or MIN_RUNS) < MIN_RUNS for one in (baseline, side))
    if too_few_jobs:
        rows = [pair.row for pair in pairs]
    else:
        rows = judge(pairs, threshold, alpha, repetitions=counts_repetitions(baseline, side))
    return Candidate(
        label=side.label,
        rows={row.name: row for row in rows},
        geomean_percent=geomean_percent(rows),
        families=roll_up(rows, threshold),
        steps=(baseline.steps, side.steps) if baseline.steps and side.steps else None,
        unlike_steps=caveats.unlike_steps(baseline, side),
        gpus=caveats.shift(baseline, side, "GPU"),
    )
