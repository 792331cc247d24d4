"""Results go to stdout; progress and warnings go to stderr."""

import json
from collections.abc import Iterable, Mapping

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option("--force", is_flag=True, help="Replace output files that exist.")


def tell(message: str) -> None:
    from streamscope.report.terminal import printable

    click.echo(f"streamscope: {printable(message)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def print_json(result: Mapping[str, object]) -> None:
    click.echo(json.dumps(result, indent=2, allow_nan=False))
