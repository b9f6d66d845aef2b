"""The order in which a column's rows are coded (spec/columns.md, "Lanes and steps").

The rows are cut into up to 16 runs, one for each lane of a vector. A step codes the next row of every lane from
earlier steps alone, so the lanes' arithmetic is done at once. A row's place in this interleaved order is its slot.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from pcac_plugin.numerics.simd import LANES
from pcac_plugin.runtime.properties import cached_property


def usual_lane_count(rows: int) -> int:
    """More lanes are faster, but each has a predictor of its own to train."""
    return min(max(math.isqrt(rows) // 10, 1), LANES)


class Interleaving:
    """`count` rows in lanes. `stated_lanes` is their number as a stream gives it, where 0 means the usual."""

    def __init__(self, count: int, stated_lanes: int = 0) -> None:
        self.count, self.stated_lanes = int(count), stated_lanes
        self.lane_count = stated_lanes or usual_lane_count(count)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row in each slot. If the lanes differ in length, the first are the longer."""
        length, longer = divmod(self.count, self.lane_count)
        lane = np.arange(self.lane_count, dtype=np.int64)
        starts = lane * length + np.minimum(lane, longer)
        return (np.arange(length + 1)[:, None] + starts).ravel()[: self.count]

    def zeros(self, dtype: DTypeLike) -> np.ndarray:
        """An array by slot. It is padded, so that a whole vector can be loaded from any slot."""
        return np.zeros(self.count + LANES, dtype)

    def floats_by_slot(self, values: np.ndarray) -> np.ndarray:
        """Integers by row, as float64 by slot."""
        result = self.zeros(np.float64)
        result[: self.count] = values.take(self.rows)
        return result
