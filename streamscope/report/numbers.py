"""How every view spells a figure. CSV and JSON hold the plain numbers."""

import math

UNKNOWN = "n/a"
TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
_BYTE_UNITS = ((1, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"))
HUGE = 1e7  # written out in full, such a figure would push a table off the screen


def format_number(value: float | None) -> str:
    """At least three significant digits."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if abs(value) >= 100 or value == round(value):
        return f"{value:z,.0f}"
    return f"{value:#.3g}".removesuffix(".")


def format_duration(ns: float | None) -> str:
    """Rounding comes before the choice of a unit, so 999,999 ns is 1.00 ms."""
    if ns is None or not math.isfinite(ns):
        return UNKNOWN
    if abs(round(ns)) < 1000:
        return f"{format_number(ns)} ns"
    size, unit = next(
        (one for one in reversed(TIME_UNITS) if abs(round(ns / one[0], 1)) < 1000), TIME_UNITS[0]
    )
    return f"{ns / size:,.{2 if abs(round(ns / size, 2)) < 100 else 1}f} {unit}"


def format_bytes(size: float | None) -> str:
    """In powers of 1,000."""
    if size is None or not math.isfinite(size):
        return UNKNOWN
    scale, unit = next((one for one in _BYTE_UNITS if abs(round(size / one[0])) < 1000), _BYTE_UNITS[-1])
    return f"{format_number(size / scale)} {unit}"


def format_value(value: float | None, unit: str) -> str:
    if unit == "ns":
        return format_duration(value)
    if unit in ("B", "B/s"):
        size = format_bytes(value)
        return size if size == UNKNOWN else size + unit.removeprefix("B")
    number = format_number(value)
    return number if number == UNKNOWN or not unit else f"{number}{'' if unit == '%' else ' '}{unit}"


def format_percent(percent: float | None, decimals: int = 1) -> str:
    return UNKNOWN if percent is None else f"{percent:z,.{decimals}f}%"


def format_share(part: float | None, whole: float | None, decimals: int = 1) -> str:
    return format_percent(100 * part / whole if part is not None and whole else None, decimals)


def format_change(percent: float | None, decimals: int = 2) -> str:
    """Always signed. The minus is a hyphen, which can be searched for and pasted into a spreadsheet."""
    if percent is None:
        return UNKNOWN
    if abs(percent) >= HUGE:
        return f"{percent:+.1e}%"
    return f"{percent:+z,.{0 if abs(round(percent, decimals)) >= 100 else decimals}f}%"
