"""Runs `streamscope workload` in this process, where CuPy can be replaced."""

import json

from click.testing import CliRunner

from streamscope.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["workload", *map(str, arguments)], catch_exceptions=False)


def outcome(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line
