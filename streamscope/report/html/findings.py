"""What `explain` adds to the page: its top findings, and for the timeline the waits and the critical path."""

from dataclasses import dataclass, field, replace

from streamscope.analysis.explain.result import Diagnosis, Finding
from streamscope.analysis.sweep.curves import is_sweep
from streamscope.api.explanation import diagnose_source
from streamscope.api.sides import Side
from streamscope.errors import Notice, StreamscopeError
from streamscope.report.explain import words
from streamscope.report.numbers import format_percent
from streamscope.report.sides import drawable_runs, event_count, run_names
from streamscope.trace.model import Recording

MAX_EXPLAINED_EVENTS = 300_000  # of one side; each finding replays them all
_MOST_FINDINGS = 3
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Card:
    title: str
    gain: str
    lines: list[str]


@dataclass(frozen=True)
class Explained:
    """Of one side. Without a diagnosis, `notes` says why, unless there was nothing to explain."""

    diagnosis: Diagnosis | None = None
    scope: str = ""  # what the findings cover
    bound: str = ""  # what sets the pace
    pace: str = ""  # more on that, such as the kernels on the critical path or the straggler
    cards: list[Card] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def explain_side(side: Side, *, whole_run: bool = False) -> Explained:
    if side.recording is None or not any(len(run.calls) and len(run.work) for run in side.recording.runs):
        return Explained()
    if is_sweep(side.recording):
        return Explained()
    runs, typical = side.recording.runs, drawable_runs(side)[0]
    if event_count(runs[typical]) > MAX_EXPLAINED_EVENTS:
        why = f"No findings are sought here in runs of over {MAX_EXPLAINED_EVENTS:,} events"
        return Explained(notes=[f"{why}; run `streamscope explain` on this file."])
    takes_all = sum(map(event_count, runs)) <= MAX_EXPLAINED_EVENTS
    try:
        found = diagnose_source(
            Recording(runs if takes_all else (runs[typical],), side.label),
            side.selection,
            whole_run=whole_run,
        )
    except StreamscopeError as error:
        return Explained(notes=[f"No findings were sought: {error}"])
    pace, notes = list(words.pace(found)), list(words.conclusions(found))
    bound = pace.pop(0) if found.bound else ""
    if not takes_all:
        found = replace(found, run=typical)
        notes.append(f"These figures are of {run_names(side)[typical]} alone.")
    if (more := len(found.findings) - _MOST_FINDINGS) > 0:
        notes.append(f"`streamscope explain` lists {more:,} more.")
    cards = [_card(finding, found) for finding in found.findings[:_MOST_FINDINGS]]
    told = {text.cause for text in side.measurements.warnings}
    warnings = [text.at(side.label) for text in found.warnings if text.cause not in told]
    scope = words.headline(found).removeprefix(f"{found.label}: ")
    return Explained(found, scope, bound, " ".join(pace), cards, notes, warnings)


def _card(finding: Finding, found: Diagnosis) -> Card:
    gain, total_ns = "", found.whole_ns
    if finding.gain_ns is not None and total_ns:
        share = finding.gain_ns / total_ns
        verb = "alone costs" if share < 0 else "saves at most" if finding.kind == "communication" else "saves"
        gain = f"{verb} {words.duration(abs(finding.gain_ns), found)}"
        gain += " a step" if found.steps else ""
        gain += f" ({format_percent(100 * share, 0)})" if share >= _LEAST_SHARE else ""
    # Repeating the gain is worth it only where other waits cover for this one.
    lines = words.details(finding, found, with_gain=finding.joint_gain_ns is not None)
    return Card(words.title(finding, found), gain, list(lines))
