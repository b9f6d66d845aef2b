"""The order of points whose set was coded in another: a known sorting, or a shuffle (spec/chunk.md)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.columns.parameters import code_choice
from pcac_plugin.coders.columns.planning.fields import PERMUTATIONS
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, code_bits, is_writing
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import GRID_BITS, raster_keys, sort_keys

# The orders' numbers in a stream. A sorting is RASTER or MORTON, plus the index of its axes in PERMUTATIONS.
AS_CODED, RASTER, MORTON, SHUFFLED = 0, 1, 7, 13

_MAX_CHOICES = 1024  # a larger draw has its low bits coded raw
_PROBES = 64  # pairs of rows that must be in order before all are checked


def recognize(columns: Sequence[np.ndarray]) -> int | None:
    """The sorting that three columns of integers are in, if any."""
    rows = sample_indices(len(columns[0]) - 1, _PROBES)
    before, after = (np.array([column[at] for column in columns]) for at in (rows, rows + 1))
    rises, differences = after >= before, (before ^ after).view(np.uint64).astype(np.float64)
    for first, ranks in ((RASTER, differences > 0), (MORTON, np.frexp(differences)[1])):
        for index, axes in enumerate(map(list, PERMUTATIONS)):
            deciding = ranks[axes].argmax(axis=0)
            if rises[axes][deciding, np.arange(len(rows))].all() and _is_sorted(first + index, columns):
                return first + index
    return None


def sorting_order(sorting: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    """The stable order that sorts the points."""
    keys = _keys(sorting, columns)
    if keys is not None:
        return sort_keys(keys)[1]
    if sorting >= MORTON:
        raise CorruptError(f"points in Morton order must lie in 0 to 2^{GRID_BITS} - 1")
    return np.lexsort([columns[axis] for axis in reversed(PERMUTATIONS[sorting - RASTER])])


def code_shuffle(coder: RangeCoder, order: np.ndarray) -> np.ndarray:
    """Write or read a permutation, at the cost of a random one. A reader ignores the values of `order`."""
    pool = np.arange(len(order))
    _code_shuffle(coder, order, pool, pool.copy())
    return pool


def _is_sorted(sorting: int, columns: Sequence[np.ndarray]) -> bool:
    if sorting >= MORTON:
        keys = _keys(sorting, columns)
        return keys is not None and bool(np.all(keys[1:] >= keys[:-1]))
    tied = np.ones(len(columns[0]) - 1, bool)
    for column in (columns[axis] for axis in PERMUTATIONS[sorting - RASTER]):
        if np.any(tied & (column[1:] < column[:-1])):
            return False
        tied &= column[1:] == column[:-1]
    return True


def _keys(sorting: int, columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """Integers that sort as the points do, if the points fit a grid."""
    cells = np.array([columns[axis] for axis in PERMUTATIONS[(sorting - RASTER) % len(PERMUTATIONS)]])
    if sorting < MORTON:
        cells -= cells.min(axis=1, keepdims=True)
    if int(cells.view(np.uint64).max()) >> GRID_BITS:
        return None
    return raster_keys(cells.T)[0] if sorting < MORTON else morton_keys(cells.T)


@kernel
def _code_shuffle(coder: RangeCoder, order: np.ndarray, pool: np.ndarray, places: np.ndarray) -> None:
    """Fisher and Yates' shuffle, with each draw coded."""
    for done in range(len(pool)):
        last, shift = len(pool) - 1 - done, 0
        while last >> shift >= _MAX_CHOICES:
            shift += 1
        draw = places[order[done]] - done if is_writing(coder) else 0
        high = code_choice(coder, (last >> shift) + 1, draw >> shift)
        place = done + min(high << shift | code_bits(coder, shift, draw), last)
        pool[done], pool[place] = pool[place], pool[done]
        places[pool[place]] = place
