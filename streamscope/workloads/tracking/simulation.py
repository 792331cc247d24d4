"""Seeded timeframes of helical tracks and noise, and the score of found tracks against them."""

import math
from dataclasses import dataclass

import numpy as np

from streamscope.workloads.gpu import Ints
from streamscope.workloads.tracking import detector

NOISE_FRACTION = 0.1
NOISE = -1


@dataclass(frozen=True)
class Timeframe:
    hits: Ints  # [layer, hit, (phi, z)]: phi in 1/TURN of a turn, z in µm
    particles: Ints  # [layer, hit]: the particle that left the hit, or NOISE

    def count_true(self, tracks: Ints) -> int:
        """How many of `tracks` ([track, layer] → hit) have all their hits from one particle."""
        particles = self.particles[np.arange(detector.LAYERS), tracks]
        pure = (particles == particles[:, :1]).all(axis=1) & (particles[:, 0] != NOISE)
        return len(np.unique(particles[pure, 0]))


def simulate(tracks: int, seed: int, index: int) -> Timeframe:
    random = np.random.default_rng([seed, index])
    radii = np.array(detector.RADII_MM)[:, None]
    curvature = random.uniform(-1, 1, tracks) / detector.MIN_BEND_RADIUS_MM
    direction = random.uniform(0, math.tau, tracks)
    dip = random.uniform(-1, 1, tracks)
    vertex = random.uniform(-1, 1, tracks) * detector.BEAM_HALF_LENGTH_MM

    half_turn = np.arcsin(radii * curvature / 2)
    arc = radii / np.sinc(half_turn / math.pi)
    blur = random.normal(0, detector.RESOLUTION_MM, (2, detector.LAYERS, tracks))
    noise = random.uniform(-1, 1, (2, detector.LAYERS, round(NOISE_FRACTION * tracks)))
    phi = np.hstack([direction + half_turn + blur[0] / radii, noise[0] * math.pi])
    z = np.hstack([vertex + dip * arc + blur[1], noise[1] * (radii + detector.BEAM_HALF_LENGTH_MM)])

    hits = np.stack(
        [np.rint(phi / math.tau * detector.TURN) % detector.TURN, np.rint(z * detector.UM_PER_MM)], axis=-1
    ).astype(np.int32)
    order = np.stack([random.permutation(hits.shape[1]) for _ in range(detector.LAYERS)])
    return Timeframe(
        hits=np.take_along_axis(hits, order[:, :, None], axis=1),
        particles=np.where(order < tracks, order, NOISE).astype(np.int32),
    )
