import json

import pytest
from click.testing import CliRunner

from streamscope.cli import main
from streamscope.trace.storage import write_runs
from tests.builders import TraceBuilder


def summary(*args):
    return CliRunner().invoke(main, ["summary", *map(str, args)])


@pytest.fixture
def trace(tmp_path):
    builder = TraceBuilder()
    builder.range("[red]fit\x1b[2J", 0, 100)
    for number in range(20):
        builder.launch(
            f"void kernel<{'Long, ' * 40}Op{number}>(int)", number, 1000 * number, 1000 * number + 500
        )
    builder.call("cudaFree", 50, 90, site=builder.site(("wrap", "util.h", 3), ("fit", "fit.cu", 212)))
    write_runs([builder.build(gpu_shared=True, command=("app", "x" * 300))], tmp_path / "run.json")
    return tmp_path / "run.json"


def test_the_text_fits_the_terminal_and_names_stay_text(trace):
    result = summary(trace, "--hide", "wrap")
    assert max(map(len, result.stdout.splitlines())) <= 100
    for expected in (r"[red]fit\x1b[2J", "fit.cu:212 in fit", "and 8 more"):
        assert expected in result.stdout
    assert "another process" in result.stderr


def test_several_files_are_still_one_object(trace):
    result = json.loads(summary(trace, trace, "--json", "--stage", "first=Op0").stdout)
    assert [one["stages"]["first"]["gpu_ns"] for one in result["files"]] == [500, 500]
    assert result["warnings"][0].startswith(str(trace))


@pytest.mark.parametrize("option", [("--stage", "fit"), ("--stage", "a=("), ("--within", "nothing")])
def test_a_bad_option_is_one_line(trace, option):
    result = summary(trace, *option)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
