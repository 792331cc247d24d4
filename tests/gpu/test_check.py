import json
import subprocess
import sys

import pytest

from tests.commands import PROGRAMS, STREAMSCOPE, line_of, run

pytestmark = pytest.mark.gpu
REPEATS = 10
HARMLESS = (
    "thrust_sync free_in_loop device_sync saturated half_full host_overlap host_bound event_chain "
    "two_threads pageable_copy default_stream count_fill graph launch_sync"
)


def check(*command, status=0, options=()):
    return json.loads(run("check", "--json", *options, "--", *command, status=status).stdout)


def site(text, program="cases.cu"):
    return f"{program}:{line_of(program, text)}"


@pytest.mark.parametrize(
    ("case", "seed", "kind", "severity", "copy", "access"),
    [
        ("reuse_source", 0, "source_changed", "error", "memset(src, it + 2", "memset(src, it + 2"),
        ("reuse_source", 1, "source_changed", "warning", "memset(src, it + 2", None),
        ("free_source", 0, "source_freed", "warning", "(idx, map.data()", None),
        ("early_read", 0, "target_read_early", "error", "cudaMemcpyAsync(pinned, D", "volatile char seen"),
    ],
)
def test_planted_hazards_are_found_every_time_and_their_fixes_never(
    build, case, seed, kind, severity, copy, access
):
    def repeated(form):
        return "sh", "-ec", f"for _ in $(seq {REPEATS}); do {build('cases')} {case} {form} {seed} 0; done"

    (hazard,) = check(*repeated("before"), status=int(severity == "error"))["hazards"]
    assert (hazard["kind"], hazard["severity"], hazard["copy_site"]) == (kind, severity, site(copy))
    assert hazard["count"] >= 19 * REPEATS  # of 20 copies in each run
    assert access is None or hazard["access_site"] == site(access)
    assert check(*repeated("after"))["hazards"] == []


def test_thrusts_sync_protects_the_vector_in_one_case_and_nothing_in_the_other(build):
    syncs = {sync["site"]: sync for sync in check(build("cases"), "free_source", "after", 0, 0)["syncs"]}
    (protected,) = syncs[site("if (after) thrust::gather(thrust::cuda::par.on(S[0]), m, m + 1024")][
        "protects"
    ]
    assert (protected["copy_site"], protected["access"], protected["count"]) == (
        site("(idx, map.data()"),
        "freed",
        20,
    )
    syncs = {sync["site"]: sync for sync in check(build("cases"), "thrust_sync", "before", 0, 0)["syncs"]}
    gather = syncs[site("else thrust::gather(thrust::cuda::par.on(S[0]), m, m + rows")]
    assert (gather["verdict"], gather["protects"], gather["count"]) == ("removable", [], 480)


@pytest.mark.parametrize("form", ["before", "after"])
def test_the_other_cases_have_no_hazard(build, form):
    result = check("sh", "-ec", f"for case in {HARMLESS}; do {build('cases')} $case {form} 0 0; done")
    assert (result["hazards"], result["processes"], result["complete"]) == ([], 14, True)


@pytest.mark.parametrize(
    "workload",
    [
        "tracking --variant streams",
        "tracking --variant pooled",
        "nosync --variant nosync --rows 1024 --rows 65536",
        "transcode --variant nosync --frames 100",
    ],
)
def test_the_workloads_have_no_error(workload):
    pytest.importorskip("av" if workload.startswith("transcode") else "cupy")
    result = check(*STREAMSCOPE, "workload", *workload.split())
    assert [hazard for hazard in result["hazards"] if hazard["severity"] == "error"] == []
    assert result["complete"], result["warnings"]


def test_a_pinned_loader_is_clean_and_an_early_write_is_caught():
    pytest.importorskip("torch")
    program = [sys.executable, PROGRAMS / "torch_loader.py"]
    assert check(*program)["hazards"] == []
    (hazard,) = check(*program, "reuse", status=1)["hazards"]
    assert (hazard["kind"], hazard["copy_site"], hazard["access_site"]) == (
        "source_changed",
        site("# the copy", "torch_loader.py"),
        site("# too early", "torch_loader.py"),
    )


def judged(result, mark, program):
    return next(sync for sync in result["syncs"] if sync["site"] == site(mark, program))


@pytest.mark.parametrize(
    ("case", "mark", "verdict", "reason"),
    [
        ("own_stream", "(first));  // own_stream", "removable", ""),
        ("own_stream_by_device", "// own_stream_by_device", "removable", ""),
        ("ordered_by_event", "// ordered_by_event", "removable", ""),
        ("other_stream", "// other_stream", "unknown", "another stream"),
        ("blocking_copy", "// blocking_copy", "unknown", "another stream"),
        ("mapped", "// mapped", "unknown", "pinned memory"),
        ("managed", "// managed", "unknown", "managed memory"),
        ("registered", "// managed", "unknown", "registered host memory"),
        ("host_function", "// host_function", "unknown", "host function"),
        ("event_timer", "// event_timer", "unknown", "event timer"),
        ("host_clock", "// host_clock", "unknown", "reads a clock"),
        ("query", "// query", "unknown", "query"),
        ("context_stream", "// context_stream", "keep", "destination"),
        ("context_event", "// context_event", "keep", "destination"),
        ("context_named", "// context_named", "keep", "destination"),
    ],
)
def test_a_sync_is_removable_only_if_the_program_is_right_without_it(build, case, mark, verdict, reason):
    exact = (
        "keep" if case in ("other_stream", "blocking_copy", "mapped", "managed", "event_timer") else verdict
    )
    for options, expected in (["--no-footprints"], verdict), ([], exact):
        result = check(build("syncs"), case, options=options)
        sync = judged(result, mark, "syncs.cu")
        assert (sync["verdict"], result["hazards"], result["footprints"]) == (expected, [], not options), sync
        assert reason in sync["reason"] or not options, sync
    assert (subprocess.run([build("syncs"), case, "without"]).returncode == 0) == (verdict == "removable")


def test_a_managed_variable_clears_no_sync(build):
    sync = judged(check(build("managed_variable")), "// in question", "managed_variable.cu")
    assert (sync["verdict"] != "removable", "managed" in sync["reason"]) == (True, True), sync


def test_ordinary_host_memory_clears_no_sync(build):
    program = build("ordinary_memory")
    if subprocess.check_output([program]):
        pytest.skip("this GPU cannot use ordinary host memory")
    sync = judged(check(program), "// in question", "ordinary_memory.cu")
    assert (sync["verdict"], "host memory" in sync["reason"]) == ("unknown", True), sync


def test_pytorchs_sync_between_two_streams_is_not_removable():
    pytest.importorskip("torch")
    result = check(sys.executable, PROGRAMS / "torch_two_streams.py")
    between = judged(result, "# between the streams", "torch_two_streams.py")
    assert (between["verdict"], "another stream" in between["reason"]) == ("keep", True), between
    within = judged(result, "# within the stream", "torch_two_streams.py")
    assert within["verdict"] == "removable", within


def test_explain_joins_gains_with_safety(build, tmp_path):
    command = [build("cases"), "thrust_sync", "before", 0, 1]
    run("record", "--", *command, cwd=tmp_path)
    run("check", "-o", "check.json", "--", *command, cwd=tmp_path)
    done = run("explain", "trace.json", "--within", "measured", "--safety", "check.json", cwd=tmp_path)
    print(done.stdout)
    assert "not checked" not in done.stdout.lower()
    assert site("else thrust::gather(thrust::cuda::par.on(S[0]), m, m + rows") in done.stdout
