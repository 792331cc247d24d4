"""Finding the library of NVIDIA's Sanitizer API, from which `check` learns what each kernel touches."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from streamscope.errors import StreamscopeError
from streamscope.recording.cupti import suitable_majors, toolkits

_PATH_VARIABLE = "STREAMSCOPE_SANITIZER_PATH"
_NAME = "libsanitizer-public.so"
_WHEEL_FOLDERS = {
    12: ("nvidia/cuda_sanitizer_api/lib",),
    13: ("nvidia/cu13/lib", "nvidia/cu13/compute-sanitizer"),
}


def footprint_variables() -> dict[str, str]:
    return {_PATH_VARIABLE: str(find_sanitizer())}


def find_sanitizer() -> Path:
    if named := os.environ.get(_PATH_VARIABLE):
        return Path(named).absolute()
    # An older one would miss the calls of a newer runtime and see races that are none.
    major = suitable_majors()[0]
    for folder in _folders(major):
        if os.path.isfile(path := folder / _NAME):  # noqa: PTH113 (never raises)
            return path.absolute()
    package = "'nvidia-cuda-sanitizer-api==13.*'" if major == 13 else "nvidia-cuda-sanitizer-api-cu12"
    raise StreamscopeError("NVIDIA's Sanitizer API was not found", f"run pip install {package}")


def _folders(major: int) -> Iterator[Path]:
    yield from (Path(entry, folder) for entry in sys.path for folder in _WHEEL_FOLDERS[major])
    # The library's name does not tell its version, but that of the toolkit's runtime does.
    for toolkit in toolkits():
        if any(toolkit.glob(f"lib*/libcudart.so.{major}")):
            yield toolkit / "compute-sanitizer"
