"""`streamscope.explain`, and the public form of its result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamscope.analysis.bursts import runs_to_explain
from streamscope.analysis.check.safety import Safety
from streamscope.analysis.explain.result import Bound, Diagnosis, Finding, Limit, StartupCost
from streamscope.analysis.job.ranks import asking
from streamscope.analysis.selection import Selection
from streamscope.analysis.sweep.curves import refuse_sweep
from streamscope.api.arguments import selection_of
from streamscope.api.bursts import burst_folders, read_bursts
from streamscope.api.joined_summary import one_job
from streamscope.api.many_files import Failure, asking_files, on_files
from streamscope.api.sides import Loaded, Source, read_timeline, source_paths
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.display import Displayed, Inputs
from streamscope.trace.json_form import json_form
from streamscope.trace.model import Recording
from streamscope.trace.ranks import ranks_in, with_rank_of_name
from streamscope.wording import listed

if TYPE_CHECKING:
    from streamscope.analysis.explain.job import Survey

    _Surveyed = tuple[list[Survey], list[Notice]]

_NO_TIMELINE = "to explain; make one with streamscope record"


class Explanation(Displayed):
    """docs/explain.md describes the tables."""

    def __init__(self, diagnosis: Diagnosis, made_from: Inputs) -> None:
        self._diagnosis, self._made_from = diagnosis, made_from

    @property
    def findings(self) -> pd.DataFrame:
        return _table(Finding, self._diagnosis.findings)

    @property
    def harmless(self) -> pd.DataFrame:
        return _table(Finding, self._diagnosis.harmless)

    @property
    def critical_path(self) -> pd.DataFrame:
        causes = pd.Series(self._diagnosis.critical_path or {}, dtype="int64", name="time_ns")
        return causes.rename_axis("cause").to_frame()

    @property
    def idle(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self._diagnosis.idle, orient="index").rename_axis("stream")

    @property
    def startup(self) -> pd.DataFrame:
        return _table(StartupCost, self._diagnosis.startup)

    @property
    def bound(self) -> Bound | None:
        return self._diagnosis.bound

    @property
    def limit(self) -> Limit | None:
        return self._diagnosis.limit

    @property
    def warnings(self) -> list[Notice]:
        return self._diagnosis.warnings

    def to_json(self) -> dict[str, Any]:
        return dict(json_form(self._diagnosis))

    def _inputs(self) -> Inputs:
        return self._made_from

    def __repr__(self) -> str:
        found = self._diagnosis
        return f"<Explanation of {found.label!r}: {len(found.findings)} findings, limit {found.limit}>"


def explain(
    source: Source,
    *,
    within: str | None = None,
    stages: Mapping[str, str] | None = None,
    hide: Iterable[str] = (),
    whole_run: bool = False,
) -> Explanation:
    """What sets the pace of a path or a recording, and what to change, ranked by the time that it saves.

    `within`, `stages` and `hide` are as in `summarize`. Without `within` or `whole_run`, it explains the
    steady steps, if the program has any.
    """
    selection = selection_of(within, stages, hide)
    loaded = read_timeline(source, _NO_TIMELINE)
    found = diagnose_source(loaded, selection, whole_run=whole_run)
    return Explanation(found, Inputs(loaded, selection, whole_run=whole_run))


def diagnose_source(
    source: Source, selection: Selection, safety: Safety | None = None, *, whole_run: bool = False
) -> Diagnosis:
    """Its rows are those of the source's run."""
    from streamscope.analysis.explain.diagnosis import diagnose
    from streamscope.analysis.explain.job import diagnose_job, survey
    from streamscope.analysis.explain.whole_trace import in_rows_of, is_job

    loaded = read_timeline(source, _NO_TIMELINE)
    refuse_sweep(loaded)
    usable, left_out = runs_to_explain(loaded, selection, whole_run=whole_run)
    job = replace(loaded, runs=tuple(loaded.runs[run] for run in usable))
    surveys, warnings = survey(job, selection, whole_run) if is_job(job) else ([], [])
    if len(surveys) < 2:
        return diagnose(loaded, selection, safety, whole_run=whole_run)
    found = in_rows_of(job, diagnose_job(surveys, asking(job), selection, safety, keep_rows=True))
    return replace(found, run=usable[found.run], warnings=[*left_out, *warnings, *found.warnings])


def diagnose_files(
    sources: Sequence[str],
    selection: Selection,
    safety: Safety | None,
    whole_run: bool,
    scheduler: str | None,
) -> Diagnosis:
    """Where the files are the ranks of a job, no process holds more than one of them."""
    from streamscope.analysis.explain.job import diagnose_job, refuse_unrelated

    paths = [*{path.resolve(): path for source in sources for path in source_paths(source)}.values()]
    label = listed(sources, 2 if len(sources) == 2 else 1)

    def as_runs(*read: Recording) -> Diagnosis:
        return diagnose_source(_joined(sources, paths, label, read), selection, safety, whole_run=whole_run)

    tasks = [(path, (selection, whole_run)) for path in paths]
    if scheduler is not None:
        surveyed = on_files(_survey_file, tasks, scheduler)
    elif len(paths) == 1 or burst_folders(paths):
        return as_runs()
    else:
        (first,) = on_files(_survey_if_ranked, tasks[:1], None)  # a single task runs in this process
        if isinstance(first, Recording):
            return as_runs(first)
        surveyed = [first, *on_files(_survey_file, tasks[1:], None)]
    outcomes = dict(zip(map(str, paths), surveyed, strict=True))
    failures = [one.error for one in outcomes.values() if isinstance(one, Failure)]
    read = {file: one for file, one in outcomes.items() if not isinstance(one, Failure)}
    surveys = [one for own, _ in read.values() for one in own]
    refuse_unrelated(surveys)
    digests, warnings = one_job([(file, [one.digest for one in own]) for file, (own, _) in read.items()])
    if not digests and scheduler is None:
        return as_runs()
    if not digests:
        cause = next(iter([*failures, *warnings]), f"{label}: holds fewer than two ranks")
        raise StreamscopeError(cause, "--scheduler is for the ranks of one job")
    ask = asking_files([one.row for one in digests], scheduler)
    found = diagnose_job(surveys, ask, selection, safety, keep_rows=False)
    warnings += [Notice(f"left out {error}") for error in failures]
    warnings += [note for _, notes in read.values() for note in notes]
    return replace(found, label=label, warnings=[*warnings, *found.warnings])


def _joined(sources: Sequence[str], paths: Sequence[Path], label: str, read: Sequence[Recording]) -> Source:
    """`read` holds the first paths."""
    if len(sources) == 1 and not read:
        return sources[0]
    if folders := burst_folders(paths):
        return read_bursts(list(folders.values()), label)
    parts = [*read, *(with_rank_of_name(read_timeline(path, _NO_TIMELINE)) for path in paths[len(read) :])]
    return Recording(tuple(run for part in parts for run in part.runs), label)


def _survey_if_ranked(content: Loaded, selection: Selection, whole_run: bool) -> "_Surveyed | Recording":
    recording = with_rank_of_name(read_timeline(content, _NO_TIMELINE))
    ranked = any(ranks_in(run.facts) for run in recording.runs)
    return _survey_file(recording, selection, whole_run) if ranked else recording


def _survey_file(content: Loaded, selection: Selection, whole_run: bool) -> "_Surveyed":
    from streamscope.analysis.explain.job import survey

    return survey(with_rank_of_name(read_timeline(content, _NO_TIMELINE)), selection, whole_run)


def _table(kind: type, rows: tuple[object, ...]) -> pd.DataFrame:
    table = pd.DataFrame(json_form(rows), columns=[field.name for field in fields(kind) if field.repr])
    return table.astype({name: float for name in table.columns if "gain" in name})
