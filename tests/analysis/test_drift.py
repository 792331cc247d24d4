"""Bursts taken together: their drift, and how `explain` and `compare` count them."""

import json

import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.burst_files import relative_path
from streamscope.trace.facts import Burst
from streamscope.trace.model import Recording, warnings_of_runs
from streamscope.trace.storage import write_runs
from tests.builders import TraceBuilder

MS = 1_000_000
LENGTH = 60 * MS


def made_up_burst(job, number, host_ms, ranks=1):
    """As many steps as fit: host code, then a kernel of 2 ms that is waited for. None gives no steps."""
    built = TraceBuilder()
    site = built.site(("train", "train.py", 5))
    for rank in range(ranks) if host_ms is not None else ():
        step = round((host_ms + 2) * MS)
        for start in range(0, LENGTH - step + 1, step):
            launch = start + step - 2 * MS
            built.range("step", start, start + step, process=rank)
            built.launch("update", launch - 2, launch, start + step, process=rank, device=rank)
            built.call("cudaStreamSynchronize", launch, start + step, process=rank, stream=7, site=site)
    if host_ms is None:
        built.launch("save", 0, 5, MS)
    built.counter("sm_clock", 0, 2000 - 100 * number)
    return built.build(wall_ns=LENGTH, burst=Burst(job=job, number=number, start_ns=number * 60 * 10**9))


def job(folder, *host_ms, ranks=1):
    folder.mkdir(parents=True)
    for number, ms in enumerate(host_ms, 1):
        burst = made_up_burst(str(folder), number, ms, ranks)
        write_runs([burst], folder / relative_path(burst.facts))
    return folder


def invoke(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_step_that_slows_down_is_put_down_to_its_cause(tmp_path, ranks):
    folder = job(tmp_path / "job", 1, 1, 1, None, 2, 4, 4, ranks=ranks)
    (folder / "burst-000003.json.gz").unlink()
    drift = json.loads(invoke("summary", folder, "--json").stdout)["drift"]
    assert [row["step_ns"] for row in drift["bursts"]] == [3 * MS, 3 * MS, None, 4 * MS, 6 * MS, 6 * MS]
    assert (drift["absent"], drift["change_percent"]) == (1, 100)
    assert drift["late"]["causes"]["host"] - drift["early"]["causes"]["host"] == 3 * MS
    assert drift["late"]["causes"]["kernel"] == drift["early"]["causes"]["kernel"] == 2 * MS
    assert sum(drift["late"]["causes"].values()) == pytest.approx(6 * MS)


def test_the_terminal_and_the_page_show_the_drift(tmp_path):
    folder = job(tmp_path / "job", 1, 1, None, 4)
    lines = [" ".join(line.split()) for line in invoke("summary", folder).stdout.splitlines()]
    assert any(line.startswith("medians of 4 bursts of one job") for line in lines)
    assert any(line.startswith("host code +3.00 ms") for line in lines)
    assert any(line.startswith("gpu0.sm_clock") and "→" in line for line in lines)
    assert invoke("report", folder, "-o", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "A step over the job" in page
    assert "first third to last" in page


def test_a_burst_that_shows_only_an_inner_loop_has_no_steps(tmp_path):
    bursts = list(streamscope.load(job(tmp_path / "job", 1, 1, 4)).runs)
    bursts[2].ranges["name"] = bursts[2].ranges["name"].cat.rename_categories(["layer"])
    drift = streamscope.summarize(Recording(tuple(bursts))).to_json()["drift"]
    assert (drift["change_percent"], drift["bursts"][2]["step_ns"]) == (0, None)


def test_a_warning_that_each_burst_has_with_its_own_count_is_shown_once():
    lost = [[Notice(f"{count:,} launches have no site")] for count in (5, 1200, 7, 8)]
    assert warnings_of_runs([*lost, []]) == ["5 launches have no site (with various numbers in 4 of 5 runs)"]
    assert len(warnings_of_runs([[Notice(f"rank {rank} is absent") for rank in range(4)]] * 2)) == 4


def test_runs_that_are_not_one_job_have_no_drift(tmp_path):
    job(tmp_path / "a", 1, 1), job(tmp_path / "b", 4, 4)
    assert streamscope.summarize(f"{tmp_path}/*/burst-*").to_json()["drift"] is None
    files = json.loads(invoke("summary", tmp_path / "a", tmp_path / "b", "--json").stdout)["files"]
    assert [one["drift"]["early"]["step_ns"] for one in files] == [3 * MS, 6 * MS]


def test_a_burst_that_caught_no_steps_does_not_spoil_the_others(tmp_path):
    folder = job(tmp_path / "job", None, 1, 1, 1)
    explained = streamscope.explain(folder).to_json()
    assert (explained["within"], explained["runs"]) == ("steady", 3)
    assert "bursts with no steps are left out: 1 of 4" in explained["warnings"]
    assert not any("gains are rough" in warning for warning in explained["warnings"])
    assert any(
        "only 6 steps" in warning for warning in streamscope.explain(job(tmp_path / "few", 8, 8)).warnings
    )
    summary = json.loads(invoke("summary", folder, "--within", "step", "--json").stdout)
    assert summary["runs"] == 3
    assert "bursts with no range 'step' are left out: 1 of 4" in summary["warnings"]


def test_a_step_that_the_bursts_edge_cuts_does_not_lower_the_gain():
    def share_gained(first_launch):
        built = TraceBuilder()
        for number in range(first_launch, 3 * 40):
            start = (number - first_launch) * 20_000
            built.launch(f"layer{number % 40}", start, start + 5_000, start + 7_000)
        burst = built.build(burst=Burst(job="job", number=1, start_ns=10**9))
        explained = streamscope.explain(Recording((burst,))).to_json()
        return explained["findings"][0]["gain_ns"] / explained["replayed_ns"]

    assert share_gained(3) == pytest.approx(share_gained(0), abs=0.03)


@pytest.mark.parametrize("within", [None, "step"])
def test_a_job_is_one_run_and_is_compared_by_its_steps(tmp_path, within):
    old, new = job(tmp_path / "old", 1, 1, 1, None, 1, 1, 1), job(tmp_path / "new", *[4] * 6)
    total = streamscope.compare(old, new, within=within).candidates[0].total
    assert (total.old, total.new, total.n_old, total.n_new, total.verdict) == (
        3 * MS,
        6 * MS,
        1,
        1,
        "untested",
    )


def test_enough_jobs_are_judged(tmp_path):
    for number in range(5):
        job(tmp_path / f"old{number}", *[1 + number / 100] * 2)
        job(tmp_path / f"new{number}", *[4 + number / 100] * 2)
    sides = [f"{tmp_path}/{side}*/burst-*" for side in ("old", "new")]
    total = streamscope.compare(*sides).candidates[0].total
    assert (total.n_old, total.verdict) == (5, "worse")
    assert invoke("compare", sides[0], sides[0], "--fail-if-worse", 5).exit_code == 0


def test_bursts_without_steps_are_not_compared_by_their_length(tmp_path):
    with pytest.raises(StreamscopeError, match="most of its bursts hold no steps"):
        streamscope.compare(job(tmp_path / "old", None, None), job(tmp_path / "new", 1, 1))


def test_of_very_many_bursts_some_are_read_from_all_over_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr("streamscope.api.bursts._MOST_FILES", 3)
    loaded = streamscope.load(job(tmp_path / "job", *[None] * 7))
    assert [run.facts.burst.number for run in loaded.runs] == [1, 4, 7]
    assert "only 3 of the 7 files were read" in loaded.warnings[0]


def cut_in_mid_step(mode):
    """The ranges that cross an edge of the file are not in it, and those before it are in another."""
    built = TraceBuilder()
    for start in range(0, 80 * MS, 10 * MS):
        ranges = {"step": (0, 10), "load": (1, 4), "fit": (5, 9)}
        for name, (opens, closes) in ranges.items():
            opens, closes = start + opens * MS, start + closes * MS
            if (closes if mode == "light" else opens) > 4 * MS and closes < 75 * MS:
                built.range(name, opens, closes)
    built.call("cudaMalloc", 30 * MS, 31 * MS, device=0, bytes=512)
    return Recording((built.build(mode=mode, burst=Burst(job="a", number=2, start_ns=10**9)),))


@pytest.mark.parametrize("mode", ["full", "light"])
def test_ranges_whose_step_was_cut_off_stay_nested_and_count_once_a_step(mode):
    burst = cut_in_mid_step(mode)
    assert streamscope.summarize(burst).stages["parent"].dropna().to_dict() == {"load": "step", "fit": "step"}
    rows = streamscope.compare(burst, burst).candidates[0].rows
    assert (rows["load"].old, rows["load"].old_calls) == (3 * MS, 1)
    assert not any(row.group == "memory" for row in rows.values())
