"""The trace file: strict JSON that stores columns. docs/formats.md is its specification."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import msgspec
import pandas as pd

from streamscope.errors import decode_notice
from streamscope.files import Content, atomic_write
from streamscope.trace.column_encoding import decode_column, encode_column
from streamscope.trace.facts import Facts
from streamscope.trace.integrity import check_integrity
from streamscope.trace.model import Recording, Trace
from streamscope.trace.tables import SCHEMAS, Schema, make_table

VERSION = 2
MAX_ROWS = 200_000_000  # per file
# Run lengths let a few bytes claim any number of rows, but measured times take some bytes each.
_MOST_ROWS_BEYOND_BYTES = 10_000_000
_SIGNATURE = re.compile(r'"format"\s*:\s*"streamscope"')
_SIGNATURE_WITHIN = 4096
_DELTA_COLUMNS = {"start", "time", "call"}
_TIMED_WINDOW_OF_VERSION_1 = re.compile(r"only a window was recorded \(.*--duration ")
# Any other table may be absent, since the file's writer may not have known it, and then reads as empty.
_TABLES_OF_EVERY_VERSION = {"work", "calls", "ranges", "counters", "frames", "streams", "threads"}


class _Table(msgspec.Struct):
    rows: int
    columns: dict[str, msgspec.Raw]


class _Run(msgspec.Struct):
    origin_ns: str  # as text, since JavaScript and jq round integers of this size
    facts: Facts
    tables: dict[str, _Table]


class _File(msgspec.Struct):
    version: int
    runs: msgspec.Raw = msgspec.Raw(b"[]")


def write_runs(runs: Sequence[Trace], path: Path) -> None:
    with atomic_write(path) as file:
        file.write(b'{"format":"streamscope","version":%d,"runs":[' % VERSION)
        for number, run in enumerate(runs):
            facts = msgspec.json.encode(run.facts, enc_hook=str)
            file.write(b",\n" if number else b"\n")
            file.write(b'{"origin_ns":"%d","facts":%b,"tables":{' % (run.origin_ns, facts))
            for position, (name, schema) in enumerate(SCHEMAS.items()):
                file.write(b'%b\n"%b":' % (b"," if position else b"", name.encode()))
                _write_table(file, getattr(run, name), schema)
            file.write(b"}}")
        file.write(b"]}\n")


def _write_table(file: IO[bytes], table: pd.DataFrame, schema: Schema) -> None:
    file.write(b'{"rows":%d,"columns":{' % len(table))
    for position, (name, column) in enumerate(schema.items()):
        values = table["end"] - table["start"] if name == "end" else table[name]
        file.write(b'%b\n"%b":' % (b"," if position else b"", _stored_name(name).encode()))
        file.write(encode_column(values, column, delta=name in _DELTA_COLUMNS))
    file.write(b"}}")


def _stored_name(column: str) -> str:
    return "duration" if column == "end" else column


def recognises(start: str) -> bool:
    return _SIGNATURE.search(start, 0, _SIGNATURE_WITHIN) is not None


def read_runs(content: Content) -> Recording:
    try:
        file = msgspec.json.decode(content.data, type=_File)
        if file.version > VERSION:
            cause = f"has format version {file.version}, and this streamscope reads up to {VERSION}"
            raise content.refusal(cause, "upgrade streamscope")
        runs = msgspec.json.decode(file.runs, type=list[_Run], dec_hook=decode_notice)
        if file.version < 1 or not runs:
            raise ValueError("it holds no run of a known version")
        most_rows = min(MAX_ROWS, len(content.data) + _MOST_ROWS_BEYOND_BYTES)
        if sum(abs(table.rows) for run in runs for table in run.tables.values()) > most_rows:
            raise ValueError(f"it claims more than {most_rows:,} rows")
        return Recording(tuple(_read_run(run, file.version) for run in runs), content.name)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        cause = f"the trace is damaged or cut short ({error})"
        raise content.refusal(cause, "copy or record it again") from None


def _read_run(run: _Run, version: int) -> Trace:
    if absent := _TABLES_OF_EVERY_VERSION - run.tables.keys():
        raise ValueError(f"the table {min(absent)} is missing")
    tables = {name: _read_table(run.tables[name], SCHEMAS[name]) for name in SCHEMAS.keys() & run.tables}
    facts = run.facts
    if version == 1 and any(map(_TIMED_WINDOW_OF_VERSION_1.match, facts.warnings)):
        facts = msgspec.structs.replace(facts, timed_window=True)
    trace = Trace(facts=facts, origin_ns=int(run.origin_ns), **tables)
    check_integrity(trace)
    return trace


def _read_table(table: _Table, schema: Schema) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, column in schema.items():
        if _stored_name(name) in table.columns:
            columns[name] = decode_column(table.columns[_stored_name(name)], column, table.rows)
        elif column.required:
            raise ValueError(f"the column {_stored_name(name)} is missing")
    if "end" in columns:
        columns["end"] += columns["start"]
    return make_table(schema, **columns)
