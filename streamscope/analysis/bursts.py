"""The bursts of a job taken together. Each lasts a set time, and may catch any phase of the job."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low, mode

from streamscope.analysis.selection import STEADY, Selection, names_steps, steps_within
from streamscope.errors import Notice
from streamscope.trace.model import Recording, Trace
from streamscope.wording import counted

_ENOUGH_STEPS = 10


def are_bursts(recording: Recording) -> bool:
    return all(run.facts.burst for run in recording.runs)


def runs_with_steps(runs: Sequence[Trace]) -> list[int]:
    """Those whose steps are of the usual kind. One that caught only part of a step shows an inner loop."""
    found = (steps_within(run, None) if names_steps(run, STEADY) else None for run in runs)
    kinds = {run: (steps.found_by, steps.range_name) for run, steps in enumerate(found) if steps}
    return [run for run, kind in kinds.items() if kind == mode(kinds.values())]


def mostly_steps(recording: Recording) -> bool:
    return are_bursts(recording) and 2 * len(runs_with_steps(recording.runs)) >= len(recording.runs)


def bursts_within(recording: Recording, selection: Selection) -> Recording:
    """Without the bursts that lack what --within names, unless all do."""
    kept, notes = _runs_within(recording, selection)
    if not notes:
        return recording
    return Recording(tuple(recording.runs[run].with_warning(notes[0]) for run in kept), recording.label)


def runs_to_explain(
    recording: Recording, selection: Selection, *, whole_run: bool
) -> tuple[list[int], list[Notice]]:
    """A few bursts without steps, as during a checkpoint, must not keep the steps from being explained."""
    if selection.within is None and not whole_run and mostly_steps(recording):
        selection = replace(selection, within=STEADY)
    kept, notes = _runs_within(recording, selection)
    found = (steps_within(recording.runs[run], None) for run in kept if recording.runs[run].facts.burst)
    if 0 < (steps := median_low([len(one) for one in found if one] or [0])) < _ENOUGH_STEPS:
        cause = f"a burst holds only {counted(steps, 'step')}, so gains are rough"
        notes.append(Notice(cause, "record with a longer --duration"))
    return kept, notes


def _runs_within(recording: Recording, selection: Selection) -> tuple[list[int], list[Notice]]:
    within, runs, every = selection.within, recording.runs, list(range(len(recording.runs)))
    if within is None or within in dict(selection.stages) or not are_bursts(recording):
        return every, []
    kept, lacking = [run for run in every if (runs[run].ranges["name"] == within).any()], f"range {within!r}"
    if not kept and within == STEADY:
        kept, lacking = runs_with_steps(runs), "steps"
    if len(kept) in (0, len(runs)):
        return every, []
    return kept, [
        Notice(f"bursts with no {lacking} are left out: {len(runs) - len(kept):,} of {len(runs):,}")
    ]
