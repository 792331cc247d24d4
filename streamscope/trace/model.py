"""Trace, one run on one clock, and Recording, the runs of one file."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import pandas as pd
from msgspec import structs

from streamscope.errors import Notice
from streamscope.trace import tables
from streamscope.trace.display import Displayed, Inputs
from streamscope.trace.facts import Facts
from streamscope.trace.tables import make_table

T = TypeVar("T")
_NUMBER = re.compile(r"\b[0-9][0-9,.]*")
_MOST_ALIKE = 3


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayed):
    """The tables are described in `tables`. Rows may be in any order, except those of `frames`."""

    facts: Facts = field(default_factory=Facts)
    origin_ns: int = 0  # time zero on the source's clock; the Unix epoch for our own recordings
    work: pd.DataFrame = field(default_factory=partial(make_table, tables.WORK))
    calls: pd.DataFrame = field(default_factory=partial(make_table, tables.CALLS))
    ranges: pd.DataFrame = field(default_factory=partial(make_table, tables.RANGES))
    counters: pd.DataFrame = field(default_factory=partial(make_table, tables.COUNTERS))
    frames: pd.DataFrame = field(default_factory=partial(make_table, tables.FRAMES))
    streams: pd.DataFrame = field(default_factory=partial(make_table, tables.STREAMS))
    threads: pd.DataFrame = field(default_factory=partial(make_table, tables.THREADS))
    samples: pd.DataFrame = field(default_factory=partial(make_table, tables.SAMPLES))
    operators: pd.DataFrame = field(default_factory=partial(make_table, tables.OPERATORS))
    # Empty where `calls` says it all, as in our own recordings.
    allocations: pd.DataFrame = field(default_factory=partial(make_table, tables.ALLOCATIONS))

    def count(self, name: str) -> int:
        """The rows of a table, or the "devices" or "processes" of the facts."""
        return len(getattr(self if name in tables.SCHEMAS else self.facts, name))

    def index(self, kind: Callable[..., T], *options: Hashable) -> T:
        """`kind(self, *options)`, built once."""
        built: dict[Hashable, T] = vars(self).setdefault("_indexes", {})
        if (kind, options) not in built:
            built[kind, options] = kind(self, *options)
        return built[kind, options]

    def with_warning(self, warning: Notice, *, complete: bool = True) -> "Trace":
        warnings = (*self.facts.warnings, warning)
        facts = structs.replace(self.facts, warnings=warnings, complete=complete and self.facts.complete)
        return replace(self, facts=facts)

    def _inputs(self) -> Inputs:
        return Inputs(Recording((self,)))

    def __repr__(self) -> str:
        return f"<Trace: {len(self.work)} GPU operations, {len(self.calls)} calls, {len(self.ranges)} ranges>"


@dataclass(eq=False)
class Recording(Displayed):
    """Runs of one program. Its tables join those of all runs, with a `run` column in front."""

    runs: tuple[Trace, ...]
    label: str = ""

    @property
    def work(self) -> pd.DataFrame:
        return self._joined("work")

    @property
    def calls(self) -> pd.DataFrame:
        return self._joined("calls")

    @property
    def ranges(self) -> pd.DataFrame:
        return self._joined("ranges")

    @property
    def counters(self) -> pd.DataFrame:
        return self._joined("counters")

    @property
    def warnings(self) -> list[Notice]:
        return warnings_of_runs([run.facts.warnings for run in self.runs])

    def _inputs(self) -> Inputs:
        return Inputs(self)

    def _joined(self, table: str) -> pd.DataFrame:
        parts: list[pd.DataFrame] = [getattr(run, table) for run in self.runs]
        joined = pd.concat(parts, keys=range(len(parts)), names=["run", "row"])
        return joined.reset_index("run").reset_index(drop=True)


def warnings_of_runs(runs: Sequence[Sequence[Notice]], noun: str = "run") -> list[Notice]:
    """Each warning once, saying how many runs it concerns unless it concerns all.

    Where many runs each word one with their own numbers, as bursts do, the first stands for them.
    """
    counts = Counter(warning for run in runs for warning in dict.fromkeys(run))
    alike = defaultdict[str, list[Notice]](list)
    for text in counts:
        alike[_NUMBER.sub("", text)].append(text)
    shown: dict[Notice, Notice | None] = {
        text: text if n == len(runs) else text.qualified(f"in {n} of {len(runs)} {noun}s")
        for text, n in counts.items()
    }
    for first, *rest in (texts for texts in alike.values() if len(texts) > _MOST_ALIKE):
        held = [len({first, *rest}.intersection(run)) for run in runs]
        if max(held) == 1:
            scope = f"with various numbers in {sum(held)} of {len(runs)} {noun}s"
            shown |= {first: first.qualified(scope), **dict.fromkeys(rest)}
    return list(filter(None, shown.values()))


def process_labels(facts: Facts) -> list[str]:
    """A distinct name per process that stays the same from run to run, which pids do not."""
    names = [p.name or "process" if p.rank is None else f"rank{p.rank}" for p in facts.processes]
    totals, seen = Counter(names), Counter[str]()
    labels = []
    for name in names:
        seen[name] += 1
        labels.append(name if totals[name] == 1 else f"{name}#{seen[name]}")
    return labels
