"""Integer columns and a JSON header as one compressed string. js/unpack.js undoes it."""

import base64
import json
import struct
import zlib
from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

Json = dict[str, object]


class Packer:
    """A column is a plane of signs, then planes of its magnitudes' bytes: like bytes compress together."""

    def __init__(self) -> None:
        self._planes = bytearray()

    def column(self, values: npt.ArrayLike, *, delta: bool = False) -> Json:
        """Stores the values and returns where they lie, for the header."""
        numbers = np.asarray(values, dtype=np.int64)
        if delta:
            numbers = np.diff(numbers, prepend=0)
        magnitudes = np.abs(numbers).astype("<u8")
        width = (int(magnitudes.max(initial=0)).bit_length() + 7) // 8
        offset = len(self._planes)
        self._planes += (numbers < 0).tobytes()
        self._planes += magnitudes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
        return {"offset": offset, "length": len(numbers), "width": width, "delta": delta}

    def finish(self, header: Mapping[str, object]) -> str:
        text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
        whole = struct.pack("<I", len(text)) + text + self._planes
        return base64.b64encode(zlib.compress(whole, level=4)).decode()
