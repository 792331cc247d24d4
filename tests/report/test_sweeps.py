import json

import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main
from streamscope.trace.model import Recording
from streamscope.trace.storage import write_runs
from tests.sweeps import sweep, traced, untraced

OLD, NEW = {1: 653, 2: 350}, {1: 653, 2: 668}


def invoke(*args, status=0):
    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


@pytest.fixture
def files(tmp_path):
    for name, totals in (("old", OLD), ("new", NEW)):
        write_runs(sweep(totals, {"enc": 40}, with_syncs=True).runs, tmp_path / name)
    return tmp_path / "old", tmp_path / "new"


def test_points_pair_by_their_sessions_and_are_no_repeats(files):
    rows = json.loads(invoke("compare", "--json", *files).stdout)["candidates"][0]["rows"]
    assert [rows["throughput, 2 sessions"][key] for key in ("old", "new", "n_old")] == [350, 668, 1]
    assert rows["throughput, 1 session"]["diff"] == 0


def test_pooled_sweeps_are_repeats_of_each_point():
    def pooled(totals):
        sweeps = [sweep({n: total + extra for n, total in totals.items()}) for extra in range(6)]
        return Recording(tuple(run for one in sweeps for run in one.runs))

    row = streamscope.compare(pooled(OLD), pooled(NEW)).candidates[0].rows["throughput, 2 sessions"]
    assert (row.n_old, row.verdict) == (6, "better")


def test_a_point_that_failed_is_missing():
    failed = Recording((untraced(1, 653), untraced(2, 0, failure="session 1 hung")))
    comparison = streamscope.compare(sweep(OLD), failed)
    assert comparison.candidates[0].rows["throughput, 2 sessions"].verdict == "missing"
    assert any("session 1 hung" in warning for warning in comparison.warnings)


def test_the_scaling_chart_has_a_curve_per_side(files):
    lines = streamscope.compare(*files).charts()["scaling"].data
    assert [(line.name, line.x, line.y) for line in lines] == [
        ("old", (1, 2), (653, 350)),
        ("new", (1, 2), (653, 668)),
    ]


def test_summary_and_report_give_the_verdict(files, tmp_path):
    assert "Contention" in invoke("summary", files[0]).stdout
    invoke("report", files[0], "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Contention: the total falls" in page
    assert "2 sessions, traced" in page


@pytest.mark.parametrize(
    "args", [["explain"], ["whatif", "--no-default-stream"], ["summary", "--within", "x"]]
)
def test_what_would_pool_the_points_is_refused(files, args):
    assert "is a sweep" in invoke(*args, files[0], status=2).stderr


def test_a_recording_of_several_sessions_gives_each_its_syncs():
    run = traced(2, 5)
    run.facts.labels.clear()
    processes = streamscope.summarize(Recording((run,))).processes
    assert processes[["syncs", "sync_ns"]].to_numpy().tolist() == [[3, 3e6], [2, 2e6]]
