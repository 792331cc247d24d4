import json
import sys

import pytest

from streamscope.trace.storage import write_runs
from tests.analysis.explain.programs import with_timed_loop
from tests.cli.test_explain import invoke
from tests.commands import PROGRAMS, STREAMSCOPE, line_of, record, run

pytestmark = pytest.mark.gpu
RUNS = 3


def loop(folder, *arguments):
    # The default size is bound by Python, whose speed differs between processes by more than the fixes gain.
    command = (sys.executable, PROGRAMS / "torch_training.py", "large", *arguments)
    return with_timed_loop(record(folder, "--", *command))


def test_item_and_an_unpinned_to_are_one_finding_each_and_the_fixed_time_is_in_range(tmp_path):
    pytest.importorskip("torch")
    # In turns, since a machine's speed drifts. The last one, which is not fixed, stays in trace.json.
    turns = [(loop(tmp_path, "pinned", "no-item"), loop(tmp_path)) for _ in range(RUNS)]
    fixed, before = tmp_path / "fixed.json", tmp_path / "before.json"
    for path, runs in zip((fixed, before), zip(*turns, strict=True), strict=True):
        write_runs(runs, path)
    findings = json.loads(run("explain", tmp_path / "trace.json", "--json").stdout)["findings"]
    for text, kind, words in (
        ('.to("cuda"', "pageable_copy", "pin_memory"),
        ("loss.item()", "sync", ".item()"),
    ):
        site = f"torch_training.py:{line_of('torch_training.py', text)}"
        (finding,) = [
            one for one in findings if one["site"] == site and one["kind"] not in ("launches", "host")
        ]
        assert finding["kind"] == kind
        assert words in finding["advice"]

    fix = ("--remove", "cudaStreamSynchronize", "--no-wait", "cudaMemcpyAsync")
    predicted = json.loads(run("whatif", before, "--within", "loop", *fix, "--json").stdout)
    fixed_ns = json.loads(run("summary", fixed, "--json").stdout)["total_ns"]
    print(f"fixed: {fixed_ns}; {predicted}")
    assert predicted["low_ns"] <= fixed_ns <= predicted["high_ns"], predicted


def test_serial_names_cell_finding_within_ten_points_of_what_streams_gain(tmp_path):
    pytest.importorskip("cupy")
    tracking = ("--", *STREAMSCOPE, "workload", "tracking", "--variant")
    stage = ("--within", "cell_finding")
    for variant in ("serial", "streams"):
        run("record", "-o", tmp_path / f"{variant}.json", *tracking, variant)
    # Less work has the same dependencies, and is quicker to check.
    run("check", "-o", tmp_path / "check.json", *tracking, "serial", "--tracks", 4000, "--timeframes", 2)
    old, new = (
        json.loads(invoke("summary", tmp_path / f"{variant}.json", *stage, "--json"))["total_ns"]
        for variant in ("serial", "streams")
    )
    explained = invoke("explain", tmp_path / "serial.json", "--safety", tmp_path / "check.json", "--json")
    first = next(one for one in json.loads(explained)["findings"] if one["kind"] == "serial")
    print(f"cell_finding: {old} ns, {new} ns on streams; {first}")
    assert first["range"] == "cell_finding"
    assert first["gain_ns"] / old == pytest.approx(1 - new / old, abs=0.1)
