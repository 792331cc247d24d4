"""Finds a file's format by its content and reads it."""

import re
from collections.abc import Callable
from pathlib import Path

from streamscope.errors import StreamscopeError
from streamscope.files import Content, open_input
from streamscope.formats import kineto, nsys, unread
from streamscope.formats.benchmarks import (
    gbench,
    gbench_text,
    hyperfine,
    nvbench,
    nvbench_markdown,
    pytest_benchmark,
)
from streamscope.formats.json_documents import having_keys
from streamscope.formats.limits import MAX_NAME_LENGTH
from streamscope.formats.logs import ffmpeg, o2, smi_monitor, smi_query
from streamscope.formats.nsys import stats as nsys_stats
from streamscope.formats.tables import value_table
from streamscope.formats.text import as_utf8, start_of
from streamscope.trace import storage
from streamscope.trace.arrays import labels
from streamscope.trace.measurements import Measurements
from streamscope.trace.model import Recording
from streamscope.trace.privacy import shareable_runs

_Reader = Callable[[Content], Recording | Measurements]
_TableReader = Callable[[Content, str | None], Measurements]  # also takes the title of the column to read
_Test = Callable[[str], bool]


def _is_console(start: str) -> bool:
    """A profiler's rows also hold two times and a count, as those of Google Benchmark do."""
    if not gbench_text.recognises_console(start):
        return False
    return "Iterations" in start or not (nsys_stats.recognises(start) or unread.is_table(start))


# A test of the decoded start of a file, and the reader of the whole. The first test to pass decides, so
# the formats that are easiest to mistake come last.
_FORMATS: tuple[tuple[_Test, _Reader], ...] = (
    (storage.recognises, lambda content: storage.read_runs(as_utf8(content))),
    (unread.is_lookalike, unread.refuse),
    (kineto.recognises, kineto.read),
    (having_keys("benchmarks", "states"), nvbench.read),
    (having_keys("benchmarks", "machine_info|fullname"), pytest_benchmark.read),
    (having_keys("benchmarks"), gbench.read),
    (having_keys("results", "command"), hyperfine.read),
    (gbench_text.recognises_csv, gbench_text.read_csv),
    (_is_console, gbench_text.read_console),
    (smi_monitor.recognises, smi_monitor.read),
    (smi_query.recognises, smi_query.read),
    (ffmpeg.recognises, ffmpeg.read),
    (o2.recognises, o2.read),
)
_TABLES: tuple[tuple[_Test, _TableReader], ...] = (
    (nvbench_markdown.recognises, nvbench_markdown.read),
    (nsys_stats.recognises, nsys_stats.read),
    (unread.is_table, lambda content, _: unread.refuse(content)),
    (value_table.recognises, value_table.read),
)


def read_file(path: Path, column: str | None = None) -> Recording | Measurements:
    with open_input(path) as opened:
        if nsys.recognises(opened.start):
            _check_no_column(opened.start, column)
            return _checked(nsys.read(opened), opened.start)
        reader = _reader_for(opened.start, column)  # first, so that a huge file of no use is refused at once
        return _checked(reader(opened.content()), opened.start)


def read(content: Content, column: str | None = None) -> Recording | Measurements:
    """The content may be a text file, or what a program printed, its other output included."""
    return _checked(_reader_for(content, column)(content), content)


def is_table(content: Content) -> bool:
    """Whether it is a plain table of names and values."""
    start = start_of(content)
    return next((read for test, read in (*_FORMATS, *_TABLES) if test(start)), None) is value_table.read


def _reader_for(content: Content, column: str | None) -> _Reader:
    start = start_of(content)
    if reader := next((read for test, read in _FORMATS if test(start)), None):
        _check_no_column(content, column)
        return reader
    if table_reader := next((read for test, read in _TABLES if test(start)), None):
        return lambda whole: table_reader(whole, column)
    content.check_whole()
    raise _unrecognised(content, start)


def _check_no_column(content: Content, column: str | None) -> None:
    if column:
        raise content.refusal("is no table with a column to choose", "leave out --column")


def _checked(result: Recording | Measurements, start: Content) -> Recording | Measurements:
    if isinstance(result, Measurements):
        return result  # its names are masked later, once it is known which others they must differ from
    tables = (table for run in result.runs for table in (run.work, run.calls, run.ranges))
    if any(len(text) > MAX_NAME_LENGTH for table in tables for text in labels(table, "name")):
        raise start.refusal(f"has a name of more than {MAX_NAME_LENGTH:,} characters", "shorten it")
    return Recording(shareable_runs(result.runs), result.label)


def _unrecognised(content: Content, start: str) -> StreamscopeError:
    if not start.strip():
        return content.refusal("is empty", "check that the program that wrote it finished")
    if start.startswith("PK\x03\x04"):
        return content.refusal("is a zip archive or a workbook", "unpack it, or save the sheet as CSV")
    if re.match(r"\0?([\t-~]\0){2}", start):
        return content.refusal("is UTF-16 without a byte order mark", "save it as UTF-8")
    if re.match(r"\s*\d[^\n,]*, \d", start):
        return content.refusal("has rows of numbers without a header", "keep the header line when logging")
    remedy = "give a trace, benchmark results, an nvidia-smi or ffmpeg log, or name,value rows"
    if re.match(r'\s*(\[\s*)?\{\s*("|$)', start):
        return content.refusal("is JSON that is cut short, or from no tool that streamscope knows", remedy)
    return content.refusal("is in no format that streamscope reads", remedy)
