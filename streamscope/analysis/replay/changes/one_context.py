"""--one-context: the processes that share a GPU become threads of one context, and no longer take turns."""

from typing import Self

import numpy as np

from streamscope.analysis.replay.changes.change import Change, Matching
from streamscope.analysis.replay.draft import Draft
from streamscope.analysis.replay.gaps import is_interpreted
from streamscope.analysis.replay.graph import Cause
from streamscope.analysis.replay.obstacles import processes_take_turns
from streamscope.analysis.replay.schedule import NO_SLICING
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.tables import NONE

PYTHON_LOCK = "Python's lock can hold threads far below this prediction, so prefer MPS"


class OneContext(Change):
    flag = "--one-context"

    @property
    def flags(self) -> tuple[str, ...]:
        return (self.flag,)

    def resolve(self, run: Matching) -> Self:
        if not processes_take_turns(run.model.trace):
            raise StreamscopeError(
                f"{self.flag}: no processes take turns on a GPU here", "record a script that starts several"
            )
        if is_interpreted(run.model.trace):
            run.warnings.append(Notice(PYTHON_LOCK))
        return self

    def apply(self, draft: Draft) -> None:
        draft.slicing = NO_SLICING
        edges = draft.graph.edges
        wakes = np.flatnonzero((edges.cause == Cause.WAIT) & (edges.family != NONE))
        draft.cap(wakes, int(draft.latencies.call_ns))
