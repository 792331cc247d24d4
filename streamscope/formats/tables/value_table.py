"""Stage timings and any other table of names and values. Times are parts of a whole and add up."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, takewhile
from statistics import mode

import numpy as np

from streamscope.errors import Notice
from streamscope.files import Content
from streamscope.formats.benchmarks.results import zeros_as_missing
from streamscope.formats.directions import direction, is_unwanted
from streamscope.formats.logs.cut_line import drop_cut_line
from streamscope.formats.quantities import base_unit
from streamscope.formats.tables.entries import Entry, read_entries
from streamscope.formats.tables.rows import split_lines
from streamscope.formats.text import lines_of, naming, quoted
from streamscope.trace.facts import Better, Facts
from streamscope.trace.measurements import Measurements, Metric, Samples

_LINES_TO_RECOGNISE = 20_000
_JSON_OR_MARKUP = re.compile(r'\s*(\[\s*)?(\{\s*"|<([?!]|html|svg))')
# ALICE O2 writes its_time_benchmarks.txt in milliseconds, without saying so.
_ITS_STAGE = re.compile(
    r"(trk|vtx):\d+/.*|(hybrid_)?(timeframe_initialisation|(tracklet|cell|neighbour|road)_finding)",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"\W*(grand )?(total|overall)([ _]((run|wall|execution|elapsed)[ _]?)?(time|elapsed|duration))?"
    r"([ _(\[]+[mnuµ]?s)?\W*",
    re.IGNORECASE,
)
_TOTAL_WORD = re.compile(
    r"(?<![a-z])((sub)?total|overall|gesamt\w*|wall.?(time|clock)|end.to.end)(?![a-z])", re.IGNORECASE
)
_SUM = re.compile(
    rf"\W*(sum|summe|somme|totale|suma|all|{_TOTAL_WORD.pattern}( time| ?[(\[].*)?)\W*", re.IGNORECASE
)
_SUBTOTAL = re.compile(r"(?<![a-z])(sub)?total([ _]time)?([ _][mnuµ]?s)?\W*$|^(sub)?total ", re.IGNORECASE)
_AVERAGE = re.compile(r"\W*(mean|average|avg|median)\W*", re.IGNORECASE)
_UNITLESS = "no unit is stated, so these were taken for times in one unknown unit, where less is better"
_TOLERANCE = 0.01
_ROUNDING = 1.05  # how much longer than its parent a nested stage may seem


def recognises(start: str) -> bool:
    if start.count("\0") > 2 + len(start) / 200 or _JSON_OR_MARKUP.match(start) or '"traceEvents":' in start:
        return False
    return any(line.is_data for line in split_lines(start.split("\n")[:_LINES_TO_RECOGNISE])[1])


def read(content: Content, column: str | None) -> Measurements:
    content.check_whole()
    warnings: list[Notice] = []
    texts = lines_of(content)
    cut = drop_cut_line(texts, warnings)
    if not (entries := read_entries(content, texts, column, warnings)):
        raise content.refusal("holds no row with a name and a value", "write name,value rows")
    # Timers that print as their scope ends put the parts before the whole.
    first, above = entries[0], "".join(texts[: entries[0].line - 1][-1:])
    upwards = first.indent > entries[-1].indent + 1 and not above.rstrip().endswith(":")
    return measure(content, entries, warnings, not cut, upwards)


def measure(
    content: Content, entries: list[Entry], warnings: list[Notice], complete: bool, upwards: bool = False
) -> Measurements:
    stated_units = {entry.unit for entry in entries}
    is_its = stated_units == {""} and any(map(_ITS_STAGE.fullmatch, {entry.name for entry in entries}))
    bases = {unit: base_unit("ms" if is_its else unit) for unit in stated_units}
    runs = {run: position for position, run in enumerate(dict.fromkeys(entry.run for entry in entries))}
    for entry in entries:
        scale, entry.unit = bases[entry.unit]
        entry.value *= scale
    if len({entry.indent for entry in entries}) > 1:
        _nest(entries[::-1] if upwards else entries)
    warnings += naming(
        "these were taken for parts of the row below", (x.name for x in entries if upwards and x.parent)
    )
    by_name = defaultdict[str, list[Entry]](list)
    for entry in entries:
        by_name[entry.name].append(entry)
    has_times = any(unit == "ns" for _, unit in bases.values())
    metrics = [_metric(content, named, runs, has_times) for named in by_name.values()]
    warnings += naming(_UNITLESS, (m.name for m in metrics if not m.unit and m.better == "lower"))
    metrics += _rates(content, entries, runs)
    repeated = (m.name for m in metrics if m.group != "stage" and m.calls is not None and m.calls.max() > 1)
    warnings += naming("these are not times, so their repeated rows were averaged", repeated)
    gaps = (m.name for m in metrics if np.isnan(m.samples).any())
    warnings += naming("a value is missing, so these and any total over them are unknown for that run", gaps)
    metrics = _with_total(metrics, "ns" if has_times else "", warnings)
    metrics = zeros_as_missing(metrics, warnings)
    facts = Facts(source="table", mode="timings", complete=complete)
    return Measurements(content.name, tuple(metrics), (facts,), tuple(dict.fromkeys(warnings)))


def _nest(entries: list[Entry]) -> None:
    """An indented time is part of the row before it. A name under several parents gets theirs in front."""
    open_rows: dict[str, list[Entry]] = defaultdict(list)
    parents: dict[Entry, Entry] = {}
    for entry in entries:
        above = open_rows[entry.run]
        while above and (entry.indent < above[-1].indent + 2 or entry.value > above[-1].value * _ROUNDING):
            above.pop()
        if above and above[-1].unit == entry.unit:
            parents[entry], entry.parent = above[-1], above[-1].name
        is_time = entry.unit in ("ns", "") and _direction(entry, entry.unit, False) == "lower"
        if is_time and not _TOTAL.fullmatch(entry.name):
            above.append(entry)
    places = Counter(name for name, _ in {(entry.name, entry.parent) for entry in entries})
    for entry, parent in parents.items():
        entry.parent = parent.name
        entry.name = f"{parent.name}/{entry.name}" if places[entry.name] > 1 else entry.name


def _metric(content: Content, entries: list[Entry], runs: dict[str, int], has_times: bool) -> Metric:
    valued = [entry for entry in entries if not math.isnan(entry.value)]
    first = (valued or entries)[0]
    if other := next((entry for entry in valued if entry.unit != first.unit), None):
        cause = f"{quoted(first.name)} has different units on lines {first.line} and {other.line}"
        raise content.refusal(cause, "give each of its rows a unit of the same kind")
    unit = "ns" if has_times and not valued and not first.unit else first.unit
    better = _direction(first, unit, has_times)
    if better == "lower" and (negative := next((entry for entry in valued if entry.value < 0), None)):
        cause = f"{quoted(first.name)} has a negative time on line {negative.line}"
        raise content.refusal(cause, "correct it, or state a unit if it is not a time")
    positions = [runs[entry.run] for entry in entries]
    calls = np.bincount(positions, minlength=len(runs)).astype(float)
    sums = np.bincount(positions, [entry.value for entry in entries], len(runs)).astype(float)
    sums[(calls == 0) | ~np.isfinite(sums)] = np.nan
    if better == "lower" and unit == ("ns" if has_times else ""):
        return Metric(first.name, unit, better, "stage", sums, calls, first.parent)
    means = sums / np.maximum(calls, 1)
    return Metric(first.name, unit, better, "run", means, calls, unknown_direction=better == "neither")


def _rates(content: Content, entries: list[Entry], runs: dict[str, int]) -> list[Metric]:
    """A row such as the total may have none. One in an odd unit is missing, and costs the file nothing."""
    by_name = defaultdict[str, list[Entry]](list)
    for entry in entries:
        for rate in entry.rates:
            by_name[rate.name].append(rate)
    metrics = []
    for named in by_name.values():
        if units := [rate.unit for rate in named if not math.isnan(rate.value)]:
            usual = mode(units)
            for rate in named:
                rate.value = rate.value if rate.unit == usual else math.nan
            metrics.append(replace(_metric(content, named, runs, True), group="extra"))
    return metrics


def _direction(entry: Entry, unit: str, has_times: bool) -> Better:
    if unit == "ns":
        return "lower"
    if unit:
        told = direction(unit) or (direction(entry.name) if unit in ("x", "Hz") else None)
        if told == "higher" and is_unwanted(f"{entry.name} {entry.title}"):
            return "neither"
        return told or "neither"
    told = direction(entry.title) or direction(entry.name)
    return told or ("lower" if entry.may_be_time and not has_times else "neither")


def _matching(stages: list[Metric], named: re.Pattern[str], *figures: Callable[..., Samples]) -> list[Metric]:
    """A row called sum or mean may also be a stage that computes one, so its value decides."""
    parts = [m for m in stages if not _TOTAL.fullmatch(m.name) and not _AVERAGE.fullmatch(m.name)]

    def matches(row: Metric) -> bool:
        others = [m.samples for m in parts if m is not row]
        return len(others) > 1 and any(np.allclose(f(others, 0), row.samples, _TOLERANCE) for f in figures)

    return [m for m in stages if named.fullmatch(m.name) and matches(m)]


def _outermost(metrics: list[Metric]) -> list[Metric]:
    return [m for m in metrics if m.group == "stage" and m.parent is None]


def _with_subtotals(metrics: list[Metric]) -> list[Metric]:
    """A row named like a total holds the rows right above or below it that add up to it."""
    stages = _outermost(metrics)
    parents: dict[str, str] = {}
    for place, row in enumerate(stages):
        for near in (stages[:place][::-1], stages[place + 1 :]) if _SUBTOTAL.search(row.name) else ():
            free = list(takewhile(lambda m: not _SUBTOTAL.search(m.name), near))
            sums = enumerate(accumulate(m.samples for m in free), 1)
            count = next((n for n, x in sums if n > 1 and np.allclose(x, row.samples, _TOLERANCE)), 0)
            if count and free[count - 1].name not in parents:
                parents |= {m.name: row.name for m in free[:count]}
                break
    return [replace(m, parent=parents[m.name]) if m.name in parents else m for m in metrics]


@np.errstate(all="ignore")
def _with_total(metrics: list[Metric], unit: str, warnings: list[Notice]) -> list[Metric]:
    """The table's own total row is the whole, not one more stage."""
    sums = _matching(outer := _outermost(metrics), _SUM, np.sum)
    stated = [m for m in outer if m in sums or _TOTAL.fullmatch(m.name)]
    rest = [m for m in metrics if m not in stated]
    averages = _matching(_outermost(rest), _AVERAGE, np.mean, np.median)
    warnings += naming("rows that average the others were left out", (m.name for m in averages))
    rest = _with_subtotals([m for m in rest if m not in averages])
    parents = {m.parent for m in rest}
    stages = [m.samples for m in _outermost(rest)]
    if not stages and not stated:
        return metrics
    doubtful = [m.name for m in _outermost(rest) if _TOTAL_WORD.search(m.name) and m.name not in parents]
    warnings += naming("these count as stages, so remove any that add up other rows", doubtful)
    total = np.sum(stages, axis=0) if stages else stated[-1].samples
    if stated:
        own = stated[-1].samples
        if (np.abs(own - total) > _TOLERANCE * own).any():
            used = f"the row {quoted(stated[-1].name)} is used as the total"
            warnings.append(Notice(f"{used}, but the stages do not add up to it"))
        total = np.where(np.isnan(own), total, own)
    rest = [replace(m, name=f"total [{m.unit}]") if m.name == "total" else m for m in rest]
    return [Metric("total", unit, "lower", "total", np.where(np.isinf(total), np.nan, total)), *rest]
