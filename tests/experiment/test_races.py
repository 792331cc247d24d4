"""The judge of races and syncs against brute force: on what a real GPU logged, and fed directly."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

from streamscope.experiment.check import judge
from streamscope.report.terminal.check import print_safety
from streamscope.trace.buffer_log import Access, BufferLog, Conflict, SyncCall
from streamscope.trace.sites import Frame
from tests import random_programs
from tests.commands import PROGRAMS
from tests.experiment.test_check_logs import recorded
from tests.gpu.test_races import DOUBTFUL, HARMLESS, RACING, at
from tests.stand_in import compile_cpp

COLLECTOR = Path(__file__).parents[2] / "streamscope/recording/collector"


def races(safety):
    return {(one.copy_site, one.access_site) for one in safety.hazards if one.kind == "race"}


def assert_agrees(programs, safety):
    found = {tuple(int(site.rpartition(":")[2]) for site in pair) for pair in races(safety)}
    verdicts = {sync.line: sync.verdict for sync in safety.syncs}
    for steps in programs:
        random_programs.assert_agrees(steps, found, verdicts)


def test_the_log_of_200_random_programs_agrees_with_brute_force():
    assert_agrees(map(random_programs.program, range(200)), recorded("check_random"))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    program = tmp_path_factory.mktemp("judge") / "judge"
    sources = [COLLECTOR / f"checker/{name}.cpp" for name in ("conflicts", "ordering", "shadow")]
    compile_cpp(f"-I{COLLECTOR}", PROGRAMS / "conflicts_driver.cpp", *sources, "-o", program)
    return lambda steps: subprocess.check_output([program], input=steps, text=True).splitlines()


def test_later_work_on_its_stream_does_not_clear_a_sync_that_unseen_work_may_need(driver):
    steps = """kernel 1 3 0  0 0 1  0 10 1
        stream_sync 2 3 0  0 0 1  0 0 1
        kernel 3 3 0  0 0 1  10 20 1
        unseen 4 4 0  0 0 1  30 40 1"""
    assert driver(steps) == ["3 4 0 2"]


def test_the_judge_agrees_with_brute_force_on_other_programs(driver):
    def site(line):
        return Frame("f", "random.cu", line, "app", line)

    for steps in map(random_programs.program, range(200, 350)):
        fields = [
            (s.kind, s.line, s.stream, s.event, *(n for r in s[-2:] for n in (r.start, r.stop, r.step)))
            for s in steps
        ]
        text = "".join(" ".join(map(str, one)) + "\n" for one in fields)
        conflicts = []
        for row in driver(text):
            first, second, certain, *covers = map(int, row.split())
            accesses = (Access(site(line), "kernel", "write", line) for line in (first, second))
            covering = frozenset(SyncCall(site(line), "sync") for line in covers)
            conflicts.append(Conflict(*accesses, "device", 4, 0, None, None, bool(certain), covering, 1))
        syncs = {SyncCall(site(step.line), "sync"): 1 for step in steps if step.kind in random_programs.SYNCS}
        assert_agrees([steps], judge([BufferLog((), syncs, conflicts=tuple(conflicts))]))


def test_a_race_names_both_lines_the_work_the_allocation_and_the_remedy():
    safety = recorded("check_races_without")
    assert races(safety) == {(at("first", case), at("second", case)) for case in RACING}
    console = Console(width=300, record=True)
    print_safety(console, safety)
    first, second = at("first", "one_byte"), at("second", "one_byte")
    assert re.search(
        f"error race: {first} and {second}, 1 time the memset at {second} writes what fill<char> at {first} "
        "writes, and nothing orders the two. 1 byte of device memory, at offset 1,001 of the 400,012 bytes "
        r"allocated at races.cu:\d+, on streams (\d+) and (\d+). "
        rf"Record an event on stream \1 after {first}, and have stream \2 wait",
        " ".join(console.export_text().split()),
    )


def test_a_race_can_be_suppressed_by_either_line():
    safety = recorded("check_races_without", f"race {at('first', 'pool')}\n* {at('second', 'rows')}")
    assert (len(races(safety)), safety.suppressed) == (len(RACING) - 2, 2)


def test_verdicts_follow_the_bytes_and_an_event_is_offered_only_between_streams():
    syncs = {sync.site: sync for sync in recorded("check_races").syncs}
    for cases, verdict in (
        (set(RACING) - {"within_a_graph"}, "keep"),
        (HARMLESS, "removable"),
        (DOUBTFUL, "unknown"),
    ):
        assert {syncs[at("sync", case)].verdict for case in cases} == {verdict}
    kernels, mapped = syncs[at("sync", "kernels")], syncs[at("sync", "mapped")]
    assert ([one.memory for one in kernels.protects], "an event would do" in kernels.reason) == (
        ["device"],
        True,
    )
    assert ([one.memory for one in mapped.protects], mapped.event_instead) == (["pinned"], None)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    program = tmp_path_factory.mktemp("scan") / "scan"
    compile_cpp(
        f"-I{COLLECTOR}",
        PROGRAMS / "machine_code_driver.cpp",
        COLLECTOR / "footprints/machine_code.cpp",
        "-o",
        program,
    )
    return lambda cubin, names: subprocess.check_output([program, *names], input=cubin).decode().split()


@pytest.mark.parametrize("architecture", [70, 75, 80, 86, 89, 90, 100, 120])
def test_each_unseen_way_to_memory_is_found_in_the_machine_code(scan, architecture):
    spec = importlib.util.spec_from_file_location("compiler", COLLECTOR / "footprints/write_device_code.py")
    spec.loader.exec_module(compiler := importlib.util.module_from_spec(spec))
    source = (PROGRAMS / "unseen_accesses.cuh").read_text()
    names = re.findall(r"__global__ void (\w+)", source if architecture >= 90 else source.partition("#if")[0])
    kinds = [name.partition("_")[0] for name in names]
    cubin = compiler.cubin(
        source, architecture
    )  # its constants count for all its kernels, and may hold a map
    assert scan(cubin, names) == [
        "constants" if kind in ("plain", "constant") else "anything" for kind in kinds
    ]
    ways = {"plain": "none", "constant": "none", "tensor": "tensor_maps"}
    without_constants = compiler.cubin(source.replace("__constant__ int", "__device__ int"), architecture)
    assert scan(without_constants, names) == [ways.get(kind, "anything") for kind in kinds]
    assert scan(cubin[: len(cubin) // 2], ["plain"]) == scan(cubin, ["absent"]) == ["anything"]
