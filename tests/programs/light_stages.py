"""Stages on several streams, each beside CUDA events of the program's own. Prints their milliseconds."""

import json

import cupy

import streamscope

streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)]
array = cupy.ones(1 << 27, dtype="float32")
array *= 1
cupy.cuda.Device().synchronize()

measured = {}
for busy, stream in enumerate(streams):
    for waits in (False, True):
        name = f"stream {busy}, waits: {waits}"
        with stream, streamscope.stage(name, stream=streams):
            start = stream.record()
            for _ in range(200):
                array *= 1
            end = stream.record()
            if waits:
                stream.synchronize()
        stream.synchronize()
        measured[name] = cupy.cuda.get_elapsed_time(start, end)

with streamscope.stage("around a capture", stream=streams):
    streams[0].begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    with streams[0], streamscope.stage("captured", stream=streams):
        array *= 2
    with streamscope.stage("beside a capture", stream=streams[1:]):
        pass
    streams[0].end_capture().launch(streams[0])
streams[0].synchronize()
assert array[0] == 2
print(json.dumps(measured))
