"""The result of `check`, as `--json` prints it and `explain --safety` reads it."""

from typing import Literal

from msgspec import Struct

from streamscope.errors import Notice
from streamscope.trace.buffer_log import ListedWork, Memory, Mode
from streamscope.trace.sites import Frame
from streamscope.trace.tables import NONE

HazardKind = Literal["source_changed", "source_freed", "target_read_early", "race"]
SyncVerdict = Literal["keep", "removable", "unknown"]
GRAVEST_FIRST: tuple[SyncVerdict, ...] = ("keep", "unknown", "removable")

FORMAT = "streamscope-check"
VERSION = 2
BLIND_SPOTS = (
    "paths that did not run",
    "races within one kernel",
    "races with the host after a host function or shared memory",
)
BLIND_SPOTS_WITHOUT_FOOTPRINTS = (
    "paths that did not run",
    "races on the device that no sync prevents",
    "kernels that reach ordinary host memory through a struct or another pointer",
)
# What a `removable` of version 1 is read as, until a trace bears it out.
UNPROVEN = "this check file is of version 1, which looked only at host buffers; run check again"


class RacingAccess(Struct, frozen=True):
    site: str
    work: str | None  # None for the host's own code, which has no stream either
    stream: int | None
    mode: Mode


class Allocation(Struct, frozen=True):
    site: str | None
    bytes: int
    offset: int  # of the first bytes in question


class Hazard(Struct, frozen=True, kw_only=True):
    kind: HazardKind
    severity: Literal["error", "warning"]
    count: int
    copy_site: str
    access_site: str | None
    bytes: int  # of the largest copy
    streams: tuple[int, ...]
    memory: Memory
    problem: str
    remedy: str
    # Of a race, whose `copy_site` is that of the first access.
    accesses: tuple[RacingAccess, ...] = ()
    allocation: Allocation | None = None


class Protection(Struct, frozen=True, kw_only=True):
    copy_site: str
    access: Literal["written", "freed", "read"]
    access_site: str | None
    memory: Memory
    bytes: int
    count: int
    also_guarded_by: tuple[str, ...]  # removable syncs that could stay in this one's place


class SyncSite(Struct, frozen=True, kw_only=True):
    site: str
    function: str
    file: str
    line: int | None
    module: str
    offset: int | None
    api: str
    count: int
    verdict: SyncVerdict  # all the removable ones may go together
    reason: str
    protects: tuple[Protection, ...]
    event_instead: str | None = None  # where it only orders streams

    @property
    def frame(self) -> Frame:
        line, offset = (NONE if number is None else number for number in (self.line, self.offset))
        return Frame(self.function, self.file, line, self.module, offset)


class Safety(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    hazards: tuple[Hazard, ...] = ()
    suppressed: int = 0
    syncs: tuple[SyncSite, ...] = ()
    processes: int = 0
    exit_status: int | None = None
    complete: bool = True
    footprints: bool = False  # whether it is known what the kernels of every process touch
    cannot_see: tuple[str, ...] = BLIND_SPOTS_WITHOUT_FOOTPRINTS
    warnings: tuple[Notice, ...] = ()
    work: tuple[ListedWork, ...] = ()  # for `explain`; only a saved result has it
