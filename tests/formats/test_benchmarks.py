import json

import pytest

from streamscope.errors import StreamscopeError
from tests.formats import samples
from tests.formats.samples import gbench, read_text, values, warns


def row(name, time, **more):
    return {"name": name, "real_time": time, "time_unit": "ns", **more}


def test_google_benchmark_gives_real_time_with_the_rest_as_extras():
    result = read_text(samples.GBENCH)
    assert values(result) == {"BM_a/8": [2500], "BM_a/8 [cpu_time]": [2000], "BM_a/8 [items_per_second]": [4]}
    assert [(m.group, m.better) for m in result.metrics] == [
        ("benchmark", "lower"),
        ("extra", "lower"),
        ("extra", "higher"),
    ]


def test_aggregates_are_not_samples_but_a_benchmark_may_be_called_mean():
    text = gbench(row("a", 1), row("a", 3), row("a_mean", 2), row("a_stddev", 1), row("BM_mean", 7))
    assert values(read_text(text)) == {"a": [1, 3], "BM_mean": [7]}


def test_the_median_stands_in_where_only_aggregates_were_reported():
    result = read_text(
        gbench(*(row(f"a_{k}", t, run_type="aggregate") for k, t in [("mean", 5), ("median", 4), ("cv", 1)]))
    )
    assert values(result) == {"a": [4]}
    assert warns(result, "only aggregates")


@pytest.mark.parametrize("flag", ["skipped", "error_occurred"])
def test_a_failed_benchmark_is_missing(flag):
    result = read_text(gbench(row("a", 0, **{flag: True})))
    assert values(result) == {"a": [None]}
    assert warns(result, "missing")


def test_bare_nan_and_inf_are_missing_and_names_keep_those_words():
    text = '{"benchmarks": [{"name": "is nan", "real_time": 1, "a": -nan, "b": inf}]}'
    assert values(read_text(text)) == {"is nan": [1], "is nan [a]": [None], "is nan [b]": [None]}


@pytest.mark.parametrize("layout", ["{}{}", "{} {}", "[{}, {}]"])
def test_a_document_on_the_last_line_of_another_is_not_lost(layout):
    text = layout.format(*(gbench(row("a", time)).strip() for time in (1, 2)))
    assert values(read_text(text)) == {"a": [1, 2]}


def test_appended_documents_are_further_runs():
    text = gbench(row("a", 1)) + '{"level": "info"}\n{"broken\n' + gbench(row("a", 2))
    assert values(read_text(text)) == {"a": [1, 2]}


def test_an_unknown_time_unit_is_refused():
    with pytest.raises(StreamscopeError, match="time unit"):
        read_text(gbench(row("a", 1, time_unit="ticks")))


def test_console_counters_are_decimal_except_bytes_per_second():
    found = values(read_text(samples.CONSOLE))
    assert found["BM_a<int, 2>/8"] == [2500]
    assert found["BM_a<int, 2>/8 [bytes]"] == [4096]
    assert found["BM_a<int, 2>/8 [bytes_per_second]"] == [2048]
    assert found["BM_b"] == [None]


def test_a_console_row_that_was_cut_is_warned_about():
    assert warns(read_text(samples.CONSOLE + "BM_c   12 ns   1"), "BM_c")


def test_google_benchmark_csv():
    assert values(read_text(samples.GBENCH_CSV)) == {
        "BM_a": [2500],
        "BM_a [cpu_time]": [2000],
        "BM_b": [None],
    }


def test_nvbench_names_states_and_the_gpu():
    result = read_text(samples.NVBENCH)
    assert values(result) == {"scan/N=1": [2e6], "scan/N=2": [None]}
    assert result.facts[0].devices[0].name == "Some GPU"


def test_a_hyperfine_run_that_failed_is_missing():
    assert values(read_text(samples.HYPERFINE)) == {"a": [1e9, None, 3e9]}


def test_hyperfine_2_has_measurements_or_only_a_summary():
    results = [
        {"command": "a", "measurements": [{"time_wall_clock": {"value": 2, "unit": "millisecond"}}]},
        {"command": "b", "summary": {"time_wall_clock": {"median": 3, "unit": "second"}}},
    ]
    result = read_text(json.dumps({"schema_version": 2, "results": results}))
    assert values(result) == {"a": [2e6], "b": [3e9]}
    assert warns(result, "only a summary")


def test_pytest_benchmark_rounds_are_one_sample():
    assert values(read_text(samples.PYTEST)) == {"t.py::a": [2000]}


def test_a_csv_that_a_spreadsheet_rearranged_is_still_google_benchmarks():
    text = "Time Unit;Real Time;Iterations;Name\n;(time);;\nus;1 234,5;9;BM_a\n"
    assert values(read_text(text)) == {"BM_a": [1234500]}


def test_appended_console_runs_with_only_aggregates_each_count():
    run = "BM_a_mean 9 ns 9 ns 3\nBM_a_median {0} ns {0} ns 3\nBM_a_stddev 1 ns 1 ns 3\n"
    assert values(read_text(run.format(5) + run.format(7)))["BM_a"] == [5, 7]
