import shutil
import sys

import pytest

from tests.workloads.fake_cupy import FakeCupy


@pytest.fixture(scope="session")
def build_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def cupy(monkeypatch, build_folder):
    if not shutil.which("g++"):
        pytest.skip("the stand-in for CuPy needs g++")
    fake = FakeCupy(build_folder)
    monkeypatch.setitem(sys.modules, "cupy", fake)
    return fake
