import os
import pty
import signal
import subprocess
import sys

import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from streamscope.cli import main
from tests.commands import PROGRAMS, STREAMSCOPE

TRACE = PROGRAMS.parent / "data" / "recorded" / "graph-0-before.json.gz"


@pytest.mark.parametrize("args", ["--help", "workload --help"])
def test_no_command_is_described_in_half_a_sentence(args):
    assert "..." not in CliRunner().invoke(main, args).stdout.partition("Commands:")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamscope", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"click", "msgspec", "numpy", "pandas", "rich"} == {"click"}


def test_a_misspelt_command_gets_a_suggestion():
    done = CliRunner().invoke(main, "sumary")
    assert done.exit_code == 2
    assert "Did you mean 'summary'?" in done.stderr


def completions(line, incomplete=""):
    return ShellComplete(main, {}, "streamscope", "").get_completions(line.split(), incomplete)


@pytest.mark.parametrize(
    "line", ["summary", "compare", "compare a b", "report", "explain", "whatif", "export a -o", "check --"]
)
def test_the_shell_is_asked_to_complete_files(line):
    assert [item.type for item in completions(line)] == ["file"]


def test_commands_and_flags_complete():
    assert [item.value for item in completions("", "exp")] == ["explain", "export"]
    assert [item.value for item in completions("compare", "--fail")] == ["--fail-if-worse"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*STREAMSCOPE, "summary", TRACE, *flags], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_named():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run(
            [*STREAMSCOPE, "summary", TRACE], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 2
    assert (
        done.stderr
        == "streamscope: error: the output cannot be written (No space left on device); make room\n"
    )


def test_a_terminal_shows_slow_work_until_ctrl_c():
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*STREAMSCOPE, "summary", "/dev/stdin"],
        stdin=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as waiting:
        shown = b""
        while b"Reading" not in shown:
            shown += os.read(screen, 4096)
        waiting.send_signal(signal.SIGINT)
        waiting.stdin.close()  # in case another thread took the signal, and so the read goes on
        assert waiting.wait() == 128 + signal.SIGINT
    shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"Traceback" not in shown
