"""Why the replays of a trace deserve less trust than usual."""

from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.neighbours import neighbours_share
from streamscope.analysis.replay.obstacles import processes_take_turns
from streamscope.errors import Notice

_TRUSTED_REPLAY_ERROR = 0.02
_TRUSTED_UNSEEN_SHARE = 0.05


def model_warnings(model: Model) -> list[Notice]:
    found, facts, measured = list(model.warnings), model.trace.facts, max(model.measured_ns, 1)
    if facts.untimed or not facts.complete:
        found.append(Notice("the run is incomplete, so the model lacks some of its work and waits"))
    if facts.exit_status:
        found.append(
            Notice(f"the program ended with status {facts.exit_status}, perhaps before its work was done")
        )
    if (share := neighbours_share(model)) is not None:
        found.append(Notice(f"another process used the GPU, so ranges are wider by {share:.0%} of the time"))
    keeps_turns = processes_take_turns(model.trace) and not model.is_sliced  # they count as unseen
    if not keeps_turns and (share := model.unseen_share) > _TRUSTED_UNSEEN_SHARE:
        found.append(
            Notice(
                f"no recorded work explains {share:.0%} of the time, in which streams or syncs were held up",
                "every prediction keeps that time",
            )
        )
    if (error := abs(model.as_recorded.time_ns - model.measured_ns) / measured) > _TRUSTED_REPLAY_ERROR:
        found.append(Notice(f"with nothing changed the model is off by {error:.1%}, so trust it less here"))
    return found
