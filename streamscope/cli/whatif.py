from functools import partial
from pathlib import Path
from typing import Any

import click

from streamscope.cli.output import (
    FILE_OR_TEXT,
    force_option,
    json_option,
    print_json,
    tell,
    tidy_termination,
    warn,
    working,
)
from streamscope.errors import StreamscopeError


@click.command("whatif")
@click.argument("file", type=FILE_OR_TEXT)
@click.option("--within", metavar="RANGE", help="Change and time only this range, steady or step:N.")
@click.option(
    "--remove", metavar="API,...", multiple=True, help="Take these calls away, wait and cost alike."
)
@click.option("--no-wait", metavar="API,...", multiple=True, help="Keep their GPU work but not their wait.")
@click.option("--no-default-stream", is_flag=True, help="Drop the legacy stream's implicit ordering.")
@click.option("--scale", metavar="KERNEL=FACTOR", multiple=True, help="Multiply a kernel's time. Repeatable.")
@click.option("--graph", is_flag=True, help="Launch as CUDA graphs all that can be.")
@click.option(
    "--scale-host", metavar="SITE=FACTOR", multiple=True, help="Multiply the time of host code there."
)
@click.option(
    "--drop", metavar="SITE", multiple=True, help="Take away all that runs under a frame or operator."
)
@click.option("--one-context", is_flag=True, help="Run the processes that share a GPU as threads of one.")
@click.option(
    "--at", metavar="SITE", multiple=True, help="Change only calls made at FILE:LINE or in FUNCTION."
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the predicted trace.")
@force_option
@json_option
def command(file: str, output: Path | None, force: bool, as_json: bool, **change: Any) -> None:
    """Predict the time after a change, by replaying the trace.

    It predicts time, not safety: for that, see check.
    """
    from streamscope.api.prediction import whatif
    from streamscope.api.sides import source_paths
    from streamscope.outputs import Output
    from streamscope.report.terminal.console import make_console
    from streamscope.report.terminal.whatif import print_prediction
    from streamscope.trace.storage import write_runs

    saved = output and Output.checked(output, overwrite=force, inputs=source_paths(file))
    with working("Reading and replaying (the first time, also compiling)"):
        change["scale"] = _factors("--scale", "KERNEL", change["scale"])
        change["scale_host"] = _factors("--scale-host", "SITE", change["scale_host"])
        prediction = whatif(file, **change)
    if saved:
        with working("Writing the predicted trace"), tidy_termination():
            saved.save(partial(write_runs, prediction.recording.runs))
        warn(saved.notes)
        tell(f"wrote the predicted trace to {saved.path}")
    if as_json:
        print_json(prediction.to_json())
    else:
        print_prediction(make_console(), prediction)
    warn(prediction.warnings)


def _factors(flag: str, subject: str, texts: tuple[str, ...]) -> dict[str, float]:
    factors: dict[str, float] = {}
    for text in texts:
        name, _, factor = map(str.strip, text.rpartition("="))
        if name in factors:
            warn([f"{flag} {text} replaces the earlier factor of {name}"])
        try:
            factors[name] = float(factor)
        except ValueError:
            raise StreamscopeError(
                f"{flag} {text}: has no factor", f"write {subject}=FACTOR, such as fit=0.5"
            ) from None
    return factors
