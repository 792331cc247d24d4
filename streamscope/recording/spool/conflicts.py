"""Reads what the checker spooled of the memory that work touches."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from streamscope.errors import Notice
from streamscope.recording.spool.records import Note, Spool
from streamscope.trace.buffer_log import MEMORIES, Access, Conflict, ListedWork, Mode, SyncCall
from streamscope.trace.sites import Frame
from streamscope.trace.tables import NONE
from streamscope.wording import counted

# As in collector/footprints/marks.h, collector/footprints/footprint.h and collector/records.h.
_MODES: dict[int, Mode] = {1: "read", 2: "write", 3: "atomic"}
_KINDS = ("kernel", "copy", "memset")
_ENDED, _BEGAN, _PARTLY_SEEN = range(3)
_REACH, _MOST_LISTED = 128, 20_000


def has_footprints(spool: Spool) -> bool:
    return any(value == _BEGAN for value, _ in spool.noted(Note.FOOTPRINTS))


def footprint_warnings(spool: Spool) -> list[Notice]:
    notes = spool.noted(Note.FOOTPRINTS)
    since = "from then on, " if has_footprints(spool) else ""
    warnings = [
        Notice(f"{cause}, so {since}no race was looked for, and syncs were judged by order alone")
        for value, cause in notes
        if value == _ENDED
    ]
    if names := [name for value, name in notes if value == _PARTLY_SEEN]:
        which = f"{counted(len(names), 'kind')} of work, such as {names[0][:60]}"
        warnings.append(
            Notice(f"not all accesses can be seen of {which}, so a race with those may be missed")
        )
    return warnings


def conflicts(
    spool: Spool, sites: Mapping[int, Frame], covers_of: Callable[[int], frozenset[SyncCall]]
) -> tuple[Conflict, ...]:
    """Those that differ only in their streams and bytes are joined."""
    records = np.sort(spool.conflicts, order=["number", "count"])
    alike = dict[object, Conflict]()
    for record in records[np.diff(records["number"], append=-1) != 0]:
        row = dict(zip(records.dtype.names or (), record.tolist(), strict=True))
        first, second = (
            Access(
                sites.get(row[f"{which}_site"]),
                spool.texts[row[f"{which}_name"]],
                _MODES[row[f"{which}_mode"]],
                None if row[f"{which}_stream"] == NONE else row[f"{which}_stream"],
            )
            for which in ("first", "second")
        )
        one = Conflict(
            first=first,
            second=second,
            memory=MEMORIES[row["memory"]],
            bytes=row["bytes"],
            offset=row["offset"],
            allocation_bytes=row["allocation_bytes"] or None,
            allocation_site=sites.get(row["allocation_site"]),
            certain=bool(row["certain"]),
            covers=covers_of(row["number"]),
            count=row["count"],
        )
        known = alike.get(key := (first[:3], second[:3], one.memory, one.certain, one.covers))
        alike[key] = replace(known, count=known.count + one.count) if known else one
    return tuple(alike.values())


def listed_work(spool: Spool) -> ListedWork | None:
    rows = np.sort(spool.dependencies, order=["work", "needed"])
    own = rows[rows["needed"] == NONE]
    if not len(own) or not np.array_equal(own["work"], np.arange(len(own))):
        return None
    texts, name = np.unique(own["name"].astype(np.int64) * len(_KINDS) + own["kind"], return_inverse=True)
    edges = rows[(rows["needed"] != NONE) & (rows["needed"] < rows["work"]) & (rows["work"] < len(own))]
    back = np.split(edges["work"] - edges["needed"], np.searchsorted(edges["work"], own["work"][1:]))
    return ListedWork(
        names=tuple(spool.texts[text] for text in texts // len(_KINDS)),
        kinds=tuple(_KINDS[kind] for kind in texts % len(_KINDS)),
        name=tuple(name.tolist()),
        stream=tuple(own["stream"].tolist()),
        needs=tuple(
            None if any_ else tuple(one.tolist()) for one, any_ in zip(back, own["anywhere"], strict=True)
        ),
        reach=_REACH,
        whole=len(own) < _MOST_LISTED,
    )
