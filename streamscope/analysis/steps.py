"""The steps of a run: the turns of its main loop, their times, and which of them are warm-up."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streamscope.analysis.loops.launches import Launches
from streamscope.analysis.loops.nesting import FEW_EPOCHS, are_epochs
from streamscope.analysis.loops.ranges import PROFILER_STEP, repeating_ranges
from streamscope.analysis.loops.sequences import repeating_launches
from streamscope.trace.arrays import has_trait, ints, process_of, times
from streamscope.trace.intervals import Flags, Intervals, expand
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints

FoundBy = Literal["profiler", "range", "launches"]

# A step is clearly slower if it exceeds the median by this share of it, and by this many median deviations.
_SLOWER, _DEVIATIONS = 0.25, 6
# Frameworks compile, tune and capture over their first few steps, of which some can be quick.
_SETTLING_STEPS = 5
_STILL_WARMING = 1.5  # times the median, after the first step: a host's speed drifts by less
_FEWEST_SLOW = 4
_REGULAR = 0.8  # of the turns at that distance must be slow
_LONG_PAUSE = 0.25  # of the longest between two turns


@dataclass(frozen=True, eq=False)
class Steps:
    """Each array has an entry for each step, warm-up included."""

    found_by: FoundBy
    range_name: str | None  # of the range that begins each step
    process: int
    # On the host. Every call of a step begins in its [start, end), and each ends where the next starts.
    start: Ints
    end: Ints
    # A step's time runs from when the one before it is done, on the host and the GPU, until it is done too.
    windows: Intervals
    warm_up: int  # how many leading steps
    first_number: int = 1

    def __len__(self) -> int:
        return len(self.start)

    @property
    def time_ns(self) -> Ints:
        return self.windows.end - self.windows.start

    @property
    def steady_ns(self) -> Ints:
        return self.time_ns[self.warm_up :]

    @property
    def median_ns(self) -> int:
        """Of the steady steps."""
        return int(np.median(self.steady_ns))

    @property
    def outliers(self) -> Ints:
        """The positions of the steady steps that are clearly slower than the rest."""
        return self.warm_up + np.flatnonzero(self.steady_ns > _slow_above(self.steady_ns))

    def part(self, first: int, last: int) -> "Steps":
        """The steps at the positions [first, last), with none set aside as warm-up."""
        rows = np.arange(first, last)
        return replace(
            self,
            start=self.start[rows],
            end=self.end[rows],
            windows=self.windows.at(rows),
            warm_up=0,
            first_number=self.first_number + first,
        )

    def steady(self) -> "Steps":
        return self.part(self.warm_up, len(self))

    def holds(self, moments: Ints) -> Flags:
        return np.asarray((moments >= self.start[0]) & (moments < self.end[-1]))


def find_steps(trace: Trace, calls: Flags | None = None) -> Steps | None:
    """Among the chosen calls, or all. Of several processes, the one with the most GPU time sets the steps."""
    launches = Launches(trace, np.ones(len(trace.calls), dtype=bool) if calls is None else calls)
    ranges = repeating_ranges(launches)
    if ranges and ranges.name.startswith(PROFILER_STEP):
        return _timed(
            launches, "profiler", PROFILER_STEP, np.append(ranges.spans.start, ranges.spans.end[-1])
        )
    if not ranges or len(ranges.spans.start) <= FEW_EPOCHS:
        turns = repeating_launches(launches)
        if turns and (not ranges or are_epochs(launches, launches.during(ranges.spans), turns)):
            return _steps_of_launches(launches, _bounds_of_launches(launches, turns))
    return ranges and _timed(launches, "range", ranges.name, _bounds_of_ranges(launches, ranges.spans))


def work_of(trace: Trace, steps: Steps) -> tuple[Ints, Ints]:
    """The rows of the work that the steps launched, and of the earlier work in the same streams."""
    return _own_and_earlier(trace, steps.process, steps.start[0], steps.end[-1])


def _own_and_earlier(trace: Trace, process: int, since: int, until: int) -> tuple[Ints, Ints]:
    call, stream = ints(trace.work, "call"), ints(trace.work, "stream")
    called = np.where(process_of(trace, trace.calls) == process, ints(trace.calls, "start"), until)
    launched = np.append(called, NONE)[call]
    own = (launched >= since) & (launched < until)
    used = np.bincount(stream[own], minlength=len(trace.streams)) > 0
    # Work without a launch is from before the recording began, if it ran ahead of the steps' own.
    start = ints(trace.work, "start")
    earlier = np.where(call == NONE, start < start[own].min(initial=np.iinfo(np.int64).max), launched < since)
    return np.flatnonzero(own), np.flatnonzero(earlier & used[stream])


def _steps_of_launches(launches: Launches, bounds: Ints) -> Steps:
    """Slow turns that come at a fixed distance and take most of the time each end a step."""
    steps = _timed(launches, "launches", None, bounds)
    slow = steps.warm_up + np.flatnonzero(steps.steady_ns > 2 * steps.steady_ns.mean())
    if len(slow) < _FEWEST_SLOW:
        return steps
    period = int(np.median(np.diff(slow)))
    phase = int(np.bincount(slow % period).argmax())
    regular = slow[slow % period == phase]
    often = len(regular) >= _REGULAR * len(steps.steady_ns) / period
    if not often or 2 * steps.time_ns[regular].sum() <= steps.steady_ns.sum():
        return steps
    return _timed(launches, "launches", None, bounds[(phase + 1) % period :: period])


def _bounds_of_ranges(launches: Launches, turns: Intervals) -> Ints:
    """The last turn takes in as many calls after its ranges as the others have."""
    start, end = launches.all_times
    after = start.searchsorted(turns.end)
    trailing = int(np.median(start.searchsorted(turns.start[1:]) - after[:-1]))
    limit = turns.end[-1] + 2 * np.median(turns.start[1:] - turns.end[:-1])
    rows = np.arange(after[-1], min(after[-1] + trailing, start.searchsorted(limit)))
    return np.append(turns.start, end[rows].max(initial=turns.end[-1]))


def _bounds_of_launches(launches: Launches, turns: Intervals) -> Ints:
    """A turn begins with the first long pause ahead of its launches, in which the host fetches its input."""
    (start, end), place = launches.all_times, launches.place
    opens, closes = place[turns.start], place[turns.end - 1]
    free = np.minimum(np.maximum(end[:-1], start[:-1] + 1), start[1:])
    number, call = expand(Intervals(closes[:-1], opens[1:]))
    gap = start[call + 1] - free[call]
    longest = np.maximum.reduceat(gap, np.flatnonzero(np.diff(number, prepend=NONE)))
    long = np.flatnonzero(gap >= _LONG_PAUSE * longest[number])
    before = call[long[np.diff(number[long], prepend=NONE) != 0]]
    # The first turn begins, and the last ends, as the others do.
    first = max(
        opens[0] - int(np.median(opens[1:] - before - 1)),
        place[turns.start[0] - 1] + 1 if turns.start[0] else 0,
    )
    pause = int(np.median(start[before + 1] - free[before]))
    begins = max(start[first] - pause, free[first - 1] if first else _opened(launches))
    following = place[turns.end[-1]] if turns.end[-1] < len(place) else len(start)
    last = min(closes[-1] + int(np.median(before - closes[:-1])), following - 1)
    usual = np.median(free[before] - end[closes[:-1]])
    last = max(closes[-1], min(last, start.searchsorted(end[closes[-1]] + 2 * usual, side="right") - 1))
    return np.concatenate([[begins], free[before], [max(end[last], start[last] + 1)]])


def _opened(launches: Launches) -> int:
    """When the innermost range around the first call began, or the call before it ended."""
    trace, first = launches.trace, launches.all_times.start[0]
    (start, end), returned = times(trace.ranges), ints(trace.calls, "end")
    around = start[(start <= first) & (end > launches.all_times.start[-1])]
    return int(max(around.max(initial=0), returned[returned <= first].max(initial=0)))


def _timed(launches: Launches, found_by: FoundBy, name: str | None, bounds: Ints) -> Steps:
    trace = launches.trace
    if (burst := trace.facts.burst) and burst.start_ns and trace.facts.mode != "full" and len(bounds) > 2:
        bounds = bounds[1:]  # the first step's early ranges are in the file before
    elif burst and found_by == "launches" and len(bounds) > 3:
        bounds = _uncut(launches, bounds)
    done = bounds.copy()
    own, earlier = _own_and_earlier(trace, launches.process, bounds[0], bounds[-1])
    end, launched = ints(trace.work, "end"), ints(trace.calls, "start")[ints(trace.work, "call")[own]]
    done[0] = end[earlier].max(initial=bounds[0])
    np.maximum.at(done, bounds.searchsorted(launched, side="right"), end[own])
    # A light recording has no work, but its stages tell when theirs ended.
    opened, fired = ints(trace.ranges, "start"), ints(trace.ranges, "event_end")
    staged = (fired != NONE) & (opened >= bounds[0]) & (ints(trace.ranges, "end") <= bounds[-1])
    staged &= process_of(trace, trace.ranges) == launches.process
    np.maximum.at(done, bounds[:-1].searchsorted(ints(trace.ranges, "end")[staged]), fired[staged])
    done = np.maximum.accumulate(done)
    loads = launches.all_times.start[has_trait(trace, "sets_up")[launches.all_calls]]
    warm_up = _warm_up(np.diff(done), np.diff(loads.searchsorted(bounds)) > 0)
    return Steps(
        found_by, name, launches.process, bounds[:-1], bounds[1:], Intervals(done[:-1], done[1:]), warm_up
    )


def _uncut(launches: Launches, bounds: Ints) -> Ints:
    """Without a first or last step that has lost launches to the burst's edge."""
    counts = np.diff(launches.all_times.start[launches.place].searchsorted(bounds))
    first, last = counts[[0, -1]] < np.median(counts[1:-1])
    return bounds[int(first) : len(bounds) - int(last)]


def _warm_up(time_ns: Ints, loads: Flags) -> int:
    """At most half of the steps, since the others are the measure."""
    half = len(time_ns) // 2
    unsettled = time_ns[:half] > _slow_above(time_ns[half:])
    unsettled[1:] &= time_ns[1:half] > _STILL_WARMING * np.median(time_ns[half:])
    if loads[half:].mean() < 0.5:
        unsettled |= loads[:half]
    early = np.flatnonzero(unsettled[: min(_SETTLING_STEPS, 1 + len(time_ns) // 10)])
    settled = int(early[-1]) + 1 if len(early) else 0
    return settled + int(np.append(unsettled[settled:], False).argmin())


def _slow_above(time_ns: Ints) -> float:
    median = np.median(time_ns)
    return float(median + max(_SLOWER * median, _DEVIATIONS * np.median(np.abs(time_ns - median))))
