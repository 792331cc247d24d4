"""Finding the NVIDIA driver and a CUPTI library that suits it."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from streamscope.errors import Notice, StreamscopeError
from streamscope.recording.nvml import compute_capabilities

OLDEST_DRIVER_MAJOR = 12
_OLDEST_GPU_OF_CUPTI_13 = (7, 5)
_WHEEL_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")
_TOOLKIT_FOLDERS = ("extras/CUPTI/lib64", "lib64", "lib", "lib/*-linux-gnu", "targets/*/lib")


def driver_cuda_version() -> tuple[int, int]:
    """The newest CUDA that the driver serves. Asking does not initialise it."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        raise StreamscopeError(
            "no NVIDIA driver was found (libcuda.so.1 does not load)",
            "record on a machine with a GPU, "
            "start the container with --gpus all, or use record --light for host times alone",
        ) from None
    return version.value // 1000, version.value % 1000 // 10


def find_cupti() -> Path:
    folders, majors = list(_folders()), suitable_majors()
    for major in majors:
        for folder in folders:
            if os.path.isfile(path := folder / f"libcupti.so.{major}"):  # noqa: PTH113 (never raises)
                return path.absolute()
    package = "'nvidia-cuda-cupti==13.*'" if majors[0] == 13 else "'nvidia-cuda-cupti-cu12>=12.8'"
    raise StreamscopeError(
        "CUPTI, NVIDIA's tracing library, was not found",
        f"run pip install {package}, pass --cupti PATH, or use --light",
    )


def suitable_majors() -> list[int]:
    """The best first. An older CUPTI runs on a newer driver, but not the other way round."""
    driver_major, driver_minor = driver_cuda_version()
    if driver_major < OLDEST_DRIVER_MAJOR:
        raise StreamscopeError(
            f"the driver serves CUDA {driver_major}.{driver_minor}, and tracing needs 12 or newer",
            "upgrade the driver, or use --light",
        )
    if driver_major < 13:
        return [12]
    too_old = [capability < _OLDEST_GPU_OF_CUPTI_13 for capability in compute_capabilities()]
    if not any(too_old):
        return [13, 12]
    return [12] if all(too_old) else [12, 13]


def _folders() -> Iterator[Path]:
    yield from (Path(entry, folder) for entry in sys.path for folder in _WHEEL_FOLDERS)
    yield from (Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry)
    for toolkit in toolkits():
        for pattern in _TOOLKIT_FOLDERS:
            yield from toolkit.glob(pattern)


def toolkits() -> list[Path]:
    """The folders in which a CUDA toolkit may lie."""
    nvcc = shutil.which("nvcc")
    folders = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    folders += [nvcc and str(Path(nvcc).resolve().parent.parent), "/usr/local/cuda", "/opt/cuda", "/usr"]
    return [Path(folder) for folder in folders if folder]


def version_name(version: int) -> str:
    """cuptiGetVersion counted 26, 27, 28 up to 12.9, and gives 130001 for 13.0.1."""
    if version >= 130000:
        return f"{version // 10000}.{version // 100 % 100}.{version % 100}"
    return {26: "12.8", 27: "12.9", 28: "12.9"}.get(version, f"API version {version}")


def explain_failure(result: int, what: str) -> Notice:
    reasons = {
        -1: Notice("pip install a CUPTI of 12.8 or newer, or pass --cupti PATH"),
        2: Notice(
            "it does not support this GPU",
            "below compute capability 7.5, pip install 'nvidia-cuda-cupti-cu12>=12.8'",
        ),
        15: Notice(
            "the driver is too old for this CUPTI, or sees no GPU", "pass an older one with --cupti PATH"
        ),
        35: Notice("this user may not trace the GPU", "ask the administrator, or use --light"),
        39: Notice(
            "another tool holds CUPTI (nsys, ncu, cuda-gdb or torch.profiler)", "turn it off, or use --light"
        ),
    }
    failure = what if result == -1 else f"{what} gave error {result}"
    reason = reasons.get(result, Notice("run streamscope doctor, or use --light"))
    return reason.at(f"CUPTI could not start ({failure})")
