"""What a comparison finds. Unknown is None, as in the JSON."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from msgspec import Struct

from streamscope.comparison.outliers import Stalls
from streamscope.errors import Notice
from streamscope.trace.display import Displayed, Inputs
from streamscope.trace.facts import Better
from streamscope.trace.json_form import json_form
from streamscope.trace.measurements import Group, StepTimes

MetricVerdict = Literal["better", "worse", "same", "unsure", "untested", "missing"]
Bounds = tuple[float, float]


class Row(Struct, frozen=True, kw_only=True):
    """One metric on two sides. `old` and `new` are medians over the runs."""

    name: str
    unit: str
    better: Better
    group: Group
    parent: str | None = None
    old: float | None = None
    new: float | None = None
    old_share: float | None = None
    new_share: float | None = None
    old_own: float | None = None  # of a stage or an operator, the part that is its own work
    new_own: float | None = None
    old_calls: float | None = None
    new_calls: float | None = None
    n_old: int = 0
    n_new: int = 0
    failed_old: tuple[int, int] = (0, 0)  # how many of how many runs skipped the metric or failed
    failed_new: tuple[int, int] = (0, 0)
    unknown_direction: bool = False
    old_noise: float = 0.0  # how far from `old` the baseline's ordinary runs lie at most
    swing: float = 0.0  # of a benchmark's repetitions, as the log of a ratio
    stalls: Stalls | None = None
    verdict: MetricVerdict = "missing"
    changed: bool | None = None  # shown to differ by more than the threshold, for good, ill or neither
    # Bounds of `percent`, infinite where old is zero. `interval` holds for all rows at once and decides
    # the verdict; each end of `lone_interval` is a one-sided bound for this row taken alone.
    interval: Bounds | None = None
    lone_interval: Bounds | None = None
    # Of a stage or the total: each cause's part of `diff`, largest first. Empty without full timelines.
    causes: dict[str, float] = {}

    @property
    def diff(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def own_diff(self) -> float | None:
        """What the row is blamed for. That is all of `diff` where own time is unknown."""
        return self.diff if self.old_own is None or self.new_own is None else self.new_own - self.old_own

    @property
    def own_shares(self) -> tuple[float | None, float | None]:
        """Of the old total and of the new."""
        return _part(self.old_share, self.old_own, self.old), _part(self.new_share, self.new_own, self.new)

    @property
    def percent(self) -> float | None:
        return percent_change(self.old, self.new)

    @property
    def calls_differ(self) -> bool:
        return None not in (self.old_calls, self.new_calls) and self.old_calls != self.new_calls

    @property
    def old_per_call(self) -> float | None:
        return self.old / self.old_calls if self.old is not None and self.old_calls else None

    @property
    def new_per_call(self) -> float | None:
        return self.new / self.new_calls if self.new is not None and self.new_calls else None

    def loss(self, percent: float) -> float:
        """A change of this metric, signed so that more is worse."""
        return -percent if (self.better == "higher") != ((self.old or 0) < 0) else percent

    def to_json(self) -> dict[str, Any]:
        ends = dict(zip(("low_percent", "high_percent"), self.interval or (None, None), strict=True))
        return dict(json_form({key: ends[key] if key in ends else getattr(self, key) for key in ROW_KEYS}))


ROW_KEYS = (
    *("group", "parent", "unit", "better", "old", "new", "diff", "percent", "low_percent", "high_percent"),
    *("old_share", "new_share", "n_old", "n_new", "verdict", "changed"),
    *("old_calls", "new_calls", "old_per_call", "new_per_call", "old_own", "new_own"),
)


@dataclass(frozen=True, kw_only=True)
class Family:
    """Benchmarks that differ only in their size arguments."""

    name: str
    count: int
    percent: float  # geometric mean
    best: Row
    worst: Row
    fades_at: float | None  # the size from which on most of the gain is gone

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "count": self.count,
            "percent": json_form(self.percent),
            "best": {"name": self.best.name, "percent": self.best.percent},
            "worst": {"name": self.worst.name, "percent": self.worst.percent},
            "fades_at": self.fades_at,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Candidate:
    """One side against the baseline. Rows come group by group, and each stage before those nested in it."""

    label: str
    rows: dict[str, Row]
    geomean_percent: float | None = None
    families: tuple[Family, ...] = ()  # largest gain first
    steps: tuple[StepTimes, StepTimes] | None = None  # old and new, with one run a side; never judged
    unlike_steps: bool = False  # a step of one side is no match for one of the other
    gpus: tuple[str, str] | None = None  # the old model and the new, where they differ

    @property
    def total(self) -> Row | None:
        return next((row for row in self.rows.values() if row.group == "total"), None)

    @property
    def table(self) -> pd.DataFrame:
        """One row per metric, indexed by name."""
        names = pd.Index(list(self.rows), name="name")
        return pd.DataFrame([row.to_json() for row in self.rows.values()], names, list(ROW_KEYS))

    def to_json(self) -> dict[str, Any]:
        total = self.total
        return {
            "label": self.label,
            "total": total and total.to_json(),
            "geomean_percent": json_form(self.geomean_percent),
            "families": [family.to_json() for family in self.families],
            "steps": self.steps and dict(zip(("old", "new"), json_form(self.steps), strict=True)),
            "rows": {name: row.to_json() for name, row in self.rows.items()},
            "causes": {name: row.causes for name, row in self.rows.items() if row.causes},
        }

    def __repr__(self) -> str:
        return f"<Candidate {self.label!r}: {len(self.rows)} metrics>"


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Displayed):
    baseline: str  # its label
    candidates: tuple[Candidate, ...]
    threshold: float  # percent
    warnings: list[Notice]
    _sides: tuple[Any, ...] = field(default=(), compare=False)  # the API's sides, for its display

    @property
    def table(self) -> pd.DataFrame:
        """One row per candidate and metric."""
        tables = {candidate.label: candidate.table for candidate in self.candidates}
        return pd.concat(tables, names=["candidate", "name"]).reset_index()

    def to_json(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline,
            "threshold_percent": self.threshold,
            "candidates": [candidate.to_json() for candidate in self.candidates],
            "warnings": json_form(self.warnings),
        }

    def _inputs(self) -> Inputs:
        return Inputs(sides=self._sides)

    def __repr__(self) -> str:
        columns = ["candidate", "name", "old", "new", "unit", "percent", "verdict"]
        return "\n".join([repr(self.table[columns]), *(f"warning: {text}" for text in self.warnings)])


def _part(share: float | None, own: float | None, whole: float | None) -> float | None:
    return share * own / whole if share and own is not None and whole else share


def percent_change(old: float | None, new: float | None) -> float | None:
    if old is None or new is None:
        return None
    if new == old:
        return 0.0
    percent = 100 * (new - old) / old if old else math.inf
    return percent if math.isfinite(percent) else None
