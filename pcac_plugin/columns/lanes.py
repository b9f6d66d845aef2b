"""The order in which a column's rows are coded, and each row's neighbours among those before it (spec/columns.md).

The rows are cut into up to 16 runs, the lanes. A step codes the next row of every lane, from earlier steps alone,
so its arithmetic is done on vectors. A row's place in that order is its slot.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from pcac_plugin.compute.jit import kernel
from pcac_plugin.compute.simd import LANES

NEIGHBORS = 6

_REMEMBERED = 4


class Neighbors(NamedTuple):
    slots: np.ndarray  # uint32 (count, NEIGHBORS); in the first step, the slot itself
    distances: np.ndarray  # float32 (count, NEIGHBORS), squared; no rows unless the neighbours were found in space


class Trace(NamedTuple):
    """What coding a column leaves for later columns to learn from, by slot."""

    values: np.ndarray  # float64
    errors: np.ndarray  # float32, of the prediction
    tokens: np.ndarray  # uint8, the symbols coded


def new_trace(count: int) -> Trace:
    return Trace(np.zeros(count), np.zeros(count, np.float32), np.zeros(count, np.uint8))


def usual_lanes(count: int) -> int:
    """More lanes are faster, but each must learn for itself."""
    return min(max(math.isqrt(count) // 20, 1), LANES)


class Layout:
    """`count` rows in `lanes` lanes, or the usual number. `present` marks them among the chunk's rows, if some of those are left out."""

    def __init__(self, count: int, lanes: int = 0, present: np.ndarray | None = None) -> None:
        self.count, self.lanes, self.present = count, lanes or usual_lanes(count), present
        self.chosen_lanes = lanes
        self._found: dict[Hashable, Neighbors] = {}

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The row in each slot. The first lanes are the longer ones."""
        length, longer = divmod(self.count, self.lanes)
        lane = np.arange(self.lanes, dtype=np.uint32)
        starts = lane * length + np.minimum(lane, longer)
        return (np.arange(length + 1, dtype=np.uint32)[:, None] + starts).ravel()[: self.count]

    def remember(self, key: Hashable, find: Callable[[], Neighbors]) -> Neighbors:
        """The result of `find`, kept while `key` is among the last few asked for."""
        self._found[key] = self._found.pop(key, None) or find()
        if len(self._found) > _REMEMBERED:
            del self._found[next(iter(self._found))]
        return self._found[key]

    def lagged(self, lags: tuple[int, ...]) -> Neighbors:
        """The rows that lie `lags` before each, in the chunk's numbering."""
        return self.remember(lags, lambda: self._find_lagged(lags))

    def _find_lagged(self, lags: tuple[int, ...]) -> Neighbors:
        slots = np.empty((self.count, NEIGHBORS), np.uint32)
        if self.present is None:
            _fill_lagged(slots, self.lanes, np.array(lags))
        else:
            self._skip_holes(slots, lags, self.present)
        return Neighbors(slots, np.empty((0, NEIGHBORS), np.float32))

    def _skip_holes(self, slots: np.ndarray, lags: tuple[int, ...], present: np.ndarray) -> None:
        slot_of = np.full(len(present), -1)
        slot_of[np.flatnonzero(present)[self.rows]] = np.arange(self.count)
        for neighbor, lag in enumerate(lags):
            _lag_over_holes(slots, self.lanes, neighbor, lag, slot_of.copy())


def with_twins(neighbors: Neighbors, first: np.ndarray, second: np.ndarray, lanes: int) -> Neighbors:
    """Put first the earliest slot at which two other columns have the same values, if it is in an earlier step."""
    _, earliest, group = np.unique(first + 1j * second, return_index=True, return_inverse=True)
    twins = earliest[group]
    found = twins // lanes < np.arange(len(twins)) // lanes
    slots = neighbors.slots.copy()
    slots[found] = np.column_stack([twins[found], slots[found, :-1]])
    return Neighbors(slots, neighbors.distances)


@kernel
def _fill_lagged(slots: np.ndarray, lanes: int, lags: np.ndarray) -> None:
    for slot in range(len(slots)):
        previous = slot - lanes if slot >= lanes else slot
        for neighbor in range(NEIGHBORS):
            lagged = slot - lags[neighbor] * lanes
            slots[slot, neighbor] = lagged if lagged >= 0 else previous


@kernel
def _lag_over_holes(slots: np.ndarray, lanes: int, neighbor: int, lag: int, slot_of: np.ndarray) -> None:
    """Step back by `lag` until a row is present. It counts if it is in the same lane."""
    for row in range(len(slot_of)):
        slot, lagged = slot_of[row], slot_of[row - lag] if row >= lag else -1
        if slot < 0:
            slot_of[row] = lagged
        elif lagged >= 0 and (slot - lagged) % lanes == 0:
            slots[slot, neighbor] = lagged
        else:
            slots[slot, neighbor] = slot - lanes if slot >= lanes else slot
