import shutil
import subprocess

import pytest

from tests.commands import PROGRAMS


@pytest.fixture(scope="session")
def build(pytestconfig):
    """Compiles a program of tests/programs, unless an earlier session has."""

    def built(name):
        source, program = PROGRAMS / f"{name}.cu", pytestconfig.cache.mkdir("programs") / name
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            if not shutil.which("nvcc"):
                pytest.skip("nvcc is not on PATH")
            subprocess.run(
                ["nvcc", "-O2", "-g", "-arch=native", "-std=c++17", source, "-o", program], check=True
            )
        return program

    return built
