import json
import sys
from statistics import median

import pytest

from tests.commands import PROGRAMS, line_of, run

pytestmark = pytest.mark.gpu
RUNS = 10
SEED, WARMUPS = "0", "20"


def site_of(case):
    lines = list(enumerate((PROGRAMS / "cases.cu").read_text().splitlines(), 1))
    start = next(number for number, line in lines if f'c == "{case}"' in line)
    waits = (number for number, line in lines[start:] if "par.on" in line or "cudaStreamSynchronize" in line)
    return f"cases.cu:{next(waits)}"


def after_a_fixed_run(program, case, log):
    """A host's speed drifts, so the fixed program, with none of our libraries, takes turns with the trial."""
    script = (
        'env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-0}" '
        f'"$0" {case} after {SEED} {WARMUPS} >> "$1" && exec "$0" {case} before {SEED} {WARMUPS}'
    )
    return "sh", "-c", script, program, log


@pytest.mark.parametrize(("case", "calls"), [("thrust_sync", 480), ("two_threads", 60), ("host_overlap", 50)])
def test_skipping_comes_within_a_tenth_of_the_fixed_program(build, tmp_path, case, calls):
    log = tmp_path / "fixed.txt"
    options = ("--skip", site_of(case), "--within", "measured", "--repeat", RUNS, "--json")
    trial = json.loads(run("try", *options, "--", *after_a_fixed_run(build("cases"), case, log)).stdout)
    fixed_ns = [float(line.split()[2]) * 1e6 for line in log.read_text().splitlines()]
    print(f"{case}: off by {trial['corrected_ns'] / median(fixed_ns) - 1:+.1%}; fixed {fixed_ns}; {trial}")
    assert trial["skipped_calls"] == calls
    assert not any("CUPTI" in warning for warning in trial["warnings"])
    assert trial["results"]["exit status"] == "identical"
    assert trial["corrected_ns"] == pytest.approx(median(fixed_ns), rel=0.1)


def test_a_line_of_python_is_skipped_inside_pytorch():
    pytest.importorskip("torch")
    options = ("--skip", f"torch_steps.py:{line_of('torch_steps.py', '.item()')}", "--repeat", 1, "--json")
    trial = json.loads(run("try", *options, "--", sys.executable, PROGRAMS / "torch_steps.py").stdout)
    assert (trial["skipped_calls"], trial["results"]["exit status"]) == (20, "identical")
    assert not any("CUPTI" in warning for warning in trial["warnings"])


def test_cupti_skips_the_syncs_of_a_program_that_takes_no_preloaded_library(build):
    options = ("--skip", site_of("host_overlap"), "--within", "measured", "--repeat", 1, "--json")
    command = ("env", "LD_PRELOAD=", build("cases"), "host_overlap", "before", SEED, WARMUPS)
    trial = json.loads(run("try", *options, "--", *command).stdout)
    assert trial["skipped_calls"] == 50
    assert trial["skipped_ns"] < 0.8 * trial["normal_ns"]
    assert any("CUPTI" in warning for warning in trial["warnings"])
