"""What the recorder knows of a run, kept beside the spools so that it outlives the recorder."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from streamscope.errors import Notice, StreamscopeError, decode_notice
from streamscope.recording.observation import Observation
from streamscope.recording.sampler import CounterSamples, Sample
from streamscope.recording.settings import Bounds
from streamscope.recording.spool.reading import read_spools
from streamscope.recording.spool.records import Spool
from streamscope.trace.facts import Device, TracerCost

BEGINNING = "beginning.json"
ENDING = "ending.json"
_SAMPLES = "samples.jsonl"
_LAST_ROUND_NS = 60 * 10**9  # the sampler finishes its round after the run has ended
_DAMAGED_SAMPLES = Notice("some GPU counter samples were damaged or cut short, and are left out")

_LATEST = 2**62 - 1  # the sum of two times still fits 64 bits
_Time = Annotated[int, msgspec.Meta(ge=-_LATEST, le=_LATEST)]
_Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class Beginning(msgspec.Struct):
    command: list[str]
    light: bool
    start: _Time
    epoch_ns: _Time
    bounds: Bounds
    environment: dict[str, str]
    tracer_cost: TracerCost | None = None


class Ending(msgspec.Struct):
    end: _Time
    exit_status: _Int32 | None
    interrupted: bool
    sample_warnings: list[Notice]


class _Round(msgspec.Struct, omit_defaults=True):
    rows: list[tuple[_Time, _Int32, _Int32 | None, _Name, float | None]]  # JSON has null for NaN
    own_processes: dict[_Int32, str]
    driver: str | None = None
    devices: list[Device] = []


class Journal:
    """Only the beginning must be written: whatever else fails, the recorder still has it in memory."""

    def __init__(self, folder: Path, beginning: Beginning) -> None:
        self._folder, self._rows_written = folder, 0
        try:
            (folder / BEGINNING).write_bytes(msgspec.json.encode(beginning))
        except OSError as error:
            raise StreamscopeError(
                f"{folder}: cannot be written ({error.strerror})", "point TMPDIR at a folder with room"
            ) from None

    def add_samples(self, samples: CounterSamples) -> None:
        news = _Round(list(samples.rows[self._rows_written :]), samples.own_processes)
        if not self._rows_written:
            news.driver, news.devices = samples.driver, samples.devices
        with suppress(OSError), (self._folder / _SAMPLES).open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(news))
            self._rows_written = len(samples.rows)

    def drop_samples(self, samples: CounterSamples, until: int) -> None:
        """From the memory and the disk, since a job may run for days."""
        samples.rows, self._rows_written = [row for row in samples.rows if row.time > until], 0
        with suppress(OSError):
            (self._folder / _SAMPLES).unlink()

    def end(self, ending: Ending) -> None:
        with suppress(OSError):
            (self._folder / ENDING).write_bytes(msgspec.json.encode(ending, enc_hook=str))


def read_journal(folder: Path) -> tuple[Observation, bool]:
    """The run, and whether the recorder saw it end."""
    try:
        beginning = msgspec.json.decode((folder / BEGINNING).read_bytes(), type=Beginning)
        times = (beginning.start, beginning.epoch_ns, beginning.bounds.delay_ns, beginning.bounds.duration_ns)
        if not all(0 <= value <= _LATEST for value in times):
            raise ValueError("its times are impossible")
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise StreamscopeError(f"{folder / BEGINNING}: cannot be read ({error})", "record again") from None
    spools, samples = read_spools(folder), _read_samples(folder / _SAMPLES)
    written = _read_ending(folder / ENDING, beginning.start)
    ending = written or Ending(_last_time(beginning, spools, samples), None, False, [])
    rows = [row for row in samples.rows if row.time <= ending.end + _LAST_ROUND_NS]
    if len(rows) < len(samples.rows):
        samples.rows, samples.warnings = rows, [_DAMAGED_SAMPLES]
    samples.warnings += ending.sample_warnings
    if not samples.rows and not samples.warnings:
        samples.warnings = [Notice("there are no GPU counters: the spool folder holds no samples")]
    seen = Observation(
        spools=spools,
        samples=samples,
        end=ending.end,
        exit_status=ending.exit_status,
        interrupted=ending.interrupted,
        **msgspec.structs.asdict(beginning),
    )
    return seen, written is not None


def _read_ending(path: Path, start: int) -> Ending | None:
    try:
        ending = msgspec.json.decode(path.read_bytes(), type=Ending, dec_hook=decode_notice)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    return ending if ending.end >= start else None


def _read_samples(path: Path) -> CounterSamples:
    samples, lines = CounterSamples(), []
    with suppress(OSError):
        lines = path.read_bytes().split(b"\n")[1:]
    for line in lines:
        try:
            news = msgspec.json.decode(line, type=_Round)
        except (ValueError, msgspec.DecodeError):
            samples.warnings = [_DAMAGED_SAMPLES]
            continue
        samples.rows += [Sample(*row[:4], math.nan if row[4] is None else row[4]) for row in news.rows]
        samples.own_processes |= news.own_processes
        samples.driver, samples.devices = news.driver or samples.driver, news.devices or samples.devices
    return samples


def _last_time(beginning: Beginning, spools: list[Spool], samples: CounterSamples) -> int:
    """A time that lies in the future is damage."""
    now = min(beginning.start + time.time_ns() - beginning.epoch_ns, _LATEST)
    columns = [np.array([row.time for row in samples.rows], dtype=np.int64)]
    for spool in spools:
        columns += [spool.calls["end"], spool.work["end"], spool.notes["time"]]
        columns += [spool.range_begins["time"], spool.range_ends["time"]]
    return max(int(times.max(initial=beginning.start, where=times <= now)) for times in columns)
