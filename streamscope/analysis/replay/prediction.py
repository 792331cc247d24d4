"""The time of a run after a change, with a range."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import median, median_high
from typing import NamedTuple

from streamscope.analysis.replay.changes.change import Change
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.neighbours import neighbours_share
from streamscope.analysis.replay.obstacles import obstacle
from streamscope.analysis.replay.predicted_trace import predicted_trace
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.warnings import model_warnings
from streamscope.analysis.selection import STEADY, naming_run
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.json_form import json_form
from streamscope.trace.model import Recording, Trace, warnings_of_runs
from streamscope.trace.ranks import noun_for, ranks_in

# A fix also shifts what the model holds still, such as the cost of the calls that stay.
_DRIFT = 0.03
_NEGLIGIBLE = 0.001


@dataclass(frozen=True, eq=False)
class Prediction:
    """Medians over the runs. Where the model does not apply they are None, and `reason` says why."""

    label: str
    within: str | None
    runs: int
    measured_ns: int
    replayed_ns: int | None
    untraced_ns: int | None  # where the tracer's cost is known. The times below are then without it too.
    predicted_ns: int | None
    low_ns: int | None
    high_ns: int | None
    tracer_ns: int | None  # the part of the gain that is the collector's stack walks going away
    gain_ns: int | None
    reason: str | None
    warnings: list[Notice]
    _traces: Sequence[Callable[[], Trace]] = field(repr=False)

    @cached_property
    def recording(self) -> Recording:
        """The predicted runs, for `summarize` and `compare`."""
        if self.reason:
            raise StreamscopeError(f"{self.label}: has no predicted trace, since {self.reason}")
        return Recording(tuple(make() for make in self._traces), f"{self.label} (predicted)")

    def to_json(self) -> dict[str, object]:
        return dict(json_form(self))


class _Times(NamedTuple):
    replayed_ns: int | None = None
    untraced_ns: int | None = None
    predicted_ns: int | None = None
    low_ns: int | None = None
    high_ns: int | None = None
    tracer_ns: int | None = None


def predict(recording: Recording, within: str | None, request: Request) -> Prediction:
    label = recording.label or "recording"
    reason = next(filter(None, map(obstacle, recording.runs)), None)
    measured, times, warnings, traces = [], [], [], []
    for number, run in enumerate(recording.runs):
        with naming_run(recording, number):
            model = Model(run, within)
            changes, unmatched = request.resolve(model)
            times.append(_Times() if reason else _times(model, changes))
        measured.append(model.measured_ns)
        warnings.append([*run.facts.warnings, *unmatched, *([] if reason else model_warnings(model))])
        traces.append(partial(predicted_run, run, within, changes))
    notes = warnings_of_runs(warnings, noun_for([run.facts for run in recording.runs]))
    if len({rank for run in recording.runs for rank in ranks_in(run.facts)}) > 1:
        notes.append(
            Notice("each rank is replayed as if the others did not change", "`explain` takes them as one job")
        )
    if reason:
        notes.append(
            Notice(f"nothing is predicted, since {reason}", "measure the change with `try` or `sweep`")
        )
    medians = _Times() if reason else _medians(times, within)
    before, after = medians.untraced_ns or medians.replayed_ns or 0, medians.predicted_ns or 0
    if _backfires(request.changes, before, after):
        notes.append(
            Notice(
                "the change only takes time away, yet comes out slower: other work now gets the GPU or a "
                "copy engine first, or still runs when a range opens",
                "that turns on close timing, so measure it",
            )
        )
    gain = None if reason else before - after
    return Prediction(
        label, within, len(measured), typical_ns(measured, within), *medians, gain, reason, notes, traces
    )


def typical_ns(times: Iterable[int], within: str | None) -> int:
    """Their median. Runs can differ in their number of steps, so a time of steps stays that of one run."""
    return median_high(times) if within == STEADY else round(median(times))


def _medians(runs: Sequence[_Times], within: str | None) -> _Times:
    """Runs differ in length and in the host's speed, so each time counts as a share of its run."""
    wholes = [max(run.replayed_ns or 0, 1) for run in runs]
    whole = typical_ns(wholes, within)
    return _Times(
        *(
            None if None in values else round(whole * median(map(operator.truediv, values, wholes)))
            for values in zip(*runs, strict=True)
        )
    )


def _backfires(changes: Sequence[Change], replayed_ns: int, predicted_ns: int) -> bool:
    slows_a_kernel = any(change.adds_time for change in changes)
    return not slows_a_kernel and predicted_ns > (1 + _NEGLIGIBLE) * replayed_ns


def _times(model: Model, changes: Sequence[Change]) -> _Times:
    replayed, predicted = model.baseline.time_ns, model.replay(changes).time_ns
    ends = [
        predicted,
        *(
            model.replay(changes, estimate, gain_ns=replayed - predicted).time_ns
            for estimate in (Estimate.LOW, Estimate.HIGH)
        ),
    ]
    if _backfires(changes, replayed, predicted):
        ends.append(replayed)
    error = abs(model.as_recorded.time_ns - model.measured_ns)
    margin = error + int(min(_DRIFT * predicted, abs(replayed - predicted)))
    margin += int((neighbours_share(model) or 0) * predicted)
    low, high = max(min(ends) - margin, 0), max(ends) + margin
    if model.knows_tracer:
        return _Times(model.as_recorded.time_ns, replayed, predicted, low, high, 0)
    tracer = None
    if (model.trace.calls["tracer_ns"] > 0).any():
        before, after = (model.replay(one, untraced=True).time_ns for one in ((), changes))
        tracer = max(0, (replayed - predicted) - (before - after))
    return _Times(replayed, None, predicted, low, high, tracer)


def predicted_run(run: Trace, within: str | None, changes: Sequence[Change]) -> Trace:
    """As it would be recorded. The model is built anew, so that a prediction keeps no run's graph alive."""
    model = Model(run, within)
    return predicted_trace(model, model.replay(changes, untraced=False))
