"""The stretch of a run that --delay, --duration and --capture keep. collector/window.h drops the rest."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamscope.errors import Notice
from streamscope.recording.observation import Observation
from streamscope.recording.settings import Bounds
from streamscope.recording.spool.losses import write_failure
from streamscope.recording.spool.reading import marks_by_spool, marks_while_spooling
from streamscope.recording.spool.records import Note, Spool

# For processes that have died, or have yet to reach the captured range, when the others are done.
_PATIENCE_NS = 10 * 10**9
# A process also closes its spool when it exits, and its status is worth waiting for.
_EXIT_NS = 2 * 10**9


class WindowProgress:
    """Follows the window of a running program, by the marks that its processes leave."""

    def __init__(self, bounds: Bounds, folder: Path, start: int) -> None:
        self._bounds, self._folder = bounds, folder
        self._opened_at = None if bounds.capture else start + bounds.delay_ns
        self._closed_at: int | None = None

    def has_opened(self) -> bool:
        if self._opened_at is None and any("opened" in one for one in marks_by_spool(self._folder).values()):
            self._opened_at = time.monotonic_ns()
        return self._opened_at is not None and self._opened_at <= time.monotonic_ns()

    def is_over(self) -> bool:
        """Whether it has closed, and the processes have spooled all they will."""
        if not self.has_opened():
            return False
        assert self._opened_at is not None
        now, spooling = time.monotonic_ns(), marks_while_spooling(self._folder)
        if self._bounds.duration_ns:
            self._closed_at = self._opened_at + self._bounds.duration_ns
        elif not self._bounds.capture or any("opened" in marks for marks in spooling):
            self._closed_at = None
        elif self._closed_at is None:
            self._closed_at = now
        wait = _PATIENCE_NS if spooling else _EXIT_NS
        return self._closed_at is not None and now >= self._closed_at + wait


def why_it_never_opened(seen: Observation) -> Notice | None:
    bounds = seen.bounds
    if bounds.capture and not any(spool.noted(Note.WINDOW_OPENED) for spool in seen.spools):
        if unwritten := [spool for spool in seen.spools if spool.write_error]:
            return write_failure(unwritten[0])
        when = " after the delay" if bounds.delay_ns else ""
        return Notice(
            f"no range or stage named {bounds.capture!r} began{when}",
            "give --capture the whole name, as the summary of a --light recording lists it",
        )
    if seen.end < seen.start + bounds.delay_ns:
        return Notice(
            f"it ended after {(seen.end - seen.start) / 1e9:.3g} s, before the delay did", "shorten --delay"
        )
    return None


def has_closed(seen: Observation) -> bool:
    opened = [spool for spool in seen.spools if spool.noted(Note.WINDOW_OPENED)]
    return bool(opened) and all(spool.noted(Note.WINDOW_CLOSED) for spool in opened)


def crop_to_window(seen: Observation) -> Observation:
    """The window alone, stretched to hold the calls and GPU work that reach beyond it. It has opened."""
    bounds, spools, times = seen.bounds, [], []
    if not bounds.capture:
        opens = seen.start + bounds.delay_ns
        times += [min(opens + bounds.duration_ns, seen.end) if bounds.duration_ns else seen.end]
    for spool in seen.spools:
        if not (opened := spool.noted(Note.WINDOW_OPENED)):
            if spool.write_error or spool.damaged:  # it may have had one, and the trace must say so
                timed = ("calls", "work", "range_begins", "samples")
                spools.append(replace(spool, **{kind: getattr(spool, kind)[:0] for kind in timed}))
            continue
        closes = next((value for value, _ in spool.noted(Note.WINDOW_CLOSED)), None)
        if closes is not None and spool.notes["time"][0] > closes:  # the process began too late
            continue
        began = traced_from(spool, opened[0][0], closes or seen.end)
        spools.append(inside(spool, began, closes))
        times += [began, closes or seen.end]
    warnings = [Notice(f"only a window was recorded ({bounds}), without the ranges that cross its edges")]
    if bounds.capture and (outside := len(seen.spools) - len(spools)):
        warnings.append(Notice(f"processes that did not open {bounds.capture!r} are left out: {outside}"))
    cut_short = bounds.duration_ns > 0 and any(time < seen.end for time in times[-1:])
    return narrowed(replace(seen, timed_window=cut_short), spools, times, warnings)


def narrowed(seen: Observation, spools: list[Spool], times: list[int], warnings: list[Notice]) -> Observation:
    """With these spools, over the shortest stretch that holds their calls, their work and the times."""
    for spool in spools:
        for records in (spool.calls, spool.work[spool.work["start"] > 0]):
            if len(records):
                times = [*times, int(records["start"].min()), int(records["end"].max())]
    start, end = max(min(times), seen.start), min(max(times), seen.end)
    return replace(
        seen,
        start=start,
        end=end,
        epoch_ns=seen.epoch_ns + start - seen.start,
        spools=spools,
        samples=replace(seen.samples, rows=[row for row in seen.samples.rows if start <= row.time <= end]),
        warnings=(*seen.warnings, *warnings),
    )


def traced_from(spool: Spool, opens: int, closes: int) -> int:
    """CUPTI waits for the GPU before it attaches, and so may be late."""
    notes = spool.notes
    attached = (notes["kind"] == Note.ATTACHED) & (notes["time"] - notes["value"] < closes)
    return min(int(notes["time"][attached].max(initial=opens)), closes)


def inside(spool: Spool, opens: int, closes: int | None) -> Spool:
    """Keeps the work that was launched in the window, and earlier work that ran in it or ahead of that."""
    work, begins, ends = spool.work, spool.range_begins, spool.range_ends
    begins = begins[begins["time"] >= opens]
    launched = np.isin(work["correlation"], np.append(spool.calls["correlation"], spool.aliases["inner"]))
    ran = (work["start"] > 0) & (work["end"] > opens)
    if closes is not None:
        # A queue may be longer than the window, and without it the GPU would seem idle. Ids count the calls.
        first = spool.calls["correlation"].min() if len(spool.calls) else 0
        ahead = (work["correlation"] < first) & (work["start"] < work["start"][launched].max(initial=0))
        ran &= (work["start"] < closes) | ahead
        begins = begins[np.isin(begins["range"], ends["range"][ends["time"] <= closes])]
    ends = ends[np.isin(ends["range"], begins["range"])]
    samples = spool.samples.copy()
    for edge in ("start", "end"):
        samples[edge] = samples[edge].clip(opens, closes)
    samples = samples[samples["start"] < samples["end"]]
    return replace(spool, work=work[launched | ran], range_begins=begins, range_ends=ends, samples=samples)
