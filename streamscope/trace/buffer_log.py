"""What `check` saw in one process: the fate of each host buffer of an asynchronous copy, the accesses that
conflict, and what else relied on its syncs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from streamscope.errors import Notice
from streamscope.trace.sites import Frame

Fate = Literal["source_changed", "source_freed", "target_read", "target_freed", "unknown"]
Memory = Literal["pageable", "pinned", "stack", "managed", "device", "event"]
MEMORIES: tuple[Memory, ...] = get_args(Memory)  # in the order of collector/records.h
Mode = Literal["read", "write", "atomic"]


class SyncCall(NamedTuple):
    site: Frame
    api: str


@dataclass(frozen=True)
class CopyGroup:
    """Copies that fared alike. `covers` are the syncs between the copy and its fate: none is a hazard."""

    fate: Fate
    memory: Memory
    copy_site: Frame
    access_site: Frame | None
    covers: frozenset[SyncCall]
    bytes: int  # of the largest
    stream: int
    count: int

    @property
    def frames(self) -> tuple[Frame, ...]:
        return (self.copy_site, self.access_site) if self.access_site else (self.copy_site,)


class Access(NamedTuple):
    site: Frame | None
    name: str  # of a kernel or a call; empty for the host's own code
    mode: Mode
    stream: int | None  # None for the host


@dataclass(frozen=True)
class Conflict:
    """Accesses that the device does not order. `covers` are the syncs between them: none is a race."""

    first: Access
    second: Access
    memory: Memory
    bytes: int
    offset: int
    allocation_bytes: int | None
    allocation_site: Frame | None
    certain: bool  # or else they may not conflict at all
    covers: frozenset[SyncCall]
    count: int

    @property
    def frames(self) -> tuple[Frame, ...]:
        return tuple(filter(None, (self.first.site, self.second.site, self.allocation_site)))


class ListedWork(Struct, frozen=True, kw_only=True):
    """The first kernels, copies and memsets of a process, in the order in which it issued them."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # of each name
    name: tuple[int, ...]  # from here on, an entry for each piece of work
    stream: tuple[int, ...]
    # How many places back lies each piece that it conflicts with. None if that may be any, before or after.
    needs: tuple[tuple[int, ...] | None, ...]
    reach: int  # it may need any piece that lies further back
    whole: bool  # or else more work followed

    def __post_init__(self) -> None:
        if not (
            len(self.names) == len(self.kinds)
            and 0 < len(self.name) == len(self.stream) == len(self.needs)
            and all(0 <= code < len(self.names) for code in self.name)
            and all(0 <= stream < 1 << 63 for stream in self.stream)
            and 0 <= self.reach < 1 << 31
            and all(0 < back <= place for place, backs in enumerate(self.needs) for back in backs or ())
        ):
            raise ValueError("the list of work contradicts itself")


class Reliance(NamedTuple):
    """Something that may need earlier work to have ended, which only one of `covers` made sure of."""

    cause: str
    site: Frame | None
    covers: frozenset[SyncCall]


@dataclass(frozen=True)
class BufferLog:
    outcomes: tuple[CopyGroup, ...]
    syncs: dict[SyncCall, int]
    gaps: tuple[Notice, ...] = ()  # why copies may have gone unseen
    warnings: tuple[Notice, ...] = ()
    reliances: tuple[Reliance, ...] = ()
    has_footprints: bool = False
    conflicts: tuple[Conflict, ...] = ()
    work: ListedWork | None = None

    @property
    def frames(self) -> list[Frame]:
        covers = [one.covers for one in self.outcomes] + [one.covers for one in self.reliances]
        covers += [one.covers for one in self.conflicts]
        return [
            *(sync.site for sync in set(self.syncs).union(*covers)),
            *(frame for outcome in self.outcomes for frame in outcome.frames),
            *(frame for conflict in self.conflicts for frame in conflict.frames),
            *(reliance.site for reliance in self.reliances if reliance.site),
        ]
