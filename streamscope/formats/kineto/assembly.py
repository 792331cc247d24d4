"""Joins tables and facts to a trace, and says what was left out or guessed."""

import numpy as np

from streamscope.formats.kineto import header
from streamscope.formats.kineto.columns import Collected
from streamscope.formats.kineto.document import Document
from streamscope.formats.kineto.timing import keep_timed
from streamscope.formats.kineto.trace_tables import TraceTables
from streamscope.formats.text import listed, refusal
from streamscope.trace.facts import Facts
from streamscope.trace.model import Trace


def assemble(document: Document, collected: Collected) -> Trace:
    _check_not_empty(document, collected)
    timed = keep_timed(collected.sets)
    names = ["" if name is None else str(name) for name in collected.names]
    built = TraceTables(collected, timed.sets, names)
    if len(built.devices) > np.iinfo(np.int16).max:
        raise refusal(document.content, f"names {len(built.devices):,} devices", "export it again")
    losses = {
        "GPU records without valid times were left out": timed.untimed_work,
        "host events without valid times were left out": timed.untimed_host,
        "ranges that never end were closed at the end of the trace": timed.unclosed_ranges,
        "end events without a begin were left out": collected.stray_ends,
    }
    doubts = {
        f"events of unknown categories were left out: {listed(collected.unknown)}": collected.unknown.total(),
        "several processes use the same correlation ids, so launches were guessed from order and time; "
        "give each process a file": built.guessed,
    }
    warnings = [*document.warnings, *(f"{text} ({n:,})" for text, n in (losses | doubts).items() if n)]
    if dropped := header.dropped_records(document.header):
        warnings.append("the profiler ran out of buffers and dropped GPU records; profile fewer steps")
    exported_complete, exported_warnings = header.exported_state(document.header)
    job = header.job_of(document.header)
    processes = built.lanes.processes(job.get("rank"), built.has_unknown_process)
    facts = Facts(
        source="torch.profiler",
        devices=header.devices_of(document.header, built.devices.tolist()),
        processes=processes,
        labels={} if len(processes) > 1 else {**job},
        untimed=timed.untimed_work,
        complete=document.complete and exported_complete and not dropped and not any(losses.values()),
        warnings=(*exported_warnings, *warnings),
    )
    return Trace(facts, header.origin_of(document.header, timed.earliest_ns), **built.tables)


def _check_not_empty(document: Document, collected: Collected) -> None:
    if any(len(columns["start"]) for columns in collected.sets.values()):
        return
    if collected.unknown:
        cause = f"this Chrome trace has none of torch.profiler's categories, only {listed(collected.unknown)}"
        raise refusal(document.content, cause, "export it with torch.profiler's export_chrome_trace")
    if not document.complete:
        cause = "this trace is cut short or damaged before its first event"
        raise refusal(document.content, cause, "check that the program that wrote it finished")
