import json
from pathlib import Path
from statistics import median

import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main

DATA = Path(__file__).parents[1] / "data"
TRACE = DATA / "nsight" / "device_sync.sqlite.gz"


def whatif(*arguments):
    return CliRunner().invoke(main, ["whatif", *map(str, arguments)])


@pytest.mark.parametrize(("folder", "typical", "worst"), [("nsight", 0.03, 0.12), ("recorded", 0.05, 1)])
def test_predictions_match_the_really_fixed_programs(folder, typical, worst):
    errors = []
    for case in json.loads((DATA / folder / "manifest.json").read_text()):
        found = json.loads(
            whatif(DATA / folder / case["file"], "--within=measured", "--json", *case["fix"]).stdout
        )
        assert found["replayed_ns"] == pytest.approx(found["measured_ns"], rel=0.02)
        errors.append(abs(found["predicted_ns"] / case["after_ns"] - 1))
    assert median(errors) < typical
    assert max(errors) < worst


def test_missing_event_records_are_told_and_widen_the_range():
    found = streamscope.whatif(
        DATA / "nsight" / "no_events.sqlite.gz", within="measured", remove="cudaStreamSynchronize"
    )
    assert found.low_ns < 0.5 * found.predicted_ns
    assert any("does not say" in warning for warning in found.warnings)


def test_the_predicted_trace_is_marked_and_lasts_as_predicted(tmp_path):
    output = tmp_path / "predicted.json"
    result = whatif(TRACE, "--within=measured", "--remove=cudaDeviceSynchronize", "-o", output, "--json")
    summary = streamscope.summarize(output).to_json()
    assert summary["stages"]["measured"]["time_ns"] == json.loads(result.stdout)["predicted_ns"]
    assert summary["labels"]["predicted"]
    assert "is one of the files to read" in whatif(output, "-o", output, "--force").stderr


def test_the_text_says_that_safety_is_not_predicted():
    assert "time, not safety" in whatif(TRACE, "--remove=cudaDeviceSynchronize").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--remove=cudaDeviceSync"], "choose from cudaDeviceSynchronize"),
        (["--no-wait=cudaLaunchKernel"], "no call that waits"),
        (["--scale=fit_all"], "KERNEL=FACTOR"),
        (["--scale=fit_all=-1"], "KERNEL=FACTOR"),
        (["--scale=absent=2"], "matches no kernel"),
        (["--remove=cudaDeviceSynchronize", "--at=a.cu:1"], "no call stacks"),
        (["--within=absent"], "no range is named"),
    ],
)
def test_a_flag_that_matches_nothing_is_refused(flags, message):
    result = whatif(TRACE, *flags)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_last_factor_of_a_kernel_counts_with_a_warning():
    twice = whatif(TRACE, "--json", "--scale=fit_all=2", "--scale=fit_all=3")
    assert twice.stdout == whatif(TRACE, "--json", "--scale=fit_all=3").stdout
    assert "replaces the earlier factor" in twice.stderr
