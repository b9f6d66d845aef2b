"""Each row's six neighbours: the rows, coded before it, that it is predicted from (spec/columns.md, "Neighbours")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.interleaving import Interleaving
from pcac_plugin.coders.columns.vectors import gather
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import LANES

NEIGHBORS = 6
OWN_SLOT = NEIGHBORS  # the row of `Neighbors.slots` that holds each slot itself

_MAX_GUIDE_RATIO = 2.0**20
_NO_DISTANCES = np.empty((0, 0), np.float32)


class Neighbors(NamedTuple):
    """The table of slots may stop early. Past its end, neighbours keep the distance that they have there."""

    slots: np.ndarray  # int32 [neighbour or OWN_SLOT, slot]
    distances: np.ndarray = _NO_DISTANCES  # float32 [neighbour, slot], squared; only for neighbours found in space

    def slots_at(self, slots: np.ndarray) -> np.ndarray:
        """[neighbour or OWN_SLOT, index] for some slots."""
        listed = np.minimum(slots, self.slots.shape[1] - 1)
        return self.slots.take(listed, axis=1) + (slots - listed)


@inline
def gather_neighbor(target: np.ndarray, by_slot: np.ndarray, slots: np.ndarray, neighbor: int, start: int) -> None:
    """Fill `target` with the elements at one neighbour of each lane, for the step that starts at this slot."""
    listed = min(start, slots.shape[1] - LANES)
    gather(target, by_slot, slots, (neighbor, listed), start - listed)


@inline
def scale_by_guide(
    values: np.ndarray, here: np.ndarray, there: np.ndarray, guide: np.ndarray, slots: np.ndarray, start: int
) -> None:
    """Scale the neighbours' `values` by the guide: along a sensor's rays, say, from their ranges to this point's.

    `here` is left holding the guide at the step's rows, and `there` is scratch.
    """
    gather_neighbor(here, guide, slots, OWN_SLOT, start)
    for neighbor in range(len(values)):
        gather_neighbor(there, guide, slots, neighbor, start)
        for lane in range(LANES):
            ratio = here[lane] / there[lane] if there[lane] != 0 else 1.0
            values[neighbor, lane] *= ratio if 0 <= ratio < _MAX_GUIDE_RATIO else 1.0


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
        return Neighbors(lagged_slots(min(count, max(lags) * lane_count), lane_count, lags))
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
    previous_match = np.full(interleaving.count, -1)
    previous_match[order[1:][agrees]] = order[:-1][agrees]
    slots = others.slots_at(np.arange(interleaving.count + LANES, dtype=np.int32))
    _put_matches_first(slots, slots.copy(), previous_match)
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
