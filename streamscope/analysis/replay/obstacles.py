"""The runs that cannot be replayed, and those to which the model does not apply."""

from collections.abc import Mapping

from streamscope.analysis.replay.pace import VIDEO_ENGINES, video_use
from streamscope.analysis.sharing.engine_use import FULL_PERCENT
from streamscope.analysis.sharing.figures import sharing_of
from streamscope.analysis.sharing.turns import turns
from streamscope.errors import StreamscopeError
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE


def check_replayable(trace: Trace) -> None:
    if trace.facts.mode == "light" and trace.facts.source != "streamscope":
        raise StreamscopeError("the export has no GPU records to replay", "profile again with CUDA traced")
    if trace.facts.mode == "light":
        raise StreamscopeError(
            "a light recording has no calls or GPU work to replay", "record without --light"
        )
    if not len(trace.work):
        raise StreamscopeError("has no GPU work to replay", "record a program that runs kernels or copies")
    if (trace.work["call"] == NONE).all():
        raise StreamscopeError("links no GPU work to an API call, so nothing can be replayed", "trace both")


def obstacle(trace: Trace) -> str | None:
    """Why the model does not apply to this run, if it does not."""
    if not processes_take_turns(trace):
        # One session may keep a single engine full, which the use of them all does not show.
        encodes = (trace.counters["value"][trace.counters["name"] == "enc_sessions"] > 0).any()
        return "video engines were active, and the model has none" if encodes or video_use(trace) else None
    if full := full_engine({name: use[use > 0].median() for name, use in video_use(trace).items()}):
        return full
    for sharing in sharing_of(trace):
        if sharing.overlaps:
            return "its processes had work under way at once, so the trace does not show their turns"
        if sharing.change_ns is None:
            return "its processes shared a GPU, and the trace does not show what a change of hands costs"
    return None


def full_engine(percents: Mapping[str, float]) -> str | None:
    full = (VIDEO_ENGINES[name] for name, percent in percents.items() if percent >= FULL_PERCENT)
    return next((f"the {engine} is full, so less waiting would gain nothing" for engine in full), None)


def processes_take_turns(trace: Trace) -> bool:
    return len(trace.facts.processes) > 1 and len(trace.index(turns)) > 0
