"""Dense voxel grids as an octree, level by level from the root (spec/octree.md)."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from pcac_plugin.coders.octree.occupancy import (
    AXIS_BITS,
    DENSITIES,
    STEPS,
    Predictor,
    code_level,
    new_memory,
    predictor_of,
)
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks import models
from pcac_plugin.numerics.voxels import GRID_BITS

_CHILD_KEYS = (np.arange(8)[:, None] >> np.array([2, 1, 0]) & 1) @ STEPS
_LOW_BITS = int(STEPS.sum())


def encode(voxels: np.ndarray, model: bytes) -> bytes:
    """The stream for distinct (N, 3) voxels in raster order."""
    levels = list(levels_of(voxels))
    writer = range_coder.writer(18 * sum(len(keys) for keys, _ in levels) + 64)
    memory = new_memory(predictor := _predictor(model))
    code_number(writer, 5, len(levels))
    last = np.array([code_number(writer, len(levels), int(axis.max())) for axis in voxels.T])
    for height, (keys, masks) in reversed(list(enumerate(levels))):
        code_level(writer, keys, masks, last >> height, code_number(writer, 5, density_of(masks)), predictor, memory)
    return range_coder.finish(writer)


def decode(data: bytes, count: int, model: bytes) -> np.ndarray:
    reader, keys = range_coder.reader(data), np.zeros(1, np.int64)
    memory = new_memory(predictor := _predictor(model))
    depth = code_number(reader, 5, 0)
    if depth > GRID_BITS:
        raise CorruptError(f"an octree has {depth} levels, and the most is {GRID_BITS}")
    last = np.array([code_number(reader, depth, 0) for _ in range(3)])
    for height in reversed(range(depth)):
        masks = np.zeros(len(keys), np.uint8)
        code_level(reader, keys, masks, last >> height, code_number(reader, 5, 0), predictor, memory)
        if np.bitwise_count(masks).sum() > count:
            raise CorruptError(f"an octree has more than its {count} points")
        children = np.flatnonzero(np.unpackbits(masks, bitorder="little").view(bool))
        keys = np.sort(2 * keys[children >> 3] + _CHILD_KEYS[children & 7])
    if len(keys) != count:
        raise CorruptError(f"an octree has {len(keys)} points, not {count}")
    voxels = np.empty((count, 3), np.int32)
    for axis in range(3):
        voxels[:, axis] = keys >> (2 - axis) * AXIS_BITS & (1 << AXIS_BITS) - 1
    return voxels


def levels_of(voxels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each level's keys in ascending order and their masks of children, from the finest level to the root."""
    keys = np.empty(len(voxels), np.int64)
    _pack(np.ascontiguousarray(voxels, np.int32), keys)
    while keys.any():
        _tag_with_parents(keys)
        keys.view(np.uint64).sort()
        masks = np.zeros(len(keys), np.uint8)
        count = _merge_siblings(keys, masks)
        yield keys[:count].copy(), masks[:count]
        keys = keys[:count]


def density_of(masks: np.ndarray) -> int:
    return min(int(8 * np.bitwise_count(masks).mean()) - 8, DENSITIES - 1)


@functools.cache
def _predictor(model: bytes) -> Predictor:
    return predictor_of(models.load(model))


@kernel
def _pack(voxels: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        keys[i] = (int(voxels[i, 0]) << 2 * AXIS_BITS) + (int(voxels[i, 1]) << AXIS_BITS) + int(voxels[i, 2])


@kernel
def _tag_with_parents(keys: np.ndarray) -> None:
    """Replace each key by its parent's, shifted left to make room for which child it is."""
    for i in range(len(keys)):
        child = (keys[i] >> 2 * AXIS_BITS - 2 & 4) | (keys[i] >> AXIS_BITS - 1 & 2) | (keys[i] & 1)
        keys[i] = (keys[i] & ~_LOW_BITS) << 2 | child


@kernel
def _merge_siblings(keys: np.ndarray, masks: np.ndarray) -> int:
    count, previous = 0, -1
    for i in range(len(keys)):
        parent, child = keys[i] >> 3 & (1 << 61) - 1, keys[i] & 7
        count += parent != previous
        keys[count - 1] = previous = parent
        masks[count - 1] |= 1 << child
    return count
