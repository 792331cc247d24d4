"""Copies 4 kB from one context's memory to another's, on two GPUs if there are two."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

cuda, devices, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), c_size_t(4096)
first, second, source, target = (c_void_p() for _ in range(4))
results = [
    cuda.cuInit(0),
    cuda.cuDeviceGetCount(byref(devices)),
    cuda.cuCtxCreate_v2(byref(first), 0, 0),
    cuda.cuMemAlloc_v2(byref(source), size),
    cuda.cuCtxCreate_v2(byref(second), 0, devices.value - 1),
    cuda.cuMemAlloc_v2(byref(target), size),
    cuda.cuMemcpyPeerAsync(target, second, source, first, size, None),
    cuda.cuCtxSynchronize(),
]
assert not any(results), results
