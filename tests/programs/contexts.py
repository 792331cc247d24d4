"""Three threads each make a context, launch 25 kernels in it and end it, twice over."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }"
cuda = ctypes.CDLL("libcuda.so.1")


def use_a_context(_):
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    results = [
        cuda.cuInit(0),
        cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0),
        cuda.cuModuleLoadData(ctypes.byref(module), PTX),
        cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"idle"),
        *(cuda.cuLaunchKernel(kernel, 2, 1, 1, 32, 1, 1, 0, None, None, None) for _ in range(25)),
        cuda.cuCtxSynchronize(),
        cuda.cuCtxDestroy_v2(context),
    ]
    assert not any(results), results


with ThreadPoolExecutor(3) as threads:
    list(threads.map(use_a_context, range(6)))
