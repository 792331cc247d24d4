"""What the runs of a trial add up to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import msgspec
import numpy as np

from streamscope.comparison.statistics import ALPHA, MIN_RUNS, estimate_change
from streamscope.errors import Notice
from streamscope.experiment.trial.plan import Timed, TrialPlan
from streamscope.trace.model import warnings_of_runs

EXIT_STATUS = "exit status"
_LARGE_CORRECTION = 0.2
Sameness = Literal["identical", "differs", "varies", "not_written"]
_CAUTION = Notice(
    "skipping a sync can make results wrong, even if these runs agree", "ask `streamscope check`"
)


@dataclass(frozen=True)
class Sample:
    time_ns: int
    calls: int  # at the chosen sites, while the time was running
    calls_ns: int  # their cost to the thread that spent most on them
    lead_ns: int  # the time before the first of them
    results: Mapping[str, str | None]  # a digest of each; None for a file that the run did not write
    warnings: Sequence[Notice]


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """Times are medians over the runs. They are None where no run ended as the normal ones did."""

    sites: list[str]
    within: str | None
    timed: Timed
    runs: int
    skipped_calls: int | None = None
    normal_ns: int
    skipped_ns: int | None = None
    empty_calls_ns: int | None = None
    corrected_ns: int | None = None
    gain_ns: int | None = None
    gain_low_ns: int | None = None
    gain_high_ns: int | None = None
    predicted_gain_ns: int | None
    results: dict[str, Sameness]
    warnings: list[Notice]


def conclude(
    sites: Sequence[str], plan: TrialPlan, normal: Sequence[Sample], skipping: Sequence[Sample]
) -> Trial:
    results = {name: _sameness(name, normal, skipping) for name in normal[0].results}
    ended_well = [run for run in skipping if run.results[EXIT_STATUS] == normal[0].results[EXIT_STATUS]]
    warnings = [_CAUTION, *plan.warnings, *warnings_of_runs([run.warnings for run in (*normal, *skipping)])]
    figures = _figures(plan, normal, ended_well) if ended_well else {}
    warnings += _caveats(plan, figures, len(ended_well), len(skipping))
    return Trial(
        sites=list(sites),
        within=plan.within,
        timed=plan.timed,
        runs=len(normal),
        normal_ns=int(median(run.time_ns for run in normal)),
        predicted_gain_ns=plan.prediction.gain_ns,
        results=results,
        warnings=list(dict.fromkeys(warnings)),
        **figures,
    )


def _caveats(plan: TrialPlan, figures: Mapping[str, int], good: int, runs: int) -> Iterator[Notice]:
    if good < runs:
        yield Notice(f"{runs - good} of {runs} skipping runs failed, and their times are left out")
    if plan.false_gain:
        yield plan.false_gain
        return
    if 0 < good < MIN_RUNS:
        yield Notice(f"the gain has no interval, which takes {MIN_RUNS} runs a side", "raise --repeat")
    if figures and figures["skipped_ns"] > (1 + _LARGE_CORRECTION) * figures["corrected_ns"]:
        yield Notice(
            "the empty calls are a large part of the skipped time, and not all of their cost can be "
            "timed: the real gain may lie above the interval"
        )


def _figures(plan: TrialPlan, normal: Sequence[Sample], skipping: Sequence[Sample]) -> dict[str, int]:
    before = [run.time_ns for run in normal]
    after = [_corrected_ns(plan, run) for run in skipping]
    normal_ns, corrected_ns = int(median(before)), int(median(after))
    figures = {
        "skipped_calls": int(median(run.calls for run in skipping)),
        "skipped_ns": int(median(run.time_ns for run in skipping)),
        "empty_calls_ns": int(median(run.calls_ns for run in skipping)),
        "corrected_ns": corrected_ns,
    }
    if plan.false_gain:
        return figures
    figures["gain_ns"] = normal_ns - corrected_ns
    if len(after) >= MIN_RUNS:
        # Empty calls that the GPU hid cost nothing, so the least gain is that of the uncorrected times.
        skipped = [run.time_ns for run in skipping]
        change = estimate_change(
            np.array([before, before], dtype=float), np.array([skipped, after], dtype=float)
        )
        most, least = (-percent / 100 * normal_ns for percent in change.interval(ALPHA))
        figures |= {"gain_low_ns": round(least.min()), "gain_high_ns": round(most.max())}
    return figures


def _corrected_ns(plan: TrialPlan, run: Sample) -> int:
    """Empty calls cost nothing while the GPU sets the pace, and cannot delay what comes before them."""
    return min(run.time_ns, max(run.time_ns - run.calls_ns, run.lead_ns + plan.work_left_ns))


def _sameness(name: str, normal: Sequence[Sample], skipping: Sequence[Sample]) -> Sameness:
    usual, skipped = ({run.results[name] for run in side} for side in (normal, skipping))
    if len(usual) > 1:
        return "varies"
    if usual != skipped:
        return "differs"
    return "not_written" if usual == {None} else "identical"
