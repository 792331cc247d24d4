"""The tables and the operations in NumPy. Inputs are formulas, so any rows can be checked on their own."""

import numpy as np
from numpy.typing import NDArray

Wides = NDArray[np.int64]

PRIME = 2_654_435_761  # larger than any table, so multiplying by it permutes the rows
COLUMN_STEP = 40_503
KEYS = np.arange(1024, dtype=np.int32) * 61
_LOW_32_BITS = 0xFFFFFFFF


def values(column: int, positions: Wides) -> Wides:
    mixed = (((positions + 1) * PRIME + column * COLUMN_STEP) & _LOW_32_BITS).astype(np.uint32)
    return (((mixed ^ (mixed >> 15)) * np.uint32(PRIME)) >> 16).astype(np.int64)


def expected(operation: str, rows: int, column: int, positions: Wides) -> Wides:
    """What `operation` leaves at `positions` of one column of its result."""
    if operation == "contains":
        return np.isin(values(column, positions), KEYS).astype(np.int64)
    if operation == "concatenate":
        return values(column, (positions + rows // 2) % rows)
    factor = PRIME if operation == "gather" else pow(PRIME, -1, rows)
    return values(column, positions * factor % rows)
