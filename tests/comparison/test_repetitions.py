"""Benchmark files whose samples all come from one process."""

import json

import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main


def written(folder, name, scale):
    times = [scale * (100 + number % 5) for number in range(100)]
    rows = [{"name": "fit", "real_time": time, "cpu_time": time, "time_unit": "us"} for time in times]
    (folder / name).write_text(json.dumps({"context": {}, "benchmarks": rows}))
    return folder / name


@pytest.mark.parametrize(("scale", "verdict"), [(1, "same"), (1.025, "unsure"), (1.1, "worse")])
def test_a_change_must_exceed_the_spread_of_the_repetitions(tmp_path, scale, verdict):
    result = streamscope.compare(written(tmp_path, "old.json", 1), written(tmp_path, "new.json", scale))
    assert result.to_json()["candidates"][0]["rows"]["fit"]["verdict"] == verdict


def suite(path, calm_time, other=(95, 105) * 5):
    times = {name: [calm_time + run / 100 for run in range(10)] for name in ("calm", "a", "b", "c")}
    rows = [
        {"name": name, "real_time": time, "time_unit": "us"}
        for name, repetitions in (times | {"other": other}).items()
        for time in repetitions
    ]
    path.write_text(json.dumps({"context": {}, "benchmarks": rows}))
    return path


@pytest.mark.parametrize(
    ("time", "other", "verdict"),
    [
        (108, (95, 105) * 5, "unsure"),
        (130, (95, 105) * 5, "worse"),
        (130, (100,) * 7 + (150,) * 3, "unsure"),
        (130, (100, 150) * 3, "unsure"),  # fewer repetitions, so it is tested apart from the rest
        (108, (100,) * 9 + (900,), "worse"),  # one slow repetition is no lasting disturbance
        (108, (0, 50) * 5, "worse"),  # a swing from zero is no ratio
    ],
)
def test_calm_repetitions_are_held_to_the_widest_swing_of_any_benchmark(tmp_path, time, other, verdict):
    result = streamscope.compare(
        suite(tmp_path / "old.json", 100, other), suite(tmp_path / "new.json", time, other)
    )
    assert result.to_json()["candidates"][0]["rows"]["calm"]["verdict"] == verdict
    said = "only repetitions" if verdict == "worse" else "swing too widely"
    assert [said in warning for warning in result.warnings if "pool 4 files" in warning] == [True]


def test_four_files_a_side_need_no_confirmation(tmp_path):
    for name, time in ("old", 100), ("new", 108):
        for run in range(4):
            suite(tmp_path / f"{name}{run}.json", time + run / 10)
    result = streamscope.compare(str(tmp_path / "old*"), str(tmp_path / "new*"))
    assert result.to_json()["candidates"][0]["rows"]["calm"]["verdict"] == "worse"
    assert not result.warnings


def test_the_gate_asks_for_files_where_repetitions_cannot_decide(tmp_path):
    files = [str(suite(tmp_path / name, time)) for name, time in (("old.json", 100), ("new.json", 108))]
    done = CliRunner().invoke(main, ["compare", *files, "--fail-if-worse", "5"])
    assert done.exit_code == 2
    assert "take 4 files or more" in done.output


def test_a_higher_threshold_does_not_fail_a_gate_on_a_swing(tmp_path):
    files = [str(suite(tmp_path / name, time)) for name, time in (("old.json", 100), ("new.json", 104))]
    done = CliRunner().invoke(main, ["compare", *files, "--fail-if-worse", "2", "--threshold", "5"])
    assert done.exit_code == 2
    assert "take 4 files or more" in done.output


def test_four_files_of_different_suites_are_one_process_for_each_benchmark(tmp_path):
    for name, time in ("old", 100), ("new", 108):
        for number in range(4):
            path = suite(tmp_path / f"{name}{number}.json", time)
            path.write_text(path.read_text().replace('"name": "', f'"name": "{number}'))
    result = streamscope.compare(str(tmp_path / "old*"), str(tmp_path / "new*"))
    assert result.to_json()["candidates"][0]["rows"]["0calm"]["verdict"] == "unsure"
    assert any("(by 11% in 0other)" in warning for warning in result.warnings)
