"""Leaves out the records of a spool that cannot be right. Damage that looks plausible goes unseen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streamscope.recording.spool.records import LAYOUTS, WORK_KINDS, Records, Spool

_TEXT_FIELDS = ("name", "domain", "function", "file", "module", "text", "api", "first_name", "second_name")
_MOST_DEVICES = 1024
_MOST_SITES = 1 << 22  # they are numbered without gaps, and index a table
_MOST_INT32 = 2**31 - 1
_RANGES = {
    "contexts": {"device": (0, _MOST_DEVICES)},
    "frames": {"site": (0, _MOST_SITES)},
    "calls": {"tracer_ns": (0, _MOST_INT32)},
    "work": {"device": (0, _MOST_DEVICES), "kind": (0, len(WORK_KINDS) - 1), "context": (0, _MOST_INT32)},
    "outcomes": {"fate": (0, 5), "memory": (0, 2)},
    "conflicts": {"memory": (0, 5), "first_mode": (1, 3), "second_mode": (1, 3)},
    "dependencies": {"kind": (0, 2), "stream": (0, _MOST_INT32), "needed": (-1, _MOST_INT32)},
}
_CLOCK_SLACK_NS = 60 * 10**9  # a process that outlives the run spools on while its spool is read


def with_sound_ids(spool: Spool) -> Spool:
    def sound(kind: str, records: Records) -> Records:
        texts = {field: (0, len(spool.texts) - 1) for field in _TEXT_FIELDS if field in _fields(kind)}
        return _within(records, texts | _RANGES.get(kind, {}))

    return _keeping(spool, sound)


def with_sound_times(spool: Spool, start: int, end: int) -> Spool:
    """`start` and `end` are those of the run. GPU work with no valid start is not damaged, but untimed."""
    run = (start, end + _CLOCK_SLACK_NS)
    limits = {
        "calls": {"start": run, "end": run},
        "work": {"end": (-(2**63), run[1])},
        "range_begins": {"time": run},
        "range_ends": {"time": run},
        "samples": {"start": run, "end": run},
        "stage_events": {"recorded_at": run, "start": (-run[1], run[1]), "end": (-run[1], run[1])},
    }

    def sound(kind: str, records: Records) -> Records:
        kept = _within(records, limits.get(kind, {}))
        lasts = kind in ("calls", "stage_events", "samples")
        return kept & (records["start"] <= records["end"]) if lasts else kept

    return _keeping(spool, sound)


def _fields(kind: str) -> tuple[str, ...]:
    return LAYOUTS[kind].names or ()


def _within(records: Records, limits: dict[str, tuple[int, int]]) -> Records:
    kept = np.ones(len(records), dtype=bool)
    for field, (lowest, highest) in limits.items():
        kept &= (records[field] >= lowest) & (records[field] <= highest)
    return kept


def _keeping(spool: Spool, sound: Callable[[str, Records], Records]) -> Spool:
    for kind in LAYOUTS:
        records = getattr(spool, kind)
        if not (kept := sound(kind, records)).all():
            changes: dict[str, Any] = {kind: records[kept]}
            spool = replace(spool, damaged=True, **changes)
    return spool
