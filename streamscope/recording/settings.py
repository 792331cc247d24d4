"""How to record, and the environment that tells the collector so."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from streamscope.errors import StreamscopeError
from streamscope.recording import library
from streamscope.recording.cupti import driver_cuda_version, find_cupti

_CUDA_HOOK = "CUDA_INJECTION64_PATH"
_NVTX_HOOK = "NVTX_INJECTION64_PATH"
_LONGEST_DRAIN_NS = 2 * 10**9  # as after a single window
MOST_SPOOLED_BYTES = 256 << 20  # by each process of a recording of bursts


@dataclass(frozen=True)
class Bounds:
    """The window to record. It is false if that is the whole run."""

    delay_ns: int = 0
    duration_ns: int = 0
    capture: str = ""  # the name of the range that opens it
    every_ns: int = 0
    on_signal: bool = False

    @property
    def in_bursts(self) -> bool:
        return bool(self.every_ns or self.on_signal)

    @property
    def drain_ns(self) -> int:
        """How long a burst's GPU work is waited for. That must be over before the next burst."""
        pause = self.every_ns - self.duration_ns
        return min(_LONGEST_DRAIN_NS, pause // 2) if self.every_ns else _LONGEST_DRAIN_NS

    def __bool__(self) -> bool:
        return bool(self.delay_ns or self.duration_ns or self.capture)

    def __str__(self) -> str:
        seconds = {"delay": self.delay_ns, "duration": self.duration_ns}
        options = [f"--{name} {value / 1e9:g}" for name, value in seconds.items() if value]
        return " ".join([*options, f"--capture {self.capture}"] if self.capture else options)

    def variables(self, start: int) -> dict[str, str]:
        if not self:
            return {}
        bursts = {
            "STREAMSCOPE_EVERY_NS": str(self.every_ns),
            "STREAMSCOPE_DRAIN_NS": str(self.drain_ns),
            "STREAMSCOPE_MOST_SPOOLED_BYTES": str(MOST_SPOOLED_BYTES),
        }
        return {
            "STREAMSCOPE_NOT_BEFORE_NS": str(start + self.delay_ns),
            "STREAMSCOPE_DURATION_NS": str(self.duration_ns),
            "STREAMSCOPE_CAPTURE": self.capture,
            **(bursts if self.in_bursts else {}),
        }


@dataclass(frozen=True)
class Settings:
    light: bool = False
    launch_stacks: bool = False
    cupti: Path | None = None
    injected: str = "collector"  # which of the libraries in collector/CMakeLists.txt
    bounds: Bounds = field(default_factory=Bounds)
    samples: bool = False  # of Python stacks, unless it is light
    stays_attached: bool = False  # CUPTI, wherever leaving has a risk
    preloaded: bool = False
    sampled: bool = True  # by NVML
    extra_variables: Mapping[str, str] = field(default_factory=dict)

    def variables(self, spool_folder: Path) -> dict[str, str]:
        """Raises StreamscopeError where this machine cannot record like this."""
        if library.SPOOL_VARIABLE in os.environ:
            raise StreamscopeError("this process is being recorded already", "keep one of the two recordings")
        collector = str(library.collector_path(self.injected))
        variables = {
            library.SPOOL_VARIABLE: str(spool_folder),
            library.COLLECTOR_VARIABLE: collector,
            _NVTX_HOOK: collector,
            **(library.preloading(collector) if self.preloaded else {}),
            **self.extra_variables,
        }
        if not self.light:
            variables |= {_CUDA_HOOK: collector, **self._tracing_variables()}
        elif self.launch_stacks or self.cupti:
            raise StreamscopeError("--light traces no launches", "drop it, or --launch-stacks and --cupti")
        if _CUDA_HOOK in os.environ and not self.light:
            raise StreamscopeError(f"another tool has set {_CUDA_HOOK}", "run outside it, or unset that")
        return variables

    def _tracing_variables(self) -> dict[str, str]:
        variables = {"STREAMSCOPE_SAMPLES": "1" if self.samples else ""}
        if self.injected == "collector":
            variables["STREAMSCOPE_STAYS_ATTACHED"] = "1" if self.stays_attached else ""
            variables["STREAMSCOPE_LAUNCH_STACKS"] = "every" if self.launch_stacks else "budgeted"
        if self.cupti is None:
            return variables | {library.FULL_VARIABLE: str(find_cupti())}
        driver_cuda_version()
        if not self.cupti.is_file():
            raise StreamscopeError(f"{self.cupti}: no such library", "name libcupti.so.12 or libcupti.so.13")
        return variables | {
            library.FULL_VARIABLE: str(self.cupti.absolute()),
            "STREAMSCOPE_CUPTI_FORCED": "1",
        }
