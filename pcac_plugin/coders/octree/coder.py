"""Dense voxel grids as an octree, level by level from the root (spec/octree.md)."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from pcac_plugin.coders.octree.forecast import NO_FORECAST, ForecastLevel, forecast_level
from pcac_plugin.coders.octree.inputs import AXIS_BITS, CHILDREN, DENSITIES, KEY_STEPS, coordinate, new_search
from pcac_plugin.coders.octree.occupancy import OctreeModel, code_level, new_state, prepare_model
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks import models
from pcac_plugin.numerics.voxels import GRID_BITS

_DEPTH_BITS = _DENSITY_BITS = 5
_MOST_BYTES_A_NODE, _MOST_OTHER_BYTES = 18, 64  # a child takes at most 16 bits
_CHILD_KEYS = (np.arange(CHILDREN)[:, None] >> np.array([2, 1, 0]) & 1) @ KEY_STEPS
_LOW_BITS = int(KEY_STEPS.sum())


def encode(voxels: np.ndarray, model: bytes, forecast: np.ndarray | None = None) -> bytes:
    """The stream for distinct (N, 3) voxels. `forecast` is other voxels like them, which a decoder has too."""
    levels = list(levels_of(voxels))
    writer = range_coder.writer(_MOST_BYTES_A_NODE * sum(len(keys) for keys, _ in levels) + _MOST_OTHER_BYTES)
    state = new_state(prepared := _prepared(model))
    code_number(writer, _DEPTH_BITS, len(levels))
    last = np.array([code_number(writer, len(levels), int(axis.max())) for axis in voxels.T])
    forecasts = _forecast_levels(forecast, len(levels))
    for height, (keys, masks) in reversed(list(enumerate(levels))):
        density = code_number(writer, _DENSITY_BITS, density_of(masks))
        search = new_search(keys, last >> height, density, prepared.window)
        code_level(writer, search, masks, prepared, state, forecasts[height])
    return range_coder.finish(writer)


def decode(data: bytes, count: int, model: bytes, forecast: np.ndarray | None = None) -> np.ndarray:
    """The `count` voxels of a stream, in raster order."""
    reader, keys = range_coder.reader(data), np.zeros(1, np.int64)
    state = new_state(prepared := _prepared(model))
    depth = code_number(reader, _DEPTH_BITS, 0)
    if depth > GRID_BITS:
        raise CorruptError(f"an octree has {depth} levels, and the most is {GRID_BITS}")
    last = np.array([code_number(reader, depth, 0) for _ in range(3)])
    forecasts = _forecast_levels(forecast, depth)
    for height in reversed(range(depth)):
        masks, density = np.zeros(len(keys), np.uint8), code_number(reader, _DENSITY_BITS, 0)
        search = new_search(keys, last >> height, density, prepared.window)
        code_level(reader, search, masks, prepared, state, forecasts[height])
        if np.bitwise_count(masks).sum() > count:
            raise CorruptError(f"an octree has more than its {count} points")
        children = np.flatnonzero(np.unpackbits(masks, bitorder="little").view(bool))
        keys = np.sort(2 * keys[children >> 3] + _CHILD_KEYS[children & 7])
    if len(keys) != count:
        raise CorruptError(f"an octree has {len(keys)} points, not {count}")
    voxels = np.empty((count, 3), np.int32)
    for axis in range(3):
        voxels[:, axis] = coordinate(keys, axis)
    return voxels


def levels_of(voxels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each level's keys in ascending order and their masks of children, from the finest level to the root."""
    keys = np.empty(len(voxels), np.int64)
    _pack_keys(np.ascontiguousarray(voxels, np.int32), keys)
    while keys.any():
        _tag_with_parents(keys)
        keys.view(np.uint64).sort()
        masks = np.zeros(len(keys), np.uint8)
        count = _merge_siblings(keys, masks)
        yield keys[:count].copy(), masks[:count]
        keys = keys[:count]


def density_of(masks: np.ndarray) -> int:
    """A level's mean number of children beyond one, in eighths."""
    return min(int(8 * np.bitwise_count(masks).mean()) - 8, DENSITIES - 1)


def _forecast_levels(forecast: np.ndarray | None, depth: int) -> list[ForecastLevel]:
    """By height. Voxels outside the octree's cube are left out."""
    if forecast is None:
        return [NO_FORECAST] * depth
    levels = levels_of(forecast.compress((forecast[:, 0] | forecast[:, 1] | forecast[:, 2]) >> depth == 0, axis=0))
    return [*(forecast_level(keys, masks) for keys, masks in levels), *[NO_FORECAST] * depth]


@functools.cache
def _prepared(model: bytes) -> OctreeModel:
    return prepare_model(models.load(model))


@kernel
def _pack_keys(voxels: np.ndarray, keys: np.ndarray) -> None:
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
    """Turn sorted tagged keys into their distinct parents and those parents' masks. Returns how many there are."""
    count, previous = 0, -1
    for i in range(len(keys)):
        parent, child = keys[i] >> 3 & (1 << 61) - 1, keys[i] & 7
        count += parent != previous
        keys[count - 1] = previous = parent
        masks[count - 1] |= 1 << child
    return count
