"""Chooses what of a comparison a reader sees, as tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from streamscope.comparison.result import Candidate, Comparison, Row, percent_change
from streamscope.report.compare import cells
from streamscope.report.compare.blame import is_suspect, is_worth_explaining
from streamscope.report.numbers import UNKNOWN, format_change, format_duration, format_number, format_value
from streamscope.report.table import Column, Table, from_rows
from streamscope.trace.measurements import StepTimes

_TITLES = {
    "stage": "Stages",
    "benchmark": "Benchmarks",
    "run": "Whole run",
    "memory": "Memory",
    "operator": "Operators",
    "kernel": "Kernels",
    "copy": "Copies",
    "sync": "Time blocked",
    "gpu": "GPU busy, overlap and idle",
    "stream": "Streams",
    "process": "Processes",
    "counter": "Counters",
    "extra": "Other figures",
}
_CAUSES = (Column("largest cause"), Column("second"), Column("third", drop=4))
_USUAL_SORTS = {"operator": "own", "kernel": "diff", "copy": "diff", "sync": "diff"}
_QUEUES = 0.9  # a row whose own work is less of its time shows that too
_TRIFLE = 0.01
_USUAL_LENGTH = 10
_LENGTHS = {"stage": 30, "benchmark": 30, "counter": 16}
_SORT_KEYS: dict[str, Callable[[Row], float | str]] = {
    "name": lambda row: row.name,
    "size": lambda row: -max(abs(row.old or 0), abs(row.new or 0)),
    "diff": lambda row: -abs((row.new or 0) - (row.old or 0)),
    "own": lambda row: -abs((row.new_own or 0) - (row.old_own or 0)),
    "best": lambda row: row.loss(row.percent or 0),
    "worst": lambda row: -row.loss(row.percent or 0),
}


@dataclass(frozen=True)
class View:
    sort: str | None = None
    top: int | None = None  # rows per table; 0 for all
    brief: bool = False  # no tables after that of the kernels

    def length(self, group: str = "") -> int | None:
        return _LENGTHS.get(group, _USUAL_LENGTH) if self.top is None else self.top or None


def rest_note(table: Table) -> str:
    more = f"{table.hidden:,} more: --top 0 shows all, --filter REGEX some, --sort reorders"
    return more if table.hidden else ""


def headlines(comparison: Comparison) -> list[str]:
    return [_headline(candidate, comparison.baseline) for candidate in comparison.candidates]


def legend(comparison: Comparison) -> str:
    if not any(row.interval for candidate in comparison.candidates for row in candidate.rows.values()):
        return ""
    return (
        "Medians over runs. Intervals hold with 95% confidence for all rows at once. "
        f"Threshold {comparison.threshold:g}%."
    )


def build_tables(comparison: Comparison, view: View) -> Iterator[Table]:
    candidates = comparison.candidates
    known = {name: row for c in candidates for name, row in c.rows.items() if not _only_calls_others(row)}
    paired = {name for c in candidates for name, row in c.rows.items() if row.verdict != "missing"}
    yield from _stage_tables(comparison, list(known.values()), view)
    yield from _steps_table(comparison)
    for candidate in candidates:
        yield from _causes_table(candidate, comparison.threshold, view, named=len(candidates) > 1)
        yield from _family_table(candidate, view)
    # A sync or a stream that came or went is news in its own table; lone benchmarks would swamp theirs.
    mixed = {"total", "stage"} | (
        {known[name].group for name in paired & known.keys()} - {"benchmark", "extra"}
    )
    lone = [row for row in known.values() if row.name not in paired and row.group not in mixed]
    if view.top is None:  # a warning stands for the operators that one side cannot tell
        lone = [row for row in lone if row.group != "operator"]
    for group, title in _TITLES.items():
        rows = [
            row for row in known.values() if row.group == group and (row.name in paired or group in mixed)
        ]
        if group == "copy" and view.top is None and _are_trifles(rows, candidates):
            continue
        if rows and group != "stage":
            shown = _choose(rows, candidates, view.sort or _USUAL_SORTS.get(group), view.length(group))
            yield _table(title, group, shown, comparison, len(rows) - len(shown))
        if view.brief and group == "kernel":
            return
    for candidate in candidates:
        yield from _calls_table(candidate, view)
    # What every side skipped is no news.
    lone.sort(key=lambda row: row.old is None and all(one.new is None for one in _versions(row, candidates)))
    if shown := lone[: view.length()]:
        columns = [_values("value", shown, lambda row: row.old, comparison.baseline)]
        columns += [_values("value", _rows_of(c, shown), lambda row: row.new, c.label) for c in candidates]
        yield Table("Missing on one side", [row.name for row in shown], columns, len(lone) - len(shown))


def _headline(candidate: Candidate, baseline: str) -> str:
    parts = []
    if (total := candidate.total) and total.percent is not None:
        parts.append(f"total {format_change(total.percent)} ({cells.verdict_text(total)})")
    if candidate.geomean_percent is not None:
        parts.append(f"geometric mean {format_change(candidate.geomean_percent)}")
    counts = Counter(row.verdict for row in candidate.rows.values())
    if counts.keys() - {"untested", "missing"}:
        parts.append(f"{counts['better']:,} better and {counts['worse']:,} worse of {counts.total():,}")
    return f"{candidate.label} against {baseline}: {', '.join([*parts, cells.runs_text(candidate)])}"


def _only_calls_others(row: Row) -> bool:
    """Such an operator repeats the figures of those that it calls."""
    return row.group == "operator" and not (row.old_own or row.new_own)


def _are_trifles(rows: list[Row], candidates: Sequence[Candidate]) -> bool:
    """Whether they stay the same, or nearly, and take next to none of the GPU's busy time."""
    for candidate in candidates:
        own, busy = _rows_of(candidate, rows), candidate.rows.get("GPU busy")
        time = sum(max(row.old or 0, row.new or 0) for row in own)
        if busy is None or time > _TRIFLE * (busy.old or 0) or any(row.changed for row in own):
            return False
    return True


def _versions(row: Row, candidates: Sequence[Candidate]) -> list[Row]:
    return [c.rows[row.name] for c in candidates if row.name in c.rows]


def _choose(
    rows: list[Row], candidates: Sequence[Candidate], sort: str | None, length: int | None
) -> list[Row]:
    """Unsorted rows keep their order. A cut table keeps regressions and the largest own changes."""

    def dullness(row: Row) -> tuple[bool, bool, float]:
        versions, is_part = _versions(row, candidates), row.group in ("total", "stage")
        size = max(abs((version.own_diff if is_part else version.percent) or 0) for version in versions)
        worse = not is_part and any(version.verdict == "worse" for version in versions)
        return not worse, not any(version.changed for version in versions), -size

    if sort:
        return sorted(rows, key=lambda row: min(map(_SORT_KEYS[sort], _versions(row, candidates))))[:length]
    kept = {row.name for row in sorted(rows, key=dullness)[:length]}
    return [row for row in rows if row.name in kept]


def _stage_tables(comparison: Comparison, known: list[Row], view: View) -> Iterator[Table]:
    candidates = comparison.candidates
    stages = [row for row in known if row.group == "stage"]
    chosen = _choose(stages, candidates, view.sort, view.length("stage"))
    shown = [row for row in known if row.group == "total"] + chosen
    if not shown:
        return
    parents, depths = {row.name: row.parent for row in stages}, dict[str, int]()
    for row in chosen:
        above, passed = row.parent, {row.name}
        while above is not None and above not in depths and above not in passed:  # past those that were cut
            passed.add(above)
            above = parents.get(above)
        depths[row.name] = depths.get(above, -1) + 1 if above else 0
    title, subject = ("Stages", "stage") if stages else ("Total", "total")
    table = _table(title, subject, shown, comparison, len(stages) - len(chosen))
    table = replace(table, depths=depths, strong_row=0 if stages and shown[0].group == "total" else None)
    yield table
    if len(candidates) > 1 and stages:
        columns = list(_stage_details(comparison, shown))
        yield replace(table, title="Shares and intervals", subject="stage details", columns=columns)


def _stage_details(comparison: Comparison, shown: list[Row]) -> Iterator[Column]:
    """What the table of several candidates has no room for."""
    yield Column(
        "old share", [format_value(row.own_shares[0], "%") for row in shown], side=comparison.baseline
    )
    for candidate in comparison.candidates:
        rows, side = _rows_of(candidate, shown), candidate.label
        yield Column("share", [format_value(row.own_shares[1], "%") for row in rows], side=side)
        yield replace(_differences(rows), side=side)
        if any(intervals := [cells.interval_text(row) for row in rows]):
            yield Column("interval %", intervals, side=side)


def _table(title: str, subject: str, shown: list[Row], comparison: Comparison, hidden: int) -> Table:
    alone = len(comparison.candidates) == 1
    columns = [_values("old", shown, lambda row: row.old, "" if alone else comparison.baseline)]
    for candidate in comparison.candidates:
        rows, side = _rows_of(candidate, shown), "" if alone else candidate.label
        columns.append(_values("new", rows, lambda row: row.new, side))
        if alone:
            columns.append(Column("share %", [cells.share_text(row) for row in rows], drop=2))
            columns.append(_differences(rows))
        columns.append(Column("change", [cells.row_change_text(row) for row in rows], side=side))
        if alone:
            columns.append(Column("interval %", [cells.interval_text(row) for row in rows], drop=1))
        columns.append(Column("verdict", [cells.verdict_text(row) for row in rows], "verdict", side))
    filled = [column for column in columns if any(column.cells)]
    return Table(title, [row.name for row in shown], filled, hidden, subject=subject)


def _differences(rows: list[Row]) -> Column:
    pairs = (pair for row in rows for pair in ((row.old_own, row.old), (row.new_own, row.new)))
    if any(own is not None and own < _QUEUES * (whole or 0) for own, whole in pairs):
        return Column("own diff", [cells.difference_text(row, own=True) for row in rows], drop=1)
    return Column("diff", [cells.difference_text(row) for row in rows], drop=3)


def _rows_of(candidate: Candidate, shown: list[Row]) -> list[Row]:
    """A metric that only another candidate has is missing here."""
    return [
        candidate.rows.get(row.name) or Row(name=row.name, unit=row.unit, better=row.better, group=row.group)
        for row in shown
    ]


def _values(header: str, rows: list[Row], value: Callable[[Row], float | None], side: str = "") -> Column:
    return Column(header, [cells.value_text(value(row), row.unit) for row in rows], side=side)


def _causes_table(candidate: Candidate, threshold: float, view: View, named: bool) -> Iterator[Table]:
    rows = [row for row in candidate.rows.values() if row.causes and is_worth_explaining(row, threshold)]
    suspects = [row for row in rows if view.top is not None or is_suspect(row, candidate)]
    if shown := _choose(suspects, [candidate], view.sort, view.length()):
        lines = (
            [row.name, cells.difference_text(row), *cells.cause_texts(row, len(_CAUSES))] for row in shown
        )
        names, columns = from_rows([Column("diff", drop=3), *_CAUSES], lines)
        title = f"Why {candidate.label} changed" if named else "Why it changed"
        filled = [column for column in columns if any(column.cells)]
        yield Table(title, names, filled, len(rows) - len(shown))


def _steps_table(comparison: Comparison) -> Iterator[Table]:
    """Without a verdict: the steps of one run do not show how runs differ."""
    pairs = [(candidate, candidate.steps) for candidate in comparison.candidates if candidate.steps]
    if not pairs:
        return

    def row(label: str, steps: StepTimes, change: str = "") -> list[str]:
        count, middle = (
            format_number(steps.count - steps.warm_up),
            map(format_duration, (steps.p10_ns, steps.p90_ns)),
        )
        return [
            label,
            count,
            format_duration(steps.median_ns),
            change,
            " to ".join(middle),
            format_duration(steps.max_ns),
        ]

    rows = [row(comparison.baseline, pairs[0][1][0])]
    for candidate, (old, new) in pairs:
        change = format_change(percent_change(old.median_ns, new.median_ns))
        rows.append(row(candidate.label, new, UNKNOWN if candidate.unlike_steps else change))
    columns: list[Column | str] = ["count", "median", "change", "middle 80%", Column("slowest", drop=1)]
    yield Table("Steady steps", *from_rows(columns, rows))


def _family_table(candidate: Candidate, view: View) -> Iterator[Table]:
    families, length = list(candidate.families), view.length("benchmark")
    if sum(f.count for f in families) <= _USUAL_LENGTH or all(f.count == 1 for f in families):
        return
    if view.sort == "worst":
        families.reverse()
    elif view.sort == "name":
        families.sort(key=lambda family: family.name)
    if view.sort is None and length and len(families) > length:
        del families[(length + 1) // 2 : len(families) - length // 2]  # both ends of the ranking matter
    shown = families[:length]
    columns = [
        Column("cases", [f"{family.count:,}" for family in shown]),
        Column("mean", [format_change(family.percent) for family in shown]),
        Column("best", [format_change(family.best.percent) for family in shown]),
        Column("worst", [format_change(family.worst.percent) for family in shown]),
        Column("gain fades at", ["" if f.fades_at is None else format_number(f.fades_at) for f in shown]),
    ]
    hidden = len(candidate.families) - len(shown)
    yield Table(f"Families of {candidate.label}", [family.name for family in shown], columns, hidden)


def _calls_table(candidate: Candidate, view: View) -> Iterator[Table]:
    rows = [row for row in candidate.rows.values() if row.calls_differ and not _only_calls_others(row)]
    rows.sort(
        key=lambda row: (row.group != "stage", not (row.old_calls and row.new_calls), -abs(row.own_diff or 0))
    )
    if shown := rows[: view.length()]:
        changes = [percent_change(row.old_per_call, row.new_per_call) for row in shown]
        columns = [
            Column("calls", [cells.calls_text(row) for row in shown]),
            _values("old per call", shown, lambda row: row.old_per_call),
            _values("new per call", shown, lambda row: row.new_per_call),
            Column("change", [format_change(change) for change in changes]),
        ]
        title = f"Call counts that differ in {candidate.label}"
        yield Table(title, [row.name for row in shown], columns, len(rows) - len(shown))
