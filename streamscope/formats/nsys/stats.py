"""The summaries of `nsys stats` and Nsight's window. They overlap, so only one kind makes the total."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from streamscope.errors import Notice
from streamscope.files import Content
from streamscope.formats.benchmarks.results import check_one_caption, check_one_side, zeros_as_missing
from streamscope.formats.column_choice import column_called
from streamscope.formats.logs.prefixes import without_prefixes
from streamscope.formats.nsys.stats_tables import (
    COUNTS,
    HEADER_WORDS,
    NAMES,
    TOTALS,
    Table,
    find_tables,
    header_in,
)
from streamscope.formats.quantities import base_unit, decimal_mark, quantity, to_float
from streamscope.formats.tables.columns import unit_in
from streamscope.formats.text import lines_of, naming, quoted, tidy_name
from streamscope.trace.facts import Facts
from streamscope.trace.measurements import Measurements, Metric


class Kind(IntEnum):
    """The first that a file has makes its total. Kernels and memory operations make it together."""

    KERNEL = 0
    MEMORY = 1
    PROJECTED = 2  # the GPU work that a range launched, from its first start to its last end
    RANGE = 3
    CUDA_CALL = 4
    CALL = 5
    BYTES = 6


_GPU_WORK = (Kind.KERNEL, Kind.MEMORY)
_RANGES = (Kind.PROJECTED, Kind.RANGE)
_CATEGORIES = {"CUDA_API": Kind.CUDA_CALL, "CUDA_KERNEL": Kind.KERNEL, "MEMORY_OPER": Kind.MEMORY}
_PER_CALL = re.compile(r"(proj )?(avg|average|med|min|max|minimum|maximum)")
_CUDA_CALL = re.compile(r"cu(da)?[A-Z]")
_OPERATOR_NUMBERS = re.compile(r", (seq|op_id) = \d+")  # by which emit_nvtx sets each call apart
_LEAST_SHARE = 0.97  # of a report that its rows cover, short of which some are missing


@dataclass
class _Sum:
    value: float = 0
    calls: float = 0
    rows: int = 0
    level: float = math.nan  # how deep a range lies on average, where the report tells

    def add(self, value: float, calls: float, level: float) -> None:
        self.value += value
        self.calls += calls
        self.rows += 1
        self.level = np.fmax(self.level, level)


_Sums = dict[tuple[Kind, str], dict[int, _Sum]]  # of each name, by run


def recognises(start: str) -> bool:
    lines = without_prefixes([line for line in start.split("\n") if HEADER_WORDS.search(line)])
    return any(table and table.is_read for table in map(header_in, lines))


def read(content: Content, column: str | None) -> Measurements:
    content.check_whole()
    lines = without_prefixes(lines_of(content))
    found = find_tables(lines)
    damaged = [line for table in found for line in table.damaged]
    if not (tables := [table for table in found if table.rows]):
        if not damaged:
            raise content.refusal("this table of nsys stats has a header but no row", "copy its rows too")
        cause = f"no row of this table of nsys stats has a cell for each title, as in {quoted(damaged[0])}"
        raise content.refusal(cause, "write it with LC_ALL=C nsys stats --format csv")
    warnings = naming("rows that do not fit the header were left out", damaged)
    unread = (table.report or ", ".join(table.titles) for table in found if not table.is_read)
    warnings += naming("these reports are not read", unread)
    cells = (quantity(row[c]) for t in tables for row in t.rows for c in _numeric_columns(t))
    mark = decimal_mark(content, (cell.number for cell in cells if cell), tables[0].separator, warnings)
    sums = _add_up(content, tables, column, mark, warnings)
    if (runs := max(map(len, sums.values()))) > 1:
        check_one_side(content, lines)
        alike = (t for t in tables if not t.report and not t.unit and _kinds(t)[0] == _kinds(tables[0])[0])
        check_one_caption(content, (table.caption for table in alike))
        warnings.append(Notice(f"a report comes {runs} times, and each was taken for a run of one build"))
    excerpts = [Notice(text) for table in tables if (text := _excerpt(table, mark))]
    are_totals = not column or not _PER_CALL.match(column.lower().strip())
    warnings += _caveats(sums, are_totals)
    metrics = zeros_as_missing(_metrics(sums, are_totals, warnings), warnings)
    facts = Facts(source="nsys stats", mode="timings", complete=not damaged and not excerpts)
    return Measurements(content.name, tuple(metrics), (facts,), tuple(dict.fromkeys(warnings + excerpts)))


def _numeric_columns(table: Table) -> list[int]:
    return [
        c for c, title in enumerate(table.bare) if title in ("time", *TOTALS) or _PER_CALL.fullmatch(title)
    ]


def _add_up(
    content: Content, tables: list[Table], wanted: str | None, mark: str, warnings: list[Notice]
) -> _Sums:
    """A report that comes again is a further run. Another view of the same work is left out."""
    sums: _Sums = defaultdict(lambda: defaultdict(_Sum))
    views: dict[Kind, list[str]] = {}
    runs = Counter[Kind]()
    for table in tables:
        kinds, names = _kinds(table), _names(table)
        values = _values(content, table, wanted, mark, warnings)
        counts = _numbers(table, table.column(*COUNTS), mark, absent=1)
        levels = _numbers(table, table.column("avg range lvl"), mark)
        keys = list(zip(kinds, names, strict=True))
        # Several reports list calls, and several list ranges.
        is_again = any(key in sums for key in keys)
        for kind in set(kinds):
            if views.setdefault(kind, table.bare) == table.bare and (is_again or kind in _GPU_WORK):
                runs[kind] += 1
            runs[kind] = max(runs[kind], 1)
        for (kind, name), *figures in zip(keys, values, counts, levels, strict=True):
            if views[kind] == table.bare or not (is_again or kind in _GPU_WORK):
                sums[kind, name][runs[kind]].add(*figures)
    return sums


def _kinds(table: Table) -> list[Kind]:
    names = _names(table)
    if (category := table.column("category")) is not None:
        return [_CATEGORIES.get(row[category].upper(), Kind.CALL) for row in table.rows]
    if "total" in table.bare:
        kind = Kind.BYTES
    elif "total proj time" in table.bare:
        kind = Kind.PROJECTED
    elif "range" in table.bare:
        kind = Kind.RANGE
    elif (
        table.column("instances", "operation", "operations", "strm") is not None
        and "source" not in table.bare
    ):
        return [Kind.MEMORY if name.startswith("[CUDA ") else Kind.KERNEL for name in names]
    else:
        kind = Kind.CUDA_CALL if any(map(_CUDA_CALL.match, names)) else Kind.CALL
    return [kind] * len(names)


def _names(table: Table) -> list[str]:
    """Since 2024, a range of the default domain is called :NAME."""
    column = table.column(*NAMES) or 0
    names = [tidy_name(row[column]) for row in table.rows]
    if "range" in table.bare:
        return [_OPERATOR_NUMBERS.sub("", name).removeprefix(":") or name for name in names]
    return names


def _numbers(table: Table, column: int | None, mark: str, absent: float = math.nan) -> list[float]:
    if column is None:
        return [absent] * len(table.rows)
    cells = (quantity(row[column]) for row in table.rows)
    return [
        math.nan if not cell or (value := to_float(cell.number, mark)) is None else value for cell in cells
    ]


def _values(
    content: Content, table: Table, wanted: str | None, mark: str, warnings: list[Notice]
) -> list[float]:
    column, is_sizes = table.column(*TOTALS) or 0, "total" in table.bare
    if wanted and not is_sizes:
        titles = {c: table.titles[c] for c in _numeric_columns(table) if table.bare[c] != "time"}
        column = column_called(content, wanted, titles)
    title, values = table.titles[column], []
    for row, number in zip(table.rows, _numbers(table, column, mark), strict=True):
        cell = quantity(row[column])
        if not (stated := (cell.unit if cell else "") or unit_in(title) or table.unit):
            stated = "KiB" if is_sizes else "ns"
            warnings.append(Notice(f"{quoted(title)} states no unit, and was read in {stated}"))
        scale, unit = base_unit(stated)
        if unit != ("B" if is_sizes else "ns") or number < 0:
            cause = f"{quoted(row[column])} under {quoted(title)} is no {'size' if is_sizes else 'time'}"
            raise content.refusal(cause, "export the table again, and save it as UTF-8")
        values.append(number * scale)
    return values


def _excerpt(table: Table, mark: str) -> str | None:
    """The first row's share tells how much the whole report adds up to."""
    column = table.column("total time") or 0
    cells = [quantity(row[column]) for row in table.rows]
    scales = [base_unit(cell.unit if cell else "")[0] for cell in cells]
    times = np.multiply(_numbers(table, column, mark), scales)
    if "time" not in table.bare or not times.max() > 0:
        return None
    percent = _numbers(table, table.column("time"), mark)[times.argmax()]
    covered = times.sum() / times.max() * percent / 100
    if not percent >= 1 or covered * (percent + 1) / percent >= _LEAST_SHARE:  # some releases round down
        return None
    return f"the rows from {quoted(_names(table)[0])} on cover only {covered:.0%} of their report"


def _metrics(sums: _Sums, are_totals: bool, warnings: list[Notice]) -> list[Metric]:
    first = min(kind for kind, _ in sums)
    main = _GPU_WORK if first in _GPU_WORK else () if first == Kind.BYTES else (first,)
    parts = defaultdict[int, dict[str, _Sum]](dict)  # of each run
    metrics: dict[str, Metric] = {}
    for (kind, name), runs in sorted(sums.items(), key=lambda item: item[0][0]):
        values, calls, rows = np.array([(one.value, one.calls, one.rows) for one in runs.values()]).T
        if not are_totals and kind != Kind.BYTES:
            values[rows > 1] = np.nan
        if name in metrics or name == "total" or kind == Kind.BYTES:
            name = f"{name} [{kind.name.lower().replace('_', ' ')}]"
        if kind not in main:
            # A call that waits takes longer whenever the host gets to it sooner.
            unit = "B" if kind == Kind.BYTES else "ns"
            metrics[name] = Metric(name, unit, "lower" if kind in _RANGES else "neither", "extra", values)
        elif are_totals:
            metrics[name] = Metric(name, "ns", "lower", "stage", values, calls)
            for run, one in runs.items():
                parts[run][name] = one
        else:
            metrics[name] = Metric(name, "ns", "lower", "benchmark", values)
    if not parts:
        return list(metrics.values())
    totals = [
        _total_of_ranges(run, warnings) if first in _RANGES else sum(one.value for one in run.values())
        for run in parts.values()
    ]
    # Marking one more range inside another would make such a sum worse.
    may_count_twice = first in _RANGES and any(
        len(run) > 1 and not _has_levels(run) for run in parts.values()
    )
    total = Metric("total", "ns", "neither" if may_count_twice else "lower", "total", np.array(totals))
    return [total, *metrics.values()]


def _has_levels(ranges: dict[str, _Sum]) -> bool:
    return all(one.level == 0 or one.level >= 1 for one in ranges.values())


def _total_of_ranges(ranges: dict[str, _Sum], warnings: list[Notice]) -> float:
    """A range inside another must not count again. Only the projected summary tells how deep each lies."""
    remedy = "give the .nsys-rep file, or add the report cuda_gpu_kern_sum"
    if _has_levels(ranges):
        return sum(one.value for one in ranges.values() if one.level == 0) or math.nan
    name = max(ranges, key=lambda name: ranges[name].value)
    top, *rest = sorted(ranges.values(), key=lambda one: -one.value)
    lasts_longest = all(one.value * top.calls <= top.value * one.calls for one in rest)  # per instance
    has_room = lasts_longest and top.value >= sum(one.value for one in rest[:2])
    if rest and (has_room or any(one.level > 0 for one in ranges.values())):
        warnings.append(Notice(f"the total is unknown, since ranges may lie inside {quoted(name)}", remedy))
        return math.nan
    if rest:
        cause = "the total is not judged: it adds up the ranges, and one may lie inside another"
        warnings.append(Notice(cause, remedy))
    return sum(one.value for one in ranges.values())


def _caveats(sums: _Sums, are_totals: bool) -> Iterator[Notice]:
    merged = [name for (_, name), runs in sums.items() if any(one.rows > 1 for one in runs.values())]
    if not are_totals:
        yield from naming("these have several rows, so they are missing", merged)
        return
    if cut := sum(name.endswith(("…", "...")) for name in merged):
        cause = f"rows whose names nsys cut to the same text were added up (names: {cut:,})"
        yield Notice(cause, "--format csv keeps names whole")
