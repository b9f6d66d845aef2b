"""The order in which a column's rows are coded, and each row's neighbours among those before it (spec/columns.md).

The rows are cut into up to 16 runs, the lanes. A step codes the next row of every lane, from earlier steps alone,
so its arithmetic is done on vectors. A row's place in that order is its slot. Arrays by slot are padded, so that
a whole vector can be read from any slot.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import LANES

NEIGHBORS = 6

_REMEMBERED = 4
_NO_DISTANCES = np.empty((0, 0), np.float32)


class Neighbors(NamedTuple):
    slots: np.ndarray  # int32 [neighbour, slot]; a last row holds the slot itself
    distances: np.ndarray  # float32 [neighbour, slot], squared; empty unless the neighbours were found in space


class Trace(NamedTuple):
    """What coding a column leaves for later columns to learn from, by slot."""

    values: np.ndarray  # float64
    errors: np.ndarray  # float32, of the prediction
    tokens: np.ndarray  # int8, the symbols coded


NO_TRACE = Trace(np.empty(0), np.empty(0, np.float32), np.empty(0, np.int8))


def padded(count: int, dtype: DTypeLike) -> np.ndarray:
    return np.zeros(count + LANES, dtype)


def new_trace(count: int) -> Trace:
    return Trace(padded(count, np.float64), padded(count, np.float32), padded(count, np.int8))


def usual_lanes(count: int) -> int:
    """More lanes are faster, but each must learn for itself."""
    return min(max(math.isqrt(count) // 10, 1), LANES)


def lagged_slots(count: int, lanes: int, lags: tuple[int, ...] = (1,) * NEIGHBORS) -> np.ndarray:
    """`Neighbors.slots` for lags within a lane. Failing those, the row before, or else the row itself."""
    slots = np.empty((NEIGHBORS + 1, count + LANES), np.int32)
    own = slots[NEIGHBORS] = np.arange(count + LANES, dtype=np.int32)
    for row, lag in zip(slots, lags, strict=False):
        np.subtract(own, lag * lanes, out=row)
        row[: lag * lanes] = own[: lag * lanes] - lanes
        row[:lanes] = own[:lanes]
    return slots


class Layout:
    """`count` rows in `lanes` lanes, or the usual number. `present` marks them among the chunk's, if it has more."""

    def __init__(self, count: int, lanes: int = 0, present: np.ndarray | None = None) -> None:
        self.count, self.lanes, self.present = int(count), lanes or usual_lanes(count), present
        self.chosen_lanes = lanes
        self._found: dict[Hashable, Neighbors] = {}

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The row in each slot. The first lanes are the longer ones."""
        length, longer = divmod(self.count, self.lanes)
        lane = np.arange(self.lanes, dtype=np.uint64)
        starts = lane * length + np.minimum(lane, longer)
        return (np.arange(length + 1, dtype=np.uint64)[:, None] + starts).ravel()[: self.count]

    def by_slot(self, values: np.ndarray) -> np.ndarray:
        """Integers by row as padded float64 by slot."""
        result = padded(self.count, np.float64)
        result[: self.count] = values.take(self.rows.view(np.int64))
        return result

    def remember(self, key: Hashable, find: Callable[[], Neighbors]) -> Neighbors:
        """The result of `find`, kept while `key` is among the last few asked for."""
        self._found[key] = self._found.pop(key) if key in self._found else find()
        if len(self._found) > _REMEMBERED:
            del self._found[next(iter(self._found))]
        return self._found[key]

    def lagged(self, lags: tuple[int, ...]) -> Neighbors:
        """The rows that lie `lags` before each, in the chunk's numbering."""
        return self.remember(lags, lambda: Neighbors(self._lagged_slots(lags), _NO_DISTANCES))

    def _lagged_slots(self, lags: tuple[int, ...]) -> np.ndarray:
        if self.present is None:
            return lagged_slots(self.count, self.lanes, lags)
        slots, slot_of = lagged_slots(self.count, self.lanes), np.full(len(self.present), -1)
        slot_of[np.flatnonzero(self.present)[self.rows]] = np.arange(self.count)
        for row, lag in zip(slots, lags, strict=False):
            _lag_over_holes(row, self.lanes, lag, slot_of.copy())
        return slots


def with_kin(others: Neighbors, keys: list[np.ndarray], layout: Layout) -> Neighbors:
    """Put first the earlier rows of the lane that have the same keys, latest first. `others` fill up the rest."""
    lanes = np.arange(layout.count) % layout.lanes
    columns = [key.take(layout.rows.view(np.int64)) for key in keys] + [lanes.astype(np.uint8)]
    order = np.lexsort(columns)
    follows = np.logical_and.reduce([np.diff(column[order]) == 0 for column in columns])
    previous, slots = np.full(layout.count, -1), others.slots.copy()
    previous[order[1:][follows]] = order[:-1][follows]
    _put_kin_first(slots, others.slots, previous)
    return Neighbors(slots, _NO_DISTANCES)


@kernel
def _put_kin_first(slots: np.ndarray, others: np.ndarray, previous: np.ndarray) -> None:
    for slot in range(len(previous)):
        kin, taken = previous[slot], 0
        for neighbor in range(NEIGHBORS):
            if kin >= 0:
                slots[neighbor, slot], kin, taken = kin, previous[kin], taken + 1
            else:
                slots[neighbor, slot] = others[neighbor - taken, slot]


@kernel
def _lag_over_holes(slots: np.ndarray, lanes: int, lag: int, slot_of: np.ndarray) -> None:
    """Step back by `lag` until a row is present. It counts if it is in the same lane."""
    for row in range(len(slot_of)):
        slot, lagged = slot_of[row], slot_of[row - lag] if row >= lag else -1
        if slot < 0:
            slot_of[row] = lagged
        elif lagged >= 0 and (slot - lagged) % lanes == 0:
            slots[slot] = lagged
