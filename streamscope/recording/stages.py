"""stage(): named parts of a Python program."""

import atexit
import ctypes
import functools
import inspect
import os
import struct
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

from streamscope.recording.library import COLLECTOR_VARIABLE, FULL_VARIABLE, load_collector

P = ParamSpec("P")
R = TypeVar("R")

_SEVERAL = (list, tuple, Iterable)  # the first two are far quicker to tell

_collector: ctypes.CDLL | None = None
_with_events = False
# Kept per thread and task, so that one stage object may be entered from several at once.
_open: ContextVar[tuple[tuple["stage", int], ...]] = ContextVar("open_stages", default=())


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
        range_id = _collector.streamscope_stage_begin(
            self._name.encode(errors="replace"),
            struct.pack(f"{len(handles)}P", *handles),
            len(handles) if _with_events else 0,
        )
        _open.set((*_open.get(), (self, range_id)))

    def __exit__(self, *error: object) -> None:
        if _collector is None:
            return
        entered = _open.get()
        for level in reversed(range(len(entered))):
            if entered[level][0] is self:
                _collector.streamscope_stage_end(entered[level][1])
                _open.set(entered[:level] + entered[level + 1 :])
                return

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


def _handles(streams: object) -> list[int]:
    if streams is None:
        return _current_streams()
    if not isinstance(streams, _SEVERAL):
        return [_handle(streams)]
    return list(dict.fromkeys(map(_handle, streams)))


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
