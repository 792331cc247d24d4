"""The `streamscope` command. Command modules import what is heavy only when they run."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from streamscope.cli.output import tell
from streamscope.errors import StreamscopeError

_COMMANDS = (
    "record",
    "summary",
    "compare",
    "report",
    "whatif",
    "explain",
    "try",
    "export",
    "ab",
    "check",
    "sweep",
    "workload",
    "demo",
    "recover",
    "doctor",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"streamscope.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except StreamscopeError as error:
            tell(f"error: {error}")
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamscope")
def main() -> None:
    """Record any CUDA program, compare old with new, and see what ran on which stream."""
