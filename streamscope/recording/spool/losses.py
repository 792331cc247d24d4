"""What a process's recording lacks, in words that say why and what to do."""

import re

import numpy as np
import pandas as pd

from streamscope.errors import Notice
from streamscope.recording.cupti import explain_failure
from streamscope.recording.spool.capture import maybe_captured
from streamscope.recording.spool.records import Note, Spool
from streamscope.recording.spool.tables import SpoolTables
from streamscope.trace.arrays import calls_that, matching

_PROFILER_FILES = re.compile(r"torch/(?:autograd/profiler|profiler/profiler)\.py$")
_CLOCK_MENDED_IN = 130100


def cupti_failures(spool: Spool) -> list[Notice]:
    return [explain_failure(result, what) for result, what in spool.noted(Note.CUPTI_FAILURE)] + [
        Notice(
            f"CUPTI failed in {spool.name or 'a process'} (error {result}: {what}), so later records may "
            "be missing",
            "record again, try another CUPTI with --cupti PATH, or use --light",
        )
        for result, what in spool.noted(Note.CUPTI_STOPPED)
    ]


def write_failure(spool: Spool) -> Notice:
    return Notice(
        f"the spool of {spool.name or 'a process'} could not be written ({spool.write_error}), so its last "
        "records are missing",
        "point TMPDIR at a folder with room",
    )


def losses(spool: Spool, read: SpoolTables) -> list[Notice]:
    """Any of these makes the run incomplete."""
    found = cupti_failures(spool)
    process = spool.name or "a process"
    if spool.damaged:
        found.append(
            Notice(f"the spool of {process} is damaged: records are left out, and others may be wrong")
        )
    if spool.write_error:
        found.append(write_failure(spool))
    elif spool.was_cut_short:
        found.append(
            Notice(
                f"{process} did not exit in good order (a signal, a crash, _exit, exec, or it is "
                "still running): its last records are missing",
                code="cut_off",
            )
        )
    elif (lost := _launches_without_work(read.tables["calls"], read.tables["work"]) - read.untimed) > 0:
        remedy = ": if it uses CUPTI itself, as torch.profiler does, turn that off or use --light"
        stopped = spool.noted(Note.CUPTI_STOPPED)
        found.append(Notice(f"{lost:,} launches of {process} have no GPU record{'' if stopped else remedy}"))
    if spool.noted(Note.DEVICE_GRAPH):
        found.append(
            Notice(
                f"{process} made a graph that kernels can launch, and CUPTI does not report the work of such "
                "launches",
                "launch the graph from the host to see it",
            )
        )
    if dropped := sum(count for count, _ in spool.noted(Note.DROPPED)):
        found.append(Notice(f"{dropped:,} records of {process} were dropped for lack of buffer space"))
    if read.untimed:
        old = any(version < _CLOCK_MENDED_IN for version, _ in spool.noted(Note.CUPTI))
        found.append(
            Notice(
                f"{read.untimed:,} GPU operations of {process} have no valid times and are left out: they "
                "were still running at its exit, or CUPTI ran out of device buffers"
                + (", or lost their times, as it can before 13.1 (upgrade it)" if old else "")
            )
        )
    return found


def cautions(spool: Spool, read: SpoolTables) -> list[Notice]:
    found = [Notice(text) for _, text in spool.noted(Note.WARNING)]
    found += [
        Notice(f"CUPTI stays attached to {spool.name or 'a process'}, and slows its launches, {text}")
        for _, text in spool.noted(Note.STAYS_ATTACHED)
    ]
    if siteless := sum(count for count, _ in spool.noted(Note.SITELESS)):
        found.append(
            Notice(
                f"{siteless:,} launches of {spool.name or 'a process'} have no call site: finding so many "
                "different stacks would have slowed it",
                "record with --launch-stacks to keep them all",
            )
        )
    if read.unclosed_ranges:
        found.append(
            Notice(f"{read.unclosed_ranges:,} ranges were never closed and count until the end of the run")
        )
    # Only its CUDA calls count: samples also catch record_function, which every DataLoader enters.
    frames = read.tables["frames"]
    profiles = frames["site"][matching(frames, "file", _PROFILER_FILES.search)]
    if read.tables["calls"]["site"].isin(profiles).any():
        found.append(
            Notice(
                "the program uses torch.profiler, which cannot share CUPTI: its own trace lacks the GPU's "
                "work",
                "turn it off, or use --light",
            )
        )
    return found


def _launches_without_work(calls: pd.DataFrame, work: pd.DataFrame) -> int:
    launched = calls_that(calls, "launch") & (calls["status"].to_numpy() == 0)
    expected = np.flatnonzero(launched & ~maybe_captured(calls))
    return int(np.isin(expected, work["call"], invert=True).sum())
