"""Each row's six neighbours: the rows, coded before it, that it is predicted from (spec/columns.md, "Neighbours")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.interleaving import Interleaving
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import LANES

NEIGHBORS = 6
OWN_SLOT = NEIGHBORS  # the row of `Neighbors.slots` that holds each slot itself

_NO_DISTANCES = np.empty((0, 0), np.float32)


class Neighbors(NamedTuple):
    slots: np.ndarray  # int32 [neighbour or OWN_SLOT, slot]
    distances: np.ndarray = _NO_DISTANCES  # float32 [neighbour, slot], squared; only for neighbours found in space


def lagged_slots(count: int, lane_count: int, lags: tuple[int, ...] = (1,) * NEIGHBORS) -> np.ndarray:
    """`Neighbors.slots` for the rows `lags` back in the same lane; failing that the row before, or the row itself."""
    slots = np.empty((NEIGHBORS + 1, count + LANES), np.int32)
    own = slots[OWN_SLOT] = np.arange(count + LANES, dtype=np.int32)
    for row, lag in zip(slots, lags, strict=False):
        np.subtract(own, lag * lane_count, out=row)
        row[: lag * lane_count] = own[: lag * lane_count] - lane_count
        row[:lane_count] = own[:lane_count]
    return slots


def by_lags(interleaving: Interleaving, lags: tuple[int, ...], present: np.ndarray | None) -> Neighbors:
    """The rows that lie `lags` before each. If only some rows of the chunk are `present`, the lags count them all."""
    count, lane_count = interleaving.count, interleaving.lane_count
    if present is None:
        return Neighbors(lagged_slots(count, lane_count, lags))
    slots, slot_of_row = lagged_slots(count, lane_count), np.full(len(present), -1)
    slot_of_row[np.flatnonzero(present)[interleaving.rows]] = np.arange(count)
    for row, lag in zip(slots, lags, strict=False):
        _lag_over_holes(row, lane_count, lag, slot_of_row.copy())
    return Neighbors(slots)


def by_keys(interleaving: Interleaving, keys: list[np.ndarray], others: Neighbors) -> Neighbors:
    """The latest rows of the same lane that agree in every key column, and then as many of `others` as are needed."""
    lanes = np.arange(interleaving.count) % interleaving.lane_count
    columns = [key.take(interleaving.rows) for key in keys] + [lanes.astype(np.uint8)]
    order = np.lexsort(columns)
    agrees = np.logical_and.reduce([np.diff(column[order]) == 0 for column in columns])
    previous_match, slots = np.full(interleaving.count, -1), others.slots.copy()
    previous_match[order[1:][agrees]] = order[:-1][agrees]
    _put_matches_first(slots, others.slots, previous_match)
    return Neighbors(slots)


@kernel
def _put_matches_first(slots: np.ndarray, others: np.ndarray, previous_match: np.ndarray) -> None:
    for slot in range(len(previous_match)):
        match, matches = previous_match[slot], 0
        for neighbor in range(NEIGHBORS):
            if match >= 0:
                slots[neighbor, slot], match, matches = match, previous_match[match], matches + 1
            else:
                slots[neighbor, slot] = others[neighbor - matches, slot]


@kernel
def _lag_over_holes(slots: np.ndarray, lane_count: int, lag: int, slot_of_row: np.ndarray) -> None:
    """Step back by `lag` until a row is present, and take it if it is in the same lane. Holes have the slot -1."""
    for row in range(len(slot_of_row)):
        slot, lagged = slot_of_row[row], slot_of_row[row - lag] if row >= lag else -1
        if slot < 0:
            slot_of_row[row] = lagged
        elif lagged >= 0 and (slot - lagged) % lane_count == 0:
            slots[slot] = lagged
