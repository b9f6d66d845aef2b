"""Which children of an octree's nodes are occupied: their prediction and coding (spec/octree.md).

A node is a key that packs x, y and z. A network's first layer sums a row for each occupied node nearby and for each
child of those already coded. Its last layer, a linear term and some biases keep learning while they code.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bit
from pcac_plugin.numerics.jit import inline, inner, kernel
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.activations import sigmoid
from pcac_plugin.numerics.networks.embedding import SPAN, sum_rows
from pcac_plugin.numerics.networks.inference import UNIT, evaluate_one, rows_for
from pcac_plugin.numerics.networks.models import Model
from pcac_plugin.numerics.networks.tuning import Tunable, Tuner
from pcac_plugin.numerics.simd import (
    LANES,
    aligned_copy,
    aligned_zeros,
    fill4,
    fill8,
    fill16,
    load8,
    load16,
    maximum,
    minimum,
    store,
    total,
    where_less,
)

AXIS_BITS = 21
STEPS = np.array([1 << 2 * AXIS_BITS, 1 << AXIS_BITS, 1])
BORDERS = 15  # for each axis: the first two planes of the grid, the last two, and a last that is half used
DENSITIES = 32  # steps of 1/8 in a level's mean number of children
_NOTABLE = 2.0**-10  # a smaller error teaches the middle layers too little for its time
_END = np.full(8, 1 << 62)
_PLANES = 4096  # coordinates along an axis that have a bias of their own
_PATTERNS = 3 * _PLANES  # where the biases for patterns of siblings and face neighbours start


class Window(NamedTuple):
    """Which inputs the first layer has. Places go in raster order, and a row number is -1 where there is none."""

    reach: int
    runs: np.ndarray  # [run] the key offset of each line of places along z
    node_rows: np.ndarray  # [place] for an occupied node
    child_rows: np.ndarray  # [place, child] for its occupied children
    faces: np.ndarray  # [place] a bit of its own if it shares a face with the centre
    borders: int  # their first row


class Predictor(NamedTuple):
    window: Window
    table: np.ndarray  # [span, row] the first layer, for 8 children side by side; borders and densities come last
    siblings: np.ndarray  # [1, then the earlier children's bits] added to the first layer
    middle: Tunable  # the layers between the first and the last
    output: np.ndarray  # [child] the last layer's first weights
    learning_rate: float
    priors: np.ndarray  # the evidence that a plane's bias, and a pattern's, start with


class Memory(NamedTuple):
    """What one stream has learned, and its working arrays."""

    output: np.ndarray
    linear: np.ndarray  # [row] a weight for each child
    biases: np.ndarray  # [context] a bias and the evidence for it
    errors: np.ndarray  # [child] of the node in hand
    sums: np.ndarray
    rows: np.ndarray
    tuner: Tuner


def window_of(inputs: np.ndarray) -> Window:
    """The window for a model's inputs: rows of x, y and z offsets and a child, or -1 for the node itself."""
    reach = int(np.abs(inputs[:, :3]).max())
    side = np.arange(-reach, reach + 1)
    rows = np.full((len(side),) * 3 + (9,), -1)
    rows[*(inputs[:, :3] + reach).T, inputs[:, 3]] = np.arange(len(inputs))
    rows, faces = rows.reshape(-1, 9), np.zeros(len(side) ** 3, np.int64)
    faces[np.flatnonzero(sum(np.ix_(*[abs(side)] * 3)) == 1)] = 1 << np.arange(6)
    runs = (side[:, None] * STEPS[0] + side * STEPS[1]).ravel()
    return Window(reach, runs, rows[:, 8].copy(), rows[:, :8].copy(), faces, len(inputs))


def predictor_of(model: Model) -> Predictor:
    rows = model["octree.table"]
    table = aligned_copy(rows.reshape(len(rows), -1, SPAN).transpose(1, 0, 2))
    window, middle = window_of(model["octree.inputs"]), tuning.tunable(model, "octree", rows.shape[1] // 8)
    output = model["octree.output"] * np.float32(1 / UNIT)
    learning = 2.0 ** -int(model["octree.learning_shift"]), model["octree.priors"].astype(np.float32)
    return Predictor(window, table, model["octree.siblings"], middle, output, *learning)


def new_memory(predictor: Predictor) -> Memory:
    spans, inputs, _ = predictor.table.shape
    learned = predictor.output.copy(), aligned_zeros((inputs, 8)), np.zeros((_PATTERNS + 256 * 64, 2), np.float32)
    scratch = np.zeros(8, np.float32), aligned_zeros((spans, SPAN), np.int16), rows_for([predictor.middle.network], 1)
    return Memory(*learned, *scratch, tuning.new_tuner(predictor.middle))


def new_search(keys: np.ndarray, last: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """For `find_inputs`: the keys with an end that no search passes, and rows for cursors, nodes, inputs and `last`."""
    search = np.zeros((4, 9 * len(window.node_rows) + BORDERS + 2), np.int64)
    search[3, :3] = last
    return np.append(keys, _END), search


def code_level(
    coder: RangeCoder,
    keys: np.ndarray,
    masks: np.ndarray,
    last: np.ndarray,
    density: int,
    predictor: Predictor,
    memory: Memory,
) -> None:
    """Write the masks of the nodes with these ascending keys, or read into them. `last` is the children's bound."""
    keys, search = new_search(keys, last, predictor.window)
    search[2, 0] = len(memory.linear) - DENSITIES + density
    memory.biases[:_PATTERNS] = 0
    _code_nodes(coder, keys, masks, search, predictor, memory)


@inner
def find_inputs(keys: np.ndarray, masks: np.ndarray, node: int, window: Window, search: np.ndarray) -> tuple[int, int]:
    """List the rows of a node's true inputs in search[2], after the first. Returns its length and the faces.

    Nodes come in order. Lists grow without branches: an entry is always written, and kept by counting it.
    """
    side, found, count, faces = 2 * window.reach + 1, 0, 1, 0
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
        faces |= window.faces[place]
        if other < node and window.child_rows[place, 0] >= 0:
            for child in range(8):
                search[2, count] = window.child_rows[place, child]
                count += (int(masks[other]) >> child) & 1
    for axis in range(3):
        at, last = keys[node] >> (2 - axis) * AXIS_BITS & (1 << AXIS_BITS) - 1, search[3, axis]
        if at < 2 or at >= (last >> 1) - 1:
            for border, touches in enumerate(
                (at == 0, at == 1, at == last >> 1, at == (last >> 1) - 1, 2 * at == last)
            ):
                search[2, count] = window.borders + 5 * axis + border
                count += touches
    return count, faces


@kernel
def _code_nodes(
    coder: RangeCoder, keys: np.ndarray, masks: np.ndarray, search: np.ndarray, predictor: Predictor, memory: Memory
) -> None:
    width, linear = predictor.siblings.shape[1], memory.linear
    for node in range(len(masks)):
        count, faces = find_inputs(keys, masks, node, predictor.window, search)
        for span in range(len(memory.sums)):
            sum_rows(predictor.table, span, memory.sums, span, search[2], 0, count)
        odds = fill8(0)
        for entry in range(count):
            odds = odds + load8(linear, search[2, entry])
        earlier, mask, memory.errors[7] = 1, 0, 0
        for child in range(8):
            bit = 1  # a node has at least one child
            if child < 7 or mask:
                for column in range(0, width, LANES):
                    hidden = load16(memory.sums, (0, child * width + column)) + load16(
                        predictor.siblings, (earlier, column)
                    )
                    store(memory.rows, (0, column), minimum(maximum(hidden, 0), 32767))
                contexts = (
                    (2 * (keys[node] >> 2 * AXIS_BITS) + (child >> 2)) % _PLANES,
                    (2 * (keys[node] >> AXIS_BITS) + (child >> 1 & 1)) % _PLANES + _PLANES,
                    (2 * keys[node] + (child & 1)) % _PLANES + 2 * _PLANES,
                    earlier * 64 + faces + _PATTERNS,
                )
                bit = _code_child(
                    coder, predictor, memory, child, contexts, odds[child], (int(masks[node]) >> child) & 1
                )
            earlier, mask = 2 * earlier + bit, mask | bit << child
        masks[node] = mask
        change = load8(memory.errors, 0) * (4 * predictor.learning_rate)
        for entry in range(count):
            store(linear, search[2, entry], load8(linear, search[2, entry]) + change)


@inline
def _code_child(
    coder: RangeCoder,
    predictor: Predictor,
    memory: Memory,
    child: int,
    contexts: tuple[int, int, int, int],
    odds: np.float32,
    bit: int,
) -> int:
    output, _, biases, errors, _, rows, tuner = memory
    start, terms = evaluate_one(tuner.network, rows, 1), fill16(0)
    for column in range(0, output.shape[1], LANES):
        terms = terms + maximum(load16(rows, (0, start + column)), 0) * load16(output, (child, column))
    for context in contexts:
        odds += biases[context, 0]
    chance = sigmoid(fill4(total(terms)) * (1 / UNIT) + odds)[0]
    bit = code_bit(coder, max(1, min(ONE - 1, int(chance * np.float32(ONE)))), bit)
    errors[child] = error = np.float32(bit) - chance
    if tuner.tuning.layers and abs(error) > _NOTABLE and tuning.wants(tuner):
        for column in range(0, output.shape[1], LANES):
            slopes = load16(output, (child, column)) * error
            tuning.set_slopes(tuner, column, where_less(0, load16(rows, (0, start + column)), slopes, 0))
        tuning.learn(tuner, rows, 0)
    for column in range(0, output.shape[1], LANES):
        change = maximum(load16(rows, (0, start + column)), 0) * (error * np.float32(predictor.learning_rate / UNIT))
        store(output, (child, column), load16(output, (child, column)) + change)
    for context in contexts:
        biases[context, 1] += chance * (np.float32(1) - chance) * np.float32(0.625)
        biases[context, 0] += error / (biases[context, 1] + predictor.priors[int(context >= _PATTERNS)])
    return bit
