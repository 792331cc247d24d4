"""What tracing costs on this machine, measured in a process of its own before the program starts."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from streamscope.errors import StreamscopeError
from streamscope.recording import cost_probe, library
from streamscope.recording.nvml import roomiest_gpus
from streamscope.recording.spool.reading import read_spools
from streamscope.recording.spool.records import Note, Spool
from streamscope.trace.facts import TracerCost

_ROOM_FOR_A_CONTEXT = 2 << 30  # with some to spare for whoever else uses the GPU
_PATIENCE_S = 20
_NVML_PERIOD_S = 0.2  # for this long it may list the probe, as if the GPU were shared


@cache
def tracer_cost(cupti: str) -> TracerCost | None:
    """None where it cannot be measured."""
    if not (gpus := roomiest_gpus(_ROOM_FOR_A_CONTEXT)):
        return None
    command = [sys.executable, "-I", "-S", cost_probe.__file__, str(library.collector_path()), *gpus]
    try:
        with tempfile.TemporaryDirectory(prefix="streamscope-") as folder:
            variables = os.environ | {library.SPOOL_VARIABLE: folder, library.FULL_VARIABLE: cupti}
            done = subprocess.run(
                command,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE_S,
                check=True,
            )
            spools = read_spools(Path(folder))
        time.sleep(_NVML_PERIOD_S)
        return _cost(msgspec.json.decode(done.stdout, type=dict[str, int]), spools)
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError, StreamscopeError):
        return None


def _cost(added: dict[str, int], spools: list[Spool]) -> TracerCost | None:
    """A CUPTI that stayed attached has slowed the untraced calls too."""
    if not spools or not all(spool.noted(Note.DETACHED) and len(spool.work) for spool in spools):
        return None
    launches = np.concatenate(
        [spool.calls[np.array(spool.texts)[spool.calls["name"]] == "cuLaunchKernel"] for spool in spools]
    )
    lasted_ns = int(np.median(launches["end"] - launches["start"]))
    return msgspec.convert(added | {"launch_lasted_ns": lasted_ns}, TracerCost)
