"""For stand_in_cuda.cpp: threads that come and go, forks, code that is freed, and an exit amid all that."""

import ctypes
import itertools
import os
import threading
import time
import warnings

cuda = ctypes.CDLL("libcuda.so.1")
cuda.cuInit(0)
warnings.simplefilter("ignore", DeprecationWarning)
numbers = itertools.count()


def descend(depth):
    if depth:
        yield from descend(depth - 1)
    yield depth


def run_fresh_code():
    name, scope = f"made_{next(numbers)}", {"time": time, "descend": descend}
    exec(compile(f"def {name}():\n    sum(descend(150))\n    time.sleep(0.002)", name, "exec"), scope)
    scope.pop(name)()


def brief():
    cuda.launch(1, 5)
    run_fresh_code()


def endless():
    cuda.launch(2, 5)
    while True:
        run_fresh_code()


def lasting():
    """A slow sampler may miss every brief thread, but not this one, which also ends."""
    cuda.launch(1, 5)
    over.wait()


over = threading.Event()
(patient := threading.Thread(target=lasting)).start()
for _ in range(2):
    threading.Thread(target=endless, daemon=True).start()
for turn in range(100):
    threads = [threading.Thread(target=brief) for _ in range(3)]
    for thread in threads:
        thread.start()
    if turn % 10 == 0:
        if os.fork() == 0:
            os._exit(0)
        assert os.wait()[1] == 0
    for thread in threads:
        thread.join()
over.set()
patient.join()
