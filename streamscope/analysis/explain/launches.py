"""The finding `launches`: what a CUDA graph would gain, and what must go first."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamscope.analysis.explain.advice import advice_for
from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.describing import idle_evidence, library_used, usual_range
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.result import Finding, GraphObstacle
from streamscope.analysis.explain.suspects import groups
from streamscope.analysis.replay.changes.capture import Capture
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.stretches import Stretches
from streamscope.trace.library_frames import function_name
from streamscope.trace.tables import Ints
from streamscope.wording import counted

_SAMPLE = 200  # launches whose stacks are read
_MOST_OBSTACLES = 4
_FEW = 0.1


def graph_fix(context: Context) -> Fix | str | None:
    """The finding, or why there is none if shapes are to blame."""
    model, request = context.model, Request((Capture(),))
    # A graph pays only if it is launched again. A range or stage says that its launches are.
    if context.runs_as_graphs or not (model.steps or context.within or context.has_stages):
        return None
    (capture,), _ = request.resolve(model)
    if not isinstance(capture, Capture) or capture.stretches is None:
        return None
    if 2 * len(capture.stretches.obstacles["varying"]) > len(context.kernel_calls):
        return (
            "No graph could take the launches, since their shapes vary. Pad the inputs to a few fixed sizes."
        )
    if not len(capture.calls):
        return None
    found, fixed = capture.stretches, model.replay([capture])
    some = some_launches(found.calls)
    site, function = common_place(context, some)
    apis, obstacles = context.apis_of(found.calls), tuple(_obstacles(context, found))
    finding = Finding(
        kind="launches",
        api=Counter(context.api_names[api] for api in context.api[some]).most_common(1)[0][0],
        apis=apis,
        site=site,
        function=function,
        stage=None,
        range=usual_range(context, some),
        count=len(found.calls),
        blocked_ns=0,
        gain_ns=model.baseline.time_ns - fixed.time_ns,
        advice=advice_for("graph", library_used(context)),
        evidence=" ".join(
            filter(None, [_extent(context, found, bool(obstacles)), idle_evidence(context, fixed)])
        ),
        obstacles=obstacles,
        caution=None if found.seen_again else "A graph pays only if these launches come again unchanged.",
        whatif=request.flags(context.within),
        calls=found.calls,
        typical_call=int(found.calls[len(found.calls) // 2]),
    )
    return Fix(finding, request, (capture,), context.within)


def some_launches(calls: Ints) -> Ints:
    return calls[:: max(len(calls) // _SAMPLE, 1)]


def common_place(context: Context, calls: Ints) -> tuple[str | None, str | None]:
    """The user's line that makes most of the launches, or else just their function."""
    frames = [
        (context.places.label(call), frame.function)
        for call in calls.tolist()
        if (frame := context.places.frame(call))
    ]
    for (site, function), count in Counter(frames).most_common(1):
        if 2 * count > len(calls):
            return site, function or None
    for function, count in Counter(function for _, function in frames).most_common(1):
        if 2 * count > len(calls):
            return None, function or None
    return None, None


def _extent(context: Context, found: Stretches, obstacles: bool) -> str:
    model, steps = context.model, context.model.steps
    share = len(found.calls) / max(int((model.in_scope & (model.program.work_count > 0)).sum()), 1)
    if steps and len(found.sizes) <= len(steps) and not obstacles:
        return "The whole step could be one graph."
    longest = int(found.sizes.argmax())
    first, last = found.calls[found.sizes[:longest].sum() + np.array([0, found.sizes[longest] - 1])]
    ends = " to ".join(context.describe_call(int(call)) for call in (first, last))
    launches = counted(int(found.sizes[longest]), "launch", "launches")
    return f"Graphs could take {share:.0%} of the launches. The longest stretch has {launches}, from {ends}."


def _obstacles(context: Context, found: Stretches) -> Iterator[GraphObstacle]:
    """Leaves out what few steps have, such as the wait after the loop."""
    places, steps = context.places, context.model.steps
    for kind, calls in found.obstacles.items():
        placed = kind not in ("host", "varying")
        alike = groups(calls, places.of_call[calls] * placed, places.function_of_call[calls] * placed)
        for rows in sorted(alike, key=len, reverse=True)[:_MOST_OBSTACLES]:
            turns = np.unique(steps.start.searchsorted(context.calls.start[rows])) if steps else rows
            if len(turns) > max(1, _FEW * len(steps) if steps else 0):
                frame = places.library_frame(int(rows[0])) if placed else None
                site = places.label(int(rows[0])) if placed else None
                yield GraphObstacle(kind, site, frame and function_name(frame), len(rows))
