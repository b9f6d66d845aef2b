"""The order in which a column's rows are coded (spec/columns.md, "Lanes and steps").

The rows are cut into up to 16 runs, one for each lane of a vector. A step codes the next row of every lane from
earlier steps alone, so the lanes' arithmetic is done at once. A row's place in this interleaved order is its slot.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import DTypeLike

from pcac_plugin.coders.columns.vectors import prefetch
from pcac_plugin.numerics.jit import compact_kernel, inline
from pcac_plugin.numerics.simd import LANES
from pcac_plugin.runtime.properties import cached_property

_AHEAD = 32  # rows; processors do not foresee 16 streams of addresses by themselves


def usual_lane_count(rows: int) -> int:
    """More lanes are faster, but each has a predictor of its own to train."""
    return min(max(math.isqrt(rows) // 10, 1), LANES)


class Interleaving:
    """`count` rows in lanes. `stated_lanes` is their number as a stream gives it, where 0 means the usual."""

    def __init__(self, count: int, stated_lanes: int = 0) -> None:
        self.count, self.stated_lanes = int(count), stated_lanes
        self.lane_count = stated_lanes or usual_lane_count(count)
        length, longer = divmod(self.count, self.lane_count)  # the first lanes are the longer ones
        self.first_rows = np.array([lane * length + min(lane, longer) for lane in range(self.lane_count)], np.int64)
        self.sampled_rows: dict[Hashable, np.ndarray] = {}  # a cache for the planners

    @cached_property
    def rows(self) -> np.ndarray:
        """The row in each slot."""
        return (np.arange(self.count // self.lane_count + 1)[:, None] + self.first_rows).ravel()[: self.count]

    def rows_at(self, slots: np.ndarray) -> np.ndarray:
        steps = slots // self.lane_count
        return self.first_rows.take(slots - steps * self.lane_count) + steps

    def zeros(self, dtype: DTypeLike) -> np.ndarray:
        """An array by slot. It is padded, so that a whole vector can be loaded from any slot."""
        return np.zeros(self.count + LANES, dtype)

    def unfilled(self, dtype: DTypeLike) -> np.ndarray:
        """The same, for a loop that fills it in order: only a vector at each end is zeros."""
        result = np.empty(self.count + LANES, dtype)
        result[:LANES] = result[-LANES:] = 0
        return result

    def floats_by_slot(self, values: np.ndarray) -> np.ndarray:
        """Integers by row, as float64 by slot."""
        result = self.unfilled(np.float64)
        _interleave(np.require(values, requirements=["C", "W"]), self.first_rows, result)
        return result


@inline
def row_at(values: np.ndarray, first_rows: np.ndarray, lane: int, step: int) -> np.uint64:
    """The row that a lane codes in a step. The lane's next `values` are fetched meanwhile."""
    row = first_rows[lane] + step
    prefetch(values, row + _AHEAD)
    return np.uint64(row)


@compact_kernel
def _interleave(values: np.ndarray, first_rows: np.ndarray, by_slot: np.ndarray) -> None:
    for step in range(len(values) // len(first_rows) + 1):
        start = step * len(first_rows)
        for lane in range(min(len(first_rows), len(values) - start)):
            by_slot[np.uint64(start + lane)] = values[row_at(values, first_rows, lane, step)]
