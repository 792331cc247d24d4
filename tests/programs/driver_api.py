"""Launches one kernel 25 times through the driver API alone, then ends as its argument says.

With `threads`, three threads each do so twice, in a new context every time.
"""

import ctypes
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }"
cuda = ctypes.CDLL("libcuda.so.1")


def use_a_context(ending):
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    results = [
        cuda.cuInit(0),
        cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0),
        cuda.cuModuleLoadData(ctypes.byref(module), PTX),
        cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"idle"),
        *(cuda.cuLaunchKernel(kernel, 2, 1, 1, 32, 1, 1, 0, None, None, None) for _ in range(25)),
        cuda.cuCtxSynchronize(),
    ]
    assert not any(results), results

    if ending == ["kill"]:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    if ending == ["fork"]:
        for _ in range(20):
            if (child := os.fork()) == 0:
                sys.exit()
            os.waitpid(child, 0)
    assert cuda.cuCtxDestroy_v2(context) == 0


if sys.argv[1:] == ["threads"]:
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(use_a_context, [None] * 6))
else:
    use_a_context(sys.argv[1:])
