"""Explains a recording: the run of median length in full, with gains as medians over the runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamscope.analysis.bursts import runs_to_explain
from streamscope.analysis.check.safety import Safety
from streamscope.analysis.explain import fixes, timeline
from streamscope.analysis.explain.bound import bound_of, busiest_ns, critical_kernels, limit_on
from streamscope.analysis.explain.communication import Communication
from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.describing import describe
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.gains import Gains
from streamscope.analysis.explain.host_code import host_fixes
from streamscope.analysis.explain.launches import graph_fix
from streamscope.analysis.explain.ranking import Ranking, most_trials, rank
from streamscope.analysis.explain.repeats import refuse_different_programs
from streamscope.analysis.explain.result import Bound, Diagnosis, Finding, SteadySteps, Together
from streamscope.analysis.explain.safety_verdicts import with_verdicts
from streamscope.analysis.explain.serial import doubtful_gain, serial_fixes, unmatched_work
from streamscope.analysis.explain.shared_gpu import with_gains
from streamscope.analysis.explain.startup import startup_costs
from streamscope.analysis.explain.suspects import Suspect, find_suspects
from streamscope.analysis.ownership import is_stage
from streamscope.analysis.replay.changes.change import joined
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.obstacles import obstacle
from streamscope.analysis.replay.prediction import typical_ns
from streamscope.analysis.replay.request import Request
from streamscope.analysis.replay.warnings import model_warnings
from streamscope.analysis.selection import (
    STEADY,
    Selection,
    names_steps,
    naming_run,
    steps_named,
    steps_within,
)
from streamscope.analysis.sharing.figures import sharing_of
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import ints
from streamscope.trace.intervals import Intervals, inside
from streamscope.trace.model import Recording, Trace, warnings_of_runs
from streamscope.trace.tables import take
from streamscope.wording import counted

_MOST_RUNS, _MOST_EVENTS = 15, 3_000_000
_COSTLY = 0.1


def diagnose(
    recording: Recording,
    selection: Selection,
    safety: Safety | None = None,
    *,
    whole_run: bool = False,
    waiting: Mapping[int, Intervals] | None = None,
    ranks_missing: bool = False,
) -> Diagnosis:
    """For a rank of a job, `waiting` tells of each run when its collectives waited for other ranks."""
    if selection.within in dict(selection.stages):
        raise StreamscopeError(
            f"--within {selection.within}: --stage only labels findings here", "name a recorded range"
        )
    usable, left_out = runs_to_explain(recording, selection, whole_run=whole_run)
    runs = _replayed_runs(recording, usable)
    refuse_different_programs(recording, runs)
    within = steady_by_default([recording.runs[run] for run in runs], selection.within, whole_run)
    selection = replace(selection, within=within)
    models = _models(recording, runs, selection.within)
    lengths = {number: model.measured_ns for number, model in models.items()}
    # Runs can differ in their number of steps, and bursts all last as long.
    paces = {number: ns / step_count(recording.runs[number], within) for number, ns in lengths.items()}
    run = sorted(paces, key=paces.__getitem__)[len(paces) // 2]
    own = models[run]
    context = Context(Model(own.trace, within, keep_turns=True) if own.is_sliced else own, selection)
    suspects = find_suspects(context)
    recurring = [suspect for suspect in suspects if not suspect.one_off]
    warnings = warnings_of_runs(
        [[*model.trace.facts.warnings, *model_warnings(model)] for model in models.values()]
    )
    warnings += left_out
    if len(models) < len(usable):
        warnings.append(
            Notice(f"only {len(models):,} of the {len(recording.runs):,} runs were replayed, evenly spread")
        )
    warnings += [text for text in context.staged.facts.warnings if text.code == "empty_stage"]
    warnings += _outside_stages(context)
    path = timeline.critical_path(context, context.model.baseline)
    communication = Communication(context, (waiting or {}).get(run), ranks_missing)
    checked = safety.work if safety else ()
    warnings += communication.warnings + unmatched_work(context, checked)
    found = Diagnosis(
        label=recording.label,
        runs=len(models),
        run=run,
        within=selection.within,
        predicted=bool(context.trace.facts.labels.get("predicted")),
        steps=_steady_steps(context),
        sharing=sharing_of(context.trace),
        gpus=context.gpus,
        runs_as_graphs=context.runs_as_graphs,
        measured_ns=lengths[run] if within == STEADY else typical_ns(lengths.values(), within),
        no_prediction=next(filter(None, (obstacle(model.trace) for model in models.values())), None),
        startup=startup_costs(context, [suspect for suspect in suspects if suspect.one_off]),
        path=path,
        critical_path=communication.by_cause(path),
        idle=timeline.idle_streams(context),
        waits=timeline.waits(context),
        warnings=warnings,
    )
    if found.no_prediction:
        found = _by_time_blocked(found, context, recurring)
    elif own.is_sliced:
        blocking = [suspect for suspect in recurring if suspect.blocked_ns > context.least_ns]
        listed = blocking[: most_trials(context)]
        found = with_gains(
            found, context, listed, own, [*models.values()], serial_fixes(context, own, checked)
        )
        found = _noting(found, len(blocking) - len(listed))
    else:
        serial = serial_fixes(context, own, checked)
        found = _by_gain(found, context, rank(context, recurring), [*models.values()], communication, serial)
        if remark := doubtful_gain(own, checked, serial):
            found = replace(found, remarks=(*found.remarks, remark))
    if safety is None:
        return found
    return with_verdicts(found, own, list(models.values()), safety, most_trials(context))


def _replayed_runs(recording: Recording, usable: list[int]) -> list[int]:
    largest = max(len(run.calls) + len(run.work) for run in recording.runs)
    count = min(len(usable), _MOST_RUNS, max(1, _MOST_EVENTS // max(largest, 1)))
    return [usable[int((number + 0.5) * len(usable) / count)] for number in range(count)]


def _models(recording: Recording, runs: list[int], within: str | None) -> dict[int, Model]:
    models = {}
    for number in runs:
        with naming_run(recording, number):
            models[number] = Model(recording.runs[number], within)
    return models


def steady_by_default(runs: Sequence[Trace], within: str | None, whole_run: bool) -> str | None:
    return STEADY if within is None and not whole_run and all(map(_has_steps, runs)) else within


def step_count(trace: Trace, within: str | None) -> int:
    """The steady steps, where those are what is explained, or else 1."""
    return len(steps_named(trace, STEADY)) if within == STEADY and names_steps(trace, STEADY) else 1


def _has_steps(trace: Trace) -> bool:
    """A profiler's window may end with a step that launches nothing."""
    if not names_steps(trace, STEADY) or not (steps := steps_within(trace, None)):
        return False
    return bool(steps.steady().holds(take(trace.calls["start"], trace.work["call"])).any())


def _steady_steps(context: Context) -> SteadySteps | None:
    if (
        context.within != STEADY
        or not names_steps(context.trace, STEADY)
        or not (steps := steps_within(context.trace, None))
    ):
        return None
    startup_ns = int(steps.windows.start[steps.warm_up]) - _observed_since(context.trace)
    after_ns = max(int(context.trace.work["end"].max() - steps.windows.end[-1]), 0)
    if context.trace.facts.burst:  # it begins and ends in mid-run
        startup_ns = after_ns = 0
    return SteadySteps(
        steps.found_by, len(steps.steady_ns), steps.median_ns, steps.warm_up, startup_ns, after_ns
    )


def _observed_since(trace: Trace) -> int:
    """Another tool's trace may be cut from a longer one, whose clock it keeps."""
    if trace.facts.source == "streamscope":
        return 0
    return int(
        min(ints(table, "start").min() for table in (trace.calls, trace.work, trace.ranges) if len(table))
    )


def _outside_stages(context: Context) -> list[Notice]:
    launches = context.model.baseline.calls.at(context.kernel_calls)
    timed = inside(context.model.baseline.windows, launches) > 0
    if (
        context.within is not None
        or not is_stage(context.trace).any()
        or not len(timed)
        or timed.mean() >= 0.5
    ):
        return []
    return [
        Notice(
            f"only time in stages counts, and {1 - timed.mean():.0%} of the kernels are launched outside "
            f"them",
            "put a range around each step to see the waits there",
        )
    ]


def _by_time_blocked(found: Diagnosis, context: Context, suspects: Sequence[Suspect]) -> Diagnosis:
    blocking = [suspect for suspect in suspects if suspect.blocked_ns > context.least_ns]
    listed = blocking[: most_trials(context)]
    findings = [
        describe(context, one, fixes.request_for(context, one).flags(context.within)) for one in listed
    ]
    warnings = [
        *found.warnings,
        Notice(f"no gain is predicted: {found.no_prediction}", "measure with `try` or `sweep`"),
    ]
    found = replace(
        found, findings=tuple(findings), path=found.path.iloc[:0], critical_path=None, warnings=warnings
    )
    return _noting(found, len(blocking) - len(listed))


def _by_gain(
    found: Diagnosis,
    context: Context,
    ranking: Ranking,
    models: Sequence[Model],
    communication: Communication,
    serial: Sequence[Fix],
) -> Diagnosis:
    model, gains = context.model, Gains(context.model, models, context.within)
    (on_host, host_gap), graph = host_fixes(context), graph_fix(context)
    others = [
        fix
        for fix in (*on_host, *serial, graph)
        if isinstance(fix, Fix) and fix.gain_ns > context.worthwhile_ns
    ]
    chosen = sorted([*ranking.findings, *others], key=lambda fix: -fix.gain_ns)
    most_ranged = most_trials(context) // 2
    findings = [gains.finding(fix, ranged=rank < most_ranged) for rank, fix in enumerate(chosen)]
    harmless = [gains.finding(fix, ranged=False) for fix in ranking.harmless]
    overlap = communication.finding(gains.whole_ns, found.steps.count if found.steps else 1)
    findings += filter(None, [overlap])
    together = None
    if chosen:
        requests = [fix.request for fix in (*ranking.findings, *others)]
        fixed = model.replay(fixes.resolved(model, requests)) if others else ranking.fixed
        gain_ns = gains.of(requests, model.baseline.time_ns - fixed.time_ns)
        together = Together(
            gain_ns,
            None if serial else _joint_flags(context, ranking.findings, others),
            tuple(request.without_rows() for request in requests),
        )
    busy_ns = round(gains.whole_ns * busiest_ns(context, found.path) / max(model.baseline.time_ns, 1))
    most_ns = max([together.gain_ns if together else 0, *(one.gain_high_ns or 0 for one in findings)])
    waits_gain_ns = model.baseline.time_ns - ranking.fixed.time_ns + ranking.rest_gain_ns
    overlap_ns = ((overlap and overlap.gain_ns) or 0) * model.baseline.time_ns // max(gains.whole_ns, 1)
    by_bound: dict[Bound, int] = {"wait": waits_gain_ns, "communication": overlap_ns}
    if not communication.unseen:  # waits for collectives that are not in the trace look like host code
        by_bound["host"] = max((fix.gain_ns for fix in on_host), default=0)
        by_bound["launch"] = graph.gain_ns if isinstance(graph, Fix) else 0
    found = replace(
        found,
        replayed_ns=gains.replayed_ns,
        untraced_ns=gains.untraced_ns,
        bound=bound_of(context, found.critical_path or {}, by_bound),
        best_ns=min(busy_ns, gains.whole_ns - most_ns),
        critical_kernels=critical_kernels(context, found.path),
        remarks=tuple(text for text in (host_gap, graph) if isinstance(text, str)),
        findings=in_order(findings, gains.whole_ns),
        harmless=tuple(sorted(harmless, key=lambda finding: -finding.blocked_ns)),
        together=together,
        rest_gain_ns=ranking.rest_gain_ns,
        limit=limit_on(context, timeline.by_cause(timeline.critical_path(context, ranking.fixed))),
    )
    return _noting(found, ranking.not_evaluated)


def in_order(findings: Sequence[Finding], total_ns: int) -> tuple[Finding, ...]:
    """By gain. But no graph can be cut at a wait inside a library, so a costly one of those comes first."""

    def rank(finding: Finding) -> tuple[int, bool]:
        blocking = {
            (obstacle.kind, obstacle.site) for obstacle in finding.obstacles if obstacle.kind != "host"
        }
        firsts = [
            other.gain_ns
            for other in findings
            if other.library_function and (other.kind, other.site) in blocking
            if other.gain_ns and other.gain_ns >= _COSTLY * total_ns
        ]
        return -min([finding.gain_ns or 0, *firsts]), bool(firsts)

    return tuple(sorted(findings, key=rank))


def _joint_flags(context: Context, trials: Sequence[Fix], others: Sequence[Fix]) -> tuple[str, ...] | None:
    """`--at` narrows every flag alike, so joined flags can match other calls than they did apart."""
    request, calls = Request.joining([trial.request for trial in trials]), len(context.api)
    if others and request.at:
        return None
    wanted = joined(change for trial in trials for change in trial.changes)
    matched, _ = request.resolve(context.model)
    differ = fixes.touched(matched, calls) != fixes.touched(wanted, calls)
    for found, meant in zip(matched, wanted, strict=True):
        if isinstance(found, Remove):
            differ[np.setdiff1d(found.calls, meant.calls)] = True  # a copy that should only stop waiting
    return (
        None
        if (differ & (context.can_hold_up | context.model.barriers)).any()
        else Request.joining([request, *(fix.request for fix in others)]).flags(context.within)
    )


def _noting(found: Diagnosis, left_out: int) -> Diagnosis:
    if not left_out:
        return found
    sites = counted(left_out, "more call site")
    warning = Notice(f"{sites}, with less time blocked, went unevaluated", "narrow the trace with --within")
    return replace(found, not_evaluated=left_out, warnings=[*found.warnings, warning])
