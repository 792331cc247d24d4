"""Which syncs must stay so that every buffer, conflict and reliance is still covered, judged together."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from streamscope.analysis.check.races import Label, why_needed
from streamscope.analysis.check.safety import GRAVEST_FIRST, Protection, SyncSite, SyncVerdict
from streamscope.trace.buffer_log import BufferLog, Conflict, CopyGroup, Fate, Mode, Reliance, SyncCall
from streamscope.trace.sites import Frame, Place, distinct_labels
from streamscope.trace.tables import NONE

_MOST_WAITS = 3
_Access = Literal["written", "freed", "read"]
_ACCESSES: dict[Fate, _Access] = {
    "source_changed": "written",
    "source_freed": "freed",
    "target_freed": "freed",
    "target_read": "read",
}
_MODES: dict[Mode, _Access] = {"read": "read", "write": "written", "atomic": "written"}


class _Sync(NamedTuple):
    """A sync in the source, whichever executable, stack or inlined copy ran it."""

    place: Place
    api: str

    @classmethod
    def of(cls, sync: SyncCall) -> "_Sync":
        return cls(sync.site.place, sync.api)


class _Need(NamedTuple):
    covers: frozenset[_Sync]  # any one of them will do
    cause: CopyGroup | Conflict | Reliance

    @property
    def certain(self) -> bool:
        if isinstance(self.cause, Conflict):
            return self.cause.certain
        return isinstance(self.cause, CopyGroup) and self.cause.fate != "unknown"


def judge_syncs(logs: Sequence[BufferLog], gap: str | None) -> list[SyncSite]:
    """`gap` says why a part of the run was not seen, in which any sync may have run."""
    frames = [frame for log in logs for frame in log.frames]
    # One frame stands for a place, so that a library has one label wherever it was loaded from.
    labels = {
        frame.place: label for frame, label in distinct_labels({f.place: f for f in frames}.values()).items()
    }

    def label(frame: Frame | None) -> str:
        return labels[frame.place] if frame else "unknown"

    calls, counts = dict[_Sync, SyncCall](), Counter[_Sync]()
    needs = list[_Need]()
    for log in logs:
        for sync, count in log.syncs.items():
            calls.setdefault(_Sync.of(sync), sync)
            counts[_Sync.of(sync)] += count
        causes: list[CopyGroup | Conflict | Reliance] = [*log.outcomes, *log.conflicts, *log.reliances]
        needs += [_Need(frozenset(map(_Sync.of, cause.covers)), cause) for cause in causes if cause.covers]
    kept = _keepers({need.covers for need in needs if need.certain}, counts)
    doubtful = _keepers({need.covers for need in needs if not need.covers & kept}, counts)
    staying = kept | doubtful

    sites = []
    for place, sync in calls.items():
        covered = [need for need in needs if place in need.covers]
        own = [need for need in covered if need.covers & staying == {place}]
        protects = _protections(
            place, [n for n in covered if n.certain and n.covers & kept == {place}], labels
        )
        instead = _event_instead(own) if place in kept and not gap else None
        verdict: SyncVerdict
        if place in kept:
            verdict, reason = "keep", _why_keep(protects, label)
            reason += f"; an event would do: {instead}" if instead else ""
        elif place in doubtful:
            verdict, reason = "unknown", _why_unknown(own[0].cause, label)
        elif gap:
            verdict, reason = "unknown", gap
        else:
            others = sorted({labels[other.place] for need in covered for other in need.covers & staying})
            verdict, reason = "removable", "nothing depended on it in this run"
            reason += f", as long as {' and '.join(others)} stays" if others else ""
        site = SyncSite(
            site=labels[place.place],
            function=sync.site.function,
            file=sync.site.file,
            line=None if sync.site.line == NONE else sync.site.line,
            module=sync.site.module,
            offset=None if sync.site.offset == NONE else sync.site.offset,
            api=sync.api,
            count=counts[place],
            verdict=verdict,
            reason=reason,
            protects=tuple(protects),
            event_instead=instead,
        )
        sites.append(site)
    return sorted(sites, key=lambda site: (GRAVEST_FIRST.index(site.verdict), -site.count, site.site))


def _keepers(needs: Collection[frozenset[_Sync]], counts: Counter[_Sync]) -> set[_Sync]:
    """A sync from each set, with none to spare. Where there is a choice, the one that runs least."""
    kept = {place for covers in needs for place in covers}
    for place in sorted(kept, key=lambda one: (-counts[one], one)):
        if all(len(covers & kept) > 1 for covers in needs if place in covers):
            kept.remove(place)
    return kept


def _protections(
    place: _Sync, needs: Sequence[_Need], labels: dict[Place, str]
) -> dict[Protection, CopyGroup | Conflict]:
    """Each with one of its causes, the commonest first."""
    groups = defaultdict[Protection, list[tuple[frozenset[_Sync], CopyGroup | Conflict]]](list)
    for covers, cause in needs:
        assert not isinstance(cause, Reliance)
        if isinstance(cause, Conflict):
            first, second, access = cause.first.site, cause.second.site, _MODES[cause.second.mode]
        else:
            first, second, access = cause.copy_site, cause.access_site, _ACCESSES[cause.fate]
        likeness = Protection(
            copy_site=labels[first.place] if first else "unknown",
            access=access,
            access_site=second and labels[second.place],
            memory=cause.memory,
            bytes=0,
            count=0,
            also_guarded_by=(),
        )
        groups[likeness].append((covers, cause))
    found = {}
    for likeness, alike in groups.items():
        stand_ins = frozenset.intersection(*(covers for covers, _ in alike)) - {place}
        protection = replace(
            likeness,
            bytes=max(cause.bytes for _, cause in alike),
            count=sum(cause.count for _, cause in alike),
            also_guarded_by=tuple(sorted(labels[other.place] for other in stand_ins)),
        )
        found[protection] = alike[0][1]
    return dict(sorted(found.items(), key=lambda one: (-one[0].count, one[0].copy_site)))


def _event_instead(needs: Sequence[_Need]) -> str | None:
    """None unless all that needs the sync is work on other streams."""
    pairs = set[tuple[int | None, int]]()
    for _, cause in needs:
        if not isinstance(cause, Conflict) or cause.second.stream is None:
            return None
        pairs.add((cause.first.stream, cause.second.stream))
    waits = (
        f"stream {second} wait for an event recorded on stream {first}"
        for first, second in sorted(pairs, key=str)
    )
    more = f", and {len(pairs) - _MOST_WAITS} more" if len(pairs) > _MOST_WAITS else ""
    return f"in its place, have {', and '.join(islice(waits, _MOST_WAITS))}{more}" if pairs else None


def _why_keep(protects: dict[Protection, CopyGroup | Conflict], label: Label) -> str:
    first, cause = next(iter(protects.items()))
    if isinstance(cause, Conflict):
        reason = why_needed(cause, label)
    elif first.access == "read":
        reason = f"protects the destination of the copy at {first.copy_site}, which the host is taken to read"
    else:
        where = f"at {first.access_site}" if first.access_site else "afterwards"
        reason = f"protects the buffer copied at {first.copy_site}, which is {first.access} {where}"
    if first.also_guarded_by:
        reason += f" ({' or '.join(first.also_guarded_by)} could do that instead, but one has to stay)"
    return reason + (f", and {len(protects) - 1} more" if len(protects) > 1 else "")


def _why_unknown(cause: CopyGroup | Conflict | Reliance, label: Label) -> str:
    if isinstance(cause, Conflict):
        return why_needed(cause, label)
    if isinstance(cause, Reliance):
        return cause.cause + (f", at {label(cause.site)}" if cause.site else "")
    fate = (
        "is on the stack, where its end cannot be seen" if cause.memory == "stack" else "was lost from sight"
    )
    return f"may protect the buffer copied at {label(cause.copy_site)}, which {fate}"
