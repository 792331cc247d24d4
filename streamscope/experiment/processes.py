"""Finds the processes that a command has started, and ends those that run for too long."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from streamscope.recording.process import Launcher


class Process(NamedTuple):
    born: int
    pid: int
    parent: int
    session: int


def living_processes() -> list[Process]:
    """Oldest first, so that parents come before their children."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                found.append(Process(int(fields[19]), int(folder.name), int(fields[1]), int(fields[3])))
    return sorted(found)


@contextmanager
def time_limit(launcher: Launcher, seconds: float) -> Iterator[threading.Event]:
    """Kills the command that the block runs, with its descendants, when time is up. The event says if so."""
    earlier = set(living_processes())  # a shell can leave us children of its own, as for `> >(tee log)`
    reached = threading.Event()

    def kill() -> None:
        if not launcher.is_running:
            return
        reached.set()
        family = {os.getpid()}
        for process in living_processes():
            if process.parent in family and process not in earlier:
                family.add(process.pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, signal.SIGKILL)

    timer = threading.Timer(seconds, kill)
    timer.start()
    try:
        yield reached
    finally:
        timer.cancel()
        timer.join()
