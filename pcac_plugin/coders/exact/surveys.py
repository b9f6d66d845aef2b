"""A survey's positions as the integers of its LAS file, in one pass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.integers.digits import Digits
from pcac_plugin.coders.integers.grids import Grid
from pcac_plugin.coders.integers.tables import IntegerTable
from pcac_plugin.numerics.jit import compact_kernel

_REACH = 2.0**52  # in steps


def on_stated_grid(positions: np.ndarray, hints: Sequence[Sequence[Grid]]) -> IntegerTable | None:
    """The table, if every position is a float64 that lies exactly on its axis's first hint."""
    grids = [hint[0] for hint in hints]
    if positions.dtype != np.float64 or len(grids) != 3 or any(grid.divisor != 1 for grid in grids):
        return None
    scales, offsets = np.array([[grid.factor for grid in grids], [grid.offset for grid in grids]], np.float64)
    integers = np.empty((3, len(positions)), np.int64)
    if not _to_steps(np.require(positions, requirements=["C", "A", "W"]), scales, offsets, integers):
        return None
    return IntegerTable(len(positions), positions.itemsize, list(integers), grids, [None] * 3, digits=[Digits()] * 3)


@compact_kernel
def _to_steps(positions: np.ndarray, scales: np.ndarray, offsets: np.ndarray, integers: np.ndarray) -> bool:
    """Fill in the integers, and say whether they give the positions back as `Grid.floats` would. No grid gives -0.0."""
    for axis in range(3):
        scale, offset, inverse, misses = scales[axis], offsets[axis], 1 / scales[axis], 0
        for row in range(len(positions)):
            value = positions[row, axis]
            steps = np.rint((value - offset) * inverse)
            is_exact = (steps * scale + offset == value) & (abs(steps) < _REACH) & ~((value == 0) & np.signbit(value))
            integers[axis, row], misses = int(steps if is_exact else 0.0), misses + int(not is_exact)
        if misses:
            return False
    return True
