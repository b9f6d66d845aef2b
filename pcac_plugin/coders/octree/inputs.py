"""The octree network's inputs: which nodes and children around a node are occupied (spec/octree.md).

A node is a key that packs x, y and z. Each input is yes or no, and has a row in the network's first layer.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import load8, store
from pcac_plugin.numerics.sorted_keys import WINDOW, bits_from, count_below

AXIS_BITS = 21
KEY_STEPS = np.array([1 << 2 * AXIS_BITS, 1 << AXIS_BITS, 1])  # of one cell along x, y and z
CHILDREN = 8
_BORDER_KINDS = 5  # for each axis: the first two planes of the grid, the last two, and a last that is half used
BORDERS = 3 * _BORDER_KINDS
DENSITIES = 32  # steps of 1/8 in a level's mean number of children
_NO_ROW = -1
END_KEYS = np.full(WINDOW, 1 << 62)  # after a level's keys, so that no search runs off them
_STEPS = np.arange(WINDOW, dtype=np.float32)
_BIT_COUNTS = np.bitwise_count(np.arange(256))
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int16)  # those come first


class InputWindow(NamedTuple):
    """A model's inputs, by place in the cube around a node. Places go in raster order; a run is a line along z."""

    reach: int  # from the centre of the cube
    run_offsets: np.ndarray  # [run] the key of its middle, less that of the centre
    node_rows: np.ndarray  # [place] the input for a node there, or _NO_ROW
    child_rows: np.ndarray  # [place] the same for the first of that node's children, which the others follow
    face_bits: np.ndarray  # [place] a bit of its own if it shares a face with the centre
    first_border_row: int  # those of the densities follow the borders'


class InputSearch(NamedTuple):
    """One level, and the working arrays that find its nodes' inputs."""

    keys: np.ndarray  # ascending, then END_KEYS
    last_child: np.ndarray  # the greatest x, y and z of the level below
    run_cursors: np.ndarray  # [run] the node where it last started
    run_bits: np.ndarray  # [run] a bit for each place that holds a node
    near_nodes: np.ndarray  # those in the cube around the node in hand,
    near_places: np.ndarray  # and their places
    active_rows: np.ndarray  # the inputs that are true for it; the first is the level's density


def window_of(inputs: np.ndarray) -> InputWindow:
    """The window for a model's inputs: rows of x, y and z offsets and a child, or -1 for the node itself."""
    offsets, child = inputs[:, :3], inputs[:, 3]
    reach = int(np.abs(offsets).max())
    side = np.arange(-reach, reach + 1)
    rows = np.full((len(side),) * 3 + (CHILDREN + 1,), _NO_ROW)
    rows[*(offsets + reach).T, child] = np.arange(len(inputs))
    rows, face_bits = rows.reshape(-1, CHILDREN + 1), np.zeros(len(side) ** 3, np.int64)
    face_bits[np.flatnonzero(sum(np.ix_(*[abs(side)] * 3)) == 1)] = 1 << np.arange(6)
    run_offsets = (side[:, None] * KEY_STEPS[0] + side * KEY_STEPS[1]).ravel()
    return InputWindow(reach, run_offsets, rows[:, -1].copy(), rows[:, 0].copy(), face_bits, len(inputs))


def new_search(keys: np.ndarray, last_child: np.ndarray, density: int, window: InputWindow) -> InputSearch:
    places = len(window.node_rows)
    search = InputSearch(
        keys=np.append(keys, END_KEYS),
        last_child=np.array(last_child, np.int64),
        run_cursors=np.zeros(len(window.run_offsets), np.uint64),
        run_bits=np.zeros(len(window.run_offsets), np.uint8),
        near_nodes=np.zeros(places + CHILDREN, np.int32),
        near_places=np.zeros(places + CHILDREN, np.int16),
        active_rows=np.zeros((CHILDREN + 1) * places + BORDERS + CHILDREN, np.int32),
    )
    search.active_rows[0] = window.first_border_row + BORDERS + density
    return search


@inline
def coordinate(key: Any, axis: int) -> Any:
    """Of one key, or of an array of them."""
    return key >> (2 - axis) * AXIS_BITS & (1 << AXIS_BITS) - 1


@inner
def find_inputs(search: InputSearch, masks: np.ndarray, node: int, window: InputWindow) -> tuple[int, int]:
    """Fill `active_rows` for a node. Returns their number, and a bit for each face that the node shares.

    Nodes come in order. Lists grow without branches: entries are always written, and kept by counting them.
    """
    keys, last_child, rows, row_count, faces = search.keys, search.last_child, search.active_rows, 1, 0
    _search_runs(search, node, window)
    for entry in range(_list_near_nodes(search, window)):
        place = np.uint64(search.near_places[entry])
        node_row, child_row = window.node_rows[place], window.child_rows[place]
        children = masks[np.uint32(search.near_nodes[entry])] if child_row != _NO_ROW else np.uint8(0)
        faces |= window.face_bits[place]
        child_rows, child_count = load8(_SET_BITS, children) + child_row, int(_BIT_COUNTS[children])
        rows[np.uint64(row_count)] = node_row
        row_count += node_row != _NO_ROW
        store(rows, row_count, child_rows)
        row_count += child_count
    for axis in range(3):
        at, last = coordinate(keys[node], axis), last_child[axis] >> 1
        if at < 2 or at >= last - 1:
            is_half_used = 2 * at == last_child[axis]
            for kind, applies in enumerate((at == 0, at == 1, at == last, at == last - 1, is_half_used)):
                rows[row_count] = window.first_border_row + _BORDER_KINDS * axis + kind
                row_count += applies
    return row_count, faces


@inline
def _search_runs(search: InputSearch, node: int, window: InputWindow) -> None:
    """Set each run's cursor and bits. Where these go depends on nothing read, so the processor overlaps the runs."""
    keys, side, corner = search.keys, 2 * window.reach + 1, search.keys[node] - window.reach
    for run in range(len(window.run_offsets)):
        start, at = corner + window.run_offsets[run], np.int64(search.run_cursors[run])
        at += count_below(keys, at, start)  # the usual steps, without a branch to mispredict
        while keys[np.uint64(at)] < start:
            at += 1
        search.run_cursors[run], search.run_bits[run] = at, bits_from(keys, at, start) & (1 << side) - 1


@inline
def _list_near_nodes(search: InputSearch, window: InputWindow) -> int:
    count, side = 0, 2 * window.reach + 1
    for run in range(len(window.run_offsets)):
        at, bits = search.run_cursors[run], search.run_bits[run]
        places, found = load8(_SET_BITS, bits) + run * side, int(_BIT_COUNTS[bits])
        store(search.near_places, count, places)
        store(search.near_nodes, count, load8(_STEPS, 0) + at)
        count += found
    return count
