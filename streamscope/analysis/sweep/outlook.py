"""The throughput that a point would have in one context, or without its sync, from its traced pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamscope.analysis.replay.changes.change import Change
from streamscope.analysis.replay.changes.one_context import PYTHON_LOCK, OneContext
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.draft import Draft
from streamscope.analysis.replay.gaps import is_interpreted
from streamscope.analysis.replay.graph import Cause
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.model import Applicable, Model
from streamscope.analysis.replay.obstacles import full_engine, obstacle
from streamscope.analysis.replay.pace import VIDEO_ENGINES
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.result import Replay
from streamscope.analysis.sharing.turns import turns
from streamscope.errors import StreamscopeError
from streamscope.trace.arrays import ints
from streamscope.trace.model import Trace
from streamscope.trace.subset import subset

_LONGEST_LEAD_IN = 0.25  # of the turns
_STALL = 10  # times a usual launch
_DRIFT = 0.1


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
    if not traced.facts.complete or traced.facts.gpu_shared:
        return Outlook(reason="the traced pass does not show all that used the GPU")
    run = subset(traced, counters=np.zeros(len(traced.counters), bool))
    if reason := full_engine(use) or obstacle(run):
        return Outlook(reason=reason)
    capacity = 100 * total / busiest if (busiest := max(use.values())) else math.inf
    try:
        model = Model(run)
    except StreamscopeError as error:
        return Outlook(reason=f"the traced pass cannot be replayed ({error.notice.cause})")
    steady = _Steady(model)

    def predicted(change: Change) -> Predicted:
        changes: list[Applicable] = [*Request((change,)).resolve(model)[0], steady]
        rates = {one: total * steady.speed_up(model.replay(changes, one, untraced=False)) for one in Estimate}
        low, high = min(rates.values()), max(rates.values())
        ends = min(low, capacity) * (1 - _DRIFT), high * (1 + _DRIFT)
        return Predicted(*(min(rate, capacity) for rate in (rates[Estimate.LIKELY], *ends)))

    caution = PYTHON_LOCK if is_interpreted(run) else None
    return Outlook(predicted(OneContext()), predicted(Remove((sync,))) if sync else None, sync, caution)


class _Steady:
    """A traced pass is cut from a long run. A replay can be 60 times shorter, which magnifies any flaw."""

    def __init__(self, model: Model) -> None:
        trace, table = model.trace, model.trace.index(turns)
        second_turns = table.groupby(["device", "process"])["end"].nth(1)
        self._since = int(np.fmin(second_turns.max(), table["end"].quantile(_LONGEST_LEAD_IN)))
        self._ends = ints(trace.work, "end")
        self._process = ints(trace.streams, "process")[ints(trace.work, "stream")]

    def apply(self, draft: Draft) -> None:
        """The sessions start level. The rare launch that stalls under the tracer is cut short."""
        draft.skip_until(self._since)
        launches = draft.flags(np.flatnonzero(draft.program.having("launch")))
        into_work = draft.edges_into_work(launches)
        to_their_work = into_work[draft.graph.edges.cause[into_work] == Cause.LAUNCH]
        draft.cap(np.append(draft.own_costs(launches), to_their_work), int(_STALL * draft.latencies.call_ns))

    def speed_up(self, replay: Replay) -> float:
        """In operations a second, until the first of the busy processes has none left."""
        work = pd.DataFrame({"recorded": self._ends - self._since, "replayed": replay.work.end})
        work, process = work[work["recorded"] > 0], self._process[self._ends > self._since]
        last = work.groupby(process).max()
        until = last["replayed"][2 * last["recorded"] >= last["recorded"].max()].min()
        done = (work["replayed"] <= until).mean()
        return float(done * last["recorded"].max() / max(until - replay.work.start.min(), 1))
