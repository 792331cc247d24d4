"""How a comparison's figures are spelled, in any view."""

import math

from streamscope.comparison.result import Candidate, Row
from streamscope.report.causes import CAUSE_NAMES
from streamscope.report.numbers import HUGE, UNKNOWN, format_change, format_number, format_value
from streamscope.report.terminal.console import printable

_LEAST_CAUSE = 0.05  # of the change
_LONGEST_UNIT = 8


def value_text(value: float | None, unit: str) -> str:
    unit = printable(unit) if len(unit) <= _LONGEST_UNIT else printable(unit[: _LONGEST_UNIT - 1]) + "…"
    if value is not None and abs(value) >= HUGE * (1e7 if unit in ("ns", "B", "B/s") else 1):
        return f"{value:.3g} {unit}".rstrip()
    return format_value(value, unit)


def row_change_text(row: Row) -> str:
    return "from 0" if row.old == 0 and row.new else format_change(row.percent)


def difference_text(row: Row, *, own: bool = False) -> str:
    if (diff := row.own_diff if own else row.diff) is None:
        return UNKNOWN
    return "+" * (diff > 0) + value_text(diff, "pt" if row.unit == "%" else row.unit)


def cause_texts(row: Row, count: int) -> list[str]:
    """The largest causes, less those too small to matter beside the change."""
    texts = []
    for cause, ns in list(row.causes.items())[:count]:
        name = ("more overlap" if ns < 0 else "less overlap") if cause == "overlap" else CAUSE_NAMES[cause]
        matters = abs(ns) > _LEAST_CAUSE * abs(row.diff or 0)
        texts.append(f"{name} {'+' * (ns > 0)}{value_text(ns, row.unit)}" if matters else "")
    return texts + [""] * (count - len(texts))


def share_text(row: Row) -> str:
    shares = row.own_shares
    if shares == (None, None) or row.group == "total":
        return ""
    return "→".join(UNKNOWN if share is None else f"{share:.1f}" for share in shares)


def interval_text(row: Row) -> str:
    if row.interval is None or not all(map(math.isfinite, row.interval)):
        return ""
    return "…".join(format_change(end, 1).removesuffix("%") for end in row.interval)


def verdict_text(row: Row) -> str:
    """A window's length, or a sum of ranges that may nest, does not tell how long the program takes."""
    if row.better == "neither" and row.group == "total":
        return "not judged"
    return "changed" if row.changed and row.better == "neither" else row.verdict


def calls_text(row: Row) -> str:
    return f"{format_number(row.old_calls)} → {format_number(row.new_calls)}"


def runs_text(candidate: Candidate) -> str:
    counts = [n for row in candidate.rows.values() if row.diff is not None for n in (row.n_old, row.n_new)]
    if not counts:
        return "no metric in common"
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return f"{span} run{'s' * (span != '1')} a side"
