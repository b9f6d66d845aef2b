"""Which children of an octree's nodes are occupied: their prediction and coding (spec/octree.md).

A child's log odds are the sum of a network's output, a linear term in the network's inputs, and the biases of four
contexts. The network's last layer, the linear term and the biases keep learning while they code.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.octree import forecast as forecasting
from pcac_plugin.coders.octree.forecast import SURE_ODDS, ForecastLevel, Refiner, Window
from pcac_plugin.coders.octree.inputs import CHILDREN, InputSearch, InputWindow, coordinate, find_inputs, window_of
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bit
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.memory import aligned_copy, aligned_zeros
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.activations import sigmoid
from pcac_plugin.numerics.networks.inference import UNIT, evaluate_one, rows_for
from pcac_plugin.numerics.networks.models import Model
from pcac_plugin.numerics.networks.sparse_layer import SPAN, sum_rows
from pcac_plugin.numerics.networks.tuning import ModelNetwork, TunedNetwork
from pcac_plugin.numerics.simd import (
    LANES,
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

# The contexts: a child's plane along each axis, and then its pattern of earlier siblings and of shared faces.
_PLANES = 4096  # along an axis; beyond that they repeat
_FIRST_PATTERN, _FACE_PATTERNS = 3 * _PLANES, 64
_CONTEXTS = _FIRST_PATTERN + 2**CHILDREN * _FACE_PATTERNS
_BIAS, _EVIDENCE = 0, 1  # of a context; its bias moves by each error over the evidence, as in Newton's method
_EVIDENCE_GAIN = np.float32(0.625)  # times a bit's variance; the exact curvature would be ln 2 times it
_LINEAR_RATE = 4  # times the last layer's
_NOTABLE_ERROR = 2.0**-10  # a smaller error teaches the middle layers too little for its time
_LARGEST_ACTIVATION = 32767


class OctreeModel(NamedTuple):
    """A model's arrays, as the kernel reads them."""

    window: InputWindow
    first_layer: np.ndarray  # [span, input row] for 8 children side by side
    sibling_rows: np.ndarray  # [1, then the earlier children's bits] added to the first layer
    middle_layers: ModelNetwork
    last_layer: np.ndarray  # [child]
    learning_rate: float
    priors: np.ndarray  # the evidence that a plane, and a pattern, start with


class OctreeState(NamedTuple):
    """What one stream has learned, and its working arrays."""

    middle_layers: TunedNetwork
    last_layer: np.ndarray
    linear_weights: np.ndarray  # [input row, child]
    contexts: np.ndarray  # [context] _BIAS and _EVIDENCE
    errors: np.ndarray  # [child] of the node in hand: its bit less its chance
    first_sums: np.ndarray  # the first layer for that node, before any sibling
    network_rows: np.ndarray
    refiner: Refiner


def prepare_model(model: Model) -> OctreeModel:
    table = model["octree.table"]
    return OctreeModel(
        window=window_of(model["octree.inputs"]),
        first_layer=aligned_copy(table.reshape(len(table), -1, SPAN).transpose(1, 0, 2)),
        sibling_rows=model["octree.siblings"],
        middle_layers=tuning.load_network(model, "octree", table.shape[1] // CHILDREN),
        last_layer=model["octree.output"] * np.float32(1 / UNIT),
        learning_rate=2.0 ** -int(model["octree.learning_shift"]),
        priors=model["octree.priors"].astype(np.float32),
    )


def new_state(model: OctreeModel) -> OctreeState:
    spans, input_rows, _ = model.first_layer.shape
    return OctreeState(
        middle_layers=tuning.start_tuning(model.middle_layers),
        last_layer=model.last_layer.copy(),
        linear_weights=aligned_zeros((input_rows, CHILDREN)),
        contexts=np.zeros((_CONTEXTS, 2), np.float32),
        errors=np.zeros(CHILDREN, np.float32),
        first_sums=aligned_zeros((spans, SPAN), np.int16),
        network_rows=rows_for([model.middle_layers.packed], 1),
        refiner=forecasting.new_refiner(),
    )


def code_level(
    coder: RangeCoder,
    search: InputSearch,
    masks: np.ndarray,
    model: OctreeModel,
    state: OctreeState,
    forecast: ForecastLevel,
) -> None:
    """Write the masks of a level's nodes, which have a bit for each occupied child, or read into them."""
    state.contexts[:_FIRST_PATTERN] = 0  # each level has planes of its own
    _code_nodes(coder, search, masks, model, state, forecast)


@kernel
def _code_nodes(
    coder: RangeCoder,
    search: InputSearch,
    masks: np.ndarray,
    model: OctreeModel,
    state: OctreeState,
    forecast: ForecastLevel,
) -> None:
    linear_weights, active_rows, last_child = state.linear_weights, search.active_rows, CHILDREN - 1
    for node in range(len(masks)):
        row_count, faces = find_inputs(search, masks, node, model.window)
        for span in range(len(state.first_sums)):
            sum_rows(model.first_layer, span, state.first_sums, span, active_rows, 0, row_count)
        linear_odds = fill8(0)
        for entry in range(row_count):
            linear_odds = linear_odds + load8(linear_weights, active_rows[entry])
        window = Window(0, 0, 0)
        if len(forecast.masks):
            window = forecasting.window_around(search.keys, masks, node, forecast)
        siblings, mask, state.errors[last_child] = 1, 0, 0
        for child in range(CHILDREN):
            bit = 1  # a node has at least one child
            if child < last_child or mask:
                _finish_first_layer(state.first_sums, child, model.sibling_rows, siblings, state.network_rows)
                contexts = _contexts_of(search.keys[node], child, siblings, faces)
                wanted = (int(masks[node]) >> child) & 1
                bit = _code_child(coder, model, state, child, contexts, window, linear_odds[child], wanted)
            window = forecasting.with_child(window, child, bit)
            siblings, mask = 2 * siblings + bit, mask | bit << child
        masks[node] = mask
        change = load8(state.errors, 0) * (_LINEAR_RATE * model.learning_rate)
        for entry in range(row_count):
            store(linear_weights, active_rows[entry], load8(linear_weights, active_rows[entry]) + change)


@inline
def _finish_first_layer(
    first_sums: np.ndarray, child: int, sibling_rows: np.ndarray, siblings: int, network_rows: np.ndarray
) -> None:
    width = sibling_rows.shape[1]
    for column in range(0, width, LANES):
        sums = load16(first_sums, (0, child * width + column)) + load16(sibling_rows, (siblings, column))
        store(network_rows, (0, column), minimum(maximum(sums, 0), _LARGEST_ACTIVATION))


@inline
def _contexts_of(key: int, child: int, siblings: int, faces: int) -> tuple[int, int, int, int]:
    x = 2 * coordinate(key, 0) + (child >> 2)
    y = 2 * coordinate(key, 1) + (child >> 1 & 1)
    z = 2 * coordinate(key, 2) + (child & 1)
    pattern = siblings * _FACE_PATTERNS + faces
    return x % _PLANES, y % _PLANES + _PLANES, z % _PLANES + 2 * _PLANES, pattern + _FIRST_PATTERN


@inline
def _code_child(
    coder: RangeCoder,
    model: OctreeModel,
    state: OctreeState,
    child: int,
    contexts: tuple[int, int, int, int],
    window: Window,
    odds: np.float32,
    bit: int,
) -> int:
    """Write or read whether a child is occupied, and learn from it. `odds` is the linear term."""
    network, weights, rows = state.middle_layers, state.last_layer, state.network_rows
    hidden, terms = evaluate_one(network.packed, rows, 1), fill16(0)
    for column in range(0, weights.shape[1], LANES):
        terms = terms + maximum(load16(rows, (0, hidden + column)), 0) * load16(weights, (child, column))
    for context in contexts:
        odds += state.contexts[context, _BIAS]
    all_odds = fill4(total(terms)) * (1 / UNIT) + odds
    is_refined = window.forecast != 0 and abs(all_odds[0]) < SURE_ODDS
    if is_refined:
        chance, inputs = forecasting.refine(state.refiner, window, child, all_odds[0])
    else:
        chance, inputs = sigmoid(all_odds)[0], 0
    bit = code_bit(coder, max(1, min(ONE - 1, int(chance * np.float32(ONE)))), bit)

    state.errors[child] = error = np.float32(bit) - chance
    if is_refined:
        forecasting.learn(state.refiner, window, child, all_odds[0], inputs, error)
    if network.tuning.layers and abs(error) > _NOTABLE_ERROR and tuning.keeps_sample(network):
        for column in range(0, weights.shape[1], LANES):
            gradients = load16(weights, (child, column)) * error
            tuning.set_gradients(network, column, where_less(0, load16(rows, (0, hidden + column)), gradients, 0))
        tuning.learn(network, rows, 0)
    for column in range(0, weights.shape[1], LANES):
        change = maximum(load16(rows, (0, hidden + column)), 0) * (error * np.float32(model.learning_rate / UNIT))
        store(weights, (child, column), load16(weights, (child, column)) + change)
    for context in contexts:
        prior = model.priors[int(context >= _FIRST_PATTERN)]
        state.contexts[context, _EVIDENCE] += chance * (np.float32(1) - chance) * _EVIDENCE_GAIN
        state.contexts[context, _BIAS] += error / (state.contexts[context, _EVIDENCE] + prior)
    return bit
