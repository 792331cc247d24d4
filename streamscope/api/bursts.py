"""Reads the files of a job's bursts as one recording, and says how to compare such recordings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamscope.analysis.bursts import are_bursts, mostly_steps
from streamscope.analysis.selection import STEADY, Selection, names_steps, select_runs
from streamscope.analysis.summary.step_times import per_turn
from streamscope.api.windows import without_verdicts
from streamscope.errors import Notice, StreamscopeError
from streamscope.files import write_stamp
from streamscope.formats.detect import read_file
from streamscope.trace.arrays import process_of
from streamscope.trace.burst_files import file_number
from streamscope.trace.measurements import Measurements
from streamscope.trace.model import Recording, Trace

# A job of days leaves thousands of files, and more than fits the memory.
_MOST_FILES, _MOST_BYTES, _FEWEST_FILES = 100, 64 << 20, 6


def burst_folders(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """The files of each folder in order of time, or nothing if any file is not named like a burst."""
    if len(paths) < 2 or any(file_number(path) is None for path in paths):
        return {}
    folders = defaultdict(list)
    for path in sorted(paths, key=lambda path: (path.parent, file_number(path))):
        folders[path.parent].append(path)
    return folders


def read_bursts(folders: Sequence[Sequence[Path]], label: str) -> Recording:
    runs: list[Trace] = []
    chosen = [path for paths in folders for path in _spread(paths)]
    for content in map(read_file, chosen):
        if not isinstance(content, Recording):
            raise StreamscopeError(f"{content.label}: is named like a burst, but is no trace", "move it away")
        runs += content.runs
    if len(chosen) < (count := sum(map(len, folders))):
        note = Notice(
            f"only {len(chosen):,} of the {count:,} files were read, evenly spread",
            "name fewer with a quoted glob to see all of them",
        )
        runs = [run.with_warning(note) for run in runs]
    return Recording(tuple(runs), label)


def _spread(paths: Sequence[Path]) -> list[Path]:
    size = sum(path.stat().st_size for path in paths if write_stamp(path))
    count = min(len(paths), _MOST_FILES, max(len(paths) * _MOST_BYTES // max(size, 1), _FEWEST_FILES))
    return [paths[number] for number in np.linspace(0, len(paths) - 1, count).round().astype(int)]


def selection_for_bursts(sides: Sequence[object], selection: Selection) -> Selection:
    """A burst lasts as long in a quick program as in a slow one, so its sums say nothing."""
    if selection.within is not None:
        return selection
    for side in sides:
        if isinstance(side, Measurements):
            raise StreamscopeError(
                f"{side.label}: has no timeline, and bursts are compared by their steps", "record both sides"
            )
        if isinstance(side, Recording) and are_bursts(side) and not mostly_steps(side):
            raise StreamscopeError(
                f"{side.label}: most of its bursts hold no steps, by which bursts are compared",
                "name a range that repeats with --within, or record with a longer --duration",
            )
    return replace(selection, within=STEADY)


def per_range(measured: Measurements, recording: Recording, selection: Selection) -> Measurements:
    """Each run's sums divided by how often a process opened the range that --within names."""
    within = selection.within
    if within not in dict(selection.stages) and any(names_steps(run, within) for run in recording.runs):
        return measured
    counts = [
        np.bincount(process_of(run, run.ranges)[(run.ranges["name"] == within).to_numpy()]).max()
        for run in select_runs(recording, selection)
    ]
    if within in dict(selection.stages) and min(counts) < 2:  # its one series of launches fills the run
        return without_verdicts(measured)
    return per_turn(measured, np.array(counts), repr(within))
