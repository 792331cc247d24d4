"""The functions that `import streamscope` offers for files and recordings."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from streamscope.analysis import summary
from streamscope.analysis.selection import Selection
from streamscope.api.sides import Loaded, Source, read_source, resolve_sides
from streamscope.comparison.engine import compare_measurements
from streamscope.comparison.result import Comparison
from streamscope.errors import StreamscopeError
from streamscope.trace.model import Recording


def load(path: str | os.PathLike[str]) -> Loaded:
    """Reads a file in any supported format. The files of a directory or a glob are pooled as runs."""
    return read_source(path)


def summarize(
    source: Source,
    *,
    within: str | None = None,
    stages: Mapping[str, str] | None = None,
    hide: Iterable[str] = (),
) -> summary.Summary:
    """Time per stage, stream and kernel of a path or a recording.

    `within` keeps what was launched inside the ranges of that name. `stages` maps a name to a regular
    expression for the kernels that make up that stage. `hide` lists frames to skip in call sites.
    """
    selection = _selection(within, stages, (hide,) if isinstance(hide, str) else hide)
    loaded = read_source(source)
    if not isinstance(loaded, Recording):
        raise StreamscopeError(f"{loaded.label}: has no timeline to summarize; use compare, or its .table")
    if not loaded.runs:
        raise StreamscopeError("the recording holds no run yet; use it after its `with` block has ended")
    return summary.summarize(loaded, selection)


def compare(
    baseline: Source,
    *candidates: Source,
    threshold: float = 1.0,
    within: str | None = None,
    stages: Mapping[str, str] | None = None,
) -> Comparison:
    """Each candidate against the baseline. A side is a path, a glob, `label=path`, or a loaded object.

    `threshold` is the smallest change that matters, in percent. `within` and `stages` are as in `summarize`.
    """
    sides = resolve_sides([baseline, *candidates], _selection(within, stages))
    return replace(
        compare_measurements([side.measurements for side in sides], threshold), _sides=tuple(sides)
    )


def _selection(within: str | None, stages: Mapping[str, str] | None, hide: Iterable[str] = ()) -> Selection:
    return Selection(within, tuple((stages or {}).items()), tuple(hide))
