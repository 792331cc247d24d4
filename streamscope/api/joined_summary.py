"""Joins the summaries of many files into one result, with a row per rank where they are one job."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from streamscope.analysis.job.ranks import compare_ranks, why_not_one_job
from streamscope.analysis.job.rows import RankDigest
from streamscope.analysis.job.waiting import Waiting
from streamscope.analysis.summary.digests import Digest
from streamscope.api.many_files import Failure, FileResult, asking_files
from streamscope.errors import Notice
from streamscope.trace.json_form import json_form
from streamscope.wording import listed


def joined_json(
    outcomes: Sequence[FileResult], hide: Sequence[str] = (), scheduler: str | None = None
) -> dict[str, Any]:
    summaries = [outcome for outcome in outcomes if isinstance(outcome, Digest)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    digests, row_warnings = one_job([(summary.label, summary.ranks) for summary in summaries])
    ask = asking_files([one.row for one in digests], scheduler)
    ranks, rank_warnings = compare_ranks(Waiting(digests), ask, hide)
    return {
        "files": [summary.to_json() for summary in summaries],
        "failed": json_form(failures),
        "complete": not failures and all(summary.complete for summary in summaries),
        **json_form(ranks),
        "warnings": [
            *(f"left out {failure.error}" for failure in failures),
            *_warnings_of_files(summaries),
            *row_warnings,
            *rank_warnings,
        ],
    }


def lacks_summaries(outcomes: Sequence[FileResult]) -> bool:
    """Whether files that were read only as ranks turn out not to be one job."""
    read = [outcome for outcome in outcomes if isinstance(outcome, Digest)]
    return not all(one.is_whole for one in read) and not one_job([(one.label, one.ranks) for one in read])[0]


def one_job(of_files: Sequence[tuple[str, Sequence[RankDigest]]]) -> tuple[list[RankDigest], list[Notice]]:
    """No ranks where the files are not the ranks of one job, as repeated runs are not."""
    digests = [one for _, ranks in of_files for one in ranks]
    rows = [one.row for one in digests]
    if len({row.rank for row in rows}) < 2:
        return [], []
    if why := why_not_one_job(rows):
        return [], [Notice(f"{why}, so the files are taken as separate runs")]
    files: dict[int, str] = {}
    for row in rows:
        if row.rank in files:
            twice = f"rank {row.rank} is in both {files[row.rank]} and {row.file}"
            remedy = "to compare ranks, name one file for each"
            return [], [Notice(f"{twice}, so the files are taken as separate runs", remedy)]
        files[row.rank] = row.file
    return digests, [Notice(f"{label}: has no rank, and so no row") for label, ranks in of_files if not ranks]


def _warnings_of_files(summaries: Sequence[Digest]) -> list[Notice]:
    """Each warning once."""
    files = defaultdict(list)
    for summary in summaries:
        for warning in summary.warnings:
            files[warning].append(summary.label)
    return [warning.at(listed(labels, 1)) for warning, labels in files.items()]
