"""What all changes have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from streamscope.analysis.replay.draft import Draft
from streamscope.analysis.replay.matching import choices
from streamscope.analysis.replay.model import Model
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import codes, labels, matching
from streamscope.trace.cuda_api import plain_name
from streamscope.trace.intervals import Flags
from streamscope.trace.tables import Ints

NO_ROWS = np.empty(0, np.int64)
_LARGEST_FACTOR = 10_000


@dataclass(eq=False)
class Matching:
    """A run in which changes are being resolved, one after another."""

    model: Model
    allowed: Flags  # the calls that may change
    unblocked: Flags  # those that the changes so far remove or keep from waiting
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Change(ABC):
    """As asked for, a change has the `names` given to its flag. Resolved in a run, it has `calls` too."""

    flag: ClassVar[str]
    applies_last: ClassVar[bool] = False
    names: tuple[str, ...] = ()
    calls: Ints = field(default_factory=NO_ROWS.copy)

    @abstractmethod
    def resolve(self, run: Matching) -> Self:
        """Matching nothing is an error, and a name that adds nothing a warning."""

    @abstractmethod
    def apply(self, draft: Draft) -> None: ...

    @property
    def flags(self) -> tuple[str, ...]:
        return (self.flag, ",".join(self.names))

    @property
    def adds_time(self) -> bool:
        return False

    def joined(self, other: Self) -> Self:
        names = tuple(dict.fromkeys(self.names + other.names))
        return replace(self, names=names, calls=np.concatenate([self.calls, other.calls]))

    def _calls_named(self, run: Matching, among: Flags, what: str) -> Flags:
        calls = run.model.trace.calls
        counts = np.bincount(codes(calls, "name")[among], minlength=len(labels(calls, "name")))
        present = [labels(calls, "name")[code] for code in np.argsort(-counts, kind="stable") if counts[code]]
        wanted = {plain_name(api).lower(): api for api in self.names}
        if missing := [api for key, api in wanted.items() if key not in map(str.lower, present)]:
            cause = f"{self.flag} {','.join(missing)}: matches no {what} here"
            if len(missing) == len(wanted):
                raise StreamscopeError(cause, choices(present, missing[0]))
            run.warnings.append(Notice(cause, choices(present, missing[0])))
        return matching(calls, "name", lambda known: known.lower() in wanted) & among


@dataclass(frozen=True, eq=False)
class Factored(Change):
    """A change whose flag takes NAME=FACTOR."""

    subject: ClassVar[str]
    factors: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for name, factor in zip(self.names, self.factors, strict=True):
            if not name or not (math.isfinite(factor) and 0 <= factor <= _LARGEST_FACTOR):
                raise StreamscopeError(
                    f"{self.flag} {name}={factor:g}: write {self.subject.upper()}=FACTOR with a factor "
                    f"from 0 to {_LARGEST_FACTOR:,}",
                    f"0.5 halves the {self.subject}'s time",
                )

    @property
    def flags(self) -> tuple[str, ...]:
        rules = zip(self.names, self.factors, strict=True)
        return tuple(word for name, factor in rules for word in (self.flag, f"{name}={factor:g}"))

    @property
    def adds_time(self) -> bool:
        return any(factor > 1 for factor in self.factors)

    def joined(self, other: Self) -> Self:
        return replace(self, names=self.names + other.names, factors=self.factors + other.factors)


def joined(changes: Iterable[Change]) -> tuple[Change, ...]:
    """One change of each kind, since applying one costs the same however few its calls."""
    by_flag: dict[str, Change] = {}
    for change in changes:
        by_flag[change.flag] = by_flag[change.flag].joined(change) if change.flag in by_flag else change
    return tuple(by_flag.values())
