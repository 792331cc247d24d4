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


def suite(path, calm_time):
    times = {"calm": [calm_time + run / 100 for run in range(10)]} | {name: [95, 105] * 5 for name in "abcd"}
    rows = [{"name": name, "real_time": t, "time_unit": "us"} for name, all_ in times.items() for t in all_]
    path.write_text(json.dumps({"context": {}, "benchmarks": rows}))
    return path


@pytest.mark.parametrize(("time", "verdict"), [(108, "unsure"), (130, "worse")])
def test_calm_repetitions_are_held_to_the_spread_of_the_other_benchmarks(tmp_path, time, verdict):
    result = streamscope.compare(suite(tmp_path / "old.json", 100), suite(tmp_path / "new.json", time))
    assert result.to_json()["candidates"][0]["rows"]["calm"]["verdict"] == verdict
    assert any("pool 4 files" in warning for warning in result.warnings) == (verdict == "worse")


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
