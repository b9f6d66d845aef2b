"""The lattice of voxels that positions lie on, if there is one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_SAMPLE_POINTS = 1 << 14
_TOLERANCE = 0.02  # of a voxel: covers float32 up to 100,000 voxels from zero
_MOST_VOXELS = 2.0**40


class VoxelLattice(NamedTuple):
    """A voxel's position is `origin + size * voxel`, in float64."""

    origin: tuple[float, ...]
    size: float

    def positions(self, voxels: np.ndarray) -> np.ndarray:
        return voxels * self.size + self.origin


def find_voxels(positions: np.ndarray) -> tuple[VoxelLattice, np.ndarray] | None:
    """The coarsest cubic lattice that holds these finite positions, and their voxels from 0, axis by axis: (3, N)."""
    axes = np.array(positions.T, np.float64, order="C")
    origin = axes.min(axis=1)
    if np.abs(axes).max() >= 2.0**53:
        return None
    axes -= origin[:, None]
    size = _least_gap(axes[:, :: len(positions) // _SAMPLE_POINTS + 1])
    if size is None or axes.max() > size * _MOST_VOXELS:
        return None
    axes /= size
    voxels = np.rint(axes)
    axes -= voxels
    if max(axes.max(), -axes.min()) > _TOLERANCE:
        return None
    return VoxelLattice(tuple(origin.tolist()), size), voxels.astype(np.int64)


def _least_gap(sample: np.ndarray) -> float | None:
    """The least distance between coordinates, refined over longer ones since their rounding errors are no larger."""
    gaps = np.diff(np.sort(sample, axis=1), axis=1)
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return None
    size = float(gaps.min())
    with np.errstate(over="ignore"):
        for reach in (1.5, 16):
            short = gaps[gaps < reach * size]
            size = float(short.sum() / np.rint(short / size).sum())
    for digits in range(1, 8):  # a round size takes fewer bytes, and is likelier to be the true one
        rounded = float(f"{size:.{digits}g}")
        with np.errstate(over="ignore", invalid="ignore"):
            misses = np.abs(sample / rounded - np.rint(sample / rounded))
        if abs(rounded / size - 1) < _TOLERANCE and misses.max() < _TOLERANCE / 2:
            return rounded
    return size
