"""Runs a command under the checker, and judges what all its processes did."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from streamscope.analysis.check.hazards import Suppression, find_hazards, parse_suppressions
from streamscope.analysis.check.needed_syncs import judge_syncs
from streamscope.analysis.check.safety import BLIND_SPOTS, BLIND_SPOTS_WITHOUT_FOOTPRINTS, Safety
from streamscope.errors import Notice, StreamscopeError
from streamscope.files import unreadable
from streamscope.formats.text import decode
from streamscope.recording.observer import observe, why_nothing_was_seen
from streamscope.recording.process import Launcher
from streamscope.recording.sanitizer import footprint_variables
from streamscope.recording.settings import Settings
from streamscope.recording.spool.check import buffer_log
from streamscope.recording.spool.records import Note
from streamscope.recording.spool.symbols import Symboliser
from streamscope.trace.buffer_log import BufferLog
from streamscope.trace.privacy import Masker

_MOST_SITES_NAMED = 3
_STARTED_CUDA = (Note.CUPTI, Note.CUPTI_FAILURE, Note.FOOTPRINTS)


def read_suppressions(path: Path) -> list[Suppression]:
    try:
        return parse_suppressions(str(path), decode(path.read_bytes()))
    except OSError as error:
        raise unreadable(path, error) from None


def run_check(
    command: Sequence[str],
    suppressions: Sequence[Suppression],
    hide: Sequence[str],
    stdout: int | None,
    footprints: bool = True,
) -> Safety:
    variables, warnings = {}, []
    try:
        variables = footprint_variables() if footprints else {"STREAMSCOPE_NO_FOOTPRINTS": "1"}
    except StreamscopeError as error:
        warnings.append(error.notice.at("no race was looked for, and syncs were judged by order alone"))
    # Preloaded, since the driver would load it too late to stand in for free().
    settings = Settings(injected="checker", preloaded=True, sampled=False, extra_variables=variables)
    with Launcher() as launcher:
        seen = observe(command, settings, launcher, stdout)
    started = [spool for spool in seen.spools if any(map(spool.noted, _STARTED_CUDA))]
    if all(spool.noted(Note.CUPTI_FAILURE) for spool in started):
        reason = why_nothing_was_seen(seen) or Notice("it never started CUDA", "check that it uses the GPU")
        raise StreamscopeError(reason).at(f"{command[0]}: nothing was checked")
    symboliser = Symboliser()
    spools = [s for s in seen.spools if s in started or ("cuda" in s.marks and s.was_cut_short)]
    logs = [buffer_log(spool, symboliser, hide) for spool in spools]
    return judge(logs, suppressions, seen.exit_status or 0, warnings)


def judge(
    logs: Sequence[BufferLog],
    suppressions: Sequence[Suppression] = (),
    exit_status: int = 0,
    warnings: Sequence[Notice] = (),
) -> Safety:
    hazards, suppressed, unused = find_hazards(logs, suppressions)
    footprints = all(log.has_footprints for log in logs)
    gaps = [gap for log in logs for gap in log.gaps]
    if exit_status:
        remedy = "if it runs well alone, try --no-footprints" if footprints else ""
        gaps.append(
            Notice(f"the command ended with status {exit_status}, so some of it may not have run", remedy)
        )
    warnings = [
        *gaps,
        *warnings,
        *_unwatched(logs),
        *(text for log in logs for text in log.warnings),
        *unused,
    ]
    return Safety(
        hazards=tuple(hazards),
        suppressed=suppressed,
        syncs=tuple(judge_syncs(logs, gaps[0] if gaps else None)),
        processes=len(logs),
        exit_status=exit_status,
        complete=not gaps,
        footprints=footprints,
        cannot_see=BLIND_SPOTS if footprints else BLIND_SPOTS_WITHOUT_FOOTPRINTS,
        work=tuple(log.work for log in logs if log.work),
        warnings=tuple(dict.fromkeys(text.masked(Masker().text) for text in warnings)),
    )


def _unwatched(logs: Sequence[BufferLog]) -> list[Notice]:
    sites = Counter[str]()
    for outcome in (outcome for log in logs for outcome in log.outcomes):
        if outcome.fate == "unknown" and not outcome.covers:
            sites[outcome.copy_site.label] += outcome.count
    named = ", ".join(site for site, _ in sites.most_common(_MOST_SITES_NAMED))
    more = " and elsewhere" if len(sites) > _MOST_SITES_NAMED else ""
    warning = Notice(
        f"early use of the buffers of {sites.total():,} copies at {named}{more} is unknown: they are small "
        "pageable destinations that no watchpoint could cover, "
        "share a busy page, or were handed to a host function"
    )
    return [warning] if sites else []
