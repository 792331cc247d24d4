import ctypes
from functools import cache

import pytest

pytest.register_assert_rewrite("tests.commands", "tests.fuzzing")
pytest_plugins = ["tests.stand_in"]


@cache
def why_no_gpu():
    try:
        result = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return "no NVIDIA driver on this machine"
    return f"the NVIDIA driver sees no GPU (error {result})" if result else None


def pytest_configure(config):
    config.addinivalue_line("markers", "fuzz: feeds a parser damaged input, for longer under make fuzz")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(reason)
