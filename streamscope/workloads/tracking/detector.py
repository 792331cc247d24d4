"""The detector's geometry and the finder's cuts.

Cuts are integers, so that the GPU and NumPy agree exactly. Layers are numbered from the outside in,
the way roads are followed: the outermost layer has the fewest hits per area.
"""

import math
from typing import NamedTuple

RADII_MM = (390, 300, 220, 150, 90, 55, 30)
LAYERS = len(RADII_MM)
RESOLUTION_MM = 0.01
BEAM_HALF_LENGTH_MM = 100
MIN_BEND_RADIUS_MM = 1000  # 0.15 GeV/c in a field of 0.5 T

PHI_BITS = 22
TURN = 1 << PHI_BITS
UM_PER_MM = 1000
# A tracklet's `bend` is FULL_SCALE at the smallest bend radius, and its `dip` at 45 degrees.
FULL_SCALE = 1 << 14
SCALE_BITS = 16
# Slopes drift along a helix, the more so the tighter it is: cuts widen by a fraction of the bend.
BEND_DRIFT_BITS = 6
DIP_DRIFT_BITS = 7
COST_STEPS = 256

_PHI_PER_RADIAN = TURN / math.tau
_MARGIN = 1.05
_SIGMAS = 4


class TrackletCuts(NamedTuple):
    """For a pair of hits on consecutive layers, in the order of the kernels' parameters."""

    outer_radius: int
    inner_radius: int
    max_dphi: int
    max_dz: int
    max_vertex: int
    bend_scale: int
    dip_scale: int


class CellCuts(NamedTuple):
    """How far two tracklets that share a hit may differ."""

    bend: int
    dip: int


def _tracklet_cuts(outer: int, inner: int) -> TrackletCuts:
    gap = outer - inner
    full_dphi = gap / (2 * MIN_BEND_RADIUS_MM) * _PHI_PER_RADIAN
    blur = _SIGMAS * RESOLUTION_MM / inner * _PHI_PER_RADIAN
    return TrackletCuts(
        outer_radius=outer,
        inner_radius=inner,
        max_dphi=round(_MARGIN * full_dphi + blur),
        max_dz=round(_MARGIN * gap * UM_PER_MM),
        max_vertex=round(_MARGIN * BEAM_HALF_LENGTH_MM * UM_PER_MM * gap),
        bend_scale=round((FULL_SCALE << SCALE_BITS) / full_dphi),
        dip_scale=round((FULL_SCALE << SCALE_BITS) / (gap * UM_PER_MM)),
    )


def _cell_cuts(outer: int, middle: int, inner: int) -> CellCuts:
    first, second = 1 / (outer - middle), 1 / (middle - inner)
    blur = _SIGMAS * RESOLUTION_MM * FULL_SCALE
    bend = 2 * MIN_BEND_RADIUS_MM * math.hypot(first / outer, (first + second) / middle, second / inner)
    return CellCuts(math.ceil(blur * bend), math.ceil(blur * math.hypot(first, first + second, second)))


TRACKLET_CUTS = tuple(_tracklet_cuts(*RADII_MM[layer : layer + 2]) for layer in range(LAYERS - 1))
CELL_CUTS = tuple(_cell_cuts(*RADII_MM[layer : layer + 3]) for layer in range(LAYERS - 2))
