import subprocess
import sys

import pytest

import streamscope
from streamscope.analysis.selection import Selection
from streamscope.api.sides import resolve_sides
from streamscope.comparison.pooling import pool
from streamscope.trace.storage import write_runs
from tests.builders import TraceBuilder
from tests.comparison.sides import metric, side


def save(path, *times):
    runs = []
    for time in times:
        builder = TraceBuilder()
        builder.range("fit", 0, 10)
        builder.launch("fit_kernel", 1, 5, time)
        runs.append(builder.build())
    path.parent.mkdir(exist_ok=True)
    write_runs(runs, path)
    return path


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "old" / "1.json", 1000, 1001)
    save(tmp_path / "old" / "2.json", 1002, 1003)
    save(tmp_path / "new" / "1.json", 500, 501, 502, 503)
    save(tmp_path / "n=[4].json", 700)
    (tmp_path / "old" / ".hidden").write_text("not a run")
    (tmp_path / "empty").mkdir()


@pytest.mark.parametrize("source", ["old", "old/*.json", "before=old", "**/../old/[12].json"])
def test_directories_and_globs_pool_their_files_as_runs(source):
    total = streamscope.compare(source, streamscope.load("new/1.json")).candidates[0].total
    assert (total.n_old, total.old, total.new, total.verdict) == (4, 1001.5, 501.5, "better")


def test_labels_are_distinct_and_a_file_name_may_look_like_a_label_or_glob():
    sources = ["old/1.json", "new/1.json", "fast=new", "n=[4].json", "fast=new"]
    sides = resolve_sides(sources, Selection())
    assert [side.label for side in sides] == ["old/1.json", "new/1.json", "fast", "n=[4].json", "fast #2"]
    assert [len(side.recording.runs) for side in sides] == [2, 4, 4, 1, 4]


@pytest.mark.parametrize(
    ("source", "words"),
    [("empty", "holds no file"), ("no*.json", "no file matches"), ("x=", "names no file"), (3, "no source")],
)
def test_a_side_without_files_is_refused(source, words):
    with pytest.raises(streamscope.StreamscopeError, match=words):
        streamscope.compare("old", source)


def test_stages_can_be_made_from_kernel_names():
    assert "made" in streamscope.compare("old", "new", stages={"made": "fit_"}).candidates[0].table.index
    assert "made" in streamscope.summarize("new", stages={"made": "fit_"}).to_json()["stages"]


def test_timings_refuse_what_needs_a_timeline():
    timings = side("timings.txt", metric("a", 1))
    with pytest.raises(streamscope.StreamscopeError, match="no timeline"):
        streamscope.summarize(timings)
    with pytest.raises(streamscope.StreamscopeError, match="no timeline"):
        streamscope.compare(timings, timings, within="fit")


def test_pooled_timings_join_by_name_and_need_one_unit():
    pooled = pool([side("1", metric("a", 1)), side("2", metric("b", 5), metric("a", [2, 3]))], "all")
    assert {m.name: m.samples.tolist() for m in pooled.metrics} == {"a": [1, 2, 3], "b": [5]}
    with pytest.raises(streamscope.StreamscopeError, match="one kind"):
        pool([side("1", metric("a", 1)), side("2", metric("a", 1, unit="W"))], "all")


def test_importing_the_api_leaves_scipy_stats_unloaded():
    code = "import sys, streamscope.api; print('scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
