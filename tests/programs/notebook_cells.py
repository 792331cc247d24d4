"""Records blocks of a process that is already using the GPU, as a notebook does."""

import sys

import cupy

import streamscope

streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
arrays = [cupy.ones(1 << 27, dtype="float32") for _ in streams]
arrays[0] *= 2
cupy.cuda.Device().synchronize()

for name, launches in [("first", 3), ("second", 5), ("light", 5)]:
    with streamscope.record(f"{sys.argv[1]}/{name}.json", light=name == "light"):
        with streamscope.stage("scale", stream=streams):
            for _ in range(launches):
                for stream, array in zip(streams, arrays, strict=True):
                    with stream:
                        array *= 2
        with streams[0], streamscope.stage("current stream"):
            arrays[0] *= 2
    arrays[0] *= 2
    cupy.cuda.Device().synchronize()
