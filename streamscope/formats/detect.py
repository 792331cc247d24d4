"""Finds a file's format by its content and reads it."""

from pathlib import Path

from streamscope.errors import StreamscopeError
from streamscope.files import Content, read_content
from streamscope.trace import storage
from streamscope.trace.measurements import Measurements
from streamscope.trace.model import Recording


def read_file(path: Path) -> Recording | Measurements:
    return read(read_content(path))


def read(content: Content) -> Recording | Measurements:
    if storage.is_trace_file(content):
        return storage.read_runs(content)
    raise StreamscopeError(f"{content.name}: is in no format that streamscope reads; see docs/formats.md")
