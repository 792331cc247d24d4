"""What makes a comparison less than fair, as warnings."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamscope import wording
from streamscope.comparison.result import Bounds, Candidate, Row
from streamscope.comparison.statistics import ADVISED_RUNS, MIN_RUNS
from streamscope.errors import Notice
from streamscope.trace.facts import Facts
from streamscope.trace.measurements import Measurements
from streamscope.trace.ranks import noun_for

_CONDITIONS: dict[str, Callable[[Facts], list[str | None]]] = {
    "GPU": lambda facts: [" + ".join(sorted({d.name for d in facts.devices if d.name}))],
    "driver": lambda facts: [facts.driver],
    "recording mode": lambda facts: [facts.mode],
    "measuring tool": lambda facts: [facts.source],
    "host": lambda facts: [str(facts.labels.get("host", ""))],
    "build of the benchmark library": lambda facts: [str(facts.labels.get("library_build", ""))],
}
_THROTTLE = re.compile(r"gpu\d+\.throttle_(\w+)")
_THROTTLE_POINTS = 5  # the difference in the share of time throttled that is worth a warning
_OVERLAP_POINTS = 10  # the difference in the overlapped share of busy time that distorts kernel times
_LIKE_STEPS = 1.5  # the factor by which like steps may differ in how often they open their range
_NAMES_SHOWN = 3


def defects(side: Measurements) -> Iterator[Notice]:
    """Reasons why a side's figures may be too low."""
    runs = f"{len(side.facts)} {noun_for(side.facts)}s"
    if incomplete := sum(not facts.complete for facts in side.facts):
        yield Notice(f"{side.label} is incomplete in {incomplete} of {runs}, so its figures may be too low")
    if statuses := [str(facts.exit_status) for facts in side.facts if facts.exit_status]:
        shown = ", ".join(dict.fromkeys(statuses))
        yield Notice(f"{side.label} failed in {len(statuses)} of {runs} (exit status {shown})")
    if any(facts.mode == "full" for facts in side.facts) and not _has_gpu_work(side):
        yield Notice(f"{side.label} has no GPU work", "check that the program ran on the GPU")


def side_caveats(side: Measurements) -> Iterator[Notice]:
    yield from (text.at(side.label) for text in side.warnings)
    for condition in _CONDITIONS:
        if len(values := conditions(side, condition)) > 1:
            yield Notice(f"{side.label} pools runs that differ in {condition}: {', '.join(values)}")
    if runs := runs_per_rank(side):
        remedy = "" if runs >= MIN_RUNS else ", so nothing is tested"
        yield (
            Notice(
                f"{side.label} pools the ranks of a job, which are no independent runs{remedy}",
                "compare one rank's runs, or see the ranks with summary",
            )
        )
    if any(facts.gpu_shared for facts in side.facts):
        yield Notice(f"{side.label} shared its GPU with another process, which may have slowed it")


def runs_per_rank(side: Measurements) -> int | None:
    """How often the job ran, where a side counts each of several ranks as a run."""
    runs = Counter(facts.labels["rank"] for facts in side.facts if "rank" in facts.labels)
    return min(runs.values()) if len(runs) > 1 else None


def conditions(side: Measurements, condition: str) -> list[str]:
    return sorted({value for facts in side.facts for value in _CONDITIONS[condition](facts) if value})


def shift(old: Measurements, new: Measurements, condition: str) -> tuple[str, str] | None:
    """The condition on each side, if it is known on both and differs."""
    before, after = (", ".join(conditions(side, condition)) for side in (old, new))
    return (before, after) if before and after and before != after else None


def differences(old: Measurements, new: Measurements) -> Iterator[Notice]:
    for condition in _CONDITIONS:
        if both := shift(old, new, condition):
            yield Notice(
                f"the sides differ in {condition}: {both[0]} in {old.label}, {both[1]} in {new.label}"
            )
    old_throttling, new_throttling = _throttling(old), _throttling(new)
    for reason in sorted(old_throttling.keys() & new_throttling.keys()):
        if abs(old_throttling[reason] - new_throttling[reason]) >= _THROTTLE_POINTS:
            yield (
                Notice(
                    f"the sides differ in {reason} throttling: {old_throttling[reason]:.0f}% of the time in "
                    f"{old.label}, {new_throttling[reason]:.0f}% in {new.label}"
                )
            )
    if shares := overlap_shift(old, new):
        yield (
            Notice(
                f"streams overlap for {shares[0]:.0f}% of the busy time in {old.label} and "
                f"{shares[1]:.0f}% in {new.label}",
                "kernels that share the GPU each last longer, so none is called better or worse",
            )
        )
    if unlike_steps(old, new):
        yield Notice(
            f"the steps found in {old.label} and {new.label} are turns of different loops",
            "open a range around each step",
        )
    units = {metric.name: metric.unit for metric in old.metrics}
    if clashes := [
        f"{metric.name} ({units[metric.name] or 'no unit'} against {metric.unit or 'no unit'})"
        for metric in new.metrics
        if units.get(metric.name, metric.unit) != metric.unit
    ]:
        yield Notice(
            f"{new.label}: not compared, as the units differ from those in {old.label}: {listed(clashes)}"
        )


def unlike_steps(old: Measurements, new: Measurements) -> bool:
    """Each side finds its steps by itself, so a step of one may hold two of the other's."""
    if not (old.steps and new.steps) or old.per_turn:
        return False
    name = old.steps.range or new.steps.range
    return are_unlike([calls_of(old, name) / old.steps.count, calls_of(new, name) / new.steps.count])


def are_unlike(calls_per_step: Sequence[float]) -> bool:
    return 0 < _LIKE_STEPS * min(calls_per_step, default=0) < max(calls_per_step)


def calls_of(side: Measurements, stage: str | None) -> float:
    found = (m.calls for m in side.metrics if m.group == "stage" and m.name == stage)
    return next((float(calls[0]) for calls in found if calls is not None), 0)


def overlap_shift(old: Measurements, new: Measurements) -> tuple[float, float] | None:
    """Each side's overlap in percent of its busy time, if they differ too much to judge kernel times."""
    before, after = _overlap_percent(old), _overlap_percent(new)
    return (before, after) if abs(after - before) >= _OVERLAP_POINTS else None


def _overlap_percent(side: Measurements) -> float:
    times = {metric.name: np.nansum(metric.samples) for metric in side.metrics if metric.group == "gpu"}
    return float(100 * times.get("GPU overlap", np.nan) / (times.get("GPU busy") or np.nan))


def row_caveats(candidate: Candidate, baseline: str) -> Iterator[Notice]:
    label, rows = candidate.label, candidate.rows.values()
    paired = [row for row in rows if row.verdict != "missing"]
    if not paired:
        yield Notice(f"{baseline} and {label} have no metric in common")
    stages = [row for row in rows if row.group == "stage"]
    if lone := [row.name for row in stages if row.verdict == "missing" and paired]:
        yield Notice(
            f"{label}: the totals may cover different work, as only one side has the stage {listed(lone)}"
        )
    operators = [row for row in rows if row.group == "operator"]
    if operators and paired and all(row.verdict == "missing" for row in operators):
        yield Notice(f"{baseline} and {label} have no operator in common, so only their kernels are compared")
    if recounted := [row.name for row in stages if row.calls_differ]:
        yield Notice(
            f"{label}: call counts differ from {baseline} for {listed(recounted)}", "see the time per call"
        )
    benchmarks = [row for row in rows if row.group == "benchmark"]
    if zeros := [
        row.name for row in benchmarks if row.diff is not None and min(row.old or 0, row.new or 0) <= 0
    ]:
        yield Notice(f"{label}: left out of the geometric mean for being zero or negative: {listed(zeros)}")
    if unknown := [row.name for row in paired if row.unknown_direction and row.diff]:
        yield Notice(
            f"{label}: no better or worse is given where the direction is not known: {listed(unknown)}"
        )
    if failing := [failures_text(row) for row in benchmarks if row.failed_new[0] and row.n_new]:
        yield Notice(f"{label} skipped or failed {listed(failing)}")
    main = [row for row in paired if row.group in ("total", "benchmark", "run")]
    if stalled := [stalls_text(row) for row in main if row.stalls and row.stalls.severe]:
        yield Notice(f"{label} has stalls that the medians hide, in {listed(stalled)}")
    if untested := [row for row in paired if min(row.n_old, row.n_new) < MIN_RUNS]:
        fewest = min(min(row.n_old, row.n_new) for row in untested)
        yield (
            Notice(
                f"{len(untested)} of {len(paired)} metrics of {label} are untested, with as few as "
                f"{wording.counted(fewest, 'run')} a side",
                f"a test needs {MIN_RUNS}, and {ADVISED_RUNS} are better",
            )
        )


def unconfirmed(candidate: Candidate, threshold: float) -> Iterator[Notice]:
    """For repetitions: whatever slows all those of one benchmark looks like a change of the code."""
    rows = candidate.rows.values()
    remedy = f"to rule out a disturbance, pool {MIN_RUNS} files or more a side"
    if changed := [row.name for row in rows if row.changed and row.group == "benchmark"]:
        yield Notice(
            f"{candidate.label}: only repetitions within a process show the change in {listed(changed)}",
            remedy,
        )
    if doubted := [
        row.name
        for row in rows
        if not row.changed and row.lone_interval and _is_past(row.lone_interval, threshold)
    ]:
        widest = max(rows, key=lambda row: row.swing)
        most = f" (by {math.expm1(widest.swing):.0%} in {widest.name})" if 0.01 <= widest.swing < 100 else ""
        yield Notice(
            f"{candidate.label}: repetitions swing too widely{most} to judge the change in {listed(doubted)}",
            remedy,
        )


def _is_past(bounds: Bounds, threshold: float) -> bool:
    return bounds[0] > threshold or bounds[1] < -threshold


def failures_text(row: Row) -> str:
    (failed, runs), (failed_before, runs_before) = row.failed_new, row.failed_old
    counts = f" (in {failed} of {runs} runs, against {failed_before} of {runs_before})"
    return row.name + (counts if failed else "")


def stalls_text(row: Row) -> str:
    if not (stalls := row.stalls):
        return row.name
    return f"{row.name} ({stalls.count} of {stalls.runs} runs, mean time {stalls.mean_percent:+.0f}%)"


def listed(names: Sequence[str]) -> str:
    return wording.listed(names, _NAMES_SHOWN)


def _has_gpu_work(side: Measurements) -> bool:
    return any(m.group in ("kernel", "gpu", "stream") and (m.samples > 0).any() for m in side.metrics)


def _throttling(side: Measurements) -> dict[str, float]:
    """The share of time throttled, by reason, on the GPU that it hit hardest."""
    shares: dict[str, float] = {}
    for metric in side.metrics:
        if (match := _THROTTLE.fullmatch(metric.name)) and np.isfinite(metric.samples).any():
            shares[match[1]] = max(shares.get(match[1], 0), float(np.nanmean(metric.samples)))
    return shares
