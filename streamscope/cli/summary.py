import glob
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamscope.cli.options import PATH, column_option
from streamscope.cli.output import json_option, print_json, warn, working
from streamscope.cli.selection import selection_options
from streamscope.cli.sweep import show_sweep

if TYPE_CHECKING:
    from streamscope.analysis.selection import Selection

_LIKELY_A_JOB = 8  # files; few people print that many summaries, and a wrong guess means reading twice


@click.command("summary")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@column_option
@selection_options
@click.option("--scheduler", metavar="ADDRESS", help="Read the files on this Dask cluster.")
@json_option
def command(
    files: tuple[Path, ...], column: str | None, selection: "Selection", scheduler: str | None, as_json: bool
) -> None:
    """Show where the time went: stages, streams, kernels and waits.

    The ranks of a job, in a directory, a quoted glob or any files, are shown side by side. The bursts
    of a job are shown together, with how its steps drift.
    """
    from streamscope.analysis.summary.digests import Digest, digest
    from streamscope.analysis.sweep.curves import is_sweep, read_sweep
    from streamscope.formats.detect import read_file
    from streamscope.report.terminal.console import make_console
    from streamscope.report.terminal.ranks import print_file, print_files
    from streamscope.trace.model import Recording

    single = len(files) == 1 and _names_one_file(str(files[0]))
    folders = {} if single or scheduler or column else _burst_folders(files)
    if folders:
        from streamscope.analysis.bursts import bursts_within
        from streamscope.api.bursts import read_bursts
        from streamscope.api.joined_summary import joined_json

        with working("Reading and summarising"):
            jobs = (read_bursts([paths], str(folder)) for folder, paths in folders.items())
            digests = [digest(bursts_within(job, selection), selection) for job in jobs]
        single = len(digests) == 1
        # The bursts of several recorders do not coincide, so their ranks are not compared.
        result = digests[0].to_json() if single else joined_json([replace(one, ranks=[]) for one in digests])
    elif single and scheduler is None:
        with working("Reading and summarising"):
            content = read_file(files[0], column)
            digests = [digest(content, selection)]
        result = digests[0].to_json()
        if isinstance(content, Recording) and is_sweep(content):
            show_sweep(read_sweep(content, selection.hide), as_json, result)
            return
    else:
        from streamscope.api.joined_summary import joined_json, lacks_summaries
        from streamscope.api.many_files import digest_files
        from streamscope.api.sides import source_paths

        paths = [path for name in files for path in source_paths(name)]
        with working("Reading and summarising"):
            as_ranks = not as_json and len(paths) >= _LIKELY_A_JOB
            outcomes = digest_files(paths, selection, scheduler, column, as_ranks=as_ranks)
            if lacks_summaries(outcomes):
                outcomes = digest_files(paths, selection, scheduler, column)
        digests = [outcome for outcome in outcomes if isinstance(outcome, Digest)]
        result = digests[0].to_json() if single else joined_json(outcomes, selection.hide, scheduler)
    if as_json:
        print_json(result)
    elif single:
        print_file(make_console(), result, digests[0].facts)
    else:
        print_files(make_console(), result, [one.facts for one in digests])
    warn(result["warnings"])


def _burst_folders(files: tuple[Path, ...]) -> dict[Path, list[Path]]:
    from streamscope.api.bursts import burst_folders
    from streamscope.api.sides import source_paths

    return burst_folders([path for name in files for path in source_paths(name)])


def _names_one_file(name: str) -> bool:
    is_directory = os.path.isdir(name)  # noqa: PTH112 - Path would raise for a name that is too long
    return not is_directory and (os.path.lexists(name) or not glob.has_magic(name))
