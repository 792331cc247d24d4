"""A made-up run of any length, for timing. It is generated, not recorded.

Each step has 100 events: 44 kernels and 2 copies with their calls, 3 stream syncs, and 5 ranges. Durations,
names, grids and streams are drawn at random, so that no column compresses better than a real one.
"""

import numpy as np

from streamscope.trace import tables
from streamscope.trace.facts import Device, Facts, Process
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, make_table, text_from_codes

SEED = 1
EVENTS_PER_STEP = 100
KERNEL_NAMES, STREAMS = 200, 4
LAUNCH, COPY, SYNC = range(3)
CALL_NAMES = ("cudaLaunchKernel", "cudaMemcpyAsync", "cudaStreamSynchronize")
STEP = np.array([COPY, *[LAUNCH] * 15, SYNC, *[LAUNCH] * 15, SYNC, *[LAUNCH] * 14, COPY, SYNC])
# The first and last call of each range within a step.
RANGES = {"step": (0, 48), "load": (0, 0), "forward": (1, 16), "backward": (17, 32), "update": (33, 48)}


def generate(events: int) -> Trace:
    random, steps = np.random.default_rng(SEED), events // EVENTS_PER_STEP
    api = np.tile(STEP, steps)
    lasts = np.where(
        api == SYNC, random.integers(40_000, 90_000, len(api)), random.integers(2_500, 6_000, len(api))
    )
    end = np.cumsum(lasts + random.integers(500, 4_000, len(api)))
    start, stream = end - lasts, random.integers(STREAMS, size=len(api))
    first, last = (
        np.add.outer(np.arange(steps) * len(STEP), at).ravel() for at in zip(*RANGES.values(), strict=True)
    )
    name = text_from_codes(api, CALL_NAMES)
    return Trace(
        facts=Facts(
            source="generated",
            devices=(Device(index=0, sm_count=132, threads_per_sm=2048),),
            processes=(Process(pid=1000),),
        ),
        work=_work(random, api, end, stream),
        calls=make_table(
            tables.CALLS, start=start, end=end, name=name, thread=0, stream=stream, device=0, status=0
        ),
        ranges=make_table(
            tables.RANGES,
            start=start[first] - 200,
            end=end[last] + 200,
            name=text_from_codes(np.tile(np.arange(len(RANGES)), steps), list(RANGES)),
            thread=0,
        ),
        streams=make_table(
            tables.STREAMS,
            process=0,
            device=0,
            context=1,
            number=13 + np.arange(STREAMS),
            kind="non_blocking",
        ),
        threads=make_table(tables.THREADS, process=0, tid=[1000]),
    )


def _work(random, api, call_end, call_stream):
    call = np.flatnonzero(api != SYNC)
    is_copy, stream = api[call] == COPY, call_stream[call]
    lasts = random.integers(2_000, 20_000, len(call))
    end = call_end[call] + random.integers(1_000, 3_000, len(call)) + lasts
    for number in range(STREAMS):  # each operation waits for the one before it in its stream
        rows = np.flatnonzero(stream == number)
        busy = np.cumsum(lasts[rows])
        end[rows] = busy + np.maximum.accumulate(end[rows] - busy)
    kernel = random.integers(KERNEL_NAMES, size=len(call))
    names = [
        f"void generated::kernel_{n}<float, 256>(float const *, float *, int)" for n in range(KERNEL_NAMES)
    ]
    geometry = {
        "grid_x": random.integers(1, 4096, len(call)),
        "block_x": 64 << kernel % 4,
        "registers": 16 + kernel % 100,
        "shared_bytes": 1024 * (kernel % 32),
        **dict.fromkeys(("grid_y", "grid_z", "block_y", "block_z"), 1),
    }
    return make_table(
        tables.WORK,
        start=end - lasts,
        end=end,
        kind=text_from_codes(is_copy, ("kernel", "copy")),
        name=text_from_codes(np.where(is_copy, KERNEL_NAMES, kernel), [*names, "Memcpy HtoD (pinned)"]),
        stream=stream,
        call=call,
        bytes=np.where(is_copy, random.integers(4, 1 << 20, len(call)), NONE),
        direction=text_from_codes(is_copy, ("", "HtoD")),
        host_memory=text_from_codes(is_copy, ("", "pinned")),
        **{column: np.where(is_copy, NONE, values) for column, values in geometry.items()},
    )
