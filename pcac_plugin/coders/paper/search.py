"""Algorithm 1: the ternary search for the r of least rate-distortion cost."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from pcac_plugin.coders.lossy_color.inputs import placed_points, profile_colors
from pcac_plugin.coders.lossy_color.settings import RADIUS_RANGE, short_value
from pcac_plugin.coders.paper import coder
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.voxels import typical_spacing
from pcac_plugin.runtime.tasks import run_in_order

# In units of the points' spacing, which is 1 in the paper's clouds.
RIGHT, EPS = 102.4 * math.sqrt(3), 0.5  # eq. 25
MIDDLING = 4.0  # an r to try other settings with, before the search
_PLATEAU = 6.0  # past this r nearly all blocks are cut, and the cost can be flat enough to hold the search

# The search codes its sample about 40 times, so it takes a share of the cloud, in patches of a bounded size.
_PATCHES, _SAMPLE_SHARE = 16, 1 / 4
_PATCH_POINTS = 2048, 8192
_RATE_FACTOR, _RATE_EXPONENT = 0.14, 1.72  # eq. 24


class RadiusCost:
    """Eq. 2 on a sample of one cloud."""

    def __init__(self, positions: np.ndarray, colors: np.ndarray, color_range: int) -> None:
        points, placed = placed_points(positions)
        patch_points = int(np.clip(len(points) * _SAMPLE_SHARE / _PATCHES, *_PATCH_POINTS))
        rows = sample_patches(points, _PATCHES, patch_points)
        self._spacing = typical_spacing(points) if len(points) else 1.0
        self._points, self._is_whole = points[rows], len(rows) == len(points)
        self._patch_reach = math.sqrt(patch_points / 8)  # past this r a patch has too few blocks to stand for the cloud
        self._rgb = profile_colors((colors if placed is None else colors[placed])[rows], color_range)[0]

    def __call__(self, lossy: LossyColor) -> float:
        """The cost a point."""
        if not len(self._points):
            return 0.0
        streams, decoded = coder.encode(self._points, self._rgb, lossy)
        return rate_distortion_cost(self._rgb, decoded, sum(map(len, streams)), lossy.q)

    def radius(self, spacings: float) -> float:
        """An r in the positions' units."""
        return short_value(spacings * self._spacing, RADIUS_RANGE)

    def search(self, lossy: LossyColor, threads: int | None) -> tuple[float, dict[float, float]]:
        """The cheapest r that the search meets, for the other settings of `lossy`; and the cost of each r tried."""
        probes: dict[float, float] = {}

        def costs(*spacings: float) -> Sequence[float]:
            radii = [self.radius(value) for value in spacings]
            tasks = {r: functools.partial(self, lossy._replace(r=r)) for r in radii if r not in probes}
            probes.update(zip(tasks, run_in_order(tasks.values(), threads), strict=True))
            return [probes[r] for r in radii]

        found = math.inf
        for right in RIGHT, self._patch_reach, _PLATEAU:
            if found > right:
                found = ternary_search(costs, 0, right, EPS)
                costs(found)
        trusted = [r for r in probes if self._is_whole or r <= self.radius(self._patch_reach)]
        return min(trusted, key=lambda r: (probes[r], r)), probes


def ternary_search(costs: Callable[[float, float], Sequence[float]], left: float, right: float, eps: float) -> float:
    """Algorithm 1. `costs` gets both inner points at once, so that it can try them in parallel."""
    while right - left > eps:
        mid1, mid2 = left + (right - left) / 3, right - (right - left) / 3
        cost1, cost2 = costs(mid1, mid2)
        left, right = (left, mid2) if cost1 < cost2 else (mid1, right)
    return (left + right) / 2


def rate_distortion_cost(rgb: np.ndarray, decoded: np.ndarray, size_bytes: int, q: float) -> float:
    """Eqs. 2 and 24 for one point: squared error summed over Y, Cb and Cr, plus gamma times bits."""
    distortion = np.square(coder.to_ycbcr(rgb.astype(np.float32) - decoded)).sum()
    return float(distortion + _RATE_FACTOR * q**_RATE_EXPONENT * 8 * size_bytes) / len(rgb)
