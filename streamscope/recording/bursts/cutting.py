"""Cuts one burst, or the ranges and counters of a stretch of time, out of what a job has spooled."""

from dataclasses import replace

import numpy as np

from streamscope.errors import Notice
from streamscope.recording.observation import Observation
from streamscope.recording.spool.records import LAYOUTS, Note, Records, Spool
from streamscope.recording.window import inside, narrowed, traced_from
from streamscope.trace.intervals import Flags

_PART_NS = 10**9  # how long the collector writes to one part
_FLUSH_NS = 5 * 10**8  # from one flush to the next, on a busy machine
_COUNTS = [Note.DROPPED, Note.SITELESS]  # these concern their own time, and the other notes all later time
_OF_TRACING = [
    Note.CUPTI,
    Note.CUPTI_FAILURE,
    Note.CUPTI_STOPPED,
    Note.DEVICE_GRAPH,
    Note.SITELESS,
    Note.STAYS_ATTACHED,
]
_TRACED = ("frames", "aliases", "calls", "work", "samples")


def cut_burst(seen: Observation, opens: int, closes: int) -> Observation:
    spools, starts = [], []
    for spool in _alive(seen, opens, closes):
        asked = spool.notes[(spool.notes["kind"] == Note.WINDOW_OPENED) & (spool.notes["value"] == opens)]
        began = int(asked["time"].max(initial=opens))  # a process may learn of a request late
        calls, began = spool.calls, traced_from(spool, began, closes)
        calls = calls[(calls["start"] >= began) & (calls["start"] < closes)]
        aliases = spool.aliases[np.isin(spool.aliases["outer"], calls["correlation"])]
        own = inside(replace(spool, calls=calls, aliases=aliases), began, closes)
        starts += [began] if len(calls) else []
        sites = np.append(own.calls["site"], own.samples["site"])
        spools.append(replace(own, frames=own.frames[np.isin(own.frames["site"], sites)]))
    note = Notice(
        f"only bursts of {seen.bounds.duration_ns / 1e9:g} s were traced, without the ranges that cross "
        "their edges"
    )
    return _with_its_processes(narrowed(seen, spools, [min(starts, default=opens), closes], [note]))


def cut_light(seen: Observation, since: int, until: int) -> Observation:
    """A range belongs, whole, to the stretch in which it ends. The job's last has those that never do."""
    spools = []
    for spool in _alive(seen, since, until):
        ends, notes = spool.range_ends, spool.notes
        ends = ends[(ends["time"] > since) & (ends["time"] <= until)]
        begins = spool.range_begins[np.isin(spool.range_begins["range"], ends["range"])]
        if until >= seen.end:
            begins = np.append(begins, still_open(spool, until))
        untraced = {kind: getattr(spool, kind)[:0] for kind in _TRACED}
        notes = notes[~np.isin(notes["kind"], _OF_TRACING)]
        spools.append(replace(spool, range_begins=begins, range_ends=ends, notes=notes, **untraced))
    times = [since, until, *(int(spool.range_begins["time"].min(initial=since)) for spool in spools)]
    samples = replace(seen.samples, rows=[row for row in seen.samples.rows if row.time > since])
    return _with_its_processes(narrowed(replace(seen, light=True, samples=samples), spools, times, []))


def still_open(spool: Spool, time: int) -> Records:
    begins, ends = spool.range_begins, spool.range_ends
    return begins[(begins["time"] <= time) & ~np.isin(begins["range"], ends["range"][ends["time"] <= time])]


def was_full(spool: Spool, since: int, until: int) -> bool:
    """Whether it dropped records of that time for lack of room. Each note follows the flush that it is of."""
    notes = spool.notes[spool.notes["kind"] == Note.PARTS_FULL]
    edges = np.append(notes["time"], until + _FLUSH_NS)
    return bool(((notes["value"] == 1) & (edges[:-1] - _FLUSH_NS < until) & (edges[1:] > since)).any())


def last_spooled(spool: Spool) -> int:
    """No record is later than this."""
    return max(spool.parts, default=0) + _PART_NS + _FLUSH_NS


def last_sign_of_life(spool: Spool) -> int:
    ended = spool.notes["time"][spool.notes["kind"] == Note.END]
    return int(ended[0]) if len(ended) else last_spooled(spool)


def _alive(seen: Observation, since: int, until: int) -> list[Spool]:
    """Each with the notes of that time, and with END if it has spooled all of it."""
    spools, drained = [], until + seen.bounds.drain_ns
    for spool in seen.spools:
        notes, full = spool.notes, was_full(spool, since, drained)
        if len(notes) and notes["time"][0] > until:
            continue
        if last_sign_of_life(spool) < since and not (full or spool.write_error):
            continue
        timely = (notes["time"] > since) & (notes["time"] < drained + _PART_NS)
        notes = notes[
            (timely | ~np.isin(notes["kind"], _COUNTS)) & ~_of_other_attachments(notes, since, until)
        ]
        if whole := max(spool.parts, default=0) >= drained or full:
            notes = np.append(notes, np.array([(until, 0, Note.END, 0)], LAYOUTS["notes"]))
        spools.append(replace(spool, notes=notes, write_error=None if whole else spool.write_error))
    return spools


def _of_other_attachments(notes: Records, since: int, until: int) -> Flags:
    """Only the last attempt to attach concerns a burst, and the next attempt to detach."""
    kind, time = notes["kind"], notes["time"]
    last = time[np.isin(kind, (Note.ATTACHED, Note.CUPTI_FAILURE)) & (time <= until)].max(initial=0)
    following = time[np.isin(kind, (Note.DETACHED, Note.STAYS_ATTACHED)) & (time > since)][:1]
    failed, stayed = kind == Note.CUPTI_FAILURE, kind == Note.STAYS_ATTACHED
    return np.asarray(
        (failed & (time != last)) | (stayed & ~np.isin(time, following) & (notes["value"] == 0))
    )


def _with_its_processes(seen: Observation) -> Observation:
    """Over days, many come and go."""
    sampled = {row.pid for row in seen.samples.rows}
    own = {pid: name for pid, name in seen.samples.own_processes.items() if pid in sampled}
    return replace(seen, samples=replace(seen.samples, own_processes=own))
