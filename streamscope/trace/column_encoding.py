"""One table column to JSON and back. docs/formats.md describes the encoding."""

from typing import Annotated

import msgspec
import numpy as np
import numpy.typing as npt
import pandas as pd

from streamscope.trace.tables import TEXT, Column, text_from_codes

_RUN_LENGTH_GAIN = 3  # a run costs two numbers, so shorter runs are not worth it
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Integers(msgspec.Struct, omit_defaults=True):
    values: list[_Int64]
    repeats: list[_Int64] | None = None
    delta: bool = False
    labels: list[str] | None = None


class _Floats(msgspec.Struct):
    values: list[float]


def encode_column(values: "pd.Series[float]", column: Column, *, delta: bool) -> bytes:
    if column.dtype == "float64":
        return msgspec.json.encode(_Floats(values.tolist()))
    labels = values.cat.categories.tolist() if column.dtype == TEXT else None
    numbers = np.asarray(values.cat.codes if column.dtype == TEXT else values, dtype=np.int64)
    if delta:
        numbers = np.diff(numbers, prepend=0)
    changes = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
    if (len(changes) + 1) * _RUN_LENGTH_GAIN > len(numbers):
        return msgspec.json.encode(_Integers(numbers.tolist(), None, delta, labels))
    firsts = np.concatenate([[0], changes])
    repeats = np.diff(firsts, append=len(numbers))
    return msgspec.json.encode(_Integers(numbers[firsts].tolist(), repeats.tolist(), delta, labels))


def decode_column(
    encoded: msgspec.Raw, column: Column, rows: int
) -> "npt.NDArray[np.number] | pd.Categorical[str]":
    """Raises ValueError, or msgspec's subclass of it, for anything that encode_column cannot have written."""
    if column.dtype == "float64":
        floats = np.array(msgspec.json.decode(encoded, type=_Floats).values, dtype=np.float64)
        _check_length(len(floats), rows)
        return floats
    stored = msgspec.json.decode(encoded, type=_Integers)
    numbers = np.fromiter(stored.values, dtype=np.int64, count=len(stored.values))
    if stored.repeats is not None:
        _check_length(sum(stored.repeats), rows)
        numbers = np.repeat(numbers, stored.repeats)
    _check_length(len(numbers), rows)
    if stored.delta:
        numbers = np.cumsum(numbers)
    if column.dtype == TEXT:
        if rows and not 0 <= numbers.min() <= numbers.max() < len(stored.labels or ()):
            raise ValueError("a value is out of range")
        return text_from_codes(numbers, stored.labels or [])
    narrowed = numbers.astype(column.dtype, copy=False)
    if narrowed is not numbers and (narrowed != numbers).any():
        raise ValueError("a value is out of range")
    return narrowed


def _check_length(found: int, rows: int) -> None:
    if found != rows:
        raise ValueError(f"{found} values for {rows} rows")
