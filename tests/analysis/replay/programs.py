"""Runs made-up programs by CUDA's rules, to give a trace of each before and after its fix.

Times are microseconds. Kernels are small, so they never compete; copies queue for their engine.
"""

from collections import defaultdict

from tests.builders import TraceBuilder

US = 1000
LEGACY = 0
CALL, LATENCY = 4, 2
PINNED_BYTES_PER_US, PAGEABLE_BYTES_PER_US = 25_600, 10_000


class Machine:
    def __init__(self, blocking=()):
        self.build, self.now, self.blocking = TraceBuilder(), 0, blocking
        self.tid, self.clocks = 1, defaultdict(int)
        self.done, self.engine = defaultdict(int), defaultdict(int)
        self.build.stream(LEGACY, kind="legacy")
        for stream in blocking:
            self.build.stream(stream, kind="blocking")

    def switch_to(self, tid, not_before=0):
        self.clocks[self.tid] = self.now
        self.tid, self.now = tid, max(self.clocks[tid], not_before)

    def call(self, name, until=0, cost=CALL, **more):
        start, end = self.now, max(self.now + cost, until + cost - 1)
        self.now = end + 1
        return self.build.call(name, start * US, end * US, self.tid, **more)

    def _ready(self, stream):
        barriers = self.blocking if stream == LEGACY else [LEGACY] * (stream in self.blocking)
        return max(self.now + CALL + LATENCY, *(self.done[other] + 1 for other in (stream, *barriers)))

    def _run(self, name, stream, start, length, call, **more):
        self.done[stream] = start + length
        self.build.work(name, start * US, (start + length) * US, stream, call=call, **more)

    def kernel(self, stream, length, name="k"):
        start = self._ready(stream)
        self._run(name, stream, start, length, self.call("cudaLaunchKernel"), grid_x=4, block_x=128)

    def memset(self, stream):
        start = self._ready(stream)
        self._run("memset", stream, start, 2, self.call("cudaMemset"), kind="memset", bytes=64)

    def copy(self, api, stream, direction, size, memory):
        start = max(self._ready(stream), self.engine[direction] + 1)
        length = 2 + size // (PINNED_BYTES_PER_US if memory == "pinned" else PAGEABLE_BYTES_PER_US)
        self.engine[direction] = start + length
        blocks = api == "cudaMemcpy" or memory == "pageable"
        call = self.call(api, until=(start + length) * blocks)
        facts = {"direction": direction, "bytes": size, "host_memory": memory}
        self._run("copy", stream, start, length, call, kind="copy", **facts)

    def sync(self, stream):
        self.call("cudaStreamSynchronize", self.done[stream], stream=stream)

    def poll(self, stream):
        while self.now < self.done[stream]:
            self.call("cudaStreamQuery", cost=9, status=600)
        self.call("cudaStreamQuery", cost=2, status=0)

    def event_sync(self, stream):
        record = self.call("cudaEventRecord", cost=1, stream=stream)
        self.call("cudaEventSynchronize", self.done[stream], refers_to=record)

    def drain(self, api="cudaDeviceSynchronize", cost=CALL):
        self.call(api, max(self.done.values()), cost)

    def measured(self, step, *arguments):
        start = self.now
        for turn in range(24):
            step(self, 1 + turn % 4, *arguments)
        self.switch_to(1, max(self.clocks.values(), default=0) + 30)
        self.drain()
        self.build.range("measured", start * US, self.now * US)
        return self.build.recording()
