import re
from dataclasses import replace

import numpy as np
import pytest

from streamscope.comparison.engine import compare_measurements
from streamscope.comparison.gate import check_gate
from streamscope.comparison.pooling import pool
from streamscope.trace.facts import Device
from tests.comparison.sides import metric, noisy, side
from tests.formats.samples import gbench, read_text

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


def gate_of(*sides):
    return check_gate(compare_measurements(sides), sides, 5)


def slowed(factors, runs=20):
    return noisy(100, runs, seed=1) * np.array([*factors, *[1] * (runs - len(factors))])


@pytest.mark.parametrize(
    ("factors", "runs", "expected"),
    [
        ([1.25], 20, "passed"),
        ([2], 10, "passed"),
        ([1.2, 1.2], 20, "passed"),
        ([30], 20, "undecided"),
        ([30, 30], 20, "undecided"),
        ([1.9, 1.9], 20, "undecided"),
        ([3] * 5, 100, "undecided"),
    ],
)
def test_stalls_block_and_one_mild_outlier_does_not(factors, runs, expected):
    old, new = noisy(100, runs), slowed(factors, runs)
    assert outcome([metric("a", old)], [metric("a", new)]) == expected
    assert outcome(*([metric("fps", 1 / x, "run", "higher", "fps")] for x in (old, new))) == expected


def test_stalls_are_not_called_the_same_unless_the_baseline_has_them():
    steady, stalled = side("old", STEADY), side("new", metric("a", slowed([30, 30])))
    comparison = compare_measurements([steady, stalled], threshold=3)
    assert comparison.candidates[0].rows["a"].verdict == "unsure"
    assert "2 of 20 runs" in comparison.warnings[0]
    assert gate_of(stalled, stalled).outcome == gate_of(stalled, steady).outcome == "passed"


@pytest.mark.parametrize(("before", "after"), [(1, 6), (2, 2), (3, 1)])
def test_a_candidate_that_crashes_does_not_pass(before, after):
    old, new = (side("s", metric("a", slowed([np.nan] * n, 10))) for n in (before, after))
    gate = gate_of(old, new)
    assert gate.outcome == "undecided"
    assert f"in {after} of 10 runs, against {before} of 10" in gate.message


@pytest.mark.parametrize("first", [[metric("a", [100, 100, x])] for x in (np.nan, 9000)] + [[]])
def test_pooling_hides_no_crash_stall_or_lost_result(first):
    files = [side("f", metric("b", 1), metric("a", [time] * 3)) for time in noisy(100)]
    damaged = [side("f", metric("b", 1), *first), *files[1:]]
    assert gate_of(pool(files, "old"), pool(files, "new")).outcome == "passed"
    assert gate_of(pool(files, "old"), pool(damaged, "new")).outcome == "undecided"


@pytest.mark.parametrize(
    ("walls", "expected"),
    [
        ([1.6, 2, 3, 5, 9], "failed"),
        ([1.1, 1.2, 1.3, 2], "undecided"),
        ([0.8, 0.9, 1, 1.1, 1.3], "passed"),
    ],
)
def test_a_noisy_wall_time_is_excused_only_if_it_is_not_worse(walls, expected):
    old, new = ([TOTAL, metric("wall time", 2000 * np.array(x), "run")] for x in (noisy(1), walls))
    assert outcome(old, new) == expected


@pytest.mark.parametrize(
    ("counter", "factor", "expected", "words"),
    [
        ("gpu_time_ms", 1.5, "failed", "worse in a [gpu_time_ms]"),
        ("gpu_time_ms", 0.5, "passed", "2 of 2"),
        ("FLOPS", 0.67, "failed", "worse in a [FLOPS]"),
        ("widgets", 1.5, "undecided", "not known"),
        ("widgets", 0.5, "undecided", "not known"),
        ("widgets", 1, "passed", "not known: a [widgets]"),
    ],
)
def test_a_benchmarks_counters_are_judged(counter, factor, expected, words):
    old, new = (
        read_text(gbench(*({"name": "a", "real_time": x, counter: x * scale} for x in noisy(10))))
        for scale in (1, factor)
    )
    gate = gate_of(old, new)
    assert (gate.outcome, words in gate.message) == (expected, True)


def test_fewer_rows_of_a_log_do_not_pass():
    def logs(rows, time):
        return pool([read_text(f"fit: {x:.3f} ms\n" * rows) for x in noisy(time)], "logs")

    assert "fewer rows of fit" in gate_of(logs(10, 10), logs(5, 15)).message
    assert gate_of(logs(10, 10), logs(5, 10)).outcome == "undecided"
    assert gate_of(logs(10, 10), logs(10, 9)).outcome == "passed"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"gpu_shared": True}, {"gpu_shared": False}, "undecided"),
        ({"gpu_shared": True}, {"gpu_shared": True}, "passed"),
        (*({"devices": (Device(index=0, name=name),)} for name in ("A100", "H100")), "undecided"),
    ],
)
def test_sides_that_ran_in_unlike_conditions_prove_nothing(old, new, expected):
    assert gate_of(side("old", STEADY, **old), side("new", metric("a", noisy(80)), **new)).outcome == expected


@pytest.mark.parametrize(("outside", "expected"), [(30_000, "passed"), (31_400, "undecided")])
def test_time_that_leaves_the_stages_of_a_light_recording_is_no_gain(outside, expected):
    def light(total, rest):
        rest = metric("outside stages", noisy(rest, noise=0.002), "run")
        return side("light", metric("total", noisy(total), "total"), rest, mode="light")

    assert gate_of(light(1000, 30_000), light(100, outside)).outcome == expected


def test_the_advised_number_of_runs_decides_the_gate():
    def gate(runs):
        swings = np.resize([0.94, 1.06], runs)
        return gate_of(side("old", metric("a", 100 * swings)), side("new", metric("a", 102 * swings)))

    advised = int(re.search(r"take about (\d+) runs", gate(10).message)[1])
    assert 10 < advised < 100
    assert gate(advised + advised % 2).outcome == "passed"


@pytest.mark.parametrize("group", ["operator", "copy"])
def test_noise_in_a_detail_that_a_filter_for_a_stage_catches_does_not_block(group):
    stage = metric("backward", noisy(500), "stage")
    old, noisier, slower = (
        [TOTAL, stage, metric("mul_backward", samples, group)]
        for samples in (noisy(10, noise=0.3), noisy(10, noise=0.3, seed=1), noisy(40))
    )
    assert [outcome(old, new, "backward") for new in (noisier, slower)] == ["passed", "failed"]
    assert outcome(old, noisier, "mul_") == "undecided"


@pytest.mark.parametrize(("rate", "expected"), [(900, "passed"), (450, "failed")])
def test_a_rate_in_a_second_column_is_judged(rate, expected):
    def table(centre):
        rows = enumerate(zip(noisy(20), noisy(centre, seed=1), strict=True))
        return read_text(
            "name,run,time_ms,throughput\n" + "".join(f"fit,{n},{t},{r}\n" for n, (t, r) in rows)
        )

    assert gate_of(table(900), table(rate)).outcome == expected


def range_report(**ranges):
    header = "Time (%),Total Time (ns),Instances,Style,Range\n"
    runs = zip(*(noisy(time, noise=0.002, seed=n) for n, time in enumerate(ranges.values())), strict=True)
    rows = (
        [
            f"{100 * time / sum(run):.1f},{time:.0f},1,PushPop,{name}\n"
            for name, time in zip(ranges, run, strict=True)
        ]
        for run in runs
    )
    return read_text("".join(header + "".join(run) for run in rows))


@pytest.mark.parametrize(("fit", "expected"), [(4e6, "undecided"), (5e6, "failed")])
def test_a_newly_marked_range_makes_no_total_worse(fit, expected):
    sides = [
        range_report(read=4e6, fit=4e6, write=4e6),
        range_report(read=4e6, fit=fit, write=4e6, solve=3e6),
    ]
    total = compare_measurements(sides).candidates[0].total
    assert (total.changed, total.verdict) == (True, "unsure")
    assert gate_of(*sides).outcome == expected


def test_one_range_is_not_judged_against_a_sum_of_several():
    sides = [range_report(fit=4e6), range_report(fit=4e6, solve=3e6, write=3e6)]
    assert "only input has solve, write, which may be new work" in gate_of(*sides).message


def test_ranges_without_a_total_pass_though_a_tiny_one_is_noisy_or_new():
    def ranges(seed, *more):
        tiny = metric("tiny", noisy(2, noise=0.3, seed=seed), "stage")
        total = replace(TOTAL, better="neither")
        return [total, metric("big", noisy(998, seed=seed), "stage"), tiny, *more]

    assert outcome(ranges(0), ranges(1, metric("mark", noisy(3), "stage"))) == "passed"
