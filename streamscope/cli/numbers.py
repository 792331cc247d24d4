"""Types of the options that take a number. Click's own ranges let NaN through."""

import math


def percent(text: str) -> float:
    return _within(text.removesuffix("%"), 0, math.inf, "a percentage of 0 or more")


def positive(text: str) -> float:
    return _within(text, 0.001, 1e9, "a number from 0.001 to 1e9")


def _within(text: str, least: float, most: float, wanted: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and least <= value <= most):
        raise ValueError(f"{text!r} is not {wanted}, such as 2.5")
    return value
