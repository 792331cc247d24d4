"""Times a few kinds of CUDA call with and without the collector. tracer_cost.py runs it as a program.

Arguments: the collector, then the UUIDs of the GPUs that it may use, the best first. It prints, as JSON,
the nanoseconds that tracing adds to each kind. It imports nothing of streamscope, so that it starts at once.
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from statistics import median

_PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }"
_COMPUTE_MODE, _NON_BLOCKING, _NO_TIMING = 20, 1, 2
_ROUNDS, _CALLS = 3, 50
_BYTES, _HOLD_US = c_size_t(8), 3000
# A program runs code of its own between two calls, which drives the tracer's out of the nearer caches.
_CLUTTER = ctypes.create_string_buffer(2 << 20)


def _succeed(*results: int) -> None:
    if any(results):
        sys.exit(f"CUDA gave {results}")


def _shared_device(cuda: ctypes.CDLL, wanted: list[str]) -> int:
    """A context on a GPU that admits only one could lock another program out."""
    count, mode, uuid, usable = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16), {}
    _succeed(cuda.cuInit(0), cuda.cuDeviceGetCount(byref(count)))
    for device in range(count.value):
        _succeed(
            cuda.cuDeviceGetUuid(uuid, device), cuda.cuDeviceGetAttribute(byref(mode), _COMPUTE_MODE, device)
        )
        if mode.value == 0:
            usable[uuid.raw.hex()] = device
    return next(usable[one] for one in wanted if one in usable)


class _Trial:
    def __init__(self, cuda: ctypes.CDLL, device: int) -> None:
        self._cuda = cuda
        context, module, graph, self._there, self._here = (c_void_p() for _ in range(5))
        self._kernel, self._stream, self._graph, self._mark, self._start, self._end = (
            c_void_p() for _ in range(6)
        )
        _succeed(
            cuda.cuDevicePrimaryCtxRetain(byref(context), device),
            cuda.cuCtxSetCurrent(context),
            cuda.cuModuleLoadData(byref(module), _PTX),
            cuda.cuModuleGetFunction(byref(self._kernel), module, b"idle"),
            cuda.cuStreamCreate(byref(self._stream), _NON_BLOCKING),
            cuda.cuEventCreate(byref(self._mark), _NO_TIMING),
            *(cuda.cuEventCreate(byref(event), 0) for event in (self._start, self._end)),
            cuda.cuMemAlloc_v2(byref(self._there), _BYTES),
            cuda.cuMemAllocHost_v2(byref(self._here), _BYTES),
            cuda.cuStreamBeginCapture_v2(self._stream, 0),
            *(self._launch() for _ in range(_CALLS)),
            cuda.cuStreamEndCapture(self._stream, byref(graph)),
            cuda.cuGraphInstantiateWithFlags(byref(self._graph), graph, c_size_t(0)),
        )

    def times_ns(self) -> dict[str, float]:
        cuda, stream, flags = self._cuda, self._stream, byref(ctypes.c_uint())
        return {
            "launch_ns": self._on_host(self._launch),
            "copy_ns": self._on_host(
                lambda: cuda.cuMemcpyDtoHAsync_v2(self._here, self._there, _BYTES, stream)
            ),
            "order_ns": self._on_host(lambda: cuda.cuEventRecord(self._mark, stream)),
            "other_ns": self._on_host(lambda: cuda.cuCtxGetFlags(flags)),
            "graph_node_ns": self._on_host(lambda: cuda.cuGraphLaunch(self._graph, stream)) / _CALLS,
            "gpu_ns": self._queued_kernel(),
        }

    def _launch(self) -> int:
        return int(self._cuda.cuLaunchKernel(self._kernel, 1, 1, 1, 32, 1, 1, 0, self._stream, None, None))

    def _on_host(self, call: Callable[[], int]) -> float:
        times = []
        for _ in range(_CALLS):
            ctypes.memset(_CLUTTER, 1, len(_CLUTTER))
            start = time.perf_counter_ns()
            result = call()
            times.append(time.perf_counter_ns() - start)
            _succeed(result)
        _succeed(self._cuda.cuCtxSynchronize())
        return median(times)

    def _queued_kernel(self) -> float:
        """A sleeping host function holds the stream until all are queued."""
        cuda, milliseconds = self._cuda, ctypes.c_float()
        _succeed(
            cuda.cuLaunchHostFunc(self._stream, ctypes.CDLL(None).usleep, c_size_t(_HOLD_US)),
            cuda.cuEventRecord(self._start, self._stream),
            *(self._launch() for _ in range(_CALLS)),
            cuda.cuEventRecord(self._end, self._stream),
            cuda.cuCtxSynchronize(),
            cuda.cuEventElapsedTime(byref(milliseconds), self._start, self._end),
        )
        return milliseconds.value * 1e6 / _CALLS


def main() -> None:
    cuda, collector = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(sys.argv[1])
    trial, added = _Trial(cuda, _shared_device(cuda, sys.argv[2:])), []
    for _ in range(_ROUNDS):
        plain = trial.times_ns()
        _succeed(not collector.streamscope_start())
        added.append({kind: time_ns - plain[kind] for kind, time_ns in trial.times_ns().items()})
        collector.streamscope_stop()
    json.dump({kind: max(round(median(one[kind] for one in added)), 0) for kind in plain}, sys.stdout)


if __name__ == "__main__":
    main()
