"""Every run of a command reads the same input, or the next run does not start."""

import os
import select
import stat
import sys
from contextlib import suppress
from typing import NamedTuple

from streamscope.errors import StreamscopeError

_STDIN = 0


class _Pipe(NamedTuple):
    waiting_bytes: int
    has_writer: bool


class StandardInput:
    """Made before the first run."""

    def __init__(self) -> None:
        self._offset: int | None = None
        self._pipe: _Pipe | None = None
        with suppress(OSError):  # it is closed
            mode = os.fstat(_STDIN).st_mode
            self._offset = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
            self._pipe = _pipe_now() if stat.S_ISFIFO(mode) else None

    def rewind(self) -> None:
        if self._offset is not None:
            os.lseek(_STDIN, self._offset, os.SEEK_SET)
        if self._pipe and not (now := _pipe_now()).has_writer:
            was_to_come = self._pipe.has_writer and not now.waiting_bytes
            if was_to_come or now.waiting_bytes < self._pipe.waiting_bytes:
                raise StreamscopeError(
                    "stdin is a pipe, and an earlier run may have used it up",
                    "save it to a file and use < FILE, or < /dev/null if the command needs none",
                )


def _pipe_now() -> _Pipe:
    import fcntl  # these are absent on Windows, where `record` must still say that it needs Linux
    import termios

    poll = select.poll()
    poll.register(_STDIN, select.POLLHUP)
    waiting = fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4))
    return _Pipe(int.from_bytes(waiting, sys.byteorder), has_writer=not poll.poll(0))
