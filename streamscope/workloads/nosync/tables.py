"""A source table and a result table on the GPU, and the launches that each operation makes on them."""

from contextlib import AbstractContextManager
from importlib.resources import files

import numpy as np

from streamscope.workloads.gpu import Gpu, Ints, Launch, Memory, open_gpu
from streamscope.workloads.nosync import reference

_THREADS = 256
_MOST_BLOCKS = 4096
_DIGEST_BLOCKS = 128
_CHECKED_AT_EACH_END = 4096


def open_tables_gpu() -> AbstractContextManager[Gpu]:
    constants = {"PRIME": reference.PRIME, "COLUMN_STEP": reference.COLUMN_STEP, "KEYS": len(reference.KEYS)}
    return open_gpu(files(__package__).joinpath("kernels.cu").read_text(), constants)


def _blocks(rows: int) -> int:
    return min(-(-rows // _THREADS), _MOST_BLOCKS)


class Tables:
    """Smaller tables are the first rows of the largest, so nothing is allocated between benchmarks."""

    def __init__(self, gpu: Gpu, memory: Memory, most_rows: int, columns: int) -> None:
        self._gpu = gpu
        self.stream = gpu.new_stream()
        self._sources = [memory.allocate(4 * most_rows) for _ in range(columns)]
        self._results = [memory.allocate(4 * most_rows) for _ in range(columns)]
        self._map = memory.allocate(4 * most_rows)
        self._keys = memory.allocate(reference.KEYS.nbytes)
        self._hashes = memory.allocate(4 * _DIGEST_BLOCKS * _THREADS)
        gpu.upload(reference.KEYS, self._keys, self.stream)
        gpu.zero(self._hashes, 4 * _DIGEST_BLOCKS * _THREADS, self.stream)
        for column, source in enumerate(self._sources):
            gpu.launch("fill_column", _blocks(most_rows), _THREADS, self.stream, source, most_rows, column)

    def plan(self, operation: str, rows: int) -> list[Launch]:
        self._gpu.launch("fill_map", _blocks(rows), _THREADS, self.stream, self._map, rows)
        pairs = list(zip(self._sources, self._results, strict=True))
        if operation == "concatenate":
            # The two tables to join are the source's second half and its first.
            half = rows // 2
            pieces = ((half, 0, rows - half), (0, rows - half, half))
            return [
                self._gpu.prepare(
                    "copy_rows", _blocks(count), _THREADS, source + 4 * start, result + 4 * to, count
                )
                for source, result in pairs
                for start, to, count in pieces
            ]
        lookup = self._keys if operation == "contains" else self._map
        return [
            self._gpu.prepare(operation, _blocks(rows), _THREADS, source, lookup, result, rows)
            for source, result in pairs
        ]

    def clear_results(self, rows: int) -> None:
        for result in self._results:
            self._gpu.zero(result, 4 * rows, self.stream)
        self.stream.synchronize()

    def results_match(self, operation: str, rows: int) -> bool:
        count = min(rows, _CHECKED_AT_EACH_END)
        return all(
            np.array_equal(
                self._fetch(result + 4 * start, count),
                reference.expected(operation, rows, column, np.arange(start, start + count, dtype=np.int64)),
            )
            for column, result in enumerate(self._results)
            for start in {0, rows - count}
        )

    def hash_results(self, rows: int) -> None:
        for result in self._results:
            self._gpu.launch("digest", _DIGEST_BLOCKS, _THREADS, self.stream, result, rows, self._hashes)

    def hashes(self) -> Ints:
        return self._fetch(self._hashes, _DIGEST_BLOCKS * _THREADS)

    def _fetch(self, address: int, count: int) -> Ints:
        values = np.empty(count, np.int32)
        self._gpu.download(address, values, self.stream)
        self.stream.synchronize()
        return values
