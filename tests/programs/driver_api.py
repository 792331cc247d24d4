"""Launches one kernel 25 times through the driver API alone, then ends as its argument says."""

import ctypes
import os
import signal
import sys
import time

PTX = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }"
cuda = ctypes.CDLL("libcuda.so.1")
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

if sys.argv[1:] == ["kill"]:
    time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[1:] == ["fork"]:
    for _ in range(20):
        if (child := os.fork()) == 0:
            sys.exit()
        os.waitpid(child, 0)
cuda.cuCtxDestroy_v2(context)
