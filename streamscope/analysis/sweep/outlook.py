"""The throughput that a point would have in one context, or without its sync, from its traced pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from streamscope.analysis.replay.changes.change import Change
from streamscope.analysis.replay.changes.one_context import PYTHON_LOCK, OneContext
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.gaps import is_interpreted
from streamscope.analysis.replay.obstacles import obstacle
from streamscope.analysis.replay.pace import VIDEO_ENGINES
from streamscope.analysis.replay.prediction import predict
from streamscope.analysis.replay.request import Request
from streamscope.trace.model import Recording, Trace
from streamscope.trace.tables import COUNTERS, NONE, make_table


@dataclass(frozen=True)
class Predicted:
    total: float
    low: float
    high: float


@dataclass(frozen=True)
class Outlook:
    one_context: Predicted | None = None
    without_sync: Predicted | None = None
    sync: str | None = None  # the API whose calls go
    caution: str | None = None  # on one context
    reason: str | None = None  # why nothing is predicted


def outlook(traced: Trace, total: float, engines: Mapping[str, float], sync: str | None) -> Outlook:
    """`total` and `engines` are those of the untraced pass, which is longer and not slowed."""
    if not (use := {name: engines[name] for name in VIDEO_ENGINES if name in engines}):
        return Outlook(reason="the use of the video engines is unknown")
    same = {"time": [0] * len(use), "device": [0] * len(use), "process": [NONE] * len(use)}
    run = replace(traced, counters=make_table(COUNTERS, name=[*use], value=[*use.values()], **same))
    if reason := obstacle(run):
        return Outlook(reason=reason)
    capacity = 100 * total / busiest if (busiest := max(use.values())) else math.inf

    def predicted(change: Change) -> Predicted:
        found = predict(Recording((run,)), None, Request((change,)))
        times = found.predicted_ns, found.high_ns, found.low_ns
        return Predicted(*(min(total * found.measured_ns / (ns or 1), capacity) for ns in times))

    caution = PYTHON_LOCK if is_interpreted(run) else None
    return Outlook(predicted(OneContext()), predicted(Remove((sync,))) if sync else None, sync, caution)
