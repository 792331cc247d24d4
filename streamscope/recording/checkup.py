"""What this machine can record, and how to get the rest."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from streamscope.errors import Notice, StreamscopeError
from streamscope.recording.cupti import driver_cuda_version, find_cupti, version_name
from streamscope.recording.library import collector_path, load_collector
from streamscope.recording.nvml import cards
from streamscope.recording.observer import observing
from streamscope.recording.sampler import Sampler
from streamscope.recording.sanitizer import find_sanitizer, footprint_variables
from streamscope.recording.settings import Settings
from streamscope.recording.spool.conflicts import footprint_warnings, listed_work
from streamscope.recording.spool.losses import cupti_failures
from streamscope.recording.spool.records import Note, Spool
from streamscope.recording.spool.symbols import find_symboliser

# In a process of its own, since a driver or CUPTI that is out of order may crash its host.
_STARTING = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
_LAUNCHING = """
from ctypes import CDLL, byref, c_void_p, pointer
cuda, (context, module, kernel, word) = CDLL("libcuda.so.1"), (c_void_p() for _ in range(4))
code = b""\".version 7.0\\n.target sm_70\\n.address_size 64
.entry store(.param .u64 to) { .reg .u64 a; ld.param.u64 a, [to]; st.global.u64 [a], a; ret; }""\"
print(
    cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(byref(context), 0) or cuda.cuCtxSetCurrent(context)
    or cuda.cuModuleLoadData(byref(module), code) or cuda.cuModuleGetFunction(byref(kernel), module, b"store")
    or cuda.cuMemAlloc_v2(byref(word), 8)
    or any(cuda.cuLaunchKernel(kernel, *[1] * 6, 0, None, byref(pointer(word)), None) for _ in range(2))
    or cuda.cuCtxSynchronize()
)
"""
_TRIAL_TIMEOUT_S = 60


@dataclass(frozen=True)
class Check:
    name: str
    needed_for: str
    works: bool
    detail: Notice


def check_tracing() -> list[Check]:
    return [
        _check("collector", "record", _collector),
        _check("driver", "record", _driver),
        _check("CUPTI", "record without --light", _cupti),
    ]


def check_everything() -> list[Check]:
    return [
        *check_tracing(),
        _check("Sanitizer API", "races, in check", _sanitizer),
        _check("NVML", "GPU counters", _nvml),
        _check("addr2line", "files and lines in call sites", _symboliser),
        _check("CuPy", "workloads", _cupy),
    ]


def _check(name: str, needed_for: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, needed_for, True, Notice(probe()))
    except StreamscopeError as error:
        return Check(name, needed_for, False, error.notice)
    except (OSError, subprocess.SubprocessError) as error:
        return Check(name, needed_for, False, Notice(str(error)))


def _collector() -> str:
    load_collector(str(collector_path()))
    return "loads"


def _driver() -> str:
    return "serves CUDA {}.{}".format(*driver_cuda_version())


def _tried(program: str, settings: Callable[[], Settings]) -> tuple[str, Sequence[Spool]]:
    """What the program printed, which is nothing if it crashed."""
    try:
        driver_cuda_version()
    except StreamscopeError:
        raise StreamscopeError("cannot be tried without a driver") from None
    command = [sys.executable, "-c", program]
    with observing(command, settings()) as watch:
        trial = subprocess.run(
            command,
            env=os.environ | watch.variables,
            capture_output=True,
            text=True,
            timeout=_TRIAL_TIMEOUT_S,
            check=False,
        )
    return "" if trial.returncode else trial.stdout.strip(), watch.seen.spools


def _cupti() -> str:
    printed, spools = _tried(_STARTING, Settings)
    if failures := [failure for spool in spools for failure in cupti_failures(spool)]:
        raise StreamscopeError(failures[0])
    versions = [version for spool in spools for version, _ in spool.noted(Note.CUPTI)]
    if printed != "0" or not versions:
        raise StreamscopeError(
            f"CUDA does not start under it (cuInit gave {printed or 'a crash'})",
            "check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it",
        )
    return f"{version_name(versions[0])} attaches, from {find_cupti()}"


def _sanitizer() -> str:
    printed, spools = _tried(
        _LAUNCHING,
        lambda: Settings(injected="checker", preloaded=True, extra_variables=footprint_variables()),
    )
    if warnings := [warning for spool in spools for warning in footprint_warnings(spool)]:
        raise StreamscopeError(warnings[0])
    # The second launch writes what the first did.
    if printed != "0" or not any(work.needs[-1] for work in filter(None, map(listed_work, spools))):
        raise StreamscopeError("a kernel's store was not seen under it", "use check --no-footprints")
    return f"sees what a kernel writes, from {find_sanitizer()}"


def _nvml() -> str:
    with Sampler() as samples:
        pass
    if not samples.devices:
        raise StreamscopeError(
            samples.warnings[0] if samples.warnings else "it lists no GPU", "it comes with the driver"
        )
    return f"driver {samples.driver}: " + ", ".join(f"{d.label} {d.name}" for d in cards(samples.devices))


def _symboliser() -> str:
    if (tool := find_symboliser()) is None:
        raise StreamscopeError("not on PATH", "install binutils")
    return Path(tool).name


def _cupy() -> str:
    if find_spec("cupy") is None:
        raise StreamscopeError(
            "not installed", "pip install 'cupy-cuda13x[ctk]', or cuda12x on an older driver"
        )
    return "installed"
