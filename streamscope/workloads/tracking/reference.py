"""The same tracks by brute force in NumPy: no bins, no prefix sums and no lists of neighbours."""

import numpy as np
from numpy.typing import NDArray

from streamscope.workloads.gpu import Ints
from streamscope.workloads.tracking import detector

Table = NDArray[np.int64]


def find_tracks(hits: Ints) -> Ints:
    wide = hits.astype(np.int64)
    tracklets = [
        _tracklets(wide[layer], wide[layer + 1], cuts) for layer, cuts in enumerate(detector.TRACKLET_CUTS)
    ]
    outer, inner, bend, dip = tracklets[0]
    roads, cost = np.column_stack([outer, inner]), np.zeros_like(outer)
    for (outer, inner, next_bend, next_dip), cuts in zip(tracklets[1:], detector.CELL_CUTS, strict=True):
        road, step = _equal_pairs(roads[:, -1], outer)
        max_bend = cuts.bend + (abs(bend[road]) >> detector.BEND_DRIFT_BITS)
        max_dip = cuts.dip + (abs(bend[road]) >> detector.DIP_DRIFT_BITS)
        bend_change, dip_change = abs(bend[road] - next_bend[step]), abs(dip[road] - next_dip[step])
        cost = cost[road] + (bend_change * detector.COST_STEPS // max_bend) ** 2
        cost += (dip_change * detector.COST_STEPS // max_dip) ** 2
        keep = (bend_change <= max_bend) & (dip_change <= max_dip)
        road, step, cost = road[keep], step[keep], cost[keep]
        roads, bend, dip = np.column_stack([roads[road], inner[step]]), next_bend[step], next_dip[step]
    roads = roads[np.lexsort((*roads.T[::-1], cost))]
    return roads[np.unique(roads[:, 0], return_index=True)[1]].astype(np.int32)


def _tracklets(outer: Table, inner: Table, cuts: detector.TrackletCuts) -> Table:
    """Rows: outer hit (ascending), inner hit, bend, dip."""
    half = detector.TURN // 2
    dphi = (outer[:, :1] - inner[:, 0] + half) % detector.TURN - half
    first, second = np.nonzero(abs(dphi) <= cuts.max_dphi)
    dz = outer[first, 1] - inner[second, 1]
    vertex = inner[second, 1] * cuts.outer_radius - outer[first, 1] * cuts.inner_radius
    bend = dphi[first, second] * cuts.bend_scale >> detector.SCALE_BITS
    table: Table = np.stack([first, second, bend, dz * cuts.dip_scale >> detector.SCALE_BITS])
    return table[:, (abs(dz) <= cuts.max_dz) & (abs(vertex) <= cuts.max_vertex)]


def _equal_pairs(keys: Table, ascending: Table) -> tuple[Table, Table]:
    """Every (i, j) with keys[i] == ascending[j]."""
    starts = np.searchsorted(ascending, keys)
    counts = np.searchsorted(ascending, keys, side="right") - starts
    left = np.repeat(np.arange(len(keys)), counts)
    return left, np.arange(len(left)) + (starts - counts.cumsum() + counts)[left]
