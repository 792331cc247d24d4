"""Drives stand_in_scripted_cupti.cpp. The records are laid out as in the headers of CUPTI 13.2."""

import ctypes
import os
import struct
import time

cupti = ctypes.CDLL(os.environ["SCRIPTED_CUPTI"])


def call(name, *slots, status=0, inside=None):
    """Slots beyond the given ones hold 99, so a stream read from the wrong one shows."""
    nested = inside and ctypes.CFUNCTYPE(None)(lambda: inside() and None)
    parameters = (ctypes.c_uint64 * 12)(*slots, *[99] * (12 - len(slots)))
    return cupti.scripted_call(name.encode(), parameters, status, nested)


def record(layout, *fields):
    packed = struct.pack(f"<{layout}", *fields)
    cupti.scripted_record(packed, ctypes.c_size_t(len(packed)))


def lasting(ns):
    now = time.monotonic_ns()
    return now, now + ns


def context(number, device, green_sms=0):
    record("3I2HI2BH", 9, number, device, 1, 7, 0, bool(green_sms), 0, green_sms)


def green_context(number, device, sms):
    record("5IH", 59, number, 1, device, sms // 2, sms)


def stream(number, of_context):
    record("6I", 37, of_context, number, 0, 2, 0)


def host_launch(correlation, on_stream, ns):
    record("8I2Q", 58, on_stream, 1, 0, correlation, 0, 0, 0, *lasting(ns))


def graph_host_node(correlation, on_stream, ns):
    record("6IQ2I2Q", 56, on_stream, 1, 0, correlation, 1, 1, 0, 0, *lasting(ns))


def decompression(correlation, on_stream, ns, size):
    record("8I4Q", 54, 0, 1, on_stream, 0, 0, correlation, 1, size, 0, *lasting(ns))


def peer_copy(correlation, on_stream):
    record(
        "I4B3Q8I4Q", 22, 10, 3, 3, 0, 64, *lasting(5), 0, 1, on_stream, 0, 1, 1, 2, correlation, 0, 0, 0, 0
    )


def graph_memset(correlation, on_stream):
    record("2I3Q4I2H4xQQI", 2, 0, 64, *lasting(5), 0, 1, on_stream, correlation, 0, 3, 0, 1, 1)
