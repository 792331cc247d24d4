"""Host buffers touched before the host had observed the end of their copy, and races."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from streamscope.analysis.check.races import race
from streamscope.analysis.check.safety import Hazard, HazardKind
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.buffer_log import BufferLog, Conflict, CopyGroup, Fate
from streamscope.trace.sites import Frame, distinct_labels, is_at

_MEANINGS: dict[Fate, tuple[HazardKind, str, str]] = {
    "source_changed": (
        "source_changed",
        "its source was written",
        "Wait for the stream, or for an event recorded after the copy, before reusing the buffer; "
        "or alternate between two buffers.",
    ),
    "source_freed": (
        "source_freed",
        "its source was freed",
        "Keep the buffer alive until the stream, or an event recorded after the copy, has been waited for.",
    ),
    "target_freed": (
        "source_freed",
        "its destination was freed",
        "Wait for the stream, or for an event recorded after the copy, before freeing the buffer.",
    ),
    "target_read": (
        "target_read_early",
        "its destination was used",
        "Wait for the stream, or for an event recorded after the copy, before using the buffer.",
    ),
}


@dataclass(frozen=True)
class Suppression:
    kind: str
    pattern: str
    origin: str

    def silences(self, found: CopyGroup | Conflict) -> bool:
        kind = "race" if isinstance(found, Conflict) else _MEANINGS[found.fate][0]
        return self.kind in ("*", kind) and any(is_at(frame, self.pattern) for frame in found.frames)


def parse_suppressions(name: str, text: str) -> list[Suppression]:
    """Each line is a kind or *, then a site or function, in which * stands for any text."""
    kinds = ("*", *get_args(HazardKind))
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (rule := re.sub(r"(^|\s)#.*", "", line).strip()):
            continue
        kind, pattern = [*re.split(r"[\s,;]+", rule, maxsplit=1), ""][:2]
        if kind.lower() not in kinds or not pattern:
            raise StreamscopeError(
                f"{name}: line {number} is no suppression",
                f"write KIND SITE, with a kind of {', '.join(kinds)}",
            )
        found.append(Suppression(kind.lower(), pattern, f"{name}:{number}"))
    return found


def find_hazards(
    logs: Sequence[BufferLog], suppressions: Sequence[Suppression]
) -> tuple[list[Hazard], int, list[Notice]]:
    """The hazards, errors first; how many copies and races were suppressed; and warnings."""
    found: list[CopyGroup | Conflict] = [o for log in logs for o in log.outcomes if o.fate != "unknown"]
    found += [conflict for log in logs for conflict in log.conflicts]
    labels = distinct_labels(frame for one in found for frame in one.frames)
    copies, races = defaultdict[object, list[CopyGroup]](list), defaultdict[object, list[Conflict]](list)
    suppressed, used = 0, set[Suppression]()
    for one in (one for one in found if not one.covers):
        if silencing := {rule for rule in suppressions if rule.silences(one)}:
            suppressed += one.count
            used |= silencing
        elif isinstance(one, Conflict):
            races[*(access.site and access.site.place for access in (one.first, one.second))].append(one)
        else:
            copies[one.fate, one.memory, *(frame.place for frame in one.frames)].append(one)
    hazards = [_hazard(alike, labels) for alike in copies.values()]
    for same in races.values():
        together = replace(same[0], count=sum(one.count for one in same))
        hazards.append(race(together, lambda frame: labels[frame] if frame else "unknown"))
    hazards.sort(key=lambda one: (one.severity, -one.count, one.copy_site))
    unused = [
        Notice(f"the suppression at {rule.origin} matched nothing")
        for rule in suppressions
        if rule not in used
    ]
    return hazards, suppressed, unused


def _hazard(alike: list[CopyGroup], labels: dict[Frame, str]) -> Hazard:
    first = alike[0]
    kind, problem, remedy = _MEANINGS[first.fate]
    return Hazard(
        kind=kind,
        # Pageable memory is safe today only because the driver copies it before the call returns.
        severity="error" if first.memory == "pinned" else "warning",
        count=sum(outcome.count for outcome in alike),
        copy_site=labels[first.copy_site],
        access_site=first.access_site and labels[first.access_site],
        bytes=max(outcome.bytes for outcome in alike),
        streams=tuple(sorted({outcome.stream for outcome in alike})),
        memory=first.memory,
        problem=problem + (", or went out of scope," if first.memory == "stack" else ""),
        remedy=remedy,
    )
