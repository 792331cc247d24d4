import json
import socket
from pathlib import Path

import pytest
from distributed import LocalCluster

import streamscope
from streamscope.api import many_files, sides
from streamscope.errors import Notice
from streamscope.trace.facts import Process
from streamscope.trace.storage import write_runs
from tests.builders import TraceBuilder
from tests.cli.test_explain import invoke
from tests.cli.test_summary import summary

COMPUTE_NS = {0: 400, 1: 900, 2: 450}


def job(ranks, collectives=1, labelled=True):
    """All leave the collective at 1000. Rank 1 enters it last, but rank 0 has the longest span."""
    builder = TraceBuilder()
    for process, rank in enumerate(ranks):
        place = {"process": process, "device": process}
        builder.launch("gemm", 0, 0, COMPUTE_NS[rank], **place)
        for number in range(collectives):
            start = 2000 * number
            builder.launch("ncclKernel_AllReduce", 0, start + COMPUTE_NS[rank] - 50, start + 1000, 8, **place)
        if rank == 0 and collectives:
            builder.launch("checkpoint", 0, 1000, 1300, **place)
    return builder.build(processes=tuple(Process(pid=r, rank=r if labelled else None) for r in ranks))


@pytest.fixture
def folder(tmp_path):
    for rank in COMPUTE_NS:
        write_runs([job([rank])], tmp_path / f"run-{rank}.json")
    return tmp_path


def explain(*args):
    return json.loads(invoke("explain", *args, "--json").replace(f"{Path.cwd()}/", ""))


def as_json(*args):
    result = summary(*args, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("source", ["", "run-*.json", "one/job.json"])
def test_the_straggler_is_the_rank_that_waits_least(folder, source):
    (folder / "one").mkdir()
    write_runs([job([2, 0, 1])], folder / "one/job.json")
    result = as_json(folder / source)
    assert [(row["rank"], row["exposed_ns"]) for row in result["ranks"]] == [(0, 600), (1, 100), (2, 550)]
    assert result["spread"]["total_ns"] == {"min": 1000, "median": 1000, "max": 1300, "percent": 30}
    assert result["straggler"] == {
        "matched": True,
        "rank": 1,
        "basis": "communication_ns",
        "lag_ns": 475,
        "compared_with": 0,
        "more_of": [{"cause": "kernel", "range": None, "name": "gemm", "extra_ns": 500}],
    }
    assert [(row["transfer_ns"], row["waiting_ns"]) for row in result["ranks"]] == [
        (150, 500),
        (150, 0),
        (150, 450),
    ]
    assert result["warnings"] == []
    assert "Straggler: rank 1" in summary(folder / source).stdout


def test_without_collectives_the_longest_rank_straggles(tmp_path):
    for rank in COMPUTE_NS:
        write_runs([job([rank], collectives=0, labelled=False)], tmp_path / f"worker_rank{rank}.json")
    straggler = as_json(tmp_path)["straggler"]
    assert (straggler["rank"], straggler["basis"], straggler["lag_ns"]) == (1, "total_ns", 475)
    assert straggler["more_of"][0]["name"] == "gemm"


def test_even_ranks_have_no_straggler(tmp_path):
    for rank in range(2):
        builder = TraceBuilder()
        builder.launch("ncclKernel_AllReduce", 0, 0, 1000 + rank)
        write_runs([builder.build(labels={"rank": rank, "world_size": 4})], tmp_path / f"{rank}.json")
    result = as_json(tmp_path)
    assert result["straggler"] is None
    assert "no trace of rank 2 and 1 more" in result["warnings"][0]


def test_a_rank_with_fewer_collectives_is_not_blamed_for_that(tmp_path):
    for rank, collectives in ((0, 1), (1, 8), (2, 8)):
        write_runs([job([rank], collectives)], tmp_path / f"{rank}.json")
    result = as_json(tmp_path)
    assert result["straggler"]["rank"] == 1
    assert "uncertain" in result["warnings"][0]


@pytest.mark.parametrize("run", [job([0], labelled=False), job([0]), job([0, 1])])
def test_repeated_runs_are_not_ranks(tmp_path, run):
    for number in (1, 2):
        write_runs([run], tmp_path / f"run-00{number}.json")
    result = as_json(tmp_path)
    assert (result["ranks"], result["straggler"], len(result["files"])) == ([], None, 2)
    assert "ranks in" not in summary(tmp_path).stdout


def test_a_bad_file_is_reported_and_the_rest_go_on(folder):
    (folder / "run-0.json").write_bytes((folder / "run-0.json").read_bytes()[:300])
    result, text = as_json(folder), summary(folder)
    assert ([row["rank"] for row in result["ranks"]], result["complete"]) == ([1, 2], False)
    assert [failure["file"] for failure in result["failed"]] == [str(folder / "run-0.json")]
    assert "run-0.json" in text.stdout
    assert "cut short" in text.stderr
    assert "no trace of rank 0" in text.stderr


def test_only_bad_files_are_an_error(folder):
    result = summary(folder, "--within", "nothing")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_processes_give_what_one_process_does(folder, monkeypatch):
    (folder / "empty.json").touch()
    alone = as_json(folder)
    monkeypatch.setattr(many_files, "_PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(many_files, "_cores", lambda: 2)
    monkeypatch.setattr(many_files, "read_file", None)  # so only other processes can read
    assert as_json(folder) == alone


def test_a_dask_cluster_gives_what_one_process_does(folder, monkeypatch):
    (folder / "empty.json").touch()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        monkeypatch.chdir(folder)
        alone = as_json(".")
        explained = explain(".")
        monkeypatch.setattr(many_files, "read_file", None)
        remote = as_json(".", "--scheduler", cluster.scheduler_address)
        assert explain(".", "--scheduler", cluster.scheduler_address) == explained
    assert json.loads(json.dumps(remote).replace(f"{folder}/", "")) == alone


def test_an_unreachable_scheduler_is_one_line(folder, monkeypatch):
    monkeypatch.setattr(many_files, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = summary(folder, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "no Dask scheduler answers" in result.stderr


@pytest.mark.parametrize("address", ["", "bad://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused_before_any_client_exists(folder, monkeypatch, address):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("a client was made"))
    result = summary(folder, "--scheduler", address)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)


def uneven_ranks(folder, name, kind="kernel", scope="step"):
    for rank in range(2):
        builder = TraceBuilder()
        builder.range(scope, 0, 10)
        builder.launch(name, 0, 0, 1000 + 500 * rank, kind=kind)
        write_runs([builder.build(labels={"rank": rank})], folder / f"{rank}.json")
    return as_json(folder)


@pytest.mark.parametrize(
    ("job", "cause", "communication"),
    [
        ({"name": "ncclDevKernel_SendRecv"}, "pipeline", 1000),
        ({"name": "Graph", "kind": "graph"}, "without their nodes", None),
        ({"name": "gemm", "scope": "gloo:send"}, "on the host", None),
    ],
)
def test_no_straggler_is_named_where_waits_do_not_tell(tmp_path, job, cause, communication):
    result = uneven_ranks(tmp_path, **job)
    assert (result["straggler"], result["ranks"][0]["communication_ns"]) == (None, communication)
    assert any(cause in warning for warning in result["warnings"])
    assert "The straggler is unknown" in summary(tmp_path).stdout


def test_an_all_to_all_is_no_pipeline(tmp_path):
    assert uneven_ranks(tmp_path, "ncclDevKernel_SendRecv", scope="nccl:all_to_all")["straggler"]["rank"] == 0


@pytest.mark.parametrize("ranks", [[0, 1, 2], [0, 0, 1]], ids=["a job", "no job"])
@pytest.mark.parametrize("options", [[], ["--stage", "none=nothing"], ["--within", "absent"]])
def test_reading_files_as_ranks_alone_changes_no_output(tmp_path, monkeypatch, ranks, options):
    for number, rank in enumerate(ranks):
        trace = job([rank]).with_warning(Notice(f"a remark on file {number}"), complete=number > 0)
        write_runs([trace], tmp_path / f"{number}.json")
    whole = summary(tmp_path, *options)
    monkeypatch.setattr("streamscope.cli.summary._LIKELY_A_JOB", 2)
    brief = summary(tmp_path, *options)
    assert (brief.stdout, brief.stderr) == (whole.stdout, whole.stderr)
    assert ("no range" if "--within" in options else "a remark on file 2") in brief.stderr


def test_warnings_call_ranks_ranks(folder):
    write_runs([job([1]).with_warning(Notice("a remark"), complete=False)], folder / "run-1.json")
    for found in (streamscope.summarize(folder), streamscope.whatif(folder, scale={"gemm": 0.5})):
        assert "a remark (in 1 of 3 ranks)" in found.warnings
    assert "incomplete in 1 of 3 ranks" in str(streamscope.compare(folder, folder).to_json()["warnings"])


def test_explain_reads_repeated_runs_once(tmp_path, monkeypatch):
    read, read_file = [], sides.read_file
    for module in (many_files, sides):
        monkeypatch.setattr(module, "read_file", lambda path, *rest: read.append(path) or read_file(path))
    for name in "ab":
        write_runs([job([0], labelled=False)], tmp_path / f"{name}.json")
    assert explain(tmp_path)["runs"] == 2
    assert [path.name for path in read] == ["a.json", "b.json"]


def test_a_delay_planted_in_a_real_jobs_loader_is_named_with_its_rank():
    files = sorted((Path(__file__).parents[1] / "data" / "late_rank").glob("*.gz"))
    summarised, explained = as_json(*files), explain(*files)
    for straggler in (summarised["straggler"], explained["job"]["straggler"]):
        (most,) = straggler["more_of"]
        assert (straggler["rank"], most["cause"], most["range"]) == (1, "host", "loader")
        assert [straggler["lag_ns"], most["extra_ns"]] == pytest.approx([10 * 30e6] * 2, rel=0.02)
    loader, *others = explained["findings"]
    assert (loader["kind"], loader["range"]) == ("host", "loader")
    # The threads of Gloo and autograd rest during the loader, and run no host code of their own then.
    assert all(other["gain_ns"] < 0.1 * loader["gain_ns"] for other in others)
    assert not any("DataLoader" in other["advice"] for other in others)
    assert "keeps the GPU idle" not in invoke("explain", *files)
