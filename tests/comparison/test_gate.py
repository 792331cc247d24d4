import re

import numpy as np
import pytest

from streamscope.comparison.engine import compare_measurements
from streamscope.comparison.gate import check_gate
from tests.comparison.sides import metric, noisy, side

STEADY = metric("a", noisy(100))
TOTAL = metric("total", noisy(1000), "total")


def outcome(old, new, only="", **new_facts):
    sides, pattern = [side("old", *old), side("new", *new, **new_facts)], re.compile(only)
    return check_gate(compare_measurements(sides, only=pattern), sides, 5, pattern).outcome


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (noisy(100, seed=1), "passed"),
        (noisy(103, seed=1), "passed"),
        (noisy(50, noise=0.2), "passed"),
        (noisy(110, seed=1), "failed"),
        (noisy(105, seed=1), "undecided"),
        (noisy(100, noise=0.3), "undecided"),
        (noisy(100, 3), "undecided"),
        ([np.nan] * 10, "undecided"),
        ([*noisy(100), np.nan], "undecided"),
    ],
)
def test_only_proof_passes_or_fails(new, expected):
    assert outcome([STEADY], [metric("a", new)]) == expected


def test_less_is_worse_for_a_rate():
    old, new = ([metric("fps", noisy(fps), "run", "higher", "fps")] for fps in (100, 80))
    assert (outcome(old, new), outcome(new, old)) == ("failed", "passed")


def test_a_lost_benchmark_blocks_unless_filtered_out_and_a_new_one_does_not():
    both = [STEADY, metric("b", noisy(1))]
    assert outcome(both, [STEADY]) == "undecided"
    assert outcome(both, [STEADY], only="a") == outcome([STEADY], both) == "passed"


def test_nothing_to_judge_does_not_pass():
    counter = [metric("gpu0.sm", noisy(10), "counter", "neither")]
    assert outcome(counter, counter) == outcome([STEADY], [metric("b", noisy(1))]) == "undecided"


@pytest.mark.parametrize("facts", [{"complete": False}, {"exit_status": 1}, {"mode": "light"}])
def test_unfit_runs_do_not_pass(facts):
    assert outcome([STEADY], [STEADY], **facts) == "undecided"


def test_kernels_count_only_when_asked_for():
    old, new = ([TOTAL, metric("k", noisy(time), "kernel")] for time in (10, 20))
    assert (outcome(old, new), outcome(old, new, only="k")) == ("passed", "failed")


@pytest.mark.parametrize(("time", "expected"), [(1, "passed"), (800, "undecided")])
def test_a_noisy_stage_blocks_only_if_it_is_large(time, expected):
    metrics = [TOTAL, metric("s", noisy(time, noise=0.3), "stage")]
    assert outcome(metrics, metrics) == expected
