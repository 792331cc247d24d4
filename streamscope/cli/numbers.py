"""Types of the options that take a number. Click's own ranges let NaN through."""

import math


def percent(text: str) -> float:
    return _within(text.removesuffix("%"), 0, math.inf, "a percentage of 0 or more")


def positive(text: str) -> float:
    return _within(text, 0.001, 1e9, "a number from 0.001 to 1e9")


def above_zero(text: str) -> float:
    """Infinity too."""
    if not (value := _parsed(text)) > 0:
        raise ValueError(f"{text!r} is not a number above 0, such as 2.5")
    return value


def _parsed(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _within(text: str, least: float, most: float, wanted: str) -> float:
    value = _parsed(text)
    if not (math.isfinite(value) and least <= value <= most):
        raise ValueError(f"{text!r} is not {wanted}, such as 2.5")
    return value
