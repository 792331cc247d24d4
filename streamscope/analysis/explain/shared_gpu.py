"""The findings for processes that take turns on a GPU: one context for them all, and each wait."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamscope.analysis.explain import fixes
from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.describing import describe
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.gains import Gains
from streamscope.analysis.explain.result import Diagnosis, Finding, Together
from streamscope.analysis.explain.suspects import Suspect
from streamscope.analysis.replay.changes.one_context import PYTHON_LOCK, OneContext
from streamscope.analysis.replay.gaps import is_interpreted
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.request import Request
from streamscope.analysis.sharing.turns import turns
from streamscope.trace.arrays import ints, times
from streamscope.trace.intervals import Intervals, inside
from streamscope.trace.tables import NONE

_ADVICE = "Run the sessions as threads of one process, each on its own stream, or under MPS."


def with_gains(
    found: Diagnosis,
    context: Context,
    suspects: Sequence[Suspect],
    own: Model,
    models: Sequence[Model],
    serial: Sequence[Fix],
) -> Diagnosis:
    """`own` is the run of `context`, but with its turns decided anew in each replay."""
    gains, tried = Gains(own, models, context.within), []
    requests = [Request((OneContext(),)), *(fixes.request_for(context, one) for one in suspects)]
    for request, suspect in zip(requests, [None, *suspects], strict=True):
        flags = request.flags(context.within)
        finding = describe(context, suspect, flags) if suspect else _turns(context, flags)
        gain_ns = own.baseline.time_ns - own.replay(request.changes).time_ns
        tried.append(Fix(replace(finding, gain_ns=gain_ns), request, request.changes, context.within))
    worthwhile = sorted(
        (fix for fix in (*tried, *serial) if fix.gain_ns > context.worthwhile_ns), key=lambda f: -f.gain_ns
    )
    harmless = [fix for fix in tried[1:] if fix not in worthwhile]
    together = None
    if requests := [fix.request.without_rows() for fix in worthwhile]:
        gain_ns = own.baseline.time_ns - own.replay(fixes.resolved(own, requests)).time_ns
        together = Together(gains.of(requests, gain_ns), None, tuple(requests))
    return replace(
        found,
        replayed_ns=gains.replayed_ns,
        untraced_ns=gains.untraced_ns,
        findings=tuple(gains.finding(fix, ranged=True) for fix in worthwhile),
        harmless=tuple(gains.finding(fix, ranged=False) for fix in harmless),
        together=together,
        path=found.path.iloc[:0],
        critical_path=None,
    )


def _turns(context: Context, whatif: tuple[str, ...]) -> Finding:
    """Its calls are the launches whose work waited for a turn."""
    table, windows = context.trace.index(turns), context.model.windows
    table = table[table["ready"] != NONE]
    waited = inside(windows, Intervals(ints(table, "ready"), times(table).start))
    calls = context.launch_of_work[ints(table, "work")]
    typical = int(calls[waited.argmax()])
    return Finding(
        kind="sharing",
        api=context.api_names[context.api[typical]],
        apis=context.apis_of(calls),
        site=None,
        function=None,
        stage=None,
        range=None,
        count=int(np.count_nonzero(waited)),
        blocked_ns=0,
        advice=_ADVICE,
        caution=f"{PYTHON_LOCK}." if is_interpreted(context.trace) else None,
        whatif=whatif,
        calls=calls[waited > 0],
        typical_call=typical,
    )
