"""Runs a command, and saves each burst once its processes have spooled it."""

import os
import signal
import struct
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streamscope.files import UnwritableError
from streamscope.recording.bursts.folder import BurstFolder
from streamscope.recording.bursts.saving import Listener, Progress, Saver
from streamscope.recording.observer import Watch, observing
from streamscope.recording.process import Launcher
from streamscope.recording.settings import Settings
from streamscope.recording.spool.reading import marks_while_spooling, part_times, read_spools

_POLL_S = 0.05
_NOTICE_NS = 5 * 10**8  # processes look for a request ten times a second
_PATIENCE_NS = 10 * 10**9  # with a process that has gone silent
_REQUEST = "request"  # collector/window.cpp reads it


def record_bursts(
    command: Sequence[str],
    settings: Settings,
    launcher: Launcher,
    folder: Path,
    output: BurstFolder,
    listener: Listener,
) -> int:
    """Returns how many bursts were saved, when the command has ended. `folder` is for the spools."""
    bounds = settings.bounds
    with observing(command, settings, folder) as watch:
        start = watch.seen.start
        first = start + bounds.delay_ns if bounds.every_ns else None
        progress = Progress(output.job, str(output.path.absolute()), output.most_bytes, start, first)
        saver = Saver(progress, bounds, output, listener)
        saver.write_progress(folder)
        launcher.start(command, watch.variables, None)
        requests = _await_requests(listener) if bounds.on_signal else []
        while launcher.is_running:
            if requests and progress.opens is None:
                requests.clear()
                progress.opens = _ask_for_burst(folder)
                saver.write_progress(folder)
            if _is_spooled(folder, saver.next_cut + bounds.drain_ns):
                _save_next(watch, saver, folder)
            else:
                time.sleep(_POLL_S)
        watch.seen.exit_status = launcher.wait()
    saver.save_rest(watch.seen)
    return saver.bursts_saved


def _await_requests(listener: Listener) -> list[int]:
    """The signal comes to us alone: it is not passed on, and the program was started without the handler."""
    requests: list[int] = []
    signal.signal(signal.SIGRTMIN, lambda number, _: requests.append(number))
    listener.tell(f"to trace a burst, run: kill -s RTMIN {os.getpid()}")
    return requests


def _ask_for_burst(folder: Path) -> int:
    opens, new = time.monotonic_ns() + _NOTICE_NS, folder / f"{_REQUEST}.new"
    try:
        new.write_bytes(struct.pack("=q", opens))
        new.replace(folder / _REQUEST)
    except OSError as error:
        raise UnwritableError(new, error) from None
    return opens


def _is_spooled(folder: Path, until: int) -> bool:
    now = time.monotonic_ns()
    if now < until:
        return False
    newest = [max(part_times(marks), default=0) for marks in marks_while_spooling(folder)]
    return all(part >= until or part < now - _PATIENCE_NS for part in newest)


def _save_next(watch: Watch, saver: Saver, folder: Path) -> None:
    spools, samples = read_spools(folder), watch.seen.samples
    samples = replace(samples, rows=list(samples.rows), own_processes=dict(samples.own_processes))
    saver.save_next(replace(watch.seen, spools=spools, samples=samples, end=time.monotonic_ns()))
    saver.write_progress(folder)
    watch.saved_until = saver.progress.saved_until
    for spool in spools:
        saver.free(spool)
