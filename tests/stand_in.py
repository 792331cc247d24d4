"""Fixtures that put tests/programs/stand_in_cuda.cpp in place of the driver and CUPTI."""

import importlib
import subprocess
import sys

import pytest

from tests.commands import PROGRAMS


def compile_cpp(*args):
    packages = ("cuda_cupti", "cuda_runtime", "cuda_nvcc", "cuda_sanitizer_api", "nvtx")
    folders = [next(iter(importlib.import_module(f"nvidia.{name}").__path__)) for name in packages]
    subprocess.run(
        ["g++", "-std=c++17", *(f"-isystem{folder}/include" for folder in folders), *args], check=True
    )


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("recording needs Linux")
    return build_stand_in(tmp_path_factory.mktemp("stand_in"))


def build_stand_in(folder, *flags):
    library = folder / "libcuda.so.1"
    compile_cpp(
        *flags, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", PROGRAMS / "stand_in_cuda.cpp", "-o", library
    )
    (folder / "libcupti.so.13").symlink_to(library)
    build_program(folder, "app", *flags)
    return folder


def build_program(folder, name, *flags):
    """Compiles tests/programs/stand_in_NAME.cpp against the stand-in in the folder."""
    source, library = PROGRAMS / f"stand_in_{name}.cpp", folder / "libcuda.so.1"
    compile_cpp(*flags, "-O2", "-g", "-pthread", source, library, "-ldl", "-o", folder / name)
    return folder / name


@pytest.fixture
def stand_in(stand_in_folder, monkeypatch):
    """Commands started from here on find the stand-in in place of the driver and CUPTI."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in_folder))
    return stand_in_folder


@pytest.fixture
def stand_in_cupti(stand_in, monkeypatch):
    """For a recorder in this very process, whose loader no longer heeds LD_LIBRARY_PATH."""
    monkeypatch.setattr("streamscope.recording.settings.find_cupti", lambda: stand_in / "libcupti.so.13")


@pytest.fixture
def script(stand_in, tmp_path):
    """Turns Python statements, which start at line 2 and may use `cuda`, into a command."""

    def write(body, python=sys.executable):
        path = tmp_path / "script.py"
        start = "import ctypes, os, signal, sys, time; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuInit(0)"
        path.write_text(f"{start}\n{body}\n")
        return [python, str(path)]

    return write
