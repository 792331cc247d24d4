"""The finding `serial`: work that shares a stream, needs nothing of each other and leaves room on the GPU."""

from collections.abc import Sequence

import numpy as np

from streamscope.analysis.explain.advice import advice_for
from streamscope.analysis.explain.context import Context, short_kernel_name
from streamscope.analysis.explain.describing import library_used, usual_range
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.launches import common_place, some_launches
from streamscope.analysis.explain.result import Finding
from streamscope.analysis.replay.changes.change import joined
from streamscope.analysis.replay.changes.spread import Spread
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.needs import Needs
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.result import Replay
from streamscope.analysis.replay.scope import Scope
from streamscope.errors import Notice
from streamscope.trace.arrays import codes, ints, labels
from streamscope.trace.buffer_log import ListedWork
from streamscope.trace.intervals import inside, sum_by_group, union
from streamscope.trace.tables import NONE, Ints, take

_MOST_STAGES = 8
_MOST_OF_THE_GAIN = 0.8
_MUCH = 0.1  # of the time
_MOST_NAMES, _NAME_WIDTH = 2, 40
_LEAST_NAMED = 0.1  # of the time
_CAUTION = "That this work shares no memory holds for the input that check ran."


def serial_fixes(context: Context, model: Model, checked: tuple[ListedWork, ...]) -> list[Fix]:
    """One for each stage that gains, unless most of the gain lies outside stages or across them."""
    if not checked:
        return []
    everywhere, names = Spread(checked=checked), labels(context.trace.ranges, "name")
    (moved,), _ = Request((everywhere,)).resolve(model)
    lasts = (model.program.work.end - model.program.work.start)[context.work_of_call[moved.calls]]
    stages = context.stages_in_steps(moved.calls)
    times = sum_by_group(stages[stages != NONE], lasts[stages != NONE], len(names))
    longest = np.argsort(-times)[: min(_MOST_STAGES, np.count_nonzero(times > context.worthwhile_ns))]
    parts = [
        fix for code in longest if (fix := _fix(context, model, Spread((names[code],), checked=checked)))
    ]
    whole = _fix(context, model, everywhere)
    if whole and sum(fix.gain_ns for fix in parts) < _MOST_OF_THE_GAIN * whole.gain_ns:
        return [whole]
    return parts


def doubtful_gain(model: Model, checked: tuple[ListedWork, ...], found: Sequence[Fix]) -> str | None:
    """Of the work that no finding moves. No trace tells whether a kernel keeps the SMs that it is on busy."""
    if not checked:
        return None
    (spread,), _ = Request((Spread(checked=checked),)).resolve(model)
    fixed = joined(change for fix in found for change in fix.changes)
    before, after = (model.replay(changes, Estimate.LOW).time_ns for changes in (fixed, [spread]))
    if (share := (before - after) / max(model.baseline.time_ns, 1)) < _MUCH:
        return None
    return (
        "Some kernels on one stream need nothing of each other, but each has enough threads to keep the GPU "
        f"busy. If they mostly wait for memory or for their last threads, streams may gain up to {share:.0%}."
    )


def unmatched_work(context: Context, checked: tuple[ListedWork, ...]) -> list[Notice]:
    if not checked:
        return []
    needs = context.trace.index(Needs, checked)
    in_scope = take(context.model.in_scope, context.launch_of_work[needs.rows]) == 1
    if not (count := int(np.count_nonzero(needs.differs & in_scope))):
        return []
    why = "the checked run may have launched different work"
    if cut := [len(one.name) for one in checked if not one.whole]:
        why += f", and only its first {max(cut):,} operations are listed"
    which = f"{count:,} of the {int(in_scope.sum()):,} kernels and copies here have no clear match"
    cause = f"{why}: {which}, and were not tried side by side"
    return [Notice(cause, "check the same build with the same arguments")]


def _fix(context: Context, model: Model, change: Spread) -> Fix | None:
    request = Request((change,))
    changes, _ = request.resolve(model)
    fixed = model.replay(changes)
    if (gain_ns := model.baseline.time_ns - fixed.time_ns) <= context.worthwhile_ns:
        return None
    if not len(rows := _side_by_side(context, fixed, context.work_of_call[changes[0].calls])):
        return None
    calls, stage = context.launch_of_work[rows], next(iter(change.names), None)
    some = some_launches(calls)
    site, function = common_place(context, some)
    typical = int(calls[np.argmax(fixed.work.end[rows] - fixed.work.start[rows])])
    finding = Finding(
        kind="serial",
        api=context.api_names[context.api[typical]],
        apis=context.apis_of(calls),
        site=site,
        function=function,
        stage=stage,
        range=usual_range(context, some),
        count=len(calls),
        blocked_ns=0,
        gain_ns=gain_ns,
        advice=advice_for("serial", library_used(context)),
        evidence=_evidence(context, model.baseline, fixed, rows, stage),
        caution=_CAUTION,
        whatif=(),
        calls=calls,
        typical_call=typical,
    )
    return Fix(finding, request, changes, context.within)


def _side_by_side(context: Context, fixed: Replay, rows: Ints) -> Ints:
    """Those that now overlap other work of their stream."""
    stream, found = ints(context.trace.work, "stream")[rows], []
    for one in np.unique(stream):
        own = rows[stream == one]
        start, end = fixed.work.at(own)
        others = np.sort(start).searchsorted(end) - np.sort(end).searchsorted(start, side="right") - 1
        found.append(own[others > 0])
    return np.concatenate(found)


def _evidence(context: Context, before: Replay, fixed: Replay, rows: Ints, stage: str | None) -> str:
    work, old, new = context.trace.work, before.work.at(rows), fixed.work.at(rows)
    times = sum_by_group(codes(work, "name")[rows], old.end - old.start, len(labels(work, "name")))
    longest = [code for code in np.argsort(-times)[:_MOST_NAMES] if times[code] >= _LEAST_NAMED * times.sum()]
    kernels, called = set(np.unique(codes(work, "name")[rows[context.is_kernel[rows]]])), labels(work, "name")
    names = dict.fromkeys(
        short_kernel_name(called[code])[:_NAME_WIDTH] if code in kernels else "copies" for code in longest
    )
    subject = f"They are mostly {' and '.join(names)}, and" if names else "They"
    text = f"{subject} could run {new.length / max(union(new).length, 1):.1f} at a time."
    if stage is None or stage == context.within:
        return text
    scope = Scope(context.trace, stage)
    was, now = (
        inside(one.windows, scope.windows(one.ranges, one.work, one.calls)).sum() for one in (before, fixed)
    )
    return f"{text} That takes {1 - now / was:.0%} off {stage}." if now < was else text
