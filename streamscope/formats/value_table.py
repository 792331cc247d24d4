"""Stage timings and any other table of names and values. Times are parts of a whole and add up."""

import math
import re
from dataclasses import replace

import numpy as np

from streamscope.files import Content
from streamscope.formats.quantities import nanoseconds_per
from streamscope.formats.table_entries import Entry, read_entries
from streamscope.formats.table_rows import split_lines
from streamscope.formats.text import check_whole, listed, quoted, refusal
from streamscope.trace.facts import Better, Facts
from streamscope.trace.measurements import Measurements, Metric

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
_TOTAL_WORD_ALONE = re.compile(rf"\W*{_TOTAL_WORD.pattern}( time| ?[(\[].*)?\W*", re.IGNORECASE)
_SUM = re.compile(r"\W*(sum|summe|gesamt|somme|totale|suma|all)\W*", re.IGNORECASE)
_AVERAGE = re.compile(r"\W*(mean|average|avg|median)\W*", re.IGNORECASE)
_HIGHER = re.compile(r"/s(ec)?\b|\b(fps|per s(ec|econd)?|throughput|bandwidth|speed(up)?|[kmgt]?flops|qps)\b")
_NOT_A_TIME = re.compile(
    r"%|\b(count|calls|frames|bytes|size|memory used|utili[sz]ation|percent|accuracy|loss|score|ratio|rate)$"
)
_TIME_WORD = re.compile(r"\b(time|duration|elapsed|latency|runtime)\b")
_SIZE = re.compile(r"([kKMGT]?)(i?)(?:B|[bB]ytes?)(/s)?")
_TOTAL_TOLERANCE = 0.01


def recognises(start: str) -> bool:
    if start.count("\0") > 2 + len(start) / 200 or _JSON_OR_MARKUP.match(start):
        return False
    if '"traceEvents":' in start:  # a trace whose beginning is damaged
        return False
    return any(line.is_data for line in split_lines(start.split("\n")[:_LINES_TO_RECOGNISE])[1])


def read(content: Content) -> Measurements:
    check_whole(content)
    warnings: list[str] = []
    entries = read_entries(content, warnings)
    if not entries:
        raise refusal(content, "holds no row with a name and a value", "write name,value rows")
    stated_units = {entry.unit for entry in entries}
    is_its = stated_units == {""} and any(map(_ITS_STAGE.fullmatch, {entry.name for entry in entries}))
    bases = {unit: _base_unit("ms" if is_its else unit) for unit in stated_units}
    runs = {run: position for position, run in enumerate(dict.fromkeys(entry.run for entry in entries))}
    by_name: dict[str, list[Entry]] = {}
    for entry in entries:
        scale, entry.unit = bases[entry.unit]
        entry.value *= scale
        by_name.setdefault(entry.name, []).append(entry)
    has_times = any(unit == "ns" for _, unit in bases.values())
    metrics = [_metric(content, named, runs, has_times) for named in by_name.values()]
    warnings += _doubts(metrics)
    metrics = _with_total(metrics, "ns" if has_times else "", warnings)
    return Measurements(
        content.name, tuple(metrics), (Facts(source="table", mode="timings"),), tuple(warnings)
    )


def _base_unit(unit: str) -> tuple[float, str]:
    """How many of the base unit make one of this, and its name."""
    if scale := nanoseconds_per(unit):
        return scale, "ns"
    if size := _SIZE.fullmatch(unit):
        scale = (1024 if size[2] else 1000) ** " KMGT".index(size[1].upper() or " ")
        return scale, "B" + (size[3] or "")
    return 1, unit


def _metric(content: Content, entries: list[Entry], runs: dict[str, int], has_times: bool) -> Metric:
    valued = [entry for entry in entries if not math.isnan(entry.value)]
    first = (valued or entries)[0]
    if other := next((entry for entry in valued if entry.unit != first.unit), None):
        cause = f"{quoted(first.name)} has different units on lines {first.line} and {other.line}"
        raise refusal(content, cause, "give each of its rows a unit of the same kind")
    unit = "ns" if has_times and not valued and not first.unit else first.unit
    better = _direction(first, unit, has_times)
    if better == "lower" and (negative := next((entry for entry in valued if entry.value < 0), None)):
        cause = f"{quoted(first.name)} has a negative time on line {negative.line}"
        raise refusal(content, cause, "correct it, or state a unit if it is not a time")
    positions = [runs[entry.run] for entry in entries]
    calls = np.bincount(positions, minlength=len(runs)).astype(float)
    sums = np.bincount(positions, [entry.value for entry in entries], len(runs)).astype(float)
    sums[(calls == 0) | ~np.isfinite(sums)] = np.nan
    if better == "lower" and unit == ("ns" if has_times else ""):
        return Metric(first.name, unit, better, "stage", sums, calls)
    return Metric(first.name, unit, better, "run", sums / np.maximum(calls, 1), calls)


def _direction(entry: Entry, unit: str, has_times: bool) -> Better:
    name, title = (text.lower().replace("_", " ") for text in (entry.name, entry.title))
    if unit == "ns" or (not unit and _TIME_WORD.search(title)):
        return "lower"
    if nanoseconds_per(unit.partition("/")[0]) and not _HIGHER.search(unit.lower()):  # ms/iter
        return "lower"
    if _HIGHER.search(unit.lower()) or (not unit and _HIGHER.search(f"{name} {title}")):
        return "higher"
    if unit or _NOT_A_TIME.search(name) or _NOT_A_TIME.search(title):
        return "neither"
    return "neither" if has_times and not _TIME_WORD.search(name) else "lower"


def _doubts(metrics: list[Metric]) -> list[str]:
    doubts = {
        "no unit is stated, so these were taken for times in one unknown unit, where less is better": [
            m.name for m in metrics if not m.unit and m.better == "lower"
        ],
        "these are not times, so their repeated rows were averaged": [
            m.name for m in metrics if m.group == "run" and m.calls is not None and m.calls.max() > 1
        ],
        "a value is missing, so these and any total over them are unknown for that run": [
            m.name for m in metrics if np.isnan(m.samples).any()
        ],
    }
    return [f"{doubt}: {listed(names)}" for doubt, names in doubts.items() if names]


def _stated_totals(stages: list[Metric]) -> list[Metric]:
    """A row called sum may also be a stage that computes one, so its value decides."""
    parts = [m.samples for m in stages if not _TOTAL.fullmatch(m.name) and not _AVERAGE.fullmatch(m.name)]
    whole = np.sum(parts, axis=0)

    def adds_up(row: Metric) -> bool:
        is_suspect = len(parts) > 2 and (_SUM.fullmatch(row.name) or _TOTAL_WORD_ALONE.fullmatch(row.name))
        return bool(is_suspect) and np.allclose(whole - row.samples, row.samples, rtol=_TOTAL_TOLERANCE)

    return [m for m in stages if _TOTAL.fullmatch(m.name) or adds_up(m)]


def _averages(stages: list[Metric]) -> list[Metric]:
    parts = [m.samples for m in stages if not _AVERAGE.fullmatch(m.name)]
    middles = [np.mean(parts, axis=0), np.median(parts, axis=0)] if len(parts) > 1 else []
    named = [m for m in stages if _AVERAGE.fullmatch(m.name)]
    return [m for m in named if any(np.allclose(x, m.samples, rtol=_TOTAL_TOLERANCE) for x in middles)]


@np.errstate(all="ignore")
def _with_total(metrics: list[Metric], unit: str, warnings: list[str]) -> list[Metric]:
    """The table's own total row is the whole, not one more stage."""
    stated = _stated_totals([m for m in metrics if m.group == "stage"])
    rest = [m for m in metrics if m not in stated]
    if averages := _averages([m for m in rest if m.group == "stage"]):
        warnings.append(f"rows that average the others were left out: {listed(m.name for m in averages)}")
        rest = [m for m in rest if m not in averages]
    stages = [m.samples for m in rest if m.group == "stage"]
    if not stages and not stated:
        return metrics
    if doubtful := [m.name for m in rest if m.group == "stage" and _TOTAL_WORD.search(m.name)]:
        warnings.append(f"these count as stages, so remove any that add up other rows: {listed(doubtful)}")
    total = np.sum(stages, axis=0) if stages else stated[-1].samples
    if stated:
        own = stated[-1].samples
        if (np.abs(own - total) > _TOTAL_TOLERANCE * own).any():
            warnings.append(
                f"the row {quoted(stated[-1].name)} is used as the total, but the stages do not add up to it"
            )
        total = np.where(np.isnan(own), total, own)
    rest = [replace(m, name=f"total [{m.unit}]") if m.name == "total" else m for m in rest]
    return [Metric("total", unit, "lower", "total", np.where(np.isinf(total), np.nan, total)), *rest]
