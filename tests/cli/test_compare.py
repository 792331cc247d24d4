import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamscope.cli import main
from tests.api.test_api import save


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "fast.json", *range(1000, 1005))
    save(tmp_path / "slow.json", *range(1200, 1205))
    save(tmp_path / "once.json", 1000)


def compare(line, **options):
    return CliRunner().invoke(main, ["compare", *line.split()], catch_exceptions=False, **options)


@pytest.mark.parametrize(
    ("sides", "status", "words"),
    [
        ("slow.json fast.json", 0, "gate passed"),
        ("fast.json fast.json slow.json", 1, "slow.json is worse in total (+20.0%)"),
        ("fast.json once.json", 2, "too few runs"),
    ],
)
def test_the_gate_sets_the_exit_status(sides, status, words):
    result = compare(f"{sides} --fail-if-worse 5% --json")
    assert (result.exit_code, words in result.stderr) == (status, True)
    assert json.loads(result.stdout)["gate"]["outcome"] == ("passed", "failed", "undecided")[status]


def test_the_threshold_decides_what_is_the_same():
    total = json.loads(compare("fast.json slow.json --threshold 25 --json").stdout)["candidates"][0]["total"]
    assert total["verdict"] == "same"


@pytest.mark.parametrize("output", ["--json", "--csv", "--markdown"])
def test_warnings_show_in_every_output(output):
    result = compare(f"fast.json once.json {output}")
    assert "are untested" in result.stdout
    assert "are untested" in result.stderr


def test_no_color_is_honoured():
    colour = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}
    assert "31m" in compare("fast.json slow.json", env=colour).stdout
    assert "31m" not in compare("fast.json slow.json", env=colour | {"NO_COLOR": "1"}).stdout


@pytest.mark.parametrize(
    "options",
    ["--csv --json", "--filter (", "--threshold nan", "--fail-if-worse -1", "--top -1", "gone.json"],
)
def test_bad_usage_exits_2_with_no_result(options):
    result = compare(f"fast.json slow.json {options}")
    assert (result.exit_code, result.stdout) == (2, "")


def test_the_report_never_replaces_an_input():
    before = Path("slow.json").read_bytes()
    assert compare("fast.json slow.json --html slow.json --force").exit_code == 2
    assert Path("slow.json").read_bytes() == before


def test_the_report_is_written_and_may_be_written_again():
    assert [compare("fast.json slow.json --html out.html").exit_code for _ in range(2)] == [0, 0]
    assert "slow.json" in Path("out.html").read_text()


def test_a_sum_of_ranges_is_not_judged_in_any_headline():
    for name, rows in {
        "old": "4,1,read\n4,1,fit\n4,1,write",
        "new": "4,1,read\n4,1,fit\n4,1,write\n3,1,sub",
    }.items():
        lines = (f"25.0,{row}\n" for row in rows.split())
        Path(f"{name}.csv").write_text("Time (%),Total Time (ns),Instances,Range\n" + "".join(lines))
    assert "total +25.00% (not judged)" in compare("old.csv new.csv --html report.html").stdout
    page = Path("report.html").read_text(encoding="utf-8")
    assert "has a total that cannot be judged" in page
    assert "+25.00%, not judged" in page
    row = next(
        line for line in compare("old.csv new.csv --markdown").stdout.splitlines() if "`total`" in line
    )
    assert row.endswith("| not judged |")


def test_markdown_names_a_regression_whose_row_is_folded_away():
    for name, rate in ("old", 5e11), ("new", 2.5e11):
        rows = [
            {
                "name": "copy",
                "real_time": 100 + run / 10,
                "time_unit": "us",
                "bytes_per_second": rate + run * 1e8,
            }
            for run in range(10)
        ]
        Path(f"{name}.json").write_text(json.dumps({"context": {}, "benchmarks": rows}))
    shown, folded = compare("old.json new.json --markdown").stdout.split("<details>")
    assert "is worse in copy" in shown
    assert "| 500 GB/s | 250 GB/s |" in folded
