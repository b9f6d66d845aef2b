"""Motion vectors at the corners of large blocks, blended for each point in between."""

from __future__ import annotations

import itertools

import numpy as np

from pcac_plugin.coders.motion.volume import BRICK_BITS, PHASES, Volume
from pcac_plugin.numerics.jit import kernel

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
VECTOR_UNIT = PHASES // 4  # a node's vector is in quarters of a voxel

_DEAD_ZONE = 0.25  # in steps, beyond the half: a vector that is nearly its prediction is not worth the bits


class NodeLattice:
    """The corners of each block in which the previous frame has a point, numbered in raster order."""

    def __init__(self, bricks: Volume, block_bits: int) -> None:
        """`bricks` is the previous frame in cells of one brick."""
        self.block_bits = block_bits
        blocks = bricks.voxels >> block_bits - BRICK_BITS
        is_node = np.zeros(blocks.max(axis=0, initial=0) + 2, bool)
        is_node[tuple((blocks[:, None] + CORNERS).T)] = True
        self.numbers = np.where(is_node, np.cumsum(is_node).reshape(is_node.shape) - 1, -1)  # -1 where there is none
        nodes = np.argwhere(is_node)
        self.earlier = np.stack([self.number_at(nodes - step) for step in np.eye(3, dtype=int)], axis=1)

    def __len__(self) -> int:
        return len(self.earlier)

    def number_at(self, nodes: np.ndarray) -> np.ndarray:
        inside = np.asarray(((nodes >= 0) & (nodes < self.numbers.shape)).all(axis=-1))
        return np.where(inside, self.numbers[tuple(np.moveaxis(nodes * inside[..., None], -1, 0))], -1)

    def quantize(self, vectors: np.ndarray, step: int) -> np.ndarray:
        """Residuals, in `step` units, from which `restore` gives about these vectors (in voxels)."""
        residuals = np.zeros(vectors.shape, np.int64)
        self._run(residuals, step, vectors * (PHASES / VECTOR_UNIT))
        return residuals

    def restore(self, residuals: np.ndarray, step: int) -> np.ndarray:
        return self._run(residuals.astype(np.int64), step, np.empty((0, 3)))

    def locate(self, vectors: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        """Where in the previous frame each of (N, 3) int32 voxels was, in 16ths of a voxel."""
        locations = np.empty_like(voxels)
        _locate(self.numbers, self.block_bits, vectors, voxels, locations)
        return locations

    def _run(self, residuals: np.ndarray, step: int, wanted: np.ndarray) -> np.ndarray:
        vectors = np.zeros(residuals.shape, np.int64)
        _predict_vectors(self.earlier, step, wanted, residuals, vectors)
        return vectors


@kernel
def _predict_vectors(
    earlier: np.ndarray, step: int, wanted: np.ndarray, residuals: np.ndarray, vectors: np.ndarray
) -> None:
    """Each vector is its earlier neighbours' mean plus its residual. An encoder gives `wanted`, to choose these."""
    for node in range(len(vectors)):
        for axis in range(3):
            total = count = 0
            for other in earlier[node]:
                if other >= 0:
                    total, count = total + vectors[other, axis], count + 1
            if not count and node:
                total, count = vectors[node - 1, axis], 1
            predicted = (2 * total + count) // max(2 * count, 1)
            if len(wanted):
                miss = (wanted[node, axis] - predicted) / step
                size = int(abs(miss) + 0.5 - _DEAD_ZONE)
                residuals[node, axis] = size if miss > 0 else -size
            vectors[node, axis] = max(-32768, min(predicted + residuals[node, axis] * step, 32767))


@kernel
def _locate(numbers: np.ndarray, bits: int, vectors: np.ndarray, voxels: np.ndarray, locations: np.ndarray) -> None:
    side = 1 << bits
    for row in range(len(voxels)):
        x, y, z = int(voxels[row, 0]), int(voxels[row, 1]), int(voxels[row, 2])
        total = along_x = along_y = along_z = 0
        for i in range(max(x >> bits, 0), min((x >> bits) + 2, numbers.shape[0])):
            for j in range(max(y >> bits, 0), min((y >> bits) + 2, numbers.shape[1])):
                for k in range(max(z >> bits, 0), min((z >> bits) + 2, numbers.shape[2])):
                    node = numbers[i, j, k]
                    if node >= 0:
                        weight = (side - abs(x - i * side)) * (side - abs(y - j * side)) * (side - abs(z - k * side))
                        total += weight
                        along_x += weight * vectors[node, 0]
                        along_y += weight * vectors[node, 1]
                        along_z += weight * vectors[node, 2]
        share = VECTOR_UNIT / max(total, 1)
        locations[row, 0] = PHASES * x + int(np.floor(along_x * share + 0.5))
        locations[row, 1] = PHASES * y + int(np.floor(along_y * share + 0.5))
        locations[row, 2] = PHASES * z + int(np.floor(along_z * share + 0.5))
