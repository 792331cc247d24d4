"""Reads what the checker spooled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamscope.errors import Notice
from streamscope.recording.spool.conflicts import conflicts, footprint_warnings, has_footprints, listed_work
from streamscope.recording.spool.losses import losses
from streamscope.recording.spool.records import Note, Spool
from streamscope.recording.spool.symbols import Symboliser
from streamscope.recording.spool.tables import SpoolTables
from streamscope.trace.buffer_log import MEMORIES, BufferLog, CopyGroup, Fate, Reliance, SyncCall
from streamscope.trace.cuda_api import plain_name
from streamscope.trace.linking import pair_key
from streamscope.trace.sites import Frame, shown_frames
from streamscope.trace.tables import NONE

# In the order of collector/records.h.
_FATES: tuple[Fate, ...] = (
    "source_changed",
    "source_changed",
    "source_freed",
    "target_read",
    "target_freed",
    "unknown",
)
_UNKNOWN_SITE = Frame("", "", NONE, "", NONE)


def buffer_log(spool: Spool, symboliser: Symboliser, hide: Sequence[str] = ()) -> BufferLog:
    read = SpoolTables(spool, 0, 0)
    frames, warnings = symboliser.expand(read.tables["frames"])
    sites = shown_frames(frames, hide)

    def sync_call(site: int, api: int) -> SyncCall:
        return SyncCall(sites.get(site, _UNKNOWN_SITE), plain_name(spool.texts[api]))

    def covers_of(number: int) -> frozenset[SyncCall]:
        covers = spool.covers[spool.covers["outcome"] == number]
        return frozenset(sync_call(site, api) for _, site, api in covers.tolist())

    syncs = Counter[SyncCall]()
    keys, counts = np.unique(pair_key(spool.calls["site"], spool.calls["name"]), return_counts=True)
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        syncs[sync_call(key >> 32, key & 0xFFFFFFFF)] += count
    outcomes = []
    for alike in _alike_outcomes(spool).to_dict("records"):
        outcomes.append(
            CopyGroup(
                fate=_FATES[alike["fate"]],
                memory=MEMORIES[alike["memory"]],
                copy_site=sites.get(alike["copy_site"], _UNKNOWN_SITE),
                access_site=sites.get(alike["access_site"]),
                covers=covers_of(alike["number"]),
                bytes=alike["bytes"],
                stream=alike["stream"],
                count=alike["count"],
            )
        )
    reliances = tuple(
        Reliance(spool.texts[cause], sites.get(site), covers_of(number))
        for number, site, cause in spool.reliances.tolist()
    )
    gaps = [*losses(spool, read), *(Notice(text) for _, text in spool.noted(Note.WARNING))]
    return BufferLog(
        outcomes=tuple(outcomes),
        syncs=syncs,
        gaps=tuple(dict.fromkeys(gaps)),
        warnings=(*warnings, *footprint_warnings(spool)),
        reliances=reliances,
        has_footprints=has_footprints(spool),
        conflicts=conflicts(spool, sites, covers_of),
        work=listed_work(spool),
    )


def _alike_outcomes(spool: Spool) -> pd.DataFrame:
    """One row for the outcomes that differ only in size, with the number of one of them."""
    outcomes = pd.DataFrame(spool.outcomes)
    # The sum of its members' hashes stands for a set of covers.
    hashes = pd.Series(pd.util.hash_array(pair_key(spool.covers["site"], spool.covers["api"])))
    sets = hashes.groupby(spool.covers["outcome"]).sum()
    outcomes["covers"] = sets.reindex(outcomes["number"], fill_value=0).to_numpy()
    grouped = outcomes.groupby(["fate", "memory", "copy_site", "access_site", "stream", "covers"])
    return grouped.agg(
        number=("number", "first"), bytes=("bytes", "max"), count=("number", "size")
    ).reset_index()
