"""Dense voxel grids, level by level: a network predicts which children of each node are occupied (spec/octree.md).

A node is a key that packs x, y and z. The first layer sums a row for each occupied node nearby and for each child
of those already coded. The last layer keeps learning while it codes.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.compute.jit import inline, inner, kernel
from pcac_plugin.compute.simd import LANES, aligned_zeros, fill4, fill16, load16, maximum, minimum, store, total
from pcac_plugin.entropy import range_coder
from pcac_plugin.entropy.plain import code_number
from pcac_plugin.entropy.range_coder import ONE, RangeCoder, code_bit
from pcac_plugin.errors import CorruptError
from pcac_plugin.geometry.voxels import GRID_BITS
from pcac_plugin.networks import models
from pcac_plugin.networks.activations import sigmoid
from pcac_plugin.networks.embedding import SPAN, sum_rows
from pcac_plugin.networks.inference import UNIT, evaluate_one, pack, rows_for

DENSITIES = 32  # steps of 1/8 in a level's mean number of children
_AXIS_BITS = GRID_BITS + 1
_STEPS = np.array([1 << 2 * _AXIS_BITS, 1 << _AXIS_BITS, 1])
_CHILD_KEYS = (np.arange(8)[:, None] >> np.array([2, 1, 0]) & 1) @ _STEPS
_END = np.full(8, 1 << 62)  # follows a level's keys, so that searches need no bound


class Window(NamedTuple):
    """Which inputs the first layer has. Row numbers are -1 where there is none."""

    reach: int
    runs: np.ndarray  # [run] the key offset of each line of nodes along z
    node_rows: np.ndarray  # [place] for an occupied node; places go in raster order
    child_rows: np.ndarray  # [place, child] for its occupied children


class Predictor(NamedTuple):
    table: np.ndarray  # [span, row] the first layer, for the 8 children side by side; the densities' rows are last
    siblings: np.ndarray  # [1, then the earlier children's bits] added to the first layer
    network: np.ndarray
    output: np.ndarray  # [child] the last layer's first weights, float32
    learning_rate: float


def encode(voxels: np.ndarray, model: bytes) -> bytes:
    """The stream for distinct (N, 3) voxels in raster order."""
    levels = list(levels_of(voxels))[::-1]
    writer, coder = range_coder.writer(18 * sum(len(keys) for keys, _ in levels) + 64), _LevelCoder(model)
    code_number(writer, 5, len(levels))
    for keys, masks in levels:
        coder.code(writer, keys, masks, density_of(masks))
    return range_coder.finish(writer)


def decode(data: bytes, count: int, model: bytes) -> np.ndarray:
    reader, coder, keys = range_coder.reader(data), _LevelCoder(model), np.zeros(1, np.int64)
    depth = code_number(reader, 5, 0)
    if depth > GRID_BITS:
        raise CorruptError(f"an octree has {depth} levels, and the most is {GRID_BITS}")
    for _ in range(depth):
        masks = np.zeros(len(keys), np.uint8)
        coder.code(reader, keys, masks, 0)
        if np.bitwise_count(masks).sum() > count:
            raise CorruptError(f"an octree has more than its {count} points")
        children = np.flatnonzero(np.unpackbits(masks, bitorder="little").view(bool))
        keys = np.sort(2 * keys[children >> 3] + _CHILD_KEYS[children & 7])
    if len(keys) != count:
        raise CorruptError(f"an octree has {len(keys)} points, not {count}")
    voxels = np.empty((count, 3), np.int32)
    for axis in range(3):
        voxels[:, axis] = keys >> (2 - axis) * _AXIS_BITS & (1 << _AXIS_BITS) - 1
    return voxels


def levels_of(voxels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each level's keys in ascending order and their masks of children, from the finest level to the root."""
    keys = np.empty(len(voxels), np.int64)
    _pack(np.ascontiguousarray(voxels, np.int32), keys)
    while keys.any():
        _tag_with_parents(keys)
        keys.view(np.uint64).sort()
        masks = np.zeros(len(keys), np.uint8)
        count = _merge_siblings(keys, masks)
        yield keys[:count].copy(), masks[:count]
        keys = keys[:count]


def density_of(masks: np.ndarray) -> int:
    return min(int(8 * np.bitwise_count(masks).mean()) - 8, DENSITIES - 1)


def window_of(inputs: np.ndarray) -> Window:
    """The window for a model's inputs: rows of x, y and z offsets and a child, or -1 for the node itself."""
    reach = int(np.abs(inputs[:, :3]).max())
    side, rows = np.arange(-reach, reach + 1), np.full((2 * reach + 1,) * 3 + (9,), -1)
    rows[*(inputs[:, :3] + reach).T, inputs[:, 3]] = np.arange(len(inputs))
    rows = rows.reshape(-1, 9)
    return Window(reach, (side[:, None] * _STEPS[0] + side * _STEPS[1]).ravel(), rows[:, 8].copy(), rows[:, :8].copy())


def predictor_of(model: models.Model) -> tuple[Window, Predictor]:
    rows = model["octree.table"]
    table = aligned_zeros((rows.shape[1] // SPAN, len(rows), SPAN), np.int16)
    table[:] = rows.reshape(len(rows), -1, SPAN).transpose(1, 0, 2)
    output = model["octree.output"] * np.float32(1 / UNIT)
    network, rate = pack(models.layers(model, "octree")), 2.0 ** -int(model["octree.learning_shift"])
    return window_of(model["octree.inputs"]), Predictor(table, model["octree.siblings"], network, output, rate)


@functools.cache
def _predictor(model: bytes) -> tuple[Window, Predictor]:
    return predictor_of(models.load(model))


class _LevelCoder:
    """One stream's working memory, and what it has learned."""

    def __init__(self, model: bytes) -> None:
        self.window, trained = _predictor(model)
        self.predictor = trained._replace(output=trained.output.copy())
        self.sums, self.rows = aligned_zeros((len(trained.table), SPAN), np.int16), rows_for([trained.network], 1)

    def code(self, coder: RangeCoder, keys: np.ndarray, masks: np.ndarray, density: int) -> None:
        density = code_number(coder, 5, density)
        search = new_search(self.window)
        search[2, 0] = self.predictor.table.shape[1] - DENSITIES + density
        _code_level(coder, np.append(keys, _END), masks, self.window, self.predictor, search, self.sums, self.rows)


def new_search(window: Window) -> np.ndarray:
    """Working memory for `find_inputs`: a cursor for each run, the nodes found, and the true inputs."""
    return np.zeros((3, 9 * len(window.node_rows) + 2), np.int64)


@inner
def find_inputs(keys: np.ndarray, masks: np.ndarray, node: int, window: Window, search: np.ndarray) -> int:
    """List the rows of a node's true inputs in search[2], after the first, and return the list's length.

    Nodes come in order. Lists grow without branches: an entry is always written, and kept by counting it.
    """
    side, found, count = 2 * window.reach + 1, 0, 1
    for run in range(len(window.runs)):
        lowest, at = keys[node] + window.runs[run] - window.reach, search[0, run]
        at += keys[at] < lowest
        at += keys[at] < lowest
        while keys[at] < lowest:
            at += 1
        search[0, run] = at
        for other in range(at, at + side):
            search[1, found] = (other << 8) + run * side + keys[other] - lowest
            found += keys[other] - lowest < side
    for entry in range(found):
        other, place = search[1, entry] >> 8, search[1, entry] & 255
        search[2, count] = window.node_rows[place]
        count += window.node_rows[place] >= 0
        if other < node:
            for child in range(8):
                search[2, count] = window.child_rows[place, child]
                count += (int(masks[other]) >> child) & int(window.child_rows[place, child] >= 0)
    return count


@kernel
def _code_level(
    coder: RangeCoder,
    keys: np.ndarray,
    masks: np.ndarray,
    window: Window,
    predictor: Predictor,
    search: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
) -> None:
    width = predictor.siblings.shape[1]
    for node in range(len(masks)):
        count = find_inputs(keys, masks, node, window, search)
        for span in range(len(sums)):
            sum_rows(predictor.table, span, sums, span, search[2], 0, count)
        earlier, mask = 1, 0
        for child in range(8):
            bit = 1  # a node has at least one child
            if child < 7 or mask:
                for column in range(0, width, LANES):
                    hidden = load16(sums, (0, child * width + column)) + load16(predictor.siblings, (earlier, column))
                    store(rows, (0, column), minimum(maximum(hidden, 0), 32767))
                bit = _code_child(coder, predictor, rows, child, (int(masks[node]) >> child) & 1)
            earlier, mask = 2 * earlier + bit, mask | bit << child
        masks[node] = mask


@inline
def _code_child(coder: RangeCoder, predictor: Predictor, rows: np.ndarray, child: int, bit: int) -> int:
    start, output, terms = evaluate_one(predictor.network, rows, 1), predictor.output, fill16(0)
    for column in range(0, output.shape[1], LANES):
        terms = terms + maximum(load16(rows, (0, start + column)), 0) * load16(output, (child, column))
    chance = sigmoid(fill4(total(terms)) * (1 / UNIT))[0]
    bit = code_bit(coder, max(1, min(ONE - 1, int(chance * np.float32(ONE)))), bit)
    step = (np.float32(bit) - chance) * np.float32(predictor.learning_rate / UNIT)
    for column in range(0, output.shape[1], LANES):
        store(
            output,
            (child, column),
            load16(output, (child, column)) + maximum(load16(rows, (0, start + column)), 0) * step,
        )
    return bit


@kernel
def _pack(voxels: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        keys[i] = (int(voxels[i, 0]) << 2 * _AXIS_BITS) + (int(voxels[i, 1]) << _AXIS_BITS) + int(voxels[i, 2])


_LOW_BITS = int(_STEPS.sum())


@kernel
def _tag_with_parents(keys: np.ndarray) -> None:
    """Replace each key by its parent's, shifted left to make room for which child it is."""
    for i in range(len(keys)):
        child = (keys[i] >> 2 * _AXIS_BITS - 2 & 4) | (keys[i] >> _AXIS_BITS - 1 & 2) | (keys[i] & 1)
        keys[i] = (keys[i] & ~_LOW_BITS) << 2 | child


@kernel
def _merge_siblings(keys: np.ndarray, masks: np.ndarray) -> int:
    count, previous = 0, -1
    for i in range(len(keys)):
        parent, child = keys[i] >> 3 & (1 << 61) - 1, keys[i] & 7
        count += parent != previous
        keys[count - 1] = previous = parent
        masks[count - 1] |= 1 << child
    return count
