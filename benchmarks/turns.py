"""Keeps a program waiting under a tracer, and lets it run its loop when its turn comes.

Starting a tracer and ending it take far longer than the loop. With all programs started beforehand, their
runs follow one another closely, and drift of the machine falls on all alike.
"""

import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

# Tracers differ in what they do with a program's input and output, so both go through named pipes.
_REDIRECTED = 'folder=$1; shift; echo $$ >"$folder/pid"; exec "$@" <"$folder/in" >"$folder/out"'

# Its window may never have come, or only while it was waiting.
_NOTHING_TO_SAVE = re.compile("no burst was saved|before the delay did")


class Waiting:
    """`program` runs its loop for each line of input and prints "N ms".

    A tracer that `samples` the GPU is stopped between its turns, or it would disturb those of the others.
    """

    def __init__(self, tracer, program, folder: Path, *, samples=False):
        self._folder, self._samples = folder, samples
        folder.mkdir()
        for name in ("in", "out"):
            os.mkfifo(folder / name)
        self._in, self._out = (os.open(folder / name, os.O_RDWR) for name in ("in", "out"))
        with (folder / "log").open("w") as log:
            command = [*tracer, "sh", "-c", _REDIRECTED, "sh", folder, *program]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder
            )

    def take_turn(self):
        """The milliseconds that the program measured."""
        self.resume()
        os.write(self._in, b"\n")
        while not select.select([self._out], [], [], 1)[0]:
            if self._process.poll() is not None:
                self._fail()
        answer = b""
        while not answer.endswith(b"\n"):
            answer += os.read(self._out, 100)
        self.pause()
        return float(answer.split()[0])

    def pause(self):
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def pin(self, core):
        """Only the program's main thread. Those that it and the tracer have started stay free."""
        os.sched_setaffinity(int((self._folder / "pid").read_text()), {core})

    def dismiss(self):
        self.resume()
        os.close(self._in)

    def wait(self):
        if self._process.wait() and not _NOTHING_TO_SAVE.search((self._folder / "log").read_text()):
            self._fail()
        os.close(self._out)

    def _signal(self, number):
        if self._samples:
            self._process.send_signal(number)

    def _fail(self):
        sys.exit(f"{self._process.args} ended early or failed:\n{(self._folder / 'log').read_text()[-2000:]}")
