"""stage(): named parts of a Python program.

Entering and leaving run with cold caches, while the GPU may be idle: each builtin that they use costs
microseconds. `benchmarks/stage_cost.py` shows what a change here does.
"""

import atexit
import ctypes
import functools
import inspect
import os
import struct
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

from streamscope.recording.library import COLLECTOR_VARIABLE, FULL_VARIABLE, load_collector

P = ParamSpec("P")
R = TypeVar("R")
_Entered = tuple["stage", int, "_Entered | None"]  # with its range, and the stage entered before it

_collector: ctypes.CDLL | None = None
_with_events = False
# Kept per thread and task, so that one stage object may be entered from several at once.
_open: ContextVar[_Entered | None] = ContextVar("open_stage", default=None)


def follow_environment() -> None:
    """Turns stages on or off, as the recording's variables are present or not."""
    global _collector, _with_events
    path = os.environ.get(COLLECTOR_VARIABLE)
    _collector = load_collector(path) if path else None
    # A full recording sees the stage's GPU work itself, and events would only disturb it.
    _with_events = not os.environ.get(FULL_VARIABLE)


class stage:  # noqa: N801
    """Marks a stage, as a `with` block or a decorator. It never waits for the GPU.

    `stream` is a CuPy or PyTorch stream, or several: those that the stage's work goes to. The default
    is the current stream. Outside a recording a stage does nothing.
    """

    __slots__ = ("_name", "_stream")

    def __init__(self, name: str, stream: object = None) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError('a stage needs a name, as in stage("fit")')
        self._name = name
        self._stream = stream

    def __enter__(self) -> None:
        if _collector is None:
            return
        handles = _handles(self._stream) if _with_events or self._stream is not None else []
        count = len(handles)
        range_id = _collector.streamscope_stage_begin(
            self._name.encode("utf-8", "replace"), _packer(count)(*handles), count if _with_events else 0
        )
        _open.set((self, range_id, _open.get()))

    def __exit__(self, *error: object) -> None:
        if _collector is None:
            return
        entered, still_open = _open.get(), []
        while entered is not None and entered[0] is not self:  # generators leave theirs out of order
            still_open.append(entered)
            entered = entered[2]
        if entered is None:
            return
        _, range_id, outer = entered
        _collector.streamscope_stage_end(range_id)
        while still_open:
            outer = (*still_open.pop()[:2], outer)
        _open.set(outer)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator returns before its work is done: use `with stage(...)` inside it")

        @functools.wraps(function)
        def staged(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def awaited(*args: P.args, **kwargs: P.kwargs) -> Any:
            with self:
                return await cast(Any, function(*args, **kwargs))

        return cast(Callable[P, R], awaited) if inspect.iscoroutinefunction(function) else staged


@functools.cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}P").pack


def _handles(streams: Any) -> list[int]:
    if streams is None:
        return _current_streams()
    several = streams if type(streams) is list or hasattr(streams, "__iter__") else (streams,)
    return [ptr if type(ptr := getattr(one, "ptr", None)) is int else _handle(one) for one in several]


def _handle(stream: object) -> int:
    handle = getattr(stream, "ptr", None)
    if isinstance(handle, int) or isinstance(handle := getattr(stream, "cuda_stream", None), int):
        return handle
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream must be a CuPy or PyTorch stream, or several, not {type(stream).__name__}")


def _current_streams() -> list[int]:
    """Asks only the libraries that the program uses, and never makes one start CUDA."""
    streams = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.append(torch.cuda.current_stream())
    if (cupy := sys.modules.get("cupy")) and _has_context(cupy):
        streams.append(cupy.cuda.get_current_stream())
    # The default stream would order the other library's stream behind it.
    return [handle for handle in _handles(streams) if handle] or [0]


def _has_context(cupy: Any) -> bool:
    try:
        return bool(cupy.cuda.driver.ctxGetCurrent())
    except RuntimeError:  # the driver is absent or not initialised
        return False


@atexit.register
def _finish_stages() -> None:
    if _collector is not None:
        _collector.streamscope_finish_stages()


follow_environment()
