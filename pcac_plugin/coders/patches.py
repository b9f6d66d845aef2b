"""A sample of a cloud on which an encoder can try its settings."""

from __future__ import annotations

import numpy as np


def sample_patches(points: np.ndarray, patches: int, patch_points: int) -> np.ndarray:
    """Ascending rows of some compact patches, which keep the cloud's density. All rows, if there are few."""
    count = len(points)
    if count <= patches * patch_points:
        return np.arange(count)
    axes, chosen = np.ascontiguousarray(points.T), np.zeros(count, bool)
    for center in points[(2 * np.arange(patches) + 1) * count // (2 * patches)]:
        squares = sum((axis - value) ** 2 for axis, value in zip(axes, center, strict=True))
        chosen[np.argpartition(squares, patch_points)[:patch_points]] = True
    return np.flatnonzero(chosen)
