"""The host side of the track finder: which kernel runs on which stream, with which memory.

Within a stage, a layer's work stays on its own stream and reads only what earlier stages wrote.
Every stage ends by waiting for its streams, so no other ordering between streams is needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import streamscope
from streamscope.workloads.gpu import Gpu, Ints, Memory, Stream, open_gpu
from streamscope.workloads.tracking import detector
from streamscope.workloads.tracking.detector import LAYERS

_THREADS = 128
_SCAN_THREADS = 256
_BIN_BITS = 11
_BINS = 1 << _BIN_BITS
_INT_BYTES = 4
# The sizes of the structs in kernels.cu.
_HIT_BYTES = 16
_RESULT_BYTES = {"tracklets": 8, "cells": 12, "neighbours": _INT_BYTES, "roads": LAYERS * _INT_BYTES}
_GRAPH_POINTERS = LAYERS + (LAYERS - 2) + 2 * (LAYERS - 3)


def open_tracking_gpu() -> AbstractContextManager[Gpu]:
    source = files("streamscope.workloads.tracking").joinpath("kernels.cu").read_text(encoding="utf-8")
    constants = {
        "LAYERS": LAYERS,
        "PHI_BITS": detector.PHI_BITS,
        "SCALE_BITS": detector.SCALE_BITS,
        "BEND_DRIFT_BITS": detector.BEND_DRIFT_BITS,
        "DIP_DRIFT_BITS": detector.DIP_DRIFT_BITS,
        "COST_STEPS": detector.COST_STEPS,
        "BIN_BITS": _BIN_BITS,
        "SCAN_THREADS": _SCAN_THREADS,
    }
    return open_gpu(source, constants)


class _Lists(NamedTuple):
    """A list for each item, on the device: item i has values[starts[i]:starts[i + 1]]."""

    starts: int
    values: int
    total: int


class _Search(NamedTuple):
    items: int
    arguments: tuple[int, ...]


class Finder:
    def __init__(self, gpu: Gpu, stream_count: int, hits_per_layer: int) -> None:
        self._gpu = gpu
        streams = [gpu.new_stream() for _ in range(stream_count)]
        self._streams = [streams[layer % stream_count] for layer in range(LAYERS)]
        self._hit_count = hits_per_layer
        self._totals = gpu.pinned(LAYERS)
        self._graph = gpu.pinned(2 * _GRAPH_POINTERS)
        self._tracks = gpu.pinned(hits_per_layer * LAYERS).reshape(-1, LAYERS)

    def find(self, pinned_hits: Ints, memory: Memory, *, marked: bool) -> Ints:
        """One timeframe's tracks, as [track, layer] → hit, ordered by their outermost hit.

        What the previous timeframe left in `memory` is released first.
        """
        hit_count = self._hit_count
        with self._stage("timeframe_initialisation", LAYERS, marked):
            memory.release()
            hits = [self._bin_hits(*pair, memory) for pair in zip(pinned_hits, self._streams, strict=True)]
        with self._stage("tracklet_finding", LAYERS - 1, marked):
            searches = [
                _Search(
                    hit_count, (hits[layer].values, hits[layer + 1].values, hits[layer + 1].starts, *cuts)
                )
                for layer, cuts in enumerate(detector.TRACKLET_CUTS)
            ]
            tracklets = self._search("tracklets", searches, memory)
        with self._stage("cell_finding", LAYERS - 2, marked):
            searches = [
                _Search(hit_count, (outer.starts, outer.values, inner.starts, inner.values, *cuts))
                for (outer, inner), cuts in zip(pairwise(tracklets), detector.CELL_CUTS, strict=True)
            ]
            cells = self._search("cells", searches, memory)
        with self._stage("neighbour_finding", LAYERS - 3, marked):
            searches = [
                _Search(outer.total, (outer.values, inner.starts, inner.values))
                for outer, inner in pairwise(cells)
            ]
            neighbours = self._search("neighbours", searches, memory)
        with self._stage("road_finding", 1, marked):
            tracks = self._find_roads(hits, cells, neighbours, memory)
        return tracks[np.argsort(tracks[:, 0])]

    @contextmanager
    def _stage(self, name: str, layers: int, marked: bool) -> Iterator[None]:
        streams = list(dict.fromkeys(self._streams[:layers]))
        with streamscope.stage(name, stream=streams) if marked else nullcontext():
            try:
                yield
            finally:
                for stream in streams:
                    stream.synchronize()

    def _launch(self, kernel: str, stream: Stream, items: int, *arguments: int) -> None:
        self._gpu.launch(kernel, max(1, -(-items // _THREADS)), _THREADS, stream, items, *arguments)

    def _prefix_sum(self, stream: Stream, counts: int, items: int) -> None:
        self._gpu.launch("prefix_sum", 1, _SCAN_THREADS, stream, counts, items)

    def _bin_hits(self, pinned_hits: Ints, stream: Stream, memory: Memory) -> _Lists:
        count = self._hit_count
        raw = memory.allocate(pinned_hits.nbytes)
        place_in_bin = memory.allocate(count * _INT_BYTES)
        starts = memory.allocate((_BINS + 1) * _INT_BYTES)
        hits = memory.allocate(count * _HIT_BYTES)
        self._gpu.upload(pinned_hits, raw, stream)
        self._gpu.zero(starts, _BINS * _INT_BYTES, stream)
        self._launch("count_hits", stream, count, raw, place_in_bin, starts)
        self._prefix_sum(stream, starts, _BINS)
        self._launch("fill_hits", stream, count, raw, place_in_bin, starts, hits)
        return _Lists(starts, hits, count)

    def _search(self, kind: str, searches: Sequence[_Search], memory: Memory) -> list[_Lists]:
        """Count, prefix sum, allocate and fill. Every count is queued before the first wait."""
        starts = [memory.allocate((search.items + 1) * _INT_BYTES) for search in searches]
        for layer, (items, arguments) in enumerate(searches):
            stream = self._streams[layer]
            self._launch(f"count_{kind}", stream, items, *arguments, starts[layer])
            self._prefix_sum(stream, starts[layer], items)
            self._gpu.download(starts[layer] + items * _INT_BYTES, self._totals[layer : layer + 1], stream)
        found = []
        for layer, (items, arguments) in enumerate(searches):
            stream = self._streams[layer]
            if stream not in self._streams[:layer]:
                stream.synchronize()
            total = int(self._totals[layer])
            values = memory.allocate(total * _RESULT_BYTES[kind])
            self._launch(f"fill_{kind}", stream, items, *arguments, starts[layer], values)
            found.append(_Lists(starts[layer], values, total))
        return found

    def _find_roads(
        self, hits: list[_Lists], cells: list[_Lists], neighbours: list[_Lists], memory: Memory
    ) -> Ints:
        """The result is valid once the first stream has finished."""
        self._graph.view(np.int64)[:] = [
            *(lists.values for lists in hits + cells),
            *(lists.starts for lists in neighbours),
            *(lists.values for lists in neighbours),
        ]
        graph = memory.allocate(self._graph.nbytes)
        self._gpu.upload(self._graph, graph, self._streams[0])
        (roads,) = self._search("roads", [_Search(self._hit_count, (graph, cells[0].starts))], memory)
        tracks = self._tracks[: roads.total]
        if roads.total:
            self._gpu.download(roads.values, tracks, self._streams[0])
        return tracks
