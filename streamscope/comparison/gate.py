"""--fail-if-worse. A regression must be proved to fail it, and its absence must be proved to pass it."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from streamscope.comparison.bursts import one_run_per_job
from streamscope.comparison.caveats import conditions, defects, failures_text, listed, stalls_text
from streamscope.comparison.engine import EVERYTHING
from streamscope.comparison.pooling import counts_repetitions
from streamscope.comparison.result import Candidate, Comparison, Row
from streamscope.comparison.statistics import ADVISED_RUNS, MIN_RUNS
from streamscope.comparison.verdicts import HEADLINE_GROUPS
from streamscope.trace.measurements import Measurements

GateStatus = Literal["passed", "failed", "undecided"]

GATED_GROUPS = (*HEADLINE_GROUPS, "extra")
_MOST_RUNS = 1000
_REPEATS = {"operator", "copy"}  # their time is in other rows too


@dataclass(frozen=True)
class Gate:
    limit: float  # percent
    outcome: GateStatus
    reasons: tuple[str, ...]

    @property
    def message(self) -> str:
        outcome = "is undecided" if self.outcome == "undecided" else self.outcome
        return f"the {self.limit:g}% gate {outcome}: {'; '.join(self.reasons)}"

    def to_json(self) -> dict[str, object]:
        return {"limit_percent": self.limit, "outcome": self.outcome, "reasons": list(self.reasons)}


def check_gate(
    comparison: Comparison, sides: Sequence[Measurements], limit: float, only: re.Pattern[str] = EVERYTHING
) -> Gate:
    sides = list(map(one_run_per_job, sides))
    if unfit := tuple(_unfit(sides)):
        return Gate(limit, "undecided", unfit)
    judged = [
        (side, candidate, _judged(candidate, only), counts_repetitions(sides[0], side))
        for side, candidate in zip(sides[1:], comparison.candidates, strict=True)
    ]
    if regressions := tuple(
        text
        for _, candidate, rows, repetitions in judged
        for text in _regressions(candidate, rows, limit, repetitions)
    ):
        return Gate(limit, "failed", regressions)
    undecided = []
    for side, candidate, rows, repetitions in judged:
        undecided += [
            *_why_undecided(candidate, rows, limit, repetitions),
            *_new_ranges(candidate, rows, limit),
            *_gaps(sides[0], side, rows),
            *_fewer_rows(side, rows),
            *_moved_outside(side, rows, limit),
        ]
    if undecided:
        return Gate(limit, "undecided", tuple(undecided))
    return Gate(limit, "passed", tuple(_proof(candidate, rows, limit) for _, candidate, rows, _ in judged))


def _unfit(sides: Sequence[Measurements]) -> Iterator[str]:
    for side in sides:
        yield from defects(side)
        by_clock = any(facts.timed_window or facts.burst for facts in side.facts)
        if by_clock and any(m.group == "total" and m.better == "neither" for m in side.metrics):
            yield f"{side.label} lasts a set time, so name a range that repeats in it with --within"
    if len(modes := sorted({mode for side in sides for mode in conditions(side, "recording mode")})) > 1:
        yield f"the runs differ in recording mode ({', '.join(modes)}), so record them all in one"
    if len(models := {", ".join(names) for side in sides if (names := conditions(side, "GPU"))}) > 1:
        yield f"the sides ran on different GPUs ({'; '.join(sorted(models))}), so run both on one"
    shared = [
        side.label for side in sides if 2 * sum(bool(f.gpu_shared) for f in side.facts) > len(side.facts)
    ]
    if shared and any(all(f.gpu_shared is False for f in side.facts) for side in sides if side.facts):
        yield f"only {listed(shared)} shared its GPU with another process, so record it again"


def _judged(candidate: Candidate, only: re.Pattern[str]) -> list[Row]:
    """Details count only when asked for: a kernel slows down when it starts to overlap with others."""
    return [
        row
        for row in candidate.rows.values()
        if (row.better != "neither" or row.unknown_direction)
        and row.n_old
        and (only.search(row.name) if only.pattern else row.group in GATED_GROUPS)
    ]


def _regressions(candidate: Candidate, rows: list[Row], limit: float, repetitions: bool) -> Iterator[str]:
    # Below the threshold, an interval has not been held to the swing of the repetitions.
    shown = [row for row in _directed(rows) if row.changed or not repetitions]
    worse = [row for row in shown if row.interval and min(map(row.loss, row.interval)) > limit]
    if worse:
        yield f"{candidate.label} is worse in {_with_changes(worse)}"


def _whole(candidate: Candidate, rows: list[Row]) -> Row | None:
    """The total, or the longest range where the total is a sum of ranges that may nest."""
    if candidate.total and candidate.total.better == "neither":
        return max((row for row in rows if row.group == "stage"), key=lambda row: row.old or 0, default=None)
    return next((row for row in rows if row.group == "total"), None)


def _why_undecided(candidate: Candidate, rows: list[Row], limit: float, repetitions: bool) -> Iterator[str]:
    label, directed, total = candidate.label, _directed(rows), _whole(candidate, rows)
    secondary = _secondary(directed)
    undirected = [row for row in rows if row.unknown_direction and row.verdict != "missing"]
    nothing_else = all(row.verdict == "missing" for row in directed)
    if moved := [row for row in undirected if nothing_else or _leans_past(row, limit)]:
        yield (
            f"it is not known whether more or less is better in {_with_changes(moved)} of {label}: "
            "state a unit of time or a rate, or leave it out with --filter"
        )
    if nothing_else:
        yield f"{label} has no metric in common with the baseline that can get better or worse"
        return
    if lost := [failures_text(row) for row in directed if _is_lost(row)]:
        yield f"{label} lacks, skipped or failed {listed(lost)}, which --filter can leave out"
    if untested := [row.name for row in directed if row.verdict == "untested"]:
        yield (
            f"{label} has too few runs to judge {listed(untested)}: "
            f"take at least {MIN_RUNS} runs a side, better {ADVISED_RUNS}"
        )
    if stalled := [row for row in directed if _stalls_past(row, total, secondary, limit)]:
        names, runs = listed([stalls_text(row) for row in stalled]), 2 * max(row.n_new for row in stalled)
        yield (
            f"slow runs take the mean of {label} past the limit in {names}: "
            f"find their cause, or see with {runs} runs a side whether they recur"
        )
    if vague := [row for row in _unproved(directed, limit) if not _is_excused(row, total, secondary, limit)]:
        runs = max(_runs_needed(row, limit) for row in vague)
        amount = f"about {runs}" if runs < _MOST_RUNS else f"{_MOST_RUNS:,} or more"
        advice = f"take {amount} runs a side"
        # However many repetitions there are, a loss must exceed their spread.
        if repetitions and any(row.loss(row.percent or 0) > limit for row in vague):
            advice = f"take {MIN_RUNS} files or more a side, each from a run of its own"
        yield f"the runs of {label} leave open whether {_with_changes(vague)} is past the limit: {advice}"


def _new_ranges(candidate: Candidate, rows: list[Row], limit: float) -> Iterator[str]:
    """Without a total to judge, nothing tells new work from a new mark inside the old."""
    whole = _whole(candidate, rows)
    added = [row for row in candidate.rows.values() if row.group == "stage" and not row.n_old]
    if (
        whole
        and whole.group == "stage"
        and 100 * sum(row.new or 0 for row in added) > limit * (whole.old or 0)
    ):
        yield (
            f"only {candidate.label} has {listed([row.name for row in added])}, which may be new work: "
            "compare the .nsys-rep files, or name the ranges to judge with --filter"
        )


def _gaps(baseline: Measurements, side: Measurements, rows: list[Row]) -> Iterator[str]:
    """A process that crashed leaves a file without its later results. hyperfine varies its runs itself."""
    if min(len(baseline.facts), len(side.facts)) < 2 or "hyperfine" in conditions(side, "measuring tool"):
        return
    most_old, most_new = max((r.n_old for r in rows), default=0), max((r.n_new for r in rows), default=0)
    if patchy := [
        f"{row.name} ({row.n_new} of {most_new})"
        for row in _directed(rows)
        if row.n_old == most_old and 0 < row.n_new < most_new and not row.failed_new[0]
    ]:
        yield f"only some runs of {side.label} report {listed(patchy)}, which --filter can leave out"


def _fewer_rows(side: Measurements, rows: list[Row]) -> Iterator[str]:
    """A table's repeated rows add up, so a log that a crash cut short would seem quicker."""
    fewer = [
        row.name for row in rows if row.group == "stage" and 0 < (row.new_calls or 0) < (row.old_calls or 0)
    ]
    if fewer and "table" in conditions(side, "measuring tool"):
        yield f"{side.label} has fewer rows of {listed(fewer)}, which add up to less: log as many a side"


def _moved_outside(side: Measurements, rows: list[Row], limit: float) -> Iterator[str]:
    """A range that is timed on the host shrinks when its wait moves out of it, though nothing is gained."""
    named = {row.name: row for row in rows}
    total, outside = named.get("total"), named.get("outside stages")
    if "light" in conditions(side, "recording mode") and total and outside and outside.lone_interval:
        loss = min(outside.lone_interval) * (outside.old or 0) + 100 * (total.diff or 0)
        if loss > limit * (total.old or 0):
            yield (
                f"{side.label} spends more time outside its stages, which a light recording may time "
                "without their GPU work: record both sides in full"
            )


def _proof(candidate: Candidate, rows: list[Row], limit: float) -> str:
    directed = _directed(rows)
    vague = [row.name for row in _unproved(directed, limit)]
    left_out = {
        "too noisy to tell, but left to the other metrics": vague,
        "not judged, as the direction is not known": [row.name for row in rows if row.unknown_direction],
        "not judged, as the baseline has no result": [
            row.name for row in candidate.rows.values() if row.group == "benchmark" and not row.n_old
        ],
    }
    notes = "".join(f" ({why}: {listed(names)})" for why, names in left_out.items() if names)
    proved = len(directed) - len(vague)
    return f"{candidate.label} is within the limit in {proved} of {len(directed)} metrics{notes}"


def _directed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.unknown_direction]


def _with_changes(rows: list[Row]) -> str:
    return listed([row.name if row.percent is None else f"{row.name} ({row.percent:+.1f}%)" for row in rows])


def _is_lost(row: Row) -> bool:
    """A benchmark must never fail. A stage may be absent from as many runs as before."""
    (failed, runs), (failed_before, runs_before) = row.failed_new, row.failed_old
    allowed = 0 if row.group in ("benchmark", "total") else failed_before / runs_before
    return not row.n_new or failed / runs > allowed


def _unproved(rows: list[Row], limit: float) -> list[Row]:
    """Passing needs every row to be within the limit, so these bounds need no correction for their number."""
    return [row for row in rows if row.lone_interval and max(map(row.loss, row.lone_interval)) > limit]


def _secondary(rows: list[Row]) -> set[str]:
    """Whole-run times include start-up, and a benchmark's other figures stand beside its time.

    A filter that is meant for a stage, such as "backward", also catches operators by the dozen.
    """
    groups = {row.group for row in rows}
    beside = {"extra", *(_REPEATS if groups - _REPEATS - {"memory"} else ())}
    return {
        row.name
        for row in rows
        if row.group in beside or ("total" in groups and row.group == "run" and row.unit == "ns")
    }


def _is_negligible(row: Row, percent: float, total: Row | None, limit: float) -> bool:
    """Whether this loss in a part of the run is too small to move the total by the limit."""
    if total is None or not total.old or row.group not in ("stage", "run") or row.unit != total.unit:
        return False
    return (percent * row.old if row.old else 100 * (row.diff or 0)) <= limit * total.old


def _is_excused(row: Row, total: Row | None, secondary: set[str], limit: float) -> bool:
    """Mere noise in a small stage or a secondary figure blocks no merge."""
    if _is_negligible(row, max(map(row.loss, row.lone_interval or ())), total, limit):
        return True
    return row.name in secondary and not _leans_past(row, limit)


def _leans_past(row: Row, limit: float) -> bool:
    """Whether the median is past the limit, by more than noise explains. Either way, without a direction."""
    if not row.diff:
        return False
    percent = math.copysign(math.inf, row.diff) if row.percent is None else row.percent
    if (abs(percent) if row.unknown_direction else row.loss(percent)) <= limit:
        return False
    return not row.lone_interval or math.prod(row.lone_interval) > 0 or abs(row.diff) > row.old_noise


def _stalls_past(row: Row, total: Row | None, secondary: set[str], limit: float) -> bool:
    if not row.stalls or row.stalls.mean_percent <= limit:
        return False
    if _is_negligible(row, row.stalls.mean_percent, total, limit):
        return False
    return row.stalls.severe or not (row.name in secondary and _unproved([row], limit))


def _runs_needed(row: Row, limit: float) -> int:
    """To pass or to fail, if the change and the noise stay: a margin shrinks with the root of the runs."""
    loss, runs = row.loss(row.percent or 0), min(row.n_old, row.n_new)
    bounds = (row.interval if loss > limit else row.lone_interval) or ()
    margin = abs((min if loss > limit else max)(map(row.loss, bounds)) - loss)
    needed = runs * min(margin / (abs(limit - loss) or math.ulp(1)), _MOST_RUNS) ** 2
    return max(math.ceil(min(needed, _MOST_RUNS)), runs + runs // 2, ADVISED_RUNS)
