"""The sentences that lead an explanation: the pace, the findings, and what follows from them."""

import shlex
from collections.abc import Iterator, Sequence
from statistics import median

from streamscope.analysis.explain.result import Diagnosis, Finding, GraphObstacle, Job
from streamscope.report.names import shorten
from streamscope.report.numbers import format_change, format_duration, format_share
from streamscope.report.rank_words import straggler_sentences
from streamscope.report.sharing_words import sharing_sentences
from streamscope.wording import counted

_BOUNDS = {
    "gpu": "The GPU's kernels set",
    "copy": "Copies set",
    "communication": "Communication sets",
    "launch": "Launching sets",
    "host": "Host code sets",
    "wait": "Waits set",
    "unknown": "Something that the trace does not show sets",
}
_LIMITS = {
    "gpu": "the GPU: make the kernels quicker, or run less",
    "host": "host code",
    "launch": "launching",
    "copy": "copies: move less data, or overlap them with kernels",
    "communication": "communication: send less, or overlap it with compute",
    "unknown": "unknown: the trace does not show what fills most of the time",
}
_LIMIT_OF_GRAPHS = "launching graphs: put more work into each, or fuse its kernels"
_OBSTACLES = {
    "sync": "sync",
    "pageable_copy": "pageable copy",
    "allocation": "allocation",
    "host": "host code before a call",
    "varying": "launch whose shape varies",
}
_FIXED = {
    "sharing": "In one context",
    "launches": "As a graph",
    "serial": "On several streams",
    "host": "Off the critical path",
    "communication": "Overlapped, at best",
}
_MOST_FINDINGS, _MOST_OBSTACLES = 5, 4
_NAME_WIDTH, _MOST_KERNELS = 40, 3
LEAST_SHARE = 0.005


def headline(found: Diagnosis) -> str:
    parts = [f"{found.within or 'total'} {format_duration(found.measured_ns)}"]
    if found.steps:
        parts = [
            f"{counted(found.steps.count, 'steady step')} of {duration(found.measured_ns, found)} on average"
        ]
    if found.untraced_ns is not None:
        parts[0] += f", {duration(found.untraced_ns, found)} without the tracer"
    if found.job:
        parts.insert(0, f"one job of {len(found.job.ranks):,} ranks")
    if found.predicted:
        parts.append("PREDICTED, not measured")
    if found.runs > 1:
        parts.append(f"median of {found.runs} runs")
    if found.replayed_ns is not None and found.measured_ns:
        parts.append(
            f"replay error {format_share(abs(found.replayed_ns - found.measured_ns), found.measured_ns)}"
        )
    return f"{found.label}: {' · '.join(parts)}"


def duration(ns: float, found: Diagnosis) -> str:
    """For one step, where steps are what is explained."""
    return format_duration(ns / found.steps.count if found.steps else ns)


def how_often(count: int, found: Diagnosis, one: str, many: str | None = None) -> str:
    if not found.steps:
        return counted(count, one, many)
    if count < found.steps.count:
        return f"{counted(count, one, many)} in {found.steps.count:,} steps"
    return f"{counted(round(count / found.steps.count), one, many)} a step"


def pace(found: Diagnosis) -> Iterator[str]:
    yield from _bound(found)
    if found.job:
        yield from _ranks(found.job, found)
    yield from found.remarks


def _ranks(job: Job, found: Diagnosis) -> Iterator[str]:
    def each(ns: float) -> str:
        return duration(ns, found) + (" a step" if found.steps else "")

    if job.straggler:
        yield " ".join(
            straggler_sentences(job.straggler, job.ranks, found.steps.count if found.steps else None)
        )
    if matched := [row for row in job.ranks if row.matched_collectives]:
        transfer, waiting = (
            median(getattr(row, key) for row in matched) for key in ("transfer_ns", "waiting_ns")
        )
        yield f"The median rank spends {each(transfer)} on transfers, and {each(waiting)} waiting for others."
    file = "" if job.file == found.label else f" ({job.file})"
    yield f"What follows is of rank {job.rank}{file}."


def _bound(found: Diagnosis) -> Iterator[str]:
    for sharing in found.sharing:
        yield " ".join(sharing_sentences(sharing))
    if found.no_prediction:
        yield f"No gain is predicted: {found.no_prediction}."
        yield (
            "Findings rank by time blocked, which can mislead. `streamscope try` measures the run without a "
            "sync, and `streamscope sweep` measures how sessions share the GPU."
        )
    if not (found.bound and found.replayed_ns and found.best_ns is not None):
        return
    what, gain_ns = "a step" if found.steps else "it", found.whole_ns - found.best_ns
    best = f"{what} could at best take {duration(found.best_ns, found)} ({_percent(gain_ns, found)})"
    yield f"{_plural(_BOUNDS[found.bound], found)} the pace, and with the same GPU work {best}."
    path = found.critical_path or {}
    whole = sum(path.values())
    if 2 * path.get("startup", 0) > whole:
        yield f"But {format_share(path['startup'], whole, 0)} of the time is one-off start-up."
    if found.bound in ("gpu", "communication"):
        short = shorten(found.critical_kernels, _NAME_WIDTH)
        kernels = [
            f"{short[name].removeprefix('void ')} {format_share(ns, whole, 0)}"
            for name, ns in found.critical_kernels.items()
            if ns > LEAST_SHARE * whole
        ]
        if kernels:
            yield f"On the critical path: {', '.join(kernels[:_MOST_KERNELS])}."


def _plural(words: str, found: Diagnosis) -> str:
    return words.replace("GPU's", "GPUs'").replace("GPU:", "GPUs:") if found.gpus > 1 else words


def title(finding: Finding, found: Diagnosis) -> str:
    place, calls = _place(finding), how_often(finding.count, found, "call")
    time = duration(finding.blocked_ns, found)
    if finding.kind == "launches":
        launches = how_often(finding.count, found, "launch", "launches")
        return f"Launches{place}: {launches} that a graph could take"
    if finding.kind == "serial":
        launches = how_often(finding.count, found, "launch", "launches")
        return f"Independent work on one stream{place}: {launches} that could run side by side"
    if finding.kind == "host":
        if finding.site and not finding.function:  # no sample placed it, only the call that it leads to
            place = f" before the call{place}"
        return f"Host code{place}: {time}{' a step' if found.steps else ''}"
    if finding.kind == "communication":
        exposed = f"{time}{' a step' if found.steps else ''} not hidden"
        return f"Communication{place}: {how_often(finding.count, found, 'collective')}, {exposed}"
    if finding.kind == "sharing":
        return f"Processes take turns on the GPU: {how_often(finding.count, found, 'wait')} for a turn"
    if finding.kind == "default_stream":
        return f"{finding.api} on the default stream{place}: {calls}"
    return f"{' + '.join(finding.apis)}{place}: {calls}, {time} blocked"


def details(finding: Finding, found: Diagnosis, *, with_gain: bool = True) -> Iterator[str]:
    if finding.evidence:
        yield finding.evidence
    if with_gain and (line := gain(finding, found)):
        yield line
    yield finding.advice
    if finding.obstacles:
        parts = [_obstacle(one, found) for one in finding.obstacles[:_MOST_OBSTACLES]]
        more = "; and more" if len(finding.obstacles) > _MOST_OBSTACLES else ""
        yield f"For one graph of it all, these must go first: {'; '.join(parts)}{more}."
    if finding.caution:
        yield finding.caution


def gain(finding: Finding, found: Diagnosis) -> str | None:
    if finding.gain_ns is None or not found.replayed_ns:
        return None
    ranged = None if finding.kind == "communication" else finding
    line = f"{_FIXED.get(finding.kind, 'Without it')}: {change(finding.gain_ns, found, ranged)}."
    if finding.joint_gain_ns is None:
        return line
    joint = duration(finding.joint_gain_ns, found)
    return f"{line} Other waits cover for it: once they are fixed, it gains {joint}."


def command(finding: Finding, found: Diagnosis) -> str | None:
    """What reproduces the finding's gain."""
    return None if found.no_prediction or not finding.whatif else f"whatif {shlex.join(finding.whatif)}"


def _obstacle(obstacle: GraphObstacle, found: Diagnosis) -> str:
    site = f" at {obstacle.site}" if obstacle.site not in (None, obstacle.library_function) else ""
    site = f" in {obstacle.library_function}{site}" if obstacle.library_function else site
    return f"{_OBSTACLES[obstacle.kind]}{site} ({how_often(obstacle.count, found, 'time')})"


def conclusions(found: Diagnosis) -> Iterator[str]:
    if not found.findings:
        yield "No call blocks the host." if found.no_prediction else "No single change gains 1%."
    if found.together and len(found.together.requests) > 1:
        but = " but overlap" if any(one.kind == "communication" for one in found.findings) else ""
        yield f"All fixes{but} together: {change(found.together.gain_ns, found)}. Gains do not add."
        alone_ns = max(one.gain_ns or 0 for one in found.findings if one.kind != "communication")
        if alone_ns - found.together.gain_ns > LEAST_SHARE * found.measured_ns:
            yield "That is less than one fix alone gains, since work that is launched sooner gets in the way."
    if found.rest_gain_ns:
        yield f"The waits not listed would gain {duration(found.rest_gain_ns, found)} more, all together."
    has_waits = any(finding.kind not in _FIXED for finding in found.findings)
    if found.limit and (has_waits or not found.findings):
        limit = _LIMIT_OF_GRAPHS if found.limit == "launch" and found.runs_as_graphs else _LIMITS[found.limit]
        yield f"{'Without the waits, the' if has_waits else 'The'} limit is {_plural(limit, found)}."
    if found.steps and found.steps.startup_ns > LEAST_SHARE * found.measured_ns:
        warm_up = f" and {counted(found.steps.warm_up, 'warm-up step')}" if found.steps.warm_up else ""
        yield f"Start-up{warm_up} took {format_duration(found.steps.startup_ns)} first; see --whole-run."
    if found.steps and found.steps.after_ns > LEAST_SHARE * found.measured_ns:
        yield f"The run went on for {format_duration(found.steps.after_ns)} after its steps; see --whole-run."


def worth_showing(findings: Sequence[Finding]) -> list[tuple[int, Finding]]:
    """The first few, and any whose joint gain would have placed it among them."""
    bar = min((finding.gain_ns or 0 for finding in findings[:_MOST_FINDINGS]), default=0)
    return [
        (number, finding)
        for number, finding in enumerate(findings, 1)
        if number <= _MOST_FINDINGS or (finding.joint_gain_ns or 0) > max(bar, 0)
    ]


def unlisted(found: Diagnosis) -> str:
    more = len(found.findings) - len(worth_showing(found.findings))
    return f"And {more:,} smaller; --json lists all." if more else ""


def _place(finding: Finding) -> str:
    """The library function, the user's line, and the range or else the user's function."""
    own = finding.function if finding.function not in (finding.site, finding.library_function) else None
    inner, own = (name and shorten([name], _NAME_WIDTH)[name] for name in (finding.library_function, own))
    around = finding.range or finding.stage or own
    site = finding.site if finding.site != finding.library_function else None
    place = (f" in {inner}" if inner else "") + (f" at {site}" if site else "")
    return place + (f"{',' if place else ''} in {around}" if around else "")


def _percent(gain_ns: int, found: Diagnosis) -> str:
    share = gain_ns / (found.whole_ns or 1)
    return format_change(-100 * share, 0 if abs(share) >= 0.1 else 1)


def change(gain_ns: int, found: Diagnosis, ranged: Finding | None = None) -> str:
    total_ns, parts = found.whole_ns, [_percent(gain_ns, found)]
    if ranged and ranged.gain_low_ns is not None and ranged.gain_high_ns is not None:
        parts.append(f"range {_percent(ranged.gain_low_ns, found)} to {_percent(ranged.gain_high_ns, found)}")
    return f"{duration(total_ns, found)} → {duration(total_ns - gain_ns, found)} ({', '.join(parts)})"
