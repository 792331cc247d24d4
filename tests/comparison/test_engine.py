import json
import re

import numpy as np
import pytest

from streamscope.comparison.engine import compare_measurements
from streamscope.errors import StreamscopeError
from streamscope.trace.facts import Device
from tests.comparison.sides import compared, metric, noisy, row_of, side


@pytest.mark.parametrize(
    ("old", "new", "better", "verdict"),
    [
        (noisy(100), noisy(120, seed=1), "lower", "worse"),
        (noisy(100), noisy(80, seed=1), "lower", "better"),
        (noisy(100), noisy(120, seed=1), "higher", "better"),
        (noisy(100, 4), noisy(120, 30, seed=1), "lower", "worse"),
        (noisy(100, noise=0.001), noisy(100.5, noise=0.001, seed=1), "lower", "same"),
        (noisy(100, noise=0.2), noisy(100, noise=0.2, seed=1), "lower", "unsure"),
        (noisy(100), [*noisy(120, 9), 9000], "lower", "worse"),
        (noisy(100, 3), noisy(200), "lower", "untested"),
        ([0.1] * 7, [0.1] * 5, "lower", "same"),
        ([100] * 5, [120] * 5, "lower", "worse"),
        ([0] * 5, [0] * 5, "lower", "same"),
        ([0] * 5, noisy(5), "lower", "worse"),
        (noisy(5), [0] * 5, "lower", "better"),
        (noisy(-100), noisy(-50), "lower", "worse"),
        (noisy(-100), noisy(50), "higher", "better"),
        (noisy(100), [np.nan] * 10, "lower", "missing"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_verdicts(old, new, better, verdict):
    row = row_of(old, new, better=better)
    assert row.verdict == verdict
    assert json.loads(json.dumps(row.to_json(), allow_nan=False))["verdict"] == verdict


def test_a_metric_with_no_better_direction_only_changes():
    row = row_of(noisy(10), noisy(20), better="neither")
    assert (row.verdict, row.changed) == ("unsure", True)


def test_the_interval_holds_the_change_and_agrees_with_the_verdict():
    random = np.random.default_rng(4)
    old = [metric(f"m{i}", noisy((-1) ** i, noise=0.003, seed=i)) for i in range(300)]
    new = [metric(m.name, m.samples[::-1] * random.normal(1, 0.02)) for m in old]
    rows = compared(old, new).candidates[0].rows.values()
    assert {row.verdict for row in rows} == {"better", "worse", "same", "unsure"}
    for row in rows:
        low, high = row.interval
        assert low <= row.percent <= high
        assert (row.verdict in ("better", "worse")) == (low > 1 or high < -1)


def test_details_do_not_widen_the_totals_interval_as_more_benchmarks_do():
    def width(group, count):
        old, new = (
            [
                metric("total", noisy(100, seed=s), "total"),
                *(metric(f"k{i}", noisy(1), group) for i in range(count)),
            ]
            for s in (1, 2)
        )
        return np.ptp(compared(old, new).candidates[0].total.interval)

    assert width("kernel", 1) == width("kernel", 300) < width("benchmark", 300)


def test_more_candidates_widen_the_intervals():
    old, new = side("old", metric("m", noisy(1))), side("new", metric("m", noisy(1, seed=1)))
    one, two = (compare_measurements([old, *[new] * n]).candidates[0].rows["m"] for n in (1, 2))
    assert np.ptp(one.interval) < np.ptp(two.interval)


def test_nested_stages_follow_their_parent_and_share_the_same_total():
    metrics = [
        metric("k", 1, "kernel"),
        metric("inner", 30, "stage", parent="outer"),
        metric("outer", 60, "stage"),
        metric("last", 40, "stage"),
        metric("total", 100, "total"),
    ]
    rows = compared(metrics, metrics).candidates[0].rows
    shares = [(name, row.old_share) for name, row in rows.items()]
    assert shares == [("total", 100), ("outer", 60), ("inner", 30), ("last", 40), ("k", None)]


def test_stages_nested_in_each_other_are_kept():
    metrics = [metric("a", 1, "stage", parent="b"), metric("b", 1, "stage", parent="a")]
    assert list(compared(metrics, metrics).candidates[0].rows) == ["a", "b"]


def test_the_geometric_mean_takes_only_benchmarks_present_on_both_sides():
    old = [metric("a", 10), metric("b", 10), metric("gone", 1), metric("zero", 0), metric("x", 1, "extra")]
    new = [metric("a", 2.5), metric("b", 10), metric("zero", 1), metric("x", 9, "extra")]
    result = compared(old, new)
    candidate = result.to_json()["candidates"][0]
    assert candidate["geomean_percent"] == pytest.approx(-50)
    assert (candidate["total"], candidate["rows"]["gone"]["verdict"]) == (None, "missing")
    assert any("geometric mean" in warning and "zero" in warning for warning in result.warnings)


def test_differing_call_counts_give_time_per_call():
    result = compared([metric("fit", 100, "stage", calls=4)], [metric("fit", 100, "stage", calls=10)])
    assert result.table.loc[0, ["old_per_call", "new_per_call"]].tolist() == [25, 10]
    assert any("call counts differ" in warning for warning in result.warnings)


def test_differing_units_are_not_compared():
    result = compared([metric("m", 1, unit="W")], [metric("m", 1000, unit="mW")])
    assert result.candidates[0].rows["m"].percent is None
    assert any("W against mW" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"devices": (Device(index=0, name="B"),)}, "differ in GPU: A in old, B in new"),
        ({"driver": "2"}, "differ in driver"),
        ({"mode": "light"}, "differ in recording mode"),
        ({"complete": False}, "new is incomplete"),
        ({"exit_status": 139}, "exit status 139"),
        ({"mode": "full"}, "new has no GPU work"),
        ({"gpu_shared": True}, "shared its GPU"),
        ({"warnings": ("dropped 3",)}, "new: dropped 3"),
    ],
)
def test_unfair_comparisons_are_warned_of(facts, words):
    usual = {"devices": (Device(index=0, name="A"),), "driver": "1"}
    old = side("old", metric("m", noisy(1)), **usual)
    assert compare_measurements([old, old]).warnings == []
    warnings = compare_measurements([old, side("new", metric("m", noisy(1)), **usual | facts)]).warnings
    assert any(words in warning for warning in warnings)


def test_differing_throttling_is_warned_of():
    old, new = ([metric("gpu0.throttle_power", share, "counter", "neither", "%")] for share in (0, 40))
    assert any("power throttling" in warning for warning in compared(old, new).warnings)


def test_a_filter_keeps_the_total_and_must_match_something():
    metrics = [metric("total", 3, "total"), metric("a", 1, "stage"), metric("b", 2, "stage")]
    assert list(compared(metrics, metrics, only=re.compile("^b")).candidates[0].rows) == ["total", "b"]
    with pytest.raises(StreamscopeError, match="matches 'z'"):
        compared(metrics, metrics, only=re.compile("z"))


def test_an_interval_of_times_stops_at_minus_100_percent():
    assert row_of(noisy(100, noise=0.1), [0] * 10).interval[0] == -100
