"""Turns what a user names as one side of a comparison into its runs."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamscope.analysis.bursts import bursts_within
from streamscope.analysis.selection import STEADY, Selection
from streamscope.analysis.stage_causes import with_causes
from streamscope.analysis.summary.metrics import measure
from streamscope.analysis.summary.step_times import per_steady_step, steps_of
from streamscope.api import bursts, windows
from streamscope.comparison.caveats import are_unlike, calls_of
from streamscope.comparison.pooling import pool
from streamscope.errors import StreamscopeError
from streamscope.formats.column_choice import ColumnChoiceError
from streamscope.formats.detect import read_file
from streamscope.trace.measurements import Measurements
from streamscope.trace.model import Recording
from streamscope.trace.privacy import Masker, shareable_measurements
from streamscope.trace.ranks import with_rank_of_name

Loaded = Recording | Measurements
Source = str | os.PathLike[str] | Loaded


@dataclass(frozen=True, eq=False)
class Side:
    label: str
    measurements: Measurements
    recording: Recording | None  # whole, as read; None for benchmark files, which have no timeline
    selection: Selection  # what of the recording was measured


def resolve_sides(sources: Sequence[Source], selection: Selection, column: str | None = None) -> list[Side]:
    """A source is a file, a directory, a glob, any of them after `label=`, or a loaded object."""
    labels, loaded = _labels(sources), [_unmasked(source, column) for source in sources]
    recordings = [one for one in loaded if isinstance(one, Recording)] if len(loaded) > 1 else []
    compared = [run.facts for recording in recordings for run in recording.runs]
    by_turn = any(facts.burst for facts in compared)
    selection = bursts.selection_for_bursts(loaded, selection) if by_turn else selection
    if timed := not by_turn and any(facts.timed_window for facts in compared):
        if selection.within is None and windows.all_have_steps(loaded):
            selection = replace(selection, within=STEADY)
        by_turn = selection.within is not None
    sides = [_side(one, label, selection, by_turn) for one, label in zip(loaded, labels, strict=True)]
    if timed and not by_turn:
        sides = [replace(side, measurements=windows.without_verdicts(side.measurements)) for side in sides]
    if selection.within == STEADY:
        _refuse_unlike_steps(sides)
    shown = shareable_measurements([side.measurements for side in sides])
    # A timeline was masked when it was read, and its stages must keep the names that they have there.
    return [
        side if side.recording else replace(side, measurements=masked)
        for side, masked in zip(sides, shown, strict=True)
    ]


def _refuse_unlike_steps(sides: Sequence[Side]) -> None:
    """Each side finds its steps by itself, and their means compare only if they are turns of one loop."""
    found = (steps_of(side.recording.runs[0], side.selection) for side in sides if side.recording)
    for name in {steps.range_name for steps in found if steps and steps.range_name}:
        calls = [count for side in sides if (count := calls_of(side.measurements, name))]
        if are_unlike(calls):
            raise StreamscopeError(
                f"--within {STEADY}: the sides' steps are turns of different loops, "
                f"which open {name!r} {min(calls):.3g} and {max(calls):.3g} times",
                "name a range that both have with --within",
            )


def read_source(source: Source, column: str | None = None) -> Loaded:
    loaded = _unmasked(source, column)
    return shareable_measurements([loaded])[0] if isinstance(loaded, Measurements) else loaded


def _unmasked(source: Source, column: str | None) -> Loaded:
    loaded = source if isinstance(source, Loaded) else _read(source, column)
    if isinstance(loaded, Recording) and not loaded.runs:
        raise StreamscopeError("the recording holds no run yet", "use it after its `with` block has ended")
    return loaded


def read_timeline(source: Source, refusal: str) -> Recording:
    """`refusal` follows "has no timeline" for a file that holds only timings."""
    try:
        loaded = read_source(source)
    except ColumnChoiceError:
        raise StreamscopeError(f"{source}: has no timeline {refusal}") from None
    if not isinstance(loaded, Recording):
        raise StreamscopeError(f"{loaded.label}: has no timeline {refusal}")
    return loaded


def source_paths(source: Source) -> tuple[Path, ...]:
    if isinstance(source, Loaded):
        return ()
    place = _split_label(source)[1]
    if not place:
        raise StreamscopeError(f"'{source}': names no file", "write PATH or LABEL=PATH")
    place = os.path.expanduser(place)  # noqa: PTH111 - Path would raise for an unknown user
    if os.path.isdir(place):  # noqa: PTH112 - Path would raise for a name that is too long
        pattern = f"{glob.escape(place)}/*"
        problem = "the directory holds no file, and subdirectories are not read"
    elif not os.path.lexists(place) and glob.has_magic(place):
        pattern, problem = place, "no file matches the pattern"
    else:
        return (Path(place),)
    found = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207 - may be absolute
    files = {os.path.realpath(path): path for path in found if not path.is_dir()}
    if not files:
        raise StreamscopeError(f"{place}: {problem}", "check the path")
    return tuple(files.values())


def _split_label(source: str | os.PathLike[str]) -> tuple[str, str]:
    if not isinstance(source, str | os.PathLike):
        raise StreamscopeError(
            f"a {type(source).__name__} is no source", "give a path, or what load() or record() returned"
        )
    text = os.fspath(source)
    label, equals, place = text.partition("=")
    if not equals or not isinstance(source, str) or os.path.lexists(text) or glob.glob(text):  # noqa: PTH207
        return "", text
    return label, place


def _labels(sources: Sequence[Source]) -> list[str]:
    """The label given, or else the file's name, or its whole path where two names are the same."""
    given, places = [], []
    for number, source in enumerate(sources):
        label, place = ("", source.label) if isinstance(source, Loaded) else _split_label(source)
        given.append(label)
        places.append(place or ("new" if number else "old"))
    names = [place if glob.has_magic(place) else Path(place).name or place for place in places]
    uses = Counter(label or name for label, name, _ in set(zip(given, names, places, strict=True)))
    labels: list[str] = []
    for label, name, place in zip(given, names, places, strict=True):
        unique = wanted = Masker().text(label or (name if uses[name] == 1 else place))
        number = 1
        while unique in labels:
            number += 1
            unique = f"{wanted} #{number}"
        labels.append(unique)
    return labels


def _side(loaded: Loaded, label: str, selection: Selection, by_turn: bool) -> Side:
    if isinstance(loaded, Recording):
        loaded = bursts_within(loaded, selection)
        measured = with_causes(measure(loaded, selection), loaded, selection)
        measured = bursts.per_range(measured, loaded, selection) if by_turn else measured
        measurements = replace(per_steady_step(measured, loaded, selection), label=label)
        return Side(label, measurements, Recording(loaded.runs, label), selection)
    if selection.within is not None or selection.stages:
        raise StreamscopeError(
            f"{loaded.label}: has no timeline, which --within and --stage need",
            "choose metrics with --filter",
        )
    return Side(label, replace(loaded, label=label), None, selection)


def _read(source: str | os.PathLike[str], column: str | None) -> Loaded:
    given, place = _split_label(source)
    if folders := bursts.burst_folders(source_paths(source)):
        return bursts.read_bursts(list(folders.values()), given or place)
    label, parts = given or place, [read_file(path, column) for path in source_paths(source)]
    if len(parts) == 1:
        return replace(parts[0], label=label)
    recordings = [part for part in parts if isinstance(part, Recording)]
    tables = [part for part in parts if isinstance(part, Measurements)]
    if recordings and tables:
        raise StreamscopeError(
            f"{label}: mixes timelines ({recordings[0].label}) with plain timings ({tables[0].label})",
            "name files of one kind with a quoted glob",
        )
    if tables:
        return pool(tables, label)
    return Recording(tuple(run for one in recordings for run in with_rank_of_name(one).runs), label)
