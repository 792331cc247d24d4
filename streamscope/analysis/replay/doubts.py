"""Why the replays of a trace deserve less trust than usual."""

import numpy as np

from streamscope.analysis.replay.graph import Cause
from streamscope.analysis.replay.model import Model
from streamscope.trace.intervals import Intervals, inside, union
from streamscope.trace.tables import NONE, take
from streamscope.trace.wording import counted

_TRUSTED_REPLAY_ERROR = 0.02
_LONGEST_LATENCY_NS = 1_000_000  # launches and events take microseconds
_TRUSTED_LATE_SHARE = 0.05


def doubts(model: Model) -> list[str]:
    found, facts, measured = list(model.warnings), model.trace.facts, max(model.measured_ns, 1)
    if facts.untimed or not facts.complete:
        found.append("the run is incomplete, so the model lacks some of its work and waits")
    late = _late_starts(model)
    if (share := inside(model.baseline.windows, union(late)).sum() / measured) > _TRUSTED_LATE_SHARE:
        found.append(
            f"{counted(len(late.start), 'GPU operation')} started long after all that the trace shows to "
            f"come first; the model takes those delays, {share:.0%} of the time, for launch latency"
        )
    if (error := abs(model.baseline.time_ns - model.measured_ns) / measured) > _TRUSTED_REPLAY_ERROR:
        found.append(f"with nothing changed the model is off by {error:.1%}, so trust it less here")
    return found


def _late_starts(model: Model) -> Intervals:
    """The long delays that no dependency explains, from the last one met until the start."""
    replay, call = model.baseline, model.trace.work["call"].to_numpy()
    starts = model.graph.points.work_start(np.arange(len(call)))
    ready = np.maximum(take(replay.time, replay.decided_by[starts]), take(replay.calls.end, call))
    delays = Intervals(ready, replay.work.start)
    unexplained = (call != NONE) & (replay.cause[starts] != Cause.HARDWARE)
    delays = delays.at(unexplained & (delays.end - delays.start > _LONGEST_LATENCY_NS))
    return delays.at(inside(replay.windows, delays) > 0)
