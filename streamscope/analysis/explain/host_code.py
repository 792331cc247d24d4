"""The findings `host`: what the host ran while the GPU had nothing to do."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from streamscope.analysis.explain.advice import advice_for
from streamscope.analysis.explain.context import Context
from streamscope.analysis.explain.describing import idle_evidence, library_used
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.places import innermost_ranges
from streamscope.analysis.explain.result import Finding
from streamscope.analysis.explain.suspects import groups
from streamscope.analysis.job.collectives import communicates_on_host
from streamscope.analysis.replay.changes.scale_host import ScaleHost
from streamscope.analysis.replay.request import Request
from streamscope.errors import StreamscopeError
from streamscope.trace.arrays import ints, is_text, labels, times
from streamscope.trace.intervals import covering, inside, inside_by_group, union, union_by_group
from streamscope.trace.library_frames import does_a_job, function_name, is_users
from streamscope.trace.sites import Frame
from streamscope.trace.tables import NONE, Ints

_Key = TypeVar("_Key", bound=Hashable)
_Stacks = list[tuple[list[Frame], int, int]]  # outermost frame first; time in the gaps; time in all
_MOST_FINDINGS, _MOST_NAMED = 3, 8
_MOST = 2 / 3
_NEARLY_ALL = 0.9
_WORTH_NAMING = 0.1
_LITTLE_ELSE = 0.05
_PROBES = 2000  # moments at which the open range is looked up


@dataclass(frozen=True)
class _Name:
    sites: tuple[str, ...]  # for --scale-host
    site: str | None = None
    function: str | None = None
    library_function: str | None = None
    range: str | None = None
    evidence: str = ""
    waits: bool = False  # for a lock, a queue or a worker

    @property
    def is_known(self) -> bool:
        return bool(self.site or self.range or self.library_function)


def host_fixes(context: Context) -> tuple[list[Fix], str | None]:
    """The findings, and where the longest gap is that has no name and no sign that it could be moved."""
    gaps, fixes, nameless = context.model.gaps, dict[tuple[str, ...], Fix](), None
    for rows, name in _suspects(context)[:_MOST_FINDINGS]:
        if name.is_known or gaps.handles_data[rows].mean() > 1 / 2:
            if fix := _fix(context, rows, name):
                fixes.setdefault(fix.finding.whatif, fix)
        elif nameless is None:
            halving = Request((ScaleHost(name.sites, factors=(0.5,) * len(name.sites)),)).flags(
                context.within
            )
            nameless = (
                f"Host code keeps the GPU{'s' * (context.gpus > 1)} idle. {name.evidence} "
                f"`whatif {shlex.join(halving)}` halves it."
            )
    return list(fixes.values()), nameless


def _suspects(context: Context) -> list[tuple[Ints, _Name]]:
    """Leaves out nameless gaps whose time is mostly that of known code.

    Autograd's thread rests while the loader runs, and a flag that names only a CUDA call can match both.
    """
    found = [(rows, _name(context, rows)) for rows in _starving(context)[:_MOST_NAMED]]
    if not (known := [rows for rows, name in found if name.is_known]):
        return found
    spans = context.model.gaps.spans
    covered = inside(union(spans.at(np.concatenate(known))), spans)

    def is_its_own(rows: Ints, name: _Name) -> bool:
        scaling = _scaling(context, rows, name)
        scaled = np.flatnonzero(scaling[1].of_gaps) if scaling else rows
        return all(covered[one].sum() < _MOST * spans.at(one).length for one in (rows, scaled))

    return [(rows, name) for rows, name in found if name.is_known or is_its_own(rows, name)]


def _starving(context: Context) -> list[Ints]:
    """The gaps of host code by the call that ends them, those with most idle GPU time first."""
    gaps = context.model.gaps
    rows = np.flatnonzero(gaps.is_host_code)
    idle = gaps.spans.end - gaps.spans.start
    idle[rows] -= inside(union(times(context.trace.work)), gaps.spans.at(rows))
    alike = groups(rows, gaps.signature[gaps.calls[rows]])
    worth = [
        one for one in alike if idle[one].sum() > context.worthwhile_ns and context.recurs(gaps.calls[one])
    ]
    return sorted(worth, key=lambda one: -idle[one].sum())


def _scaling(context: Context, rows: Ints, name: _Name) -> tuple[Request, ScaleHost] | None:
    """By its name, or by the call after it where that name is mostly of lines that launch."""
    gaps = context.model.gaps
    for sites in (name.sites, (context.call_name(int(gaps.calls[rows[0]])),)):
        request = Request((ScaleHost(sites, factors=(0.0,) * len(sites)),))
        with suppress(StreamscopeError):
            (change,), _ = request.resolve(context.model)
            if (
                isinstance(change, ScaleHost)
                and change.of_gaps[gaps.is_host_code].sum() >= _MOST * change.of_gaps.sum()
            ):
                return request, change
    return None


def _fix(context: Context, rows: Ints, name: _Name) -> Fix | None:
    if not (scaling := _scaling(context, rows, name)):
        return None
    model, gaps, (request, change) = context.model, context.model.gaps, scaling
    fixed, calls, lengths = (
        model.replay([change]),
        gaps.calls[rows],
        (gaps.spans.end - gaps.spans.start)[rows],
    )
    typical = int(calls[np.argsort(lengths, kind="stable")[len(calls) // 2]])
    feeds = gaps.handles_data[rows].mean() > 1 / 2 and context.uploads[calls].mean() > 1 / 2
    feeds &= not (
        communicates_on_host(context.trace) & is_text(context.trace.ranges, "name", name.range or "")
    ).any()
    finding = Finding(
        kind="host",
        api=context.api_names[context.api[typical]],
        apis=context.apis_of(calls),
        site=name.site,
        function=name.function,
        library_function=name.library_function,
        stage=None,
        range=name.range,
        count=int(np.count_nonzero(change.of_gaps[gaps.is_host_code])),
        blocked_ns=int(change.of_gaps.sum()),
        gain_ns=model.baseline.time_ns - fixed.time_ns,
        advice=advice_for("starved" if name.waits else "input" if feeds else "host", library_used(context)),
        evidence=" ".join(filter(None, [name.evidence, idle_evidence(context, fixed)])),
        whatif=request.flags(context.within),
        calls=calls,
        typical_call=typical,
    )
    return Fix(finding, request, (change,), context.within)


def _name(context: Context, rows: Ints) -> _Name:
    """By samples of Python, or else by a range of their own, by operators, or by the calls on both sides."""
    gaps, places = context.model.gaps, context.places
    sampled, within = _sampled_name(context, rows), _own_range(context, rows)
    if sampled and (sampled.site or not within):
        return replace(sampled, range=within)
    middle = rows[len(rows) // 2]
    after, before = int(gaps.calls[middle]), int(gaps.previous[middle])
    sides = f"before {context.describe_call(after)}"
    if before != NONE:
        sides = f"between {context.describe_call(before)} and {context.describe_call(after)}"
    frame = places.frame(after)
    site = places.label(after) if frame and is_users(frame) else None
    unsampled = "" if len(context.trace.samples) else "; the trace has no samples to say what it is"
    named = within or site or context.call_name(after)
    evidence = f"It runs {sides}{'' if within else unsampled}."
    return _Name((named,), site, range=within, evidence=evidence)


def _own_range(context: Context, rows: Ints) -> str | None:
    """The range that is open for most of the gaps' time, and for little else."""
    gaps, trace = context.model.gaps, context.trace
    spans = gaps.spans.at(rows)
    ends = np.cumsum(spans.end - spans.start)
    probes = ((np.arange(_PROBES) + 0.5) * ends[-1] / _PROBES).astype(np.int64)
    gap = ends.searchsorted(probes, side="right")
    found = innermost_ranges(
        trace, context.thread[gaps.calls[rows[gap]]], spans.end[gap] - ends[gap] + probes
    )
    ((code, count),) = Counter(found.tolist()).most_common(1)
    if code == NONE or count < _MOST * _PROBES:
        return None
    name = labels(trace.ranges, "name")[code]
    named, calls = (trace.ranges["name"] == name).to_numpy(), context.kernel_calls
    opened = ints(trace.ranges, "thread")[named], times(trace.ranges).at(named)
    launches = covering(*opened, context.thread[calls], context.calls.start[calls]) != NONE
    return None if launches.sum() > _WORTH_NAMING * len(launches) else name


def _sampled_name(context: Context, rows: Ints) -> _Name | None:
    stacks, sites = _stacks_in(context, rows), context.places.sites
    total = sum(time for _, time, _ in stacks)
    if sum(time for stack, time, _ in stacks if stack) <= total / 2:
        return None
    chain, below = _common_frames(stacks, lambda frame: (frame.function, frame.file))
    users = [frame for frame in chain if is_users(frame)]
    jobs = [frame for frame in chain[chain.index(users[-1]) + 1 if users else 0 :] if _has_name(frame)]
    parts = Counter[str]()
    for stack, time, _ in below:
        if inner := next(filter(_has_name, stack[len(chain) :]), None):
            parts[function_name(inner)] += time
    listed = [
        f"{part} ({time / total:.0%})" for part, time in parts.most_common(3) if time > _WORTH_NAMING * total
    ]
    names = tuple(sites.label(frame) if frame.file else frame.function for frame in _own_lines(stacks))
    return _Name(
        tuple(dict.fromkeys(names)),
        sites.label(users[-1]) if users else None,
        users[-1].function if users else None,
        function_name(jobs[-1]) if jobs else None,
        evidence=f"Its time goes to {', '.join(listed)}." if listed else "",
        waits=bool(chain)
        and chain[-1].file.endswith(("threading.py", "selectors.py", "queue.py", "connection.py")),
    )


def _has_name(frame: Frame) -> bool:
    """The standard library only serves what called it."""
    return does_a_job(frame) and ("/lib/python" not in frame.file or "-packages/" in frame.file)


def _stacks_in(context: Context, rows: Ints) -> _Stacks:
    """Of the threads that end the gaps, or if those run no Python, of their lanes."""
    gaps, samples = context.model.gaps, context.trace.samples
    thread, spans, site = ints(samples, "thread"), times(samples), ints(samples, "site")
    ending = context.thread[gaps.calls[rows]]
    for lane_of_thread in (np.arange(len(gaps.lane_of_thread)), gaps.lane_of_thread):
        lane = lane_of_thread[thread]
        there = inside_by_group(*union_by_group(lane_of_thread[ending], gaps.spans.at(rows)), lane, spans)
        if there.sum() > _MOST * gaps.spans.at(rows).length:
            anywhere = inside(context.model.windows, spans) * np.isin(lane, lane_of_thread[ending])
            part, whole = (np.bincount(site + 1, time).astype(np.int64) for time in (there, anywhere))
            stack = context.places.sites.stack
            return [
                (stack(one - 1)[::-1], int(part[one]), int(whole[one]))
                for one in np.flatnonzero(whole).tolist()
            ]
    return []


def _heaviest(stacks: _Stacks, depth: int, key: Callable[[Frame], _Key]) -> list[tuple[_Key, int]]:
    weights = Counter[_Key]()
    for stack, time, _ in stacks:
        if len(stack) > depth:
            weights[key(stack[depth])] += time
    return weights.most_common()


def _common_frames(stacks: _Stacks, key: Callable[[Frame], Hashable]) -> tuple[list[Frame], _Stacks]:
    """The outer frames that hold most of the time, each at its busiest line, and the stacks through them."""
    total, chain = sum(time for _, time, _ in stacks), list[Frame]()
    while (found := _heaviest(stacks, depth := len(chain), key)) and found[0][1] >= _MOST * total:
        stacks = [one for one in stacks if len(one[0]) > depth and key(one[0][depth]) == found[0][0]]
        chain.append(_heaviest(stacks, depth, lambda frame: frame)[0][0])
    return chain, stacks


def _own_lines(stacks: _Stacks) -> Iterator[Frame]:
    """The outermost lines that cover the gaps and little else: `for batch in loader`, but not `train()`."""
    total, depth = sum(time for _, time, _ in stacks), 0
    while lines := _heaviest(stacks, depth, lambda frame: frame):
        through = [one for one in stacks if len(one[0]) > depth and one[0][depth] == lines[0][0]]
        elsewhere = sum(whole for _, _, whole in through) - lines[0][1]
        deeper = sum(time for stack, time, _ in through if len(stack) > depth + 1)
        if lines[0][1] < _MOST * total or deeper < _MOST * total or elsewhere < _LITTLE_ELSE * total:
            break
        stacks, depth = through, depth + 1
    covered = 0
    for line, time in lines:
        if covered < _NEARLY_ALL * total and time > _WORTH_NAMING * total / 2:
            covered += time
            yield line
