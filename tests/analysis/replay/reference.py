"""Random single-threaded programs, and a plain simulator that steps through time one tick at a time."""

from dataclasses import dataclass, field

from tests.builders import GPU, TraceBuilder

TICK = 1000  # every call costs one, and so does every latency
KINDS = ("legacy", "blocking", "blocking", "non_blocking", "non_blocking")
SYNCS = ("cudaStreamSynchronize", "cudaEventSynchronize", "cudaDeviceSynchronize")
APIS = ("cudaLaunchKernel",) * 6 + ("cudaEventRecord", "cudaStreamWaitEvent", *SYNCS)


@dataclass(eq=False)
class Step:
    api: str
    stream: int
    think: int
    ticks: int
    blocks: int
    record: int  # the step that recorded the event, or -1
    needs: list = field(default_factory=list)


def random_program(random, length=40):
    steps = []
    for _ in range(length):
        records = [n for n, step in enumerate(steps) if step.api == "cudaEventRecord"]
        api = random.choice(APIS) if records or not steps else "cudaEventRecord"
        api = api if steps else "cudaLaunchKernel"
        record = random.choice(records) if api in ("cudaStreamWaitEvent", "cudaEventSynchronize") else -1
        sizes = random.randrange(50), random.randrange(100, 400), random.choice([10, 50, 100])
        steps.append(Step(api, random.randrange(len(KINDS)), *sizes, record))
    for number, step in enumerate(steps):
        step.needs = [n for n, other in enumerate(steps[:number]) if _orders(other, step) or n == step.record]
    return steps


def _orders(earlier, later):
    if earlier.api in SYNCS or later.api == "cudaEventSynchronize":
        return False
    barrier = {KINDS[earlier.stream], KINDS[later.stream]} == {"legacy", "blocking"}
    barrier &= later.api not in SYNCS or KINDS[later.stream] == "legacy"
    return later.api == "cudaDeviceSynchronize" or earlier.stream == later.stream or barrier


def run(steps, removed=()):  # noqa: C901 - meant to be read from top to bottom
    """The start and end, in ticks, of each call and of each step's part on the GPU."""
    calls, begun, done, left = [], {}, {}, {}
    now = resumed = 0
    while len(calls) < len(steps) or any(n not in done for n, s in enumerate(steps) if s.api not in SYNCS):
        now += 1
        while len(calls) < len(steps):
            step = steps[len(calls)]
            start = resumed + step.think
            if step.api in removed and now >= start:
                resumed = start
            elif now > start and (step.api not in SYNCS or all(done.get(n, now) < now for n in step.needs)):
                resumed = now
            else:
                break
            calls.append((start, resumed))
        for number, step in enumerate(steps[: len(calls)]):
            if step.api in SYNCS or number in begun or not all(n in done for n in step.needs):
                continue
            if step.api != "cudaLaunchKernel":
                begun[number] = done[number] = now
            elif now > max([calls[number][1], *(done[n] for n in step.needs)]):
                begun[number], left[number] = now, step.ticks
        load = max(1, sum(steps[n].blocks for n in left) / GPU["sm_count"])
        for number in list(left):
            if left[number] <= 0:
                done[number] = now
                del left[number]
            else:
                left[number] -= 1 / load
    return calls, begun, done


def as_trace(steps):
    calls, begun, done = run(steps)
    build = TraceBuilder()
    for number, kind in enumerate(KINDS):
        build.stream(number, kind=kind)
    for number, (step, (start, end)) in enumerate(zip(steps, calls, strict=True)):
        build.call(step.api, start * TICK, end * TICK, stream=step.stream, device=0, refers_to=step.record)
        if step.api == "cudaLaunchKernel":
            span = begun[number] * TICK, done[number] * TICK
            build.work("kernel", *span, step.stream, call=number, grid_x=step.blocks, block_x=570)
    return build.build()
