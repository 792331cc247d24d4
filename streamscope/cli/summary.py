from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamscope.cli.output import json_option, print_json, warn
from streamscope.cli.selection import selection_options
from streamscope.errors import StreamscopeError

if TYPE_CHECKING:
    from streamscope.analysis.selection import Selection
    from streamscope.trace.facts import Facts


@click.command("summary")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@selection_options
@json_option
def command(files: tuple[Path, ...], selection: "Selection", as_json: bool) -> None:
    """Show where the time went: by stage, stream and kernel, and where the host was blocked."""
    from streamscope.report.summary_text import print_summary
    from streamscope.report.terminal import make_console

    results = [_summarize_file(path, selection) for path in files]
    summaries = [summary for summary, _ in results]
    warnings = [
        f"{summary['label']}: {warning}" if len(files) > 1 else warning
        for summary in summaries
        for warning in summary["warnings"]
    ]
    if as_json:
        print_json(summaries[0] if len(files) == 1 else {"files": summaries, "warnings": warnings})
    else:
        console = make_console()
        for number, (summary, facts) in enumerate(results):
            console.line(2 if number else 0)
            print_summary(console, summary, facts)
    warn(warnings)


def _summarize_file(path: Path, selection: "Selection") -> "tuple[dict[str, Any], tuple[Facts, ...]]":
    from streamscope.analysis.summary import measurements_json, summarize
    from streamscope.formats.detect import read_file
    from streamscope.trace.model import Recording

    content = read_file(path)
    if isinstance(content, Recording):
        summary = summarize(content, selection)
        return summary.to_json(), summary.facts
    if selection.within is not None or selection.stages:
        raise StreamscopeError(f"{path}: holds timings without a timeline; leave out --within and --stage")
    return measurements_json(content), content.facts
