"""What one process spooled. collector/records.h defines the layout."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Records = npt.NDArray[Any]


def _layout(fields: str) -> np.dtype[Any]:
    return np.dtype([tuple(field.split(":")) for field in fields.split()])


# An id that is absent is all ones, so reading ids as signed makes it NONE.
LAYOUTS = {
    "threads": _layout("tid:u4 name:u4"),
    "devices": _layout(
        "memory_bytes:i8 uuid:V16 device:i4 name:u4 major:i4 minor:i4 sm_count:i4 threads_per_sm:i4 "
        "blocks_per_sm:i4 registers_per_sm:i4 shared_bytes_per_sm:i4 copy_engines:i4"
    ),
    "contexts": _layout("context:i4 device:i4 legacy_stream:i4"),
    "streams": _layout("context:i4 stream:i4 flag:u4"),
    "frames": _layout("offset:i8 site:i4 function:u4 file:u4 module:u4 line:i4 unused:u4"),
    "aliases": _layout("inner:u4 outer:u4"),
    "calls": _layout(
        "start:i8 end:i8 handle:i8 bytes:i8 correlation:u4 tid:u4 name:u4 site:i4 context:i4 stream:i4 "
        "status:i4 tracer_ns:i4"
    ),
    "work": _layout(
        "start:i8 end:i8 bytes:i8 name:u4 correlation:u4 device:i4 context:i4 stream:i4 grid_x:i4 grid_y:i4 "
        "grid_z:i4 shared_bytes:i4 block_x:i2 block_y:i2 block_z:i2 registers:i2 kind:u1 copy_kind:u1 "
        "source_kind:u1 target_kind:u1"
    ),
    "range_begins": _layout("time:i8 range:i8 name:u4 domain:u4 tid:u4 unused:u4"),
    "range_ends": _layout("time:i8 range:i8"),
    "stage_events": _layout("range:i8 clock:i8 recorded_at:i8 start:i8 end:i8"),
    "notes": _layout("time:i8 value:i8 kind:u4 text:u4"),
    "covers": _layout("outcome:u4 site:i4 api:u4"),
    "outcomes": _layout("bytes:i8 number:u4 copy_site:i4 access_site:i4 stream:i4 fate:u4 memory:u4"),
    "reliances": _layout("number:u4 site:i4 text:u4"),
    "samples": _layout("start:i8 end:i8 tid:u4 site:i4"),
    "conflicts": _layout(
        "count:i8 bytes:i8 offset:i8 allocation_bytes:i8 number:u4 allocation_site:i4 first_site:i4 "
        "second_site:i4 first_stream:i4 second_stream:i4 first_name:u4 second_name:u4 memory:u4 "
        "first_mode:u1 second_mode:u1 certain:u1 unused:u1"
    ),
    "dependencies": _layout("work:i4 needed:i4 name:u4 stream:i4 kind:u2 anywhere:u2"),
}

WORK_KINDS = ("kernel", "copy", "memset", "decompress", "host_function")


class Note(IntEnum):
    PROCESS = 0
    RANK = 1
    CUPTI = 2
    CUPTI_FAILURE = 3
    DROPPED = 4
    WARNING = 5
    END = 6
    WINDOW_OPENED = 7
    WINDOW_CLOSED = 8
    CUPTI_STOPPED = 9
    DEVICE_GRAPH = 10
    GREEN_CONTEXT = 11
    LAUNCH_STACKS = 12
    SITELESS = 13
    PARTS_FULL = 14
    ATTACHED = 15
    DETACHED = 16
    STAYS_ATTACHED = 17
    FOOTPRINTS = 64


@dataclass(frozen=True, eq=False)
class Spool:
    pid: int
    texts: list[str]
    threads: Records
    devices: Records
    contexts: Records
    streams: Records
    frames: Records
    aliases: Records
    calls: Records
    work: Records
    range_begins: Records
    range_ends: Records
    stage_events: Records
    notes: Records
    covers: Records
    outcomes: Records
    reliances: Records
    samples: Records
    conflicts: Records
    dependencies: Records
    damaged: bool
    write_error: str | None  # why the process stopped spooling
    parts: tuple[int, ...] = ()  # the time of each, in order, in a recording of bursts
    path: Path | None = None
    marks: frozenset[str] = frozenset()

    @property
    def was_cut_short(self) -> bool:
        """An idle process has had neither a context nor a range, so its death loses nothing."""
        return "idle" not in self.marks and not self.noted(Note.END)

    def noted(self, kind: Note) -> list[tuple[int, str]]:
        notes = self.notes[self.notes["kind"] == kind]
        return [(int(note["value"]), self.texts[note["text"]]) for note in notes]

    @property
    def name(self) -> str | None:
        return next((name for _, name in self.noted(Note.PROCESS)), None)
