"""Confidence intervals for a change, for many metrics at once.

The test is Yuen's (Biometrika 61, 1974): Welch's t test on trimmed means, with winsorised variances.
benchmarks/false_alarms.py sets it beside the alternatives.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from streamscope.trace.intervals import Flags
from streamscope.trace.tables import Floats

ALPHA = 0.05
# With three runs a side, chance alone puts all of one side above the other one time in ten.
MIN_RUNS = 4
ADVISED_RUNS = 10
TRIM = 0.1


@dataclass(frozen=True)
class Difference:
    """One entry per metric. The unit is the log of new / old, or the metric's own where not `in_logs`."""

    centre: Floats
    error: Floats
    degrees: Floats
    of_medians: Floats
    in_logs: Flags
    old_size: Floats
    never_negative: Flags

    def interval(self, alpha: float | Floats, wider_by: float | Floats = 0) -> tuple[Floats, Floats]:
        """Bounds of 100 × (new − old) / |old|, stretched where needed to hold the change of the medians."""
        margin = wider_by - stdtrit(self.degrees, alpha / 2) * self.error
        low = np.minimum(self.centre - margin, self.of_medians)
        high = np.maximum(self.centre + margin, self.of_medians)
        floor = np.where(self.never_negative & (self.old_size > 0), -100, -np.inf)
        return np.maximum(self._percent(low), floor), self._percent(high)

    def _percent(self, bound: Floats) -> Floats:
        with np.errstate(all="ignore"):
            ratio = np.where(self.in_logs, np.expm1(bound), bound / self.old_size)
            return 100 * np.where(bound == 0, 0.0, ratio)


def estimate_change(old: Floats, new: Floats, trim: float = TRIM, exact: Flags | bool = False) -> Difference:
    """Each argument has a row per metric and a column per run, all finite. No clock rounds an `exact` one."""
    least = np.minimum(old.min(axis=1), new.min(axis=1))
    in_logs = least > 0
    old_median, new_median = np.median(old, axis=1), np.median(new, axis=1)
    scaled_old, scaled_new = _scaled(old, in_logs), _scaled(new, in_logs)
    rounding = np.where(exact, 0, _rounding_variance(np.hstack([scaled_old, scaled_new])))
    old_mean, old_variance, old_kept = _trimmed(scaled_old, trim, rounding)
    new_mean, new_variance, new_kept = _trimmed(scaled_new, trim, rounding)
    variance = old_variance + new_variance
    old_part = np.divide(old_variance, variance, out=np.full_like(variance, 0.5), where=variance > 0)
    medians = _scaled(np.column_stack([old_median, new_median]), in_logs)
    return Difference(
        centre=new_mean - old_mean,
        error=np.sqrt(variance),
        degrees=1 / (old_part**2 / (old_kept - 1) + (1 - old_part) ** 2 / (new_kept - 1)),
        of_medians=medians[:, 1] - medians[:, 0],
        in_logs=in_logs,
        old_size=np.abs(old_median),
        never_negative=least >= 0,
    )


def exceeds(low: Floats, high: Floats, threshold: float) -> Flags:
    """Whether the whole interval lies further from zero than the threshold."""
    return (low > threshold) | (high < -threshold)


def swing(samples: Floats, in_logs: Flags) -> Floats:
    """For each row, the shortest span that holds all its samples but a tenth, or but one if that is more."""
    ordered = np.sort(_scaled(samples, in_logs), axis=1)
    spans = max(int(TRIM * samples.shape[1]), 1) + 1
    shortest: Floats = (ordered[:, -spans:] - ordered[:, :spans]).min(axis=1)
    return shortest


def _scaled(samples: Floats, in_logs: Flags) -> Floats:
    scaled: Floats = np.log(samples, out=samples.astype(np.float64), where=in_logs[:, None])
    return scaled


def _rounding_variance(pooled: Floats) -> Floats:
    """Runs that tie may differ by anything below the clock's step: at most the least gap between values."""
    gaps = np.diff(np.sort(pooled, axis=1), axis=1)
    step = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    return np.where(np.isfinite(step), step**2 / 12, 0.0)


def _trimmed(samples: Floats, trim: float, least_variance: Floats) -> tuple[Floats, Floats, int]:
    """The trimmed mean, its variance, and how many runs it keeps."""
    runs = samples.shape[1]
    cut = int(trim * runs)
    kept = runs - 2 * cut
    ordered = np.sort(samples, axis=1)
    lowest, highest = ordered[:, [cut]], ordered[:, [runs - cut - 1]]
    # Measured from the lowest value, equal runs give exact zeros.
    winsorised = np.clip(ordered, lowest, highest) - lowest
    spread = np.maximum(winsorised.var(axis=1, ddof=1), least_variance)
    mean = lowest[:, 0] + winsorised[:, cut : runs - cut].mean(axis=1)
    return mean, (runs - 1) * spread / (kept * (kept - 1)), kept
