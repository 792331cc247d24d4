"""Ends a command that runs for too long."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamscope.recording.process import Launcher
from streamscope.recording.procfs import living_processes


@contextmanager
def time_limit(launcher: Launcher, seconds: float) -> Iterator[threading.Event]:
    """Kills the command that the block runs, with its descendants, when time is up. The event says if so."""
    # A shell can leave us children of its own, as for `> >(tee log)`.
    earlier = {(process.born, process.pid) for process in living_processes()}
    reached = threading.Event()

    def kill() -> None:
        if not launcher.is_running:
            return
        reached.set()
        family = {os.getpid()}
        for process in living_processes():
            if process.parent in family and (process.born, process.pid) not in earlier:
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
