from pathlib import Path

import click

from streamscope.cli.output import force_option, tell, warn

light_option = click.option(
    "--light", is_flag=True, help="Keep only ranges, stages and counters, so that the timing is undisturbed."
)


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="trace.json",
    show_default=True,
    help="The trace file. A name ending in .gz compresses it; {rank} in it gives a file per rank.",
)
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Runs to keep in the file.")
@click.option("--warmup", type=click.IntRange(0), default=0, metavar="N", help="Runs to discard first.")
@light_option
@click.option("--launch-stacks", is_flag=True, help="Keep the stack of every launch too, for --stage.")
@click.option("--cupti", type=click.Path(path_type=Path), help="The CUPTI library to use.")
@force_option
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    output: Path,
    repeat: int,
    warmup: int,
    light: bool,
    launch_stacks: bool,
    cupti: Path | None,
    force: bool,
    program: tuple[str, ...],
) -> None:
    """Record an unmodified program, with its threads and child processes."""
    from streamscope.errors import StreamscopeError
    from streamscope.recording.destination import Destination
    from streamscope.recording.process import Launcher
    from streamscope.recording.runner import Recorder
    from streamscope.recording.settings import Settings
    from streamscope.report.recording_text import describe_recording
    from streamscope.trace.model import Recording

    destination = Destination(output, overwrite=force)
    with Launcher() as launcher:
        series = Recorder(Settings(light, launch_stacks, cupti), launcher).repeat(
            program, repeat, warmup, tell
        )
        written = destination.write(series.traces) if series.traces else {}
    if series.traces:
        warn([*Recording(tuple(series.traces)).warnings, *series.notes, *destination.notes])
        for path, runs in written.items():
            tell(f"wrote {path}: {describe_recording(Recording(tuple(runs)))}")
    elif series.status:
        tell(f"{output} was not written: {'; '.join(series.notes)}")
    else:
        raise StreamscopeError(f"{output} was not written: {series.notes[0]}")
    raise SystemExit(series.status)
