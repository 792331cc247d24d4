"""Reads spool files."""

import os
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamscope.errors import StreamscopeError
from streamscope.recording.spool.damage import with_sound_ids
from streamscope.recording.spool.records import LAYOUTS, Spool

MAGIC = b"SSPOOL01"
_ANY_MAGIC = re.compile(rb"SSPOOL[0-9]{2}")
_FILE_NAME = re.compile(
    r"([0-9]{1,9}-\w+\.spool)(?:\.(cuda|idle|opened|closed|errno-[0-9]{1,3}|part-[0-9]{1,18}))?"
)
_HEADER = struct.Struct("<II")
_TEXT_CHUNK = 0


def marks_by_spool(folder: Path) -> dict[Path, set[str]]:
    found: dict[Path, set[str]] = {}
    for path in folder.glob("*.spool*"):
        if name := _FILE_NAME.fullmatch(path.name):
            found.setdefault(folder / name[1], set()).update(filter(None, [name[2]]))
    return found


def marks_while_spooling(folder: Path) -> list[set[str]]:
    """Those of each process that has neither closed its spool nor failed to write it."""
    every = marks_by_spool(folder).values()
    return [marks for marks in every if not any(mark.startswith(("closed", "errno-")) for mark in marks)]


def part_times(marks: set[str]) -> tuple[int, ...]:
    return tuple(sorted(int(mark.removeprefix("part-")) for mark in marks if mark.startswith("part-")))


def part_path(spool: Path, time: int) -> Path:
    return spool.with_name(f"{spool.name}.part-{time}")


def read_spools(folder: Path) -> list[Spool]:
    """In the order in which their processes began to record."""
    spools = [_read_spool(path, marks) for path, marks in marks_by_spool(folder).items()]
    return sorted(spools, key=lambda spool: (spool.notes["time"][:1].tolist(), spool.pid))


def _read_spool(path: Path, marks: set[str]) -> Spool:
    errors = [os.strerror(int(mark.removeprefix("errno-"))) for mark in marks if mark.startswith("errno-")]
    times = part_times(marks)
    try:
        parts = [part_path(path, time).read_bytes() for time in times]  # first, as they refer to the rest
        data = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise StreamscopeError(f"{path}: cannot be read ({error.strerror})", "check its owner") from None
    if _ANY_MAGIC.match(data) and data[: len(MAGIC)] > MAGIC:
        raise StreamscopeError(f"{path}: was spooled by a newer streamscope", "upgrade streamscope")
    spool = parse_spool(int(path.name.split("-")[0]), data, *parts)
    return replace(
        spool, write_error=min(errors, default=None), parts=times, path=path, marks=frozenset(marks)
    )


def parse_spool(pid: int, data: bytes, *parts: bytes) -> Spool:
    """Keeps every whole record, wherever the data ends. A spool that was cut lacks the note END."""
    chunks: list[list[memoryview]] = [[] for _ in range(len(LAYOUTS) + 1)]
    record_sizes = [1, *(layout.itemsize for layout in LAYOUTS.values())]
    damaged = not MAGIC.startswith(data[: len(MAGIC)])
    for file in (memoryview(data)[len(MAGIC) :], *(memoryview(part) for part in parts)):
        position = 0
        while position + _HEADER.size <= len(file):
            kind, size = _HEADER.unpack_from(file, position)
            if kind >= len(chunks) or not size or size % record_sizes[kind]:
                damaged = True
                break
            position += _HEADER.size + size
            chunk = file[position - size : position]
            chunks[kind].append(chunk[: len(chunk) - len(chunk) % record_sizes[kind]])
    texts = b"".join(chunks.pop(_TEXT_CHUNK)).decode(errors="replace").split("\0")[:-1]
    records: dict[str, Any] = {}
    for (name, layout), own in zip(LAYOUTS.items(), chunks, strict=True):
        records[name] = np.frombuffer(b"".join(own), layout)
    return with_sound_ids(Spool(pid, ["", *texts], **records, damaged=damaged, write_error=None))
