"""All that `summary` keeps of one file, which is small enough to send between machines."""

from dataclasses import dataclass
from typing import Any

from streamscope.analysis.job.ranks import Ranks, asking, compare_ranks
from streamscope.analysis.job.rows import RankDigest, rank_digests
from streamscope.analysis.job.waiting import Waiting
from streamscope.analysis.selection import Selection, select_runs
from streamscope.analysis.summary.figures import warnings_of_run
from streamscope.analysis.summary.result import failures, measurements_json, summarize
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.facts import Facts
from streamscope.trace.json_form import json_form
from streamscope.trace.measurements import Measurements
from streamscope.trace.model import Recording
from streamscope.trace.privacy import shareable_measurements
from streamscope.trace.ranks import with_rank_of_name


@dataclass(frozen=True)
class Digest:
    label: str
    complete: bool
    facts: tuple[Facts, ...]
    ranks: list[RankDigest]
    warnings: list[Notice]  # without those about its ranks together, since other files may hold more
    _json: dict[str, Any]  # nothing more is computed from it

    @property
    def is_whole(self) -> bool:
        return bool(self._json)

    def to_json(self) -> dict[str, Any]:
        return self._json


def digest(content: Recording | Measurements, selection: Selection) -> Digest:
    if isinstance(content, Recording):
        whole, ranked = summarize(content, selection), with_rank_of_name(content)
        ranks, warnings = rank_digests(ranked, selection)
        compared, of_job = compare_ranks(Waiting(ranks), asking(ranked), selection.hide)
        warnings = whole.warnings + warnings
        figures = whole.to_json() | json_form(compared) | {"warnings": json_form(warnings + of_job)}
        return Digest(whole.label, whole.complete, whole.facts, ranks, warnings, figures)
    if selection.within is not None or selection.stages:
        raise StreamscopeError(
            f"{content.label}: holds timings without a timeline", "leave out --within and --stage"
        )
    (content,) = shareable_measurements([content])
    complete = all(facts.complete for facts in content.facts)
    figures = measurements_json(content) | json_form(Ranks([]))
    return Digest(content.label, complete, content.facts, [], [*content.warnings], figures)


def digest_as_rank(content: Recording | Measurements, selection: Selection) -> Digest:
    """Without the file's own summary, if it is one run of one rank: the table of a job shows none of that."""
    if isinstance(content, Recording) and len(content.runs) == 1:
        ranks, warnings = rank_digests(with_rank_of_name(content), selection)
        if len(ranks) == 1:
            (run,) = select_runs(content, selection)
            own = dict.fromkeys([*failures([run.facts]), *warnings_of_run(run, selection), *warnings])
            return Digest(content.label, ranks[0].row.complete, (run.facts,), ranks, list(own), {})
    return digest(content, selection)
