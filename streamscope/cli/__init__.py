"""The `streamscope` command. Command modules import what is heavy only when they run."""

import atexit
import errno
import gc
import io
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NoReturn

import click

from streamscope.cli.output import tell
from streamscope.errors import StreamscopeError

_COMMANDS = (
    "record",
    "summary",
    "compare",
    "report",
    "explain",
    "whatif",
    "check",
    "try",
    "ab",
    "sweep",
    "export",
    "workload",
    "demo",
    "recover",
    "doctor",
)
# As shells report SIGINT and SIGPIPE. Click's own status for both is 1, which here means a failed gate.
_INTERRUPTED, _PIPE_CLOSED = 130, 141
# At Python's default of 700, searching the loaded modules for cycles takes a tenth of a command's time.
_OBJECTS_PER_COLLECTION = 100_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"streamscope.cli.{cmd_name}").command
        command.short_help = (command.help or "").partition("\n")[0]  # which click wraps instead of cutting
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0] in _COMMANDS or args[0].startswith("-")):
            for close in get_close_matches(args[0].lower(), _COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # or Python takes all that a command has read apart, object by object
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except StreamscopeError as error:
            _fail(str(error))
        except KeyboardInterrupt:
            click.echo(err=True)
            raise SystemExit(_INTERRUPTED) from None
        except BrokenPipeError:
            _discard_output()
            raise SystemExit(_PIPE_CLOSED) from None
        except MemoryError:
            _fail("out of memory; record a shorter part, or use a machine with more")
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _discard_output()
            _fail(f"{error.filename or 'the output'} cannot be written ({error.strerror}); make room")


def _fail(message: str) -> NoReturn:
    tell(f"error: {message}")
    raise SystemExit(2)


def _discard_output() -> None:
    """Or Python would try once more to write it, at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamscope")
def main() -> None:
    """Record any CUDA program, compare old with new, and see what ran on which stream."""
