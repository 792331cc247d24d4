"""GPU work that prepares a main loop, and so is not held against it."""

import re

import numpy as np

from streamscope.analysis.loops.launches import Launches
from streamscope.trace.arrays import has_role, has_trait, ints, matching
from streamscope.trace.intervals import Flags
from streamscope.trace.linking import distinct_rows
from streamscope.trace.tables import Ints

_LAUNCHES_PER_TRIAL = 8  # one algorithm of a library can take several kernels
_LEAST_TRIALS = 3  # of one variant, and of variants
_VARIANT = ["block_x", "block_y", "registers", "shared_bytes"]
# XLA runs a variant only twice, but then checks its result with kernels of its own.
_CHECKS_A_TRIAL = re.compile(r"RedzoneAllocatorKernel|redzone_checker|xla_fp\d*_comparison")


def preparing_ns(launches: Launches) -> Ints:
    """For a loop that begins at each launch, the GPU time before it that fills memory or times a trial."""
    return np.append(0, np.cumsum(launches.gpu_ns * (~launches.computes | _timed(launches))))


def tuned_until(launches: Launches) -> int:
    """The launch after an autotuner's last, or 0. Its runs repeat as a main loop does."""
    return max(_after_bursts(launches), _after_checks(launches))


def _after_checks(launches: Launches) -> int:
    """Tuning that comes after most of the work, as for an evaluation, does not count."""
    checks = matching(launches.trace.work, "name", _CHECKS_A_TRIAL.search)
    places = np.flatnonzero(np.append(checks, False)[launches.work])
    early = places[_LAUNCHES_PER_TRIAL * np.arange(1, len(places) + 1) > places]
    return int(early[-1]) + 1 if len(early) else 0


def _after_bursts(launches: Launches) -> int:
    """A tuner tries one variant of a kernel many times in a burst, and then the next.

    It times them with events, or loads each before it runs.
    """
    name, timed = launches.name, _timed(launches)
    tried = np.flatnonzero(launches.computes & (timed | (np.diff(name, prepend=-1) == 0)))
    shapes = (ints(launches.trace.work, key)[launches.work[tried]] for key in _VARIANT)
    variant, firsts = distinct_rows(name[tried], *shapes)
    last = np.zeros(len(firsts), np.int64)
    np.maximum.at(last, variant, tried)
    order = np.argsort(last)
    first, last, size = tried[firsts][order], last[order], np.bincount(variant, minlength=len(last))[order]
    burst = (size >= _LEAST_TRIALS) & (last - first < _LAUNCHES_PER_TRIAL / 2 * size)
    last, size = last[burst], size[burst]
    loads = np.cumsum(has_trait(launches.trace, "sets_up")[launches.all_calls])[launches.place]
    evident = timed[last] | (np.diff(loads[last], prepend=0) > 0)
    ends = last[evident & (np.cumsum(evident) >= _LEAST_TRIALS) & (4 * np.cumsum(size) > last)]
    return int(ends[-1]) + 1 if len(ends) else 0


def _timed(launches: Launches) -> Flags:
    """Whether two events closely enclose the launch."""
    records = np.flatnonzero(has_role(launches.trace, "event_record")[launches.all_calls])
    between = np.diff(launches.place.searchsorted(records), prepend=0, append=len(launches))
    close = between <= _LAUNCHES_PER_TRIAL
    close[[0, -1]] = False
    return np.repeat(close, between)
