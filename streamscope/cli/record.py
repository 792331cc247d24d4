import math
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamscope.cli.output import FILE_OR_TEXT, force_option, tell, warn
from streamscope.errors import StreamscopeError

if TYPE_CHECKING:
    from streamscope.recording.bursts.saving import Listener
    from streamscope.recording.process import Launcher
    from streamscope.recording.settings import Bounds, Settings
    from streamscope.trace.model import Trace

_MOST_SECONDS = 365 * 24 * 3600
_SHORTEST_PAUSE_NS = 2 * 10**8  # in which the collector, at ten flushes a second, can end a burst
_BURST_SECONDS, _MOST_MIB = 1, 1024
DEFAULT_TRACE, _DEFAULT_FOLDER = Path("trace.json"), Path("bursts")

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help=f"The trace file, by default {DEFAULT_TRACE}. A name ending in .gz compresses it; {{rank}} in it "
    f"gives a file per rank. For bursts, a folder, by default {_DEFAULT_FOLDER}.",
)
light_option = click.option(
    "--light", is_flag=True, help="Keep only ranges, stages and counters, so that the timing is undisturbed."
)


@click.command("record", context_settings={"allow_interspersed_args": False})
@output_option
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Runs to keep in the file.")
@click.option("--warmup", type=click.IntRange(0), default=0, metavar="N", help="Runs to discard first.")
@click.option(
    "--delay", type=click.FloatRange(0, _MOST_SECONDS), metavar="SECONDS", help="Record nothing until then."
)
@click.option(
    "--duration",
    type=click.FloatRange(0.001, _MOST_SECONDS),
    metavar="SECONDS",
    help="Record for this long, write the trace, and let the program run on. For bursts, the length of "
    f"each, by default {_BURST_SECONDS}.",
)
@click.option(
    "--every",
    type=click.FloatRange(0.001, _MOST_SECONDS),
    metavar="SECONDS",
    help="Trace a burst this often, and keep stages and counters in between.",
)
@click.option("--on-signal", is_flag=True, help="Trace a burst whenever asked. It prints how to ask.")
@click.option(
    "--max-size",
    type=click.FloatRange(0.001, 2**30),
    metavar="MIB",
    help=f"Thin out the folder of bursts beyond this size, by default {_MOST_MIB}.",
)
@click.option(
    "--capture",
    metavar="RANGE",
    help="Record the first range or stage of this name, or with --duration from its start.",
)
@click.option(
    "--detach",
    is_flag=True,
    help="Take CUPTI, and its cost, away outside the window. Hangs a program whose kernel never ends.",
)
@light_option
@click.option("--launch-stacks", is_flag=True, help="Keep the stack of every launch, whatever that costs.")
@click.option("--no-samples", is_flag=True, help="Do not sample Python stacks.")
@click.option("--cupti", type=click.Path(path_type=Path), help="The CUPTI library to use.")
@force_option
@click.argument("program", nargs=-1, required=True, type=FILE_OR_TEXT, metavar="-- COMMAND...")
def command(
    output: Path | None,
    repeat: int,
    warmup: int,
    delay: float | None,
    duration: float | None,
    every: float | None,
    on_signal: bool,
    max_size: float | None,
    capture: str | None,
    detach: bool,
    light: bool,
    launch_stacks: bool,
    no_samples: bool,
    cupti: Path | None,
    force: bool,
    program: tuple[str, ...],
) -> None:
    """Record an unmodified program, with its threads and child processes."""
    from streamscope.outputs import named_in
    from streamscope.recording.destination import Destination
    from streamscope.recording.process import Launcher
    from streamscope.recording.runner import Recorder
    from streamscope.recording.settings import Bounds, Settings
    from streamscope.recording.spool_folder import spool_folder

    if capture is not None and not (capture and capture.isprintable()):
        raise StreamscopeError("--capture needs the name of a range or stage")
    settings = partial(
        Settings, light, launch_stacks, cupti, samples=not no_samples, stays_attached=not detach
    )
    if every or on_signal:
        others = {
            "--repeat": repeat > 1,
            "--warmup": warmup > 0,
            "--capture": bool(capture),
            "--light": light,
        }
        others |= {"--every": bool(every), "--delay": delay is not None} if on_signal else {}
        if clash := next((name for name, given in others.items() if given), None):
            asked = "--on-signal" if on_signal else "--every"
            raise StreamscopeError(f"{asked} and {clash} do not go together", "drop one of them")
        bounds = _burst_bounds(every, delay, duration)
        raise SystemExit(
            _record_bursts(program, settings(bounds=bounds), output or _DEFAULT_FOLDER, max_size, force)
        )
    if max_size is not None:
        raise StreamscopeError("--max-size is for bursts", "add --every or --on-signal, or drop it")
    output, bounds = output or DEFAULT_TRACE, Bounds(_to_ns(delay), _to_ns(duration), capture or "")
    destination = Destination(output, overwrite=force, inputs=[*named_in(program), *filter(None, [cupti])])
    with Launcher() as launcher:
        recorder = Recorder(settings(bounds=bounds), launcher)
        try:
            with spool_folder() as folder:
                series = recorder.repeat(program, repeat, warmup, folder, tell)
                written = destination.write(series.traces) if series.traces else {}
            if series.traces:
                report_written(written, series.traces, [*series.notes, *destination.notes])
            elif series.status:
                tell(f"{output} was not written: {'; '.join(series.notes)}")
            else:
                raise StreamscopeError(series.notes[0]).at(f"{output} was not written")
        except StreamscopeError as error:
            tell(f"error: {error}")  # at once, since the program may run for days yet
            _let_finish(launcher)
            raise SystemExit(2) from None
        del series, written
        raise SystemExit(_let_finish(launcher))


def _burst_bounds(every: float | None, delay: float | None, duration: float | None) -> "Bounds":
    from streamscope.recording.settings import Bounds

    every_ns, duration_ns = _to_ns(every), _to_ns(duration or _BURST_SECONDS)
    if every_ns and every_ns < duration_ns + _SHORTEST_PAUSE_NS:
        raise StreamscopeError(
            f"--every {every:g} leaves no pause after bursts of {duration_ns / 1e9:g} s",
            f"make it at least {_SHORTEST_PAUSE_NS / 1e9:g} s longer than --duration",
        )
    delay_ns = every_ns if delay is None else _to_ns(delay)
    return Bounds(delay_ns, duration_ns, every_ns=every_ns, on_signal=not every_ns)


def _record_bursts(
    program: Sequence[str], settings: "Settings", output: Path, most_mib: float | None, force: bool
) -> int:
    from streamscope.recording.bursts.folder import burst_folder
    from streamscope.recording.bursts.runner import record_bursts
    from streamscope.recording.destination import folder_of_this_rank
    from streamscope.recording.process import Launcher
    from streamscope.recording.spool_folder import run_folder, spool_folder

    if most_mib is not None and math.isnan(most_mib):
        raise StreamscopeError("--max-size takes a number of MiB")
    output, most_bytes = folder_of_this_rank(output), round((most_mib or _MOST_MIB) * 2**20)
    with Launcher() as launcher:
        try:
            with (
                burst_folder(output, uuid.uuid4().hex, most_bytes, overwrite=force) as bursts,
                spool_folder() as folder,
            ):
                place = run_folder(folder, 0)
                saved = record_bursts(program, settings, launcher, place, bursts, burst_listener())
        except StreamscopeError as error:
            tell(f"error: {error}")
            _let_finish(launcher)
            return 2
        status = launcher.wait()
    if not saved and settings.bounds.every_ns and not status:
        raise StreamscopeError(
            f"{output}: no burst was saved, since the program ended too soon or used CUDA during none",
            "shorten --every or --delay",
        )
    if not saved:
        tell("no burst was saved")
    return status


def burst_listener() -> "Listener":
    """A job may outlive its terminal, and the recording must then go on."""
    from streamscope.recording.bursts.saving import Listener
    from streamscope.report.terminal.recording import describe_recording
    from streamscope.trace.model import Recording

    def tell_anyone(message: str) -> None:
        with suppress(OSError):
            tell(message)

    def saved(path: Path, burst: "Trace") -> None:
        tell_anyone(f"wrote {path}: {describe_recording(Recording((burst,)))}")

    return Listener(tell_anyone, saved)


def report_written(
    written: "Mapping[Path, list[Trace]]", traces: "list[Trace]", notes: Sequence[str]
) -> None:
    from streamscope.report.terminal.recording import describe_recording
    from streamscope.trace.model import Recording

    warn([*Recording(tuple(traces)).warnings, *notes])
    for path, runs in written.items():
        tell(f"wrote {path}: {describe_recording(Recording(tuple(runs)))}")


def _let_finish(launcher: "Launcher") -> int:
    if launcher.is_running:
        tell("the recording is over; the program runs on until it ends or you stop it")
    return launcher.wait()


def _to_ns(seconds: float | None) -> int:
    if seconds is not None and math.isnan(seconds):
        raise StreamscopeError("--delay, --duration and --every take a number of seconds")
    return round((seconds or 0) * 1e9)
