"""Small made-up files in Kineto's layout."""

import json

from streamscope.files import Content
from streamscope.formats import detect
from streamscope.trace.integrity import check_integrity


def event(cat, name, ts, dur, pid=100, tid=100, ph="X", **args):
    return {"ph": ph, "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def kernel(ts, dur=5, correlation=1, name="k", cat="kernel", device=0, stream=7, **args):
    return event(
        cat, name, ts, dur, device, stream, device=device, stream=stream, correlation=correlation, **args
    )


def call(ts, correlation=1, name="cudaLaunchKernel", dur=2, cat="cuda_runtime", pid=100):
    return event(cat, name, ts, dur, pid, pid, correlation=correlation)


def text(*events, indent=None, **header):
    return json.dumps({**header, "traceEvents": events}, indent=indent).encode()


def read(data):
    (trace,) = detect.read(Content("trace.json", data)).runs
    check_integrity(trace)
    return trace


def trace_of(*events, **header):
    return read(text(*events, **header))
