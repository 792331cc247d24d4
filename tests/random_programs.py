"""Seeded programs on two to four streams, as CUDA source, and a brute-force judge of their order."""

import itertools
import random
from typing import NamedTuple

WORDS = 12_000  # the memory that they share spans several tiles of a footprint
SYNCS = {
    "stream_sync": "cudaStreamSynchronize",
    "event_sync": "cudaEventSynchronize",
    "device_sync": "cudaDeviceSynchronize",
}
LEGACY, BLOCKING = 0, (1, 2)  # streams 3 to 6 are non-blocking


class Step(NamedTuple):
    line: int
    kind: str
    stream: int = 0
    event: int = 0
    reads: range = range(0)
    writes: range = range(0)


def program(seed):
    """That of an even seed has no race. Line numbers are unique among all programs."""
    chance = random.Random(seed)
    streams, steps = chance.sample(range(7), chance.randint(2, 4)), []

    def add(kind, **fields):
        steps.append(Step(1000 * (seed + 1) + len(steps), kind, **fields))

    for _ in range(chance.randint(12, 24)):
        kind = chance.choices(
            ["kernel", "count", "copy", "memset", "record", "wait", *SYNCS], [8, 1, 2, 2, 3, 3, 4, 1, 1]
        )[0]
        fields = {"stream": chance.choice(streams), "event": chance.randrange(3), **_accesses(kind, chance)}
        add(kind, **fields)
        while seed % 2 == 0 and (found := races(steps)):
            other = next(step.stream for step in steps if step.line == min(found)[0])
            steps.pop()
            if chance.random() < 0.6:
                add("stream_sync", stream=other)
            else:
                add("record", stream=other, event=3)
                add("wait", stream=fields["stream"], event=3)
            add(kind, **fields)
    return steps


def _accesses(kind, chance):
    count = chance.choice([1, 37, 1000, 1500])

    def some():
        step = chance.choice([1, 1, 2, 3]) if kind in ("kernel", "count") else 1
        first = 1000 * chance.randrange(8) + chance.choice([0, 0, 1, 36, 37])
        return range(first, first + count * step, step)

    if kind in ("count", "memset"):
        return {"writes": some()}
    if kind not in ("kernel", "copy"):
        return {}
    while True:
        reads, writes = some(), some()
        if not set(reads) & set(writes):
            return {"reads": reads, "writes": writes}


def unordered(steps, without=()):
    """The pairs that conflict and that nothing orders, once the syncs on the lines `without` are gone."""
    ended, host, events, latest = {}, set(), {}, {}  # `ended`: what is over once a step is, itself included

    def of_streams(*streams):
        return set().union(*(ended[latest[stream]] for stream in streams if stream in latest))

    for step in steps:
        if step.line in without:
            continue
        if step.kind == "stream_sync":
            host |= of_streams(step.stream, *BLOCKING * (step.stream == LEGACY))
        elif step.kind == "event_sync":
            host |= events.get(step.event, set())
        elif step.kind == "device_sync":
            host |= of_streams(*latest)
        else:
            implicit = BLOCKING if step.stream == LEGACY else [LEGACY] * (step.stream in BLOCKING)
            awaited = events.get(step.event, set()) if step.kind == "wait" else set()
            ended[step.line] = {step.line} | host | of_streams(step.stream, *implicit) | awaited
            latest[step.stream] = step.line
            if step.kind == "record":
                events[step.event] = ended[step.line]
    return {
        (first, second)
        for first, second in itertools.combinations([step for step in steps if step.writes], 2)
        if first.line not in ended[second.line]
        and (set(first.writes) & {*second.reads, *second.writes} or set(first.reads) & set(second.writes))
    }


def races(steps, without=()):
    pairs = unordered(steps, without)
    return {(first.line, second.line) for first, second in pairs if not first.kind == second.kind == "count"}


def assert_agrees(steps, found, verdicts):
    """`found` has pairs of lines. A race that follows from another need not be among them."""
    lines = {step.line for step in steps}
    found = {pair for pair in found if lines & set(pair)}
    assert found <= races(steps)
    assert min(found, key=max, default=(0, 0))[1] == min(races(steps), key=max, default=(0, 0))[1]
    verdicts = {step.line: verdicts[step.line] for step in steps if step.kind in SYNCS}
    removable = {line for line, verdict in verdicts.items() if verdict == "removable"}
    # Work that races already may do so with more, until it is given its event.
    racing = {second for _, second in races(steps)}
    assert {second.line for _, second in unordered(steps, removable) - unordered(steps)} <= racing
    for line in verdicts.keys() - removable:
        assert unordered(steps, {*removable, line}) != unordered(steps), line
        if verdicts[line] == "unknown":  # only atomics against atomics are in doubt
            assert races(steps, {*removable, line}) == races(steps), line


_START = """// Usage: random [LINE...]. Prints each program's checksum without the syncs on those lines.
#include <cstdio>
#include <cstdlib>
#include <set>
#include <vector>
__device__ void dawdle(unsigned line) {
  for (long long start = clock64(); clock64() - start < line * 7919 % 5 * 20000;) continue;
}
__global__ void kernel(const unsigned* in, int in_step, unsigned* out, int out_step, int count, int line) {
  dawdle(line);
  for (int i = threadIdx.x; i < count; i += blockDim.x) out[i * out_step] = in[i * in_step] * 31 + line + i;
}
__global__ void count(unsigned* out, int step, int count, unsigned line) {
  dawdle(line);
  for (int i = threadIdx.x; i < count; i += blockDim.x) atomicAdd(out + i * step, line);
}
unsigned* x;
cudaStream_t s[7];
cudaEvent_t e[4];
std::set<int> without;
void run(void (*program)()) {
  std::vector<unsigned> words(WORDS);
  cudaMemset(x, 1, WORDS * 4);
  cudaDeviceSynchronize();
  for (cudaEvent_t& event : e) cudaEventCreate(&event);
  program();
  if (cudaDeviceSynchronize() || cudaMemcpy(words.data(), x, WORDS * 4, cudaMemcpyDeviceToHost)) exit(1);
  unsigned sum = 0;
  for (unsigned word : words) sum = sum * 33 + word;
  printf("%u\\n", sum);
}
"""
_MAIN = """int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) without.insert(atoi(argv[i]));
  for (int i = 1; i < 7; i++) cudaStreamCreateWithFlags(s + i, i > 2);
  cudaMalloc(&x, WORDS * 4);
"""


def _statement(step):
    stream, event, reads, writes = f"s[{step.stream}]", f"e[{step.event}]", step.reads, step.writes
    out = f"x + {writes.start}, {writes.step}, {len(writes)}, {step.line}"
    if step.kind in SYNCS:
        argument = {"stream_sync": stream, "event_sync": event}.get(step.kind, "")
        return f"if (!without.count({step.line})) {SYNCS[step.kind]}({argument});"
    return {
        "kernel": f"kernel<<<1, 128, 0, {stream}>>>(x + {reads.start}, {reads.step}, {out});",
        "count": f"count<<<1, 128, 0, {stream}>>>({out});",
        "copy": f"cudaMemcpyAsync(x + {writes.start}, x + {reads.start}, {4 * len(writes)}, "
        f"cudaMemcpyDefault, {stream});",
        "memset": f"cudaMemsetAsync(x + {writes.start}, {step.line % 251}, {4 * len(writes)}, {stream});",
        "record": f"cudaEventRecord({event}, {stream});",
        "wait": f"cudaStreamWaitEvent({stream}, {event});",
    }[step.kind]


def source(programs):
    """Build it with -O0, which keeps each call on its line."""
    lines = [f"constexpr int WORDS = {WORDS + 1000};", _START, _MAIN]
    lines += [f"  void program_{i}(); run(program_{i});" for i in range(len(programs))]
    for i, steps in enumerate(programs):
        lines += ["}", f"void program_{i}() {{", f"#line {steps[0].line}", *map(_statement, steps)]
    return "\n".join([*lines, "}\n"])
