import sys
from pathlib import Path

import click

from streamscope.cli.options import PATH, destination_option, program_argument
from streamscope.cli.output import force_option, json_option, show, tell, warn


@click.command("check", context_settings={"allow_interspersed_args": False})
@destination_option(help="Save the result, for explain --safety.")
@click.option("--strict", is_flag=True, help="Fail on pageable memory too.")
@click.option("--suppressions", type=PATH, help="A file of hazards to leave out.")
@click.option("--hide", multiple=True, metavar="REGEX", help="Skip matching frames when naming a call site.")
@click.option("--no-footprints", is_flag=True, help="Judge by order alone: quicker, but finds no races.")
@json_option
@force_option
@program_argument
def command(
    output: Path | None,
    strict: bool,
    suppressions: Path | None,
    hide: tuple[str, ...],
    no_footprints: bool,
    as_json: bool,
    force: bool,
    program: tuple[str, ...],
) -> None:
    """Find races between streams, and the syncs that can go."""
    import msgspec

    from streamscope.analysis.selection import Selection
    from streamscope.experiment.check import read_suppressions, run_check
    from streamscope.files import atomic_write
    from streamscope.outputs import CHECK, Output, named_in
    from streamscope.report.terminal.check import print_safety
    from streamscope.trace.json_form import json_form

    rules = read_suppressions(suppressions) if suppressions else []
    inputs = [*named_in(program), *filter(None, [suppressions])]
    saved = output and Output.checked(output, overwrite=force, inputs=inputs, kind=CHECK)
    stdout = sys.stderr.fileno() if as_json else None
    safety = run_check(program, rules, Selection(hide=hide).hide, stdout, not no_footprints)
    shown = msgspec.structs.replace(safety, work=())

    def write(path: Path) -> None:
        with atomic_write(path) as file:
            # The list of work is long and for no reader, so it gets one line.
            text = msgspec.json.format(msgspec.json.encode(json_form(shown)))
            head, _, tail = text.rpartition(b"[]")
            file.write(head + msgspec.json.encode(safety.work) + tail + b"\n")

    try:
        if saved:
            saved.save_somewhere(write)
    finally:
        show(shown, as_json, print_safety)
    if saved:
        warn(saved.notes)
        tell(f"wrote {saved.path}")
    failed = any(strict or hazard.severity == "error" for hazard in safety.hazards)
    raise SystemExit(1 if failed else safety.exit_status)
