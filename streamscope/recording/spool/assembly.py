"""Builds one run's trace from its spools and its NVML samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from streamscope.errors import Notice
from streamscope.recording.cupti import version_name
from streamscope.recording.nvml import cards
from streamscope.recording.observation import Observation
from streamscope.recording.sampler import CounterSamples
from streamscope.recording.spool.damage import with_sound_times
from streamscope.recording.spool.devices import join_devices, unsampled
from streamscope.recording.spool.failed_calls import failed_call_warnings
from streamscope.recording.spool.losses import cautions, losses
from streamscope.recording.spool.records import Note
from streamscope.recording.spool.symbols import Symboliser
from streamscope.recording.spool.tables import SpoolTables
from streamscope.trace import tables
from streamscope.trace.facts import Device, Facts, LaunchStacks, Process
from streamscope.trace.merging import stack_tables
from streamscope.trace.model import Trace
from streamscope.trace.privacy import Masker, shareable_runs
from streamscope.trace.tables import NONE, make_table


def assemble(seen: Observation, symboliser: Symboliser) -> Trace:
    seen = replace(seen, spools=[with_sound_times(spool, seen.start, seen.end) for spool in seen.spools])
    read = [SpoolTables(spool, seen.start, seen.end) for spool in seen.spools]
    devices, device_rows = join_devices(seen.spools, seen.samples.devices)
    processes = _processes(seen)
    devices = devices or _sampled_devices_in_use(seen.samples, processes)
    outside_rows = [{"devices": rows, "processes": np.array([row])} for row, rows in enumerate(device_rows)]
    whole = stack_tables([part.tables for part in read], outside_rows)
    frames, symbol_warnings = symboliser.expand(whole["frames"])
    whole |= {"frames": frames, "counters": _counters(seen, devices, processes)}

    lost = [loss for spool, part in zip(seen.spools, read, strict=True) for loss in losses(spool, part)]
    noted = [text for spool, part in zip(seen.spools, read, strict=True) for text in cautions(spool, part)]
    shared, sharing_warnings = _sharing(seen, devices, processes)
    versions = {version_name(version) for spool in seen.spools for version, _ in spool.noted(Note.CUPTI)}
    failed = failed_call_warnings(whole["calls"], frames)
    warnings = [
        *lost,
        *seen.warnings,
        *failed,
        *noted,
        *symbol_warnings,
        *seen.samples.warnings,
        *unsampled(devices, seen.samples.devices),
        *sharing_warnings,
    ]
    facts = Facts(
        mode="light" if seen.light else "full",
        command=tuple(seen.command),
        exit_status=seen.exit_status,
        started=datetime.fromtimestamp(seen.epoch_ns // 10**9, UTC).isoformat(),
        wall_ns=seen.end - seen.start,
        driver=seen.samples.driver,
        cupti=", ".join(sorted(versions)) or None,
        devices=tuple(devices),
        processes=tuple(processes),
        gpu_shared=shared,
        environment=seen.environment,
        launch_stacks=None if seen.light else _launch_stacks(seen),
        tracer_cost=None if seen.light else seen.tracer_cost,
        timed_window=seen.timed_window,
        untimed=sum(part.untimed for part in read),
        complete=not lost,
        warnings=tuple(warnings),
    )
    trace = Trace(facts=facts, origin_ns=seen.epoch_ns, **whole)
    return shareable_runs([trace], Masker().learn(seen.command))[0]


def _launch_stacks(seen: Observation) -> LaunchStacks | None:
    """The least that any process kept."""
    forms: dict[int, LaunchStacks] = {1: "budgeted", 2: "every"}
    noted = [form for spool in seen.spools for form, _ in spool.noted(Note.LAUNCH_STACKS)]
    return forms.get(min(noted, default=0))


def _processes(seen: Observation) -> list[Process]:
    """One for each spool, in order, then those that only NVML saw."""
    spooled = [
        Process(pid=spool.pid, name=spool.name, rank=next((rank for rank, _ in spool.noted(Note.RANK)), None))
        for spool in seen.spools
    ]
    pids = {process.pid for process in spooled}
    return spooled + [
        Process(pid=p, name=name) for p, name in seen.samples.own_processes.items() if p not in pids
    ]


def _sampled_devices_in_use(samples: CounterSamples, processes: Sequence[Process]) -> list[Device]:
    pids = {process.pid for process in processes}
    used = {sample.gpu for sample in samples.rows if sample.pid in pids}
    return [device for device in cards(samples.devices) if device.index in used or not used]


def _counters(seen: Observation, devices: Sequence[Device], processes: Sequence[Process]) -> pd.DataFrame:
    device_rows = {device.index: row for row, device in enumerate(devices)}
    process_rows = {None: NONE} | {process.pid: row for row, process in enumerate(processes)}
    rows = [
        (max(time - seen.start, 0), name, value, device_rows[gpu], process_rows[pid])
        for time, gpu, pid, name, value in seen.samples.rows
        if gpu in device_rows and pid in process_rows and math.isfinite(value)
    ]
    return make_table(tables.COUNTERS, **dict(zip(tables.COUNTERS, zip(*rows, strict=True), strict=False)))


def _sharing(
    seen: Observation, devices: Sequence[Device], processes: Sequence[Process]
) -> tuple[bool | None, list[Notice]]:
    """Whether a process outside the run used one of its GPUs, and warnings."""
    indices = {device.index for device in devices}
    listed = {sample.pid for sample in seen.samples.rows if sample.gpu in indices} - {None}
    strangers = listed - {process.pid for process in processes}
    if not listed:
        return None, []
    if listed != strangers:
        return bool(strangers), []
    more_than_ours = not seen.light and len(strangers) > len(processes)
    return more_than_ours or None, [
        Notice(
            "there are no per-process counters: NVML lists none of the run's pids, as happens in containers"
        )
    ]
