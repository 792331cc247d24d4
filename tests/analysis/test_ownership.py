import random

import pytest

from streamscope.analysis.ownership import range_times
from streamscope.analysis.stages import stage_table
from tests.builders import TraceBuilder


def ticks(spans):
    return len({tick for start, end in spans for tick in range(start, end)})


@pytest.mark.parametrize("seed", range(30))
def test_stage_times_match_brute_force(seed):
    rng, builder = random.Random(seed), TraceBuilder()

    def somewhere():
        start = rng.randrange(60)
        return start, start + rng.randrange(25), (rng.randrange(2), rng.randrange(2))

    ranges = [(rng.choice("abc"), *somewhere()) for _ in range(8)]
    for name, start, end, thread in ranges:
        builder.range(name, start, end, *thread)
    owned = [[] for _ in ranges]
    for at, start, thread in (somewhere() for _ in range(25)):
        builder.launch("k", at, start, start + 9, 7, *thread)
        open_now = [i for i, (_, since, until, _) in enumerate(ranges) if since <= at < until]
        on_thread = [i for i in open_now if ranges[i][3] == thread]
        for i in on_thread or [i for i in open_now if ranges[i][3][1] == thread[1]]:
            owned[i].append((start, start + 9))
    ends = [max([row[2], *(end for _, end in work)]) for row, work in zip(ranges, owned, strict=True)]

    trace = builder.build()
    assert range_times(trace).end.tolist() == ends
    for name, row in stage_table(trace)[0].iterrows():
        own = [i for i in range(len(ranges)) if ranges[i][0] == name]
        assert row["time_ns"] == ticks((ranges[i][1], ends[i]) for i in own)
        assert row["host_ns"] == ticks(ranges[i][1:3] for i in own)
        assert row["gpu_ns"] == ticks(span for i in own for span in owned[i])


def test_a_librarys_range_is_no_stage_and_takes_no_work_from_the_process():
    builder = TraceBuilder()
    builder.range("fit", 0, 10, domain="my app")
    builder.range("thrust::sort", 1, 5, tid=2, domain="CCCL")
    builder.launch("sort", 2, 20, 50, tid=2)
    trace = builder.build()
    assert stage_table(trace)[0]["time_ns"].to_dict() == {"fit": 50}
    assert range_times(trace).end.tolist() == [50, 50]


def test_a_frameworks_automatic_ranges_are_stages_only_beside_the_programs_own():
    builder = TraceBuilder()
    automatic = ["Optimizer.step#SGD.step", "nccl:all_reduce", "DistributedDataParallel.forward"]
    for at, name in enumerate(automatic):
        builder.range(name, 10 * at + 1, 10 * at + 5)
    assert stage_table(builder.build())[0].empty
    builder.range("ProfilerStep", 0, 100)
    assert stage_table(builder.build())[0].index.tolist() == ["ProfilerStep", *automatic]


def test_a_stage_used_in_two_places_goes_under_what_holds_both():
    builder = TraceBuilder()
    for row in [
        ("step", 0, 99),
        ("fwd", 0, 40),
        ("gemm", 1, 9),
        ("bwd", 50, 90),
        ("gemm", 51, 89),
        ("bwd", 52, 53),
    ]:
        builder.range(*row)
    parents = stage_table(builder.build())[0]["parent"].to_dict()
    assert parents == {"step": None, "fwd": "step", "gemm": "step", "bwd": "step"}
