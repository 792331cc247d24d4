"""What the commands refuse before they run anything, and what a failure leaves behind."""

import pytest
from click.testing import CliRunner

from streamscope.cli import main
from streamscope.cli.workload import transcode


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(line):
    done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert done.exit_code == 2
    return done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "check -o mine --force -- python mine",
        "sweep --sessions 1 -o mine --force -- python mine",
        "ab --metrics mine --html mine --force true true",
    ],
)
def test_an_output_does_not_replace_what_the_command_uses(line, tmp_path):
    (tmp_path / "mine").write_text("mine")
    assert "is one of the files to read" in refusal(line)
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "compare a b --threshold 1,5",
        "sweep --sessions 1 --duration 2s -- true",
        "workload transcode --duration nan",
    ],
)
def test_a_bad_number_gets_an_example(line):
    assert "such as 2.5" in refusal(line)


@pytest.mark.parametrize("seconds", ["1e-6", "1e12", "inf"])
def test_a_transcode_may_be_of_any_length(seconds):
    context = transcode.make_context("transcode", ["--duration", seconds], **main.context_settings)
    assert context.params["duration"] == float(seconds)


def test_an_ab_that_saved_no_run_leaves_no_folder(tmp_path):
    assert "warm-up" in refusal("ab --metrics - false false")
    assert list(tmp_path.iterdir()) == []
