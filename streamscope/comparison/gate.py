"""--fail-if-worse. A regression must be proved to fail it, and its absence must be proved to pass it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from streamscope.comparison.caveats import conditions, defects, listed
from streamscope.comparison.engine import EVERYTHING
from streamscope.comparison.result import Candidate, Comparison, Row
from streamscope.comparison.statistics import ADVISED_RUNS, MIN_RUNS
from streamscope.comparison.verdicts import HEADLINE_GROUPS
from streamscope.trace.measurements import Measurements

Outcome = Literal["passed", "failed", "undecided"]


@dataclass(frozen=True)
class Gate:
    limit: float  # percent
    outcome: Outcome
    reasons: tuple[str, ...]

    @property
    def message(self) -> str:
        return f"the {self.limit:g}% gate {self.outcome.replace('un', 'is un')}: {'; '.join(self.reasons)}"

    def to_json(self) -> dict[str, object]:
        return {"limit_percent": self.limit, "outcome": self.outcome, "reasons": list(self.reasons)}


def check_gate(
    comparison: Comparison, sides: Sequence[Measurements], limit: float, only: re.Pattern[str] = EVERYTHING
) -> Gate:
    if unfit := tuple(_unfit(sides)):
        return Gate(limit, "undecided", unfit)
    judged = [(candidate, _judged(candidate, only)) for candidate in comparison.candidates]
    if regressions := tuple(
        text for candidate, rows in judged for text in _regressions(candidate, rows, limit)
    ):
        return Gate(limit, "failed", regressions)
    if doubts := tuple(text for candidate, rows in judged for text in _doubts(candidate, rows, limit)):
        return Gate(limit, "undecided", doubts)
    return Gate(limit, "passed", tuple(_proof(candidate, rows, limit) for candidate, rows in judged))


def _unfit(sides: Sequence[Measurements]) -> Iterator[str]:
    for side in sides:
        yield from defects(side)
    if len(modes := sorted({mode for side in sides for mode in conditions(side, "recording mode")})) > 1:
        yield f"the runs differ in recording mode ({', '.join(modes)}), so record them all in one"


def _judged(candidate: Candidate, only: re.Pattern[str]) -> list[Row]:
    """Details count only when asked for: a kernel slows down when it starts to overlap with others."""
    return [
        row
        for row in candidate.rows.values()
        if row.better != "neither"
        and row.n_old
        and (only.search(row.name) if only.pattern else row.group in HEADLINE_GROUPS)
    ]


def _regressions(candidate: Candidate, rows: list[Row], limit: float) -> Iterator[str]:
    worse = [row for row in rows if row.interval and min(map(row.loss, row.interval)) > limit]
    if names := [row.name if row.percent is None else f"{row.name} ({row.percent:+.1f}%)" for row in worse]:
        yield f"{candidate.label} is worse in {listed(names)}"


def _doubts(candidate: Candidate, rows: list[Row], limit: float) -> Iterator[str]:
    label = candidate.label
    if all(row.verdict == "missing" for row in rows):
        yield f"{label} has no metric in common with the baseline that can get better or worse"
        return
    if lost := [row.name for row in rows if not row.n_new or (row.failed_new and not row.failed_old)]:
        yield f"{label} lacks, skipped or failed {listed(lost)}, which --filter can leave out"
    if untested := [row.name for row in rows if row.verdict == "untested"]:
        yield (
            f"{label} has too few runs to judge {listed(untested)}: "
            f"take at least {MIN_RUNS} runs a side, better {ADVISED_RUNS}"
        )
    if vague := [row.name for row in _unproved(rows, limit) if not _total_vouches(row, rows, limit)]:
        yield f"the runs of {label} leave open whether {listed(vague)} is past the limit: take more runs"


def _proof(candidate: Candidate, rows: list[Row], limit: float) -> str:
    vague = [row.name for row in _unproved(rows, limit)]
    proof = f"{candidate.label} is within the limit in {len(rows) - len(vague)} of {len(rows)} metrics"
    return f"{proof} (too noisy to tell, but left to the total: {listed(vague)})" if vague else proof


def _unproved(rows: list[Row], limit: float) -> list[Row]:
    """Passing needs every row to be within the limit, so these bounds need no correction for their number."""
    return [row for row in rows if row.lone_interval and max(map(row.loss, row.lone_interval)) > limit]


def _total_vouches(row: Row, rows: list[Row], limit: float) -> bool:
    """Noise in start-up time, or in a stage too small to move the total by the limit, blocks no merge."""
    if not any(other.group == "total" for other in rows):
        return False
    if row.group == "stage" and row.lone_interval and row.old_share:
        return max(map(row.loss, row.lone_interval)) * row.old_share / 100 <= limit
    return row.group == "run" and row.unit == "ns"
