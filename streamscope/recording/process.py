"""Runs a command as if we were not there: its input, output, signals and status pass through."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import IO, Any, Self

import psutil

from streamscope.errors import StreamscopeError
from streamscope.recording.standard_input import StandardInput

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_ENDING = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP")
_FORWARDED = (*_ENDING, "SIGUSR1", "SIGUSR2")
SIGNAL_STATUS = 128  # plus the signal's number, as shells report it


class Launcher:
    """While it is open, signals go to the running command, and we live on to save what it did."""

    def __init__(self) -> None:
        self.interrupted_by: int | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._handlers: dict[int, Any] = {}
        self._input: StandardInput | None = None

    def __enter__(self) -> Self:
        for number in (getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)):
            # A signal ignored here, as under nohup, must stay ignored in the command.
            if signal.getsignal(number) != signal.SIG_IGN:
                self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(
        self, command: Sequence[str], variables: Mapping[str, str], stdout: IO[bytes] | int | None
    ) -> None:
        self._child = None
        if self._input:
            self._input.rewind()
        else:
            self._input = StandardInput()
        try:
            self._child = subprocess.Popen(
                command, env={**os.environ, **variables}, stdout=stdout, close_fds=False
            )
        except OSError as error:
            raise StreamscopeError(
                f"{command[0]}: cannot be run ({error.strerror})", "check the command"
            ) from None
        if self.interrupted_by is not None:  # it came while there was no child to give it to
            self._child.send_signal(self.interrupted_by)

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def wait(self) -> int:
        """The status of the command that was started last, or 0 if there is none."""
        status = self._child.wait() if self._child else 0
        return SIGNAL_STATUS - status if status < 0 else status

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[threading.Event]:
        """Kills the block's command, with its descendants, when time is up. The event says if so."""
        reached = threading.Event()

        def kill() -> None:
            if self._child and self.is_running:
                with suppress(psutil.NoSuchProcess):
                    command = psutil.Process(self._child.pid)
                    reached.set()
                    for process in [command, *command.children(recursive=True)]:
                        with suppress(psutil.Error):
                            process.kill()

        timer = threading.Timer(seconds, kill)
        timer.start()
        try:
            yield reached
        finally:
            timer.cancel()
            timer.join()

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        if name in _ENDING:
            self.interrupted_by = number
        # The terminal has sent the keyboard's signals to the command too.
        if self._child is not None and not (name in _FROM_KEYBOARD and _in_foreground()):
            self._child.send_signal(number)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
