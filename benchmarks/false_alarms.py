"""How often `compare` flags unchanged code, and how often it finds a real change.

Run `python benchmarks/false_alarms.py`. It prints the tables of docs/comparing.md, and exits 1 if the test
in use misses a goal at ten runs a side.
"""

import sys
from functools import partial

import numpy as np
from scipy import stats

from streamscope.comparison.statistics import ALPHA, estimate_change, exceeds

SEED = 1
TRIALS, METRICS = 2000, 200
NOISE, OUTLIER_RATE, OUTLIER_FACTOR, CHANGE = 0.02, 0.05, 1.3, 1.1
THRESHOLD = 1.0
LEAST_POWER = {False: 95, True: 80}  # percent, by whether there are outliers
IN_USE = "Yuen, 10% trimmed (in use)"


def yuen(old, new, threshold=THRESHOLD, **options):
    return exceeds(*estimate_change(old, new, **options).interval(ALPHA / METRICS), threshold)


def rank_test(old, new, alpha):
    return stats.mannwhitneyu(old, new, axis=1, method="exact").pvalue <= alpha


TESTS = {
    IN_USE: yuen,
    "Yuen, 10% trimmed, no threshold": partial(yuen, threshold=0),
    "Yuen, 20% trimmed": partial(yuen, trim=0.2),
    "Welch's t": partial(yuen, trim=0),
    "U test, corrected": partial(rank_test, alpha=ALPHA / METRICS),
    "U test, uncorrected": partial(rank_test, alpha=ALPHA),
}


def draw(random, shape, outliers):
    samples = random.lognormal(0, NOISE, shape)
    return samples * np.where(random.random(shape) < OUTLIER_RATE * outliers, OUTLIER_FACTOR, 1)


def simulate(runs, outliers):
    """For each test, the percentages of trials with any false alarm and with the change found."""
    random = np.random.default_rng([SEED, runs, outliers])
    old, new = (draw(random, (TRIALS * METRICS, runs), outliers) for _ in range(2))
    # No test looks across metrics, except to count them, so only the changed one is tested again.
    changed = slice(None, None, METRICS)
    return {
        name: (
            100 * test(old, new).reshape(TRIALS, METRICS).any(axis=1).mean(),
            100 * test(old[changed], new[changed] * CHANGE).mean(),
        )
        for name, test in TESTS.items()
    }


def main():
    results = {(runs, outliers): simulate(runs, outliers) for runs in (10, 5) for outliers in (False, True)}
    print("| Runs a side | Test | False alarms | Found | False alarms, outliers | Found, outliers |")
    print("|--:|---|--:|--:|--:|--:|")
    for runs in (10, 5):
        for name in TESTS:
            rates = (*results[runs, False][name], *results[runs, True][name])
            print(f"| {runs} | {name} | {' | '.join(f'{rate:.2f}%' for rate in rates)} |")
    in_use = {outliers: results[10, outliers][IN_USE] for outliers in (False, True)}
    return any(alarms > 100 * ALPHA or found < LEAST_POWER[o] for o, (alarms, found) in in_use.items())


if __name__ == "__main__":
    sys.exit(main())
