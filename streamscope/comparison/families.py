"""Rolls benchmarks up by family: the name before its size arguments."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from streamscope.comparison.result import Family, Row

# Sort/1024, Sort/rows:4k, sort Elements=2^20, test_sort[1024-8]; but neither a device nor a setting.
_ARGUMENT = re.compile(
    r"(?:[/\[ ,]|(?<=\d)[-x])"
    r"(?!(?:device|repeats|iterations|min_time|min_warmup_time)[:=])(?:[a-z_][\w{}]*[:=])?"
    r"(?:2\^(?P<power>\d{1,3})|(?P<number>\d{1,30}(?:\.\d+)?(?:e\+?\d\d?)?)(?P<prefix>[kmg]i?)?)"
    r"(?=$|[/\] ,-]|x\d)",
    re.IGNORECASE,
)
_AXIS = re.compile(r"[/ ]\w+=")  # NVBench names every argument, types and devices too
_FADED = 0.25  # of the family's largest gain


def geomean_percent(rows: Iterable[Row]) -> float | None:
    comparable = _comparable(rows)
    return _mean_change(comparable) if comparable else None


def roll_up(rows: Iterable[Row], threshold: float) -> tuple[Family, ...]:
    members = defaultdict[str, list[Row]](list)
    for row in _comparable(rows):
        members[family_name(row.name)].append(row)
    families = (_family(name, rows, threshold) for name, rows in members.items())
    return tuple(sorted(families, key=lambda family: family.best.loss(family.percent)))


def family_name(benchmark: str) -> str:
    found = (pattern.search(benchmark, _after_template(benchmark)) for pattern in (_ARGUMENT, _AXIS))
    return benchmark[: min((match.start() for match in found if match), default=0)] or benchmark


def _after_template(benchmark: str) -> int:
    """Numbers among template arguments are no sizes."""
    return benchmark.rfind(">") + 1


def _comparable(rows: Iterable[Row]) -> list[Row]:
    """A mean of ratios needs positive values that all improve in one direction."""
    positive = [row for row in rows if row.group == "benchmark" and min(row.old or 0, row.new or 0) > 0]
    for better in ("lower", "higher"):
        if alike := [row for row in positive if row.better == better]:
            return alike
    return positive


def _mean_change(rows: Sequence[Row]) -> float:
    logs = [math.log(row.new) - math.log(row.old) for row in rows if row.old and row.new]
    return 100 * math.expm1(min(fmean(logs), 700))  # beyond that, exp overflows


def _family(name: str, rows: list[Row], threshold: float) -> Family:
    ranked = sorted(rows, key=lambda row: row.loss(row.percent or 0))
    return Family(
        name=name,
        count=len(rows),
        percent=_mean_change(rows),
        best=ranked[0],
        worst=ranked[-1],
        fades_at=_fades_at(rows, threshold),
    )


def _fades_at(rows: list[Row], threshold: float) -> float | None:
    by_size = rows_by_size(rows)
    sizes = sorted(by_size)
    gains = [-rows[0].loss(_mean_change(by_size[size])) for size in sizes]
    if not gains or max(gains) <= threshold:
        return None
    floor = max(threshold, _FADED * max(gains))
    last_gain = max(place for place, gain in enumerate(gains) if gain > floor)
    return sizes[last_gain + 1] if last_gain + 1 < len(sizes) else None


def rows_by_size(rows: list[Row]) -> dict[float, list[Row]]:
    """Of several arguments, the size is the one that spans the widest range."""
    arguments = [
        [_value(match) for match in _ARGUMENT.finditer(row.name, _after_template(row.name))] for row in rows
    ]
    sized = [(row, values) for row, values in zip(rows, arguments, strict=True) if values]
    columns = list(zip(*(values for _, values in sized), strict=False))
    by_size = defaultdict[float, list[Row]](list)
    if columns:
        for (row, _), size in zip(sized, max(columns, key=lambda c: max(c) - min(c)), strict=True):
            by_size[size].append(row)
    return by_size


def _value(argument: re.Match[str]) -> float:
    if argument["power"]:
        return 2.0 ** int(argument["power"])
    prefix = (argument["prefix"] or " ").lower()
    return float(argument["number"]) * math.pow(
        1024 if prefix.endswith("i") else 1000, " kmg".index(prefix[0])
    )
