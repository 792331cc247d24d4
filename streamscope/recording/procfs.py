"""What /proc says about processes."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class ProcessState(NamedTuple):
    born: int
    pid: int
    parent: int
    session: int
    name: str
    has_ended: bool


def state_of(pid: int) -> ProcessState:
    """Raises OSError if there is no such process."""
    head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
    if not head:  # it went between the opening and the reading
        raise ProcessLookupError(pid)
    fields = tail.split()
    name = head.partition("(")[2]
    return ProcessState(int(fields[19]), pid, int(fields[1]), int(fields[3]), name, fields[0] == "Z")


def living_processes() -> list[ProcessState]:
    """Oldest first, so that parents come before their children."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found.append(state_of(int(folder.name)))
    return sorted(process for process in found if not process.has_ended)
