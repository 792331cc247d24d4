"""Races, and the verdicts that footprints make exact."""

import re
import subprocess
import sys

import pytest

from tests import random_programs
from tests.commands import PROGRAMS, run
from tests.gpu.test_check import check, site

pytestmark = pytest.mark.gpu
LINES = (PROGRAMS / "races.cu").read_text().splitlines()
CASES = re.findall(r'CASE\("(\w+)"\)', "".join(LINES))
RACING, HARMLESS, DOUBTFUL = (
    CASES[CASES.index(first) : CASES.index(end)]
    for first, end in [("kernels", "halves"), ("halves", "atomics"), ("atomics", "small_destination")]
)


def at(which, case):
    mark = f"// {'both' if case == 'within_a_graph' else which} of {case}"
    return f"races.cu:{next(number for number, line in enumerate(LINES, 1) if line.endswith(mark))}"


def races(result):
    return {(one["copy_site"], one["access_site"]) for one in result["hazards"] if one["kind"] == "race"}


def test_each_race_is_found_with_both_lines_and_nothing_else_is(build):
    result = check(build("races"), ",".join(CASES), "without", status=1)
    assert races(result) == {(at("first", case), at("second", case)) for case in RACING}
    (early,) = (one for one in result["hazards"] if one["kind"] != "race")
    assert (early["kind"], early["copy_site"]) == ("target_read_early", at("first", "small_destination"))
    (byte,) = (one for one in result["hazards"] if one["copy_site"] == at("first", "one_byte"))
    allocation = {"site": site("// the allocation", "races.cu"), "bytes": 400_012, "offset": 1001}
    assert (byte["bytes"], byte["allocation"], byte["memory"]) == (1, allocation, "device")


def test_a_sync_stays_only_where_it_prevents_a_race_or_may(build):
    result = check(build("races"), ",".join(CASES))
    assert (result["hazards"], result["complete"], result["footprints"]) == ([], True, True)
    syncs = {sync["site"]: sync for sync in result["syncs"]}
    expected = (
        dict.fromkeys(RACING, "keep")
        | dict.fromkeys(HARMLESS, "removable")
        | dict.fromkeys(DOUBTFUL, "unknown")
    )
    del expected["within_a_graph"]
    assert {case: syncs[at("sync", case)]["verdict"] for case in expected} == expected
    assert syncs[at("sync", "kernels")]["event_instead"]
    assert syncs[at("sync", "mapped")]["event_instead"] is None


def test_random_programs_agree_with_brute_force_and_compute_the_same_without_the_removable(tmp_path):
    programs, built = [random_programs.program(seed) for seed in range(200)], tmp_path / "random"
    (tmp_path / "random.cu").write_text(random_programs.source(programs))
    subprocess.run(["nvcc", "-O0", "-g", "-arch=native", "random.cu", "-o", built], cwd=tmp_path, check=True)
    result = check(built, status=1)
    found = {tuple(int(one.rpartition(":")[2]) for one in pair) for pair in races(result)}
    verdicts = {sync["line"]: sync["verdict"] for sync in result["syncs"]}
    for steps in programs:
        random_programs.assert_agrees(steps, found, verdicts)
    removable = [str(line) for line, verdict in verdicts.items() if verdict == "removable"]
    before, after = (subprocess.check_output([built, *lines]).split() for lines in ([], removable))
    assert (len(before), len(removable) > 200) == (200, True)
    sound = [i for i, steps in enumerate(programs) if not random_programs.races(steps)]
    assert [before[i] for i in sound] == [after[i] for i in sound]


@pytest.mark.parametrize("left_out", ["nothing", "wait_stream", "record_stream"])
def test_a_prefetching_loop_races_only_without_one_of_its_two_calls(left_out):
    pytest.importorskip("torch")
    upload, use = site("# the upload", "torch_prefetch.py"), site("# the use", "torch_prefetch.py")
    result = check(
        sys.executable, PROGRAMS / "torch_prefetch.py", left_out, status=int(left_out != "nothing")
    )
    assert (
        races(result)
        == {"nothing": set(), "wait_stream": {(upload, use)}, "record_stream": {(use, upload)}}[left_out]
    )


def test_doctor_tries_a_kernel_under_the_sanitizer_api():
    assert "sees what a kernel writes" in " ".join(run("doctor").stdout.split())


@pytest.mark.parametrize("case", ["graph_on_two_streams", "pinned_memset", "managed_holds_a_pointer"])
def test_a_correct_program_of_another_kind_has_no_race(build, case):
    result = check(build("races"), case)
    assert (result["hazards"], result["complete"]) == ([], True)


def test_the_heap_of_device_side_new_counts_as_memory(build):
    (sync,) = (one for one in check(build("races"), "heap")["syncs"] if one["site"] == at("sync", "heap"))
    assert sync["verdict"] != "removable"
