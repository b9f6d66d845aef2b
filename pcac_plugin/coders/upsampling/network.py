"""A sparse convolutional network: from the cells around each cell to the coefficients of its voxels' scores."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.upsampling.grid import (
    AXIS_INPUTS,
    INPUTS,
    TERMS,
    WINDOW_CELLS,
    WINDOW_REACH,
    WINDOW_SIDE,
    CellGrid,
    mirrored_inputs,
)
from pcac_plugin.coders.upsampling.keys import X_STRIDE, Y_STRIDE, from_keys, to_keys, with_end
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks import inference, models
from pcac_plugin.numerics.networks.inference import UNIT, evaluate
from pcac_plugin.numerics.simd import LANES, load16, store

_BATCH_CELLS = 32  # whose working rows stay in the first-level cache


class ResidualBlock(NamedTuple):
    offsets: tuple[int, ...]  # the keys of the neighbours that it reads, relative to a cell's
    perceptron: np.ndarray


class MirroredNetwork(NamedTuple):
    """The network as it would see the cells in a mirror. Its weights are rearranged, so that the cells need not be."""

    stem: np.ndarray
    blocks: list[ResidualBlock]
    head: np.ndarray
    signs: np.ndarray  # of the coefficients


class Ensemble(NamedTuple):
    """The networks whose coefficients are summed. Their errors differ, so the sum is better than any one."""

    networks: list[MirroredNetwork]
    basis: np.ndarray  # [width of the cell - 1, voxel, term]


def load_ensemble(model: bytes, mirrors: int) -> Ensemble:
    """Bit m of `mirrors` asks for the mirror whose own three bits say which of x, y and z it reverses."""
    arrays = models.load(model)
    if "upsampling.basis" not in arrays:
        raise CorruptError(f"model {model.hex()} is not one for upsampling")
    networks = [_mirrored_network(model, mirror) for mirror in range(8) if mirrors >> mirror & 1]
    return Ensemble(networks, arrays["upsampling.basis"].astype(np.int64))


@functools.cache
def _mirrored_network(model: bytes, mirror: int) -> MirroredNetwork:
    arrays, (x, y, z) = models.load(model), [-1 if mirror >> bit & 1 else 1 for bit in (2, 1, 0)]

    def perceptron(part: str, inputs: np.ndarray | slice = slice(None)) -> np.ndarray:
        (weights, biases), *later = models.layers(arrays, f"upsampling.{part}")
        return inference.pack(len(weights), [(weights[inputs], biases), *later])

    def block(part: str) -> ResidualBlock:
        offsets = to_keys(arrays[f"upsampling.{part}.neighbors"] * np.array([x, y, z]))
        return ResidualBlock(tuple(offsets.tolist()), perceptron(part))

    blocks = [block(f"block{number}") for number in range(sum(key.endswith(".neighbors") for key in arrays))]
    signs = np.einsum("a,b,c->abc", *(sign ** np.arange(TERMS) for sign in (x, y, z))).ravel().astype(np.int32)
    return MirroredNetwork(perceptron("stem", mirrored_inputs(x, y, z)), blocks, perceptron("head"), signs)


def windows_of(cells: np.ndarray) -> np.ndarray:
    """For cells with these ascending keys, which of the 5 x 5 x 5 places around each are occupied."""
    windows = np.zeros((len(cells), WINDOW_CELLS), np.uint8)
    _mark_windows(with_end(cells), np.zeros(WINDOW_SIDE**2, np.int64), windows)
    return windows


def coefficients(
    ensemble: Ensemble, cells: np.ndarray, windows: np.ndarray, grid: CellGrid, voxel_count: int
) -> np.ndarray:
    """For each cell, the sum of the networks' outputs."""
    inputs, no_neighbors = _inputs(cells, windows, grid, voxel_count), np.empty((len(cells), 0), np.int32)
    sums = np.zeros((len(cells), TERMS**3), np.int32)
    for network in ensemble.networks:
        features = _apply(network.stem, inputs, no_neighbors)
        neighbors = {offsets: _neighbors(cells, offsets) for offsets in {block.offsets for block in network.blocks}}
        for block in network.blocks:
            features += _apply(block.perceptron, features, neighbors[block.offsets])
        sums += _apply(network.head, features, no_neighbors)[:-1] * network.signs
    return sums


def _inputs(cells: np.ndarray, windows: np.ndarray, grid: CellGrid, voxel_count: int) -> np.ndarray:
    """Like all features, these have a last row of zeros, which stands for an empty cell."""
    inputs = np.zeros((len(cells) + 1, INPUTS), np.int16)
    np.multiply(windows, np.int16(UNIT), out=inputs[:-1, :WINDOW_CELLS])
    start = WINDOW_CELLS
    for along in from_keys(cells).T:
        low, high = int(along.min()), int(along.max())
        inputs[:-1, start : start + AXIS_INPUTS] = grid.axis_inputs(low, high).take(along - low, axis=0)
        start += AXIS_INPUTS
    shared = grid.shared_inputs(len(cells), voxel_count)
    inputs[:-1, start : start + len(shared)] = shared
    return inputs


def _neighbors(cells: np.ndarray, offsets: tuple[int, ...]) -> np.ndarray:
    found = np.empty((len(cells), len(offsets)), np.int32)
    _find_neighbors(with_end(cells), np.array(offsets), np.zeros(len(offsets), np.int64), found)
    return found


def _apply(perceptron: np.ndarray, features: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    layers, inputs = perceptron[:2].tolist()
    outputs = np.empty((len(features), perceptron[1 + layers]), np.int16)
    outputs[-1] = 0
    borrowed = (inputs - features.shape[1]) // max(neighbors.shape[1], 1)
    _apply_to_cells(perceptron, features, neighbors, borrowed, inference.rows_for([perceptron], _BATCH_CELLS), outputs)
    return outputs


@kernel
def _mark_windows(keys: np.ndarray, cursors: np.ndarray, windows: np.ndarray) -> None:
    """A window is lines along z, each of which is a run of the keys. Each line's cursor only moves forwards."""
    for cell in range(len(windows)):
        for line in range(len(cursors)):
            x, y = line // WINDOW_SIDE - WINDOW_REACH, line % WINDOW_SIDE - WINDOW_REACH
            first, at = keys[cell] + x * X_STRIDE + y * Y_STRIDE - WINDOW_REACH, cursors[line]
            while keys[at] < first:
                at += 1
            cursors[line] = at
            while keys[at] < first + WINDOW_SIDE:
                windows[cell, line * WINDOW_SIDE + keys[at] - first] = 1
                at += 1


@kernel
def _find_neighbors(keys: np.ndarray, offsets: np.ndarray, cursors: np.ndarray, found: np.ndarray) -> None:
    for cell in range(len(found)):
        for neighbor in range(len(offsets)):
            wanted, at = keys[cell] + offsets[neighbor], cursors[neighbor]
            at += keys[at] < wanted  # the usual move, without a branch
            while keys[at] < wanted:
                at += 1
            cursors[neighbor] = at
            found[cell, neighbor] = at if keys[at] == wanted else len(found)


@kernel
def _apply_to_cells(
    perceptron: np.ndarray,
    features: np.ndarray,
    neighbors: np.ndarray,
    borrowed: int,
    rows: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """A cell's input is its own features, and then the first `borrowed` of each neighbour's."""
    width = features.shape[1]
    for first in range(0, len(neighbors), _BATCH_CELLS):
        count = min(_BATCH_CELLS, len(neighbors) - first)
        for row in range(count):
            _copy(features, first + row, 0, rows, row, 0, width)
            for neighbor in range(neighbors.shape[1]):
                _copy(features, neighbors[first + row, neighbor], 0, rows, row, width + neighbor * borrowed, borrowed)
        start = evaluate(perceptron, rows, count)
        for row in range(count):
            _copy(rows, row, start, outputs, first + row, 0, outputs.shape[1])


@inline
def _copy(
    source: np.ndarray, source_row: int, source_start: int, target: np.ndarray, row: int, start: int, count: int
) -> None:
    for column in range(0, count, LANES):
        store(target, (row, start + column), load16(source, (source_row, source_start + column)))
