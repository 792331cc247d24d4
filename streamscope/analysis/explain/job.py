"""Explains a job: the rank that sets the pace in full, and the others as limits to its gains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from streamscope.analysis.check.safety import Safety
from streamscope.analysis.explain import fixes
from streamscope.analysis.explain.diagnosis import diagnose, in_order, steady_by_default, step_count
from streamscope.analysis.explain.result import Diagnosis, Finding, Job
from streamscope.analysis.job.collectives import is_collective
from streamscope.analysis.job.ranks import Ask, Ranks, compare_ranks, job_size, why_not_one_job
from streamscope.analysis.job.rows import RankDigest, RankRow, rank_digests
from streamscope.analysis.job.waiting import Waiting
from streamscope.analysis.replay.changes.change import NO_ROWS
from streamscope.analysis.replay.changes.scale import Scale
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.request import Request
from streamscope.analysis.selection import Selection
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.arrays import times
from streamscope.trace.intervals import Intervals
from streamscope.trace.linking import rows_of
from streamscope.trace.model import Recording
from streamscope.trace.ranks import ranks_in, runs_of_rank
from streamscope.trace.tables import NONE, take

_Answer = TypeVar("_Answer")
_RUNNERS_UP = 3  # ranks that are replayed to see how far they could follow
_MUCH_LESS = 0.9


@dataclass(frozen=True, eq=False)
class Survey:
    """The first look at a rank."""

    digest: RankDigest
    within: str | None
    steps: int


def survey(recording: Recording, selection: Selection, whole_run: bool) -> tuple[list[Survey], list[Notice]]:
    surveys, warnings = [], []
    for rank in sorted({rank for run in recording.runs for rank in ranks_in(run.facts)}):
        own = runs_of_rank(recording, rank)
        within = steady_by_default(own.runs, selection.within, whole_run)
        digests, notes = rank_digests(own, Selection(within))
        surveys += [Survey(one, within, step_count(own.runs[0], within)) for one in digests]
        warnings += notes
    return surveys, warnings


def refuse_unrelated(surveys: Sequence[Survey]) -> None:
    if why := why_not_one_job([one.digest.row for one in surveys]):
        raise StreamscopeError(why, "explain each by itself")


def diagnose_job(
    surveys: Sequence[Survey], ask: Ask, selection: Selection, safety: Safety | None, *, keep_rows: bool
) -> Diagnosis:
    """Without `keep_rows`, nothing that grows with a trace comes back from `ask`."""
    refuse_unrelated(surveys)
    if len({one.within for one in surveys}) > 1:  # only some ranks have steps
        answers = ask(survey, {one.digest.row.rank: (selection, True) for one in surveys})
        surveys = [one for answer in answers for one in _answered(answer)[0]]
    selection = replace(selection, within=surveys[0].within)
    waiting = Waiting([one.digest for one in surveys])
    ranks, warnings = compare_ranks(waiting, ask, selection.hide)
    leads = waiting.leads()
    if not leads and len({one.steps for one in surveys}) > 1:  # their totals are of different steps
        ranks = Ranks(ranks.ranks, ranks.spread)
    paces = {one.digest.row.rank: -(one.digest.row.total_ns or 0) / one.steps for one in surveys}
    first = ranks.straggler and ranks.straggler.rank
    rows = [row for row in ranks.ranks if row.gpu_busy_ns] or ranks.ranks
    lead, *others = sorted(rows, key=lambda row: (row.rank != first, (leads or paces)[row.rank]))

    ranks_missing = job_size(ranks.ranks) > len(ranks.ranks)
    question = (selection, safety, waiting.of(lead.rank), ranks_missing, keep_rows)
    (answer,) = ask(_diagnose_rank, {lead.rank: question})
    found = _answered(answer)
    if found.together and leads:
        found = _within_reach(found, others[:_RUNNERS_UP], waiting, ask)
    elif found.together:
        warnings.append(
            Notice(
                f"gains are those of rank {lead.rank} alone", "the job gains only as far as the others follow"
            )
        )
    if partial := [row.rank for row in ranks.ranks if not row.complete and row is not lead]:
        warnings.append(
            Notice(f"the trace of rank {partial[0]} is incomplete, so its figures may be too low")
        )
    job = Job(lead.rank, lead.file, tuple(ranks.ranks), ranks.straggler)
    return replace(found, job=job, best_ns=_best_ns(found, rows), warnings=[*warnings, *found.warnings])


def _answered(answer: _Answer | Notice) -> _Answer:
    if isinstance(answer, Notice):
        raise StreamscopeError(answer)
    return answer


def _diagnose_rank(
    recording: Recording,
    selection: Selection,
    safety: Safety | None,
    waiting: Sequence[Intervals],
    ranks_missing: bool,
    keep_rows: bool,
) -> Diagnosis:
    by_run = dict(enumerate(waiting))
    found = diagnose(
        recording, selection, safety, whole_run=True, waiting=by_run, ranks_missing=ranks_missing
    )
    if keep_rows:
        return found

    def bare(findings: Sequence[Finding]) -> tuple[Finding, ...]:
        return tuple(replace(one, calls=NO_ROWS, predicted_run=None) for one in findings)

    path, waits = found.path.iloc[:0], found.waits.iloc[:0]
    return replace(
        found, findings=bare(found.findings), harmless=bare(found.harmless), path=path, waits=waits
    )


def _reach_of_rank(
    recording: Recording,
    within: str | None,
    waiting: Sequence[Intervals],
    spare: float,
    fixed: Sequence[Sequence[Request]],
) -> list[float]:
    """The share of its time that it would gain by each set of fixes, were it never to wait for another rank.

    `spare` is the share in which it may be waiting. What the replay cannot take away of that is added.
    """
    run = len(waiting) // 2
    model = Model(recording.runs[run], within)
    start, end = times(model.trace.work)
    arrived = take(waiting[run].end, rows_of(start, waiting[run].start))
    transfer = np.where(arrived == NONE, 0, (end - arrived).clip(min=0) / (end - start).clip(min=1))
    prompt = Scale(of_work=np.where(is_collective(model.trace), transfer, 1))

    def gain(requests: Sequence[Request]) -> float:
        changes = [prompt, *fixes.resolved(model, requests)]
        return max(1 - model.replay(changes).time_ns / max(model.baseline.time_ns, 1), 0)

    unmoved = max(spare - gain(()), 0)
    return [gain(requests) + unmoved for requests in fixed]


def _within_reach(found: Diagnosis, others: Sequence[RankRow], waiting: Waiting, ask: Ask) -> Diagnosis:
    """No fix gains more than another rank could: by the same fix, and by no longer waiting.

    A loader that takes 30 ms here gains only 20 ms if the next rank waits just 20 ms and has no such cost.
    """
    whole, together = found.whole_ns, found.together
    if together is None:
        return found
    replayed = [one for one in found.findings if one.request]
    fixed = [*([one.request] for one in replayed), together.requests]
    questions = {row.rank: (found.within, waiting.of(row.rank), _spare(row), fixed) for row in others}
    limits, warnings = [[(whole, NONE)] for _ in fixed], [*found.warnings]
    for rank, gains in zip(questions, ask(_reach_of_rank, questions), strict=True):
        if isinstance(gains, Notice):
            warnings.append(Notice(f"rank {rank} may limit the gains, but was not replayed: {gains}"))
            continue
        for limit, gain in zip(limits, gains, strict=True):
            limit.append((round(whole * gain), rank))
    limited = {one: _limited(one, *min(limit)) for one, limit in zip(replayed, limits, strict=False)}
    return replace(
        found,
        findings=in_order([limited.get(one, one) for one in found.findings], whole),
        together=replace(together, gain_ns=min(together.gain_ns, min(limits[-1])[0])),
        warnings=warnings,
    )


def _spare(row: RankRow) -> float:
    """All communication but the known transfers may be waiting."""
    return max(row.waiting_ns or 0, (row.communication_ns or 0) - (row.transfer_ns or 0)) / (
        row.total_ns or 1
    )


def _best_ns(found: Diagnosis, rows: Sequence[RankRow]) -> int | None:
    """No rank can take less time than its kernels do."""
    if found.best_ns is None:
        return None
    busiest = max((row.compute_ns or 0) / (row.total_ns or 1) for row in rows)
    gains = [
        found.together.gain_ns if found.together else 0,
        *(one.gain_high_ns or 0 for one in found.findings),
    ]
    return min(max(found.best_ns, round(busiest * found.whole_ns)), found.whole_ns - max(gains))


def _limited(finding: Finding, most_ns: int, rank: int) -> Finding:
    gain_ns, high_ns = (ns and min(ns, most_ns) for ns in (finding.gain_ns, finding.gain_high_ns))
    low_ns = finding.gain_low_ns
    if low_ns and finding.gain_ns and min(low_ns, finding.gain_ns) > 0:
        low_ns = low_ns * min(finding.gain_ns, most_ns) // finding.gain_ns
    cautions = [finding.caution]
    if most_ns < _MUCH_LESS * (finding.gain_ns or 0):
        cautions.append(f"This rank alone would gain more, but rank {rank} then sets the pace.")
    caution = " ".join(filter(None, cautions)) or None
    return replace(finding, gain_ns=gain_ns, gain_low_ns=low_ns, gain_high_ns=high_ns, caution=caution)
