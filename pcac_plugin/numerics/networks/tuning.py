"""A network that goes on training while it codes, alike in the encoder and the decoder (spec/models.md).

The coder gives the gradient of each outcome's log-likelihood by the network's outputs. After a batch of such samples,
the last layers take one step of RMSprop in float32, and are rounded back into the integer network.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.memory import aligned_copy, aligned_zeros
from pcac_plugin.numerics.networks.inference import LAYERS, WEIGHT_BITS, WIDTHS, pack, weight_places
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.simd import LANES, Vector, fill16, floor, load16, maximum, minimum, sqrt, store, where_less

_BATCH = 64  # samples
_WARM_UP_STEPS = 8  # the rate starts low, while the mean squares are still unsure
_SLOWING_STEPS = 64  # from about here the rate falls with the square root of the steps
_MEMORY_STEPS = 128  # of the mean squares
_RATE_UNITS = 16  # in a weight's last bit
_LEAST_SQUARE = 16  # RMSprop's epsilon, so that a weight with almost no gradient stays put
_LARGEST_WEIGHT = 32767
_KEPT, _TO_SKIP = 0, 1  # in a network's counts of samples


class Tuning(NamedTuple):
    """A model's settings for one network."""

    layers: int  # how many of the last are tuned
    gap: int  # one sample in so many is kept
    rate: int  # in sixteenths of a weight's last bit


UNTUNED = Tuning(0, 1, 0)


class ModelNetwork(NamedTuple):
    """A network as its model has it, ready to be copied for each stream."""

    packed: np.ndarray  # as inference.py runs it
    tuning: Tuning
    places: np.ndarray  # [tuned layer, output, input] where each weight is in `packed`
    weights: np.ndarray  # the same weights as float32


class TunedNetwork(NamedTuple):
    """One stream's copy of a network, with the batch of samples that it is gathering."""

    packed: np.ndarray
    tuning: Tuning
    places: np.ndarray
    weights: np.ndarray
    mean_squares: np.ndarray  # of each weight's gradient
    weight_gradients: np.ndarray  # [output, input] of the layer in hand
    inputs: np.ndarray  # [tuned layer, sample, input]
    output_gradients: np.ndarray  # [tuned layer, sample, output]
    counts: np.ndarray  # the samples _KEPT so far, and those _TO_SKIP before the next


def load_network(model: Model, name: str, inputs: int) -> ModelNetwork:
    packed, tuning = pack(inputs, layers(model, name)), Tuning(*map(int, model.get(f"{name}.tuning", UNTUNED)))
    tuned = weight_places(packed)[packed[LAYERS] - tuning.layers :]
    rows, columns = np.max([(0, 0), *(found.shape for found in tuned)], axis=0)
    places = np.zeros((len(tuned), rows, columns + LANES), np.uint32)  # the spare columns spread rows over the cache
    for padded, found in zip(places, tuned, strict=True):
        padded[: found.shape[0], : found.shape[1]] = found
    return ModelNetwork(packed, tuning, places, packed[places].astype(np.float32))


def start_tuning(network: ModelNetwork) -> TunedNetwork:
    depth, rows, columns = network.places.shape
    return TunedNetwork(
        packed=aligned_copy(network.packed) if depth else network.packed,
        tuning=network.tuning,
        places=network.places,
        weights=aligned_copy(network.weights),
        mean_squares=aligned_zeros(network.weights.shape),
        weight_gradients=aligned_zeros((rows, columns)),
        inputs=aligned_zeros((depth, _BATCH, columns)),
        output_gradients=aligned_zeros((depth, _BATCH, rows + LANES)),
        counts=np.zeros(2, np.int64),
    )


@inline
def keeps_sample(network: TunedNetwork) -> bool:
    """Count a sample, and tell whether it is one of those kept. If so, call `set_gradients` and then `learn`."""
    is_due = network.counts[_TO_SKIP] == 0
    network.counts[_TO_SKIP] = network.tuning.gap - 1 if is_due else network.counts[_TO_SKIP] - 1
    return is_due and network.tuning.layers > 0


@inline
def set_gradients(network: TunedNetwork, first_output: int, gradients: Vector) -> None:
    last_layer, sample = network.tuning.layers - 1, network.counts[_KEPT] % _BATCH
    store(network.output_gradients, (last_layer, sample, first_output), gradients)


@inner
def learn(network: TunedNetwork, rows: np.ndarray, row: int) -> None:
    """Keep the layers' inputs that inference left in this row, and take a step if that fills the batch."""
    sample, frozen, start = network.counts[_KEPT] % _BATCH, network.packed[LAYERS] - network.tuning.layers, 0
    for layer in range(-frozen, network.tuning.layers):  # counted from the first that is tuned
        width = int(network.packed[WIDTHS + frozen + layer])
        for column in range(0, width if layer >= 0 else 0, LANES):
            store(network.inputs, (layer, sample, column), load16(rows, (row, start + column)))
        start += width
    network.counts[_KEPT] += 1
    if sample == _BATCH - 1:
        for layer in range(network.tuning.layers - 1, -1, -1):
            width_at = WIDTHS + frozen + layer
            inputs, outputs = int(network.packed[width_at]), int(network.packed[width_at + 1])
            if layer:
                _backpropagate(network, layer, inputs, outputs)
            by_output = network.output_gradients[layer].T
            _multiply(by_output, network.inputs[layer], network.weight_gradients, outputs, _BATCH, inputs)
            _update_weights(network, layer, inputs, outputs)


@inline
def _backpropagate(network: TunedNetwork, layer: int, inputs: int, outputs: int) -> None:
    """Set the output gradients of the layer before."""
    before = network.output_gradients[layer - 1]
    _multiply(network.output_gradients[layer], network.weights[layer], before, _BATCH, outputs, inputs)
    for sample in range(_BATCH):
        for column in range(0, inputs, LANES):
            gradients = load16(before, (sample, column)) * 2.0**-WEIGHT_BITS
            activations = load16(network.inputs, (layer, sample, column))
            store(before, (sample, column), where_less(0, activations, gradients, 0))


@inline
def _update_weights(network: TunedNetwork, layer: int, inputs: int, outputs: int) -> None:
    """Move the layer's weights up their gradient."""
    weights, mean_squares, places = network.weights[layer], network.mean_squares[layer], network.places[layer]
    gradients = rounded = network.weight_gradients  # each gradient makes way for its new weight
    steps = network.counts[_KEPT] // _BATCH
    rate = network.tuning.rate * steps / (_RATE_UNITS * (steps + _WARM_UP_STEPS) * np.sqrt(1 + steps / _SLOWING_STEPS))
    fade = (steps + _MEMORY_STEPS - 1) / (steps * _MEMORY_STEPS)
    for output in range(outputs):
        for column in range(0, inputs, LANES):
            at = output, column
            gradient, mean_square = load16(gradients, at), load16(mean_squares, at)
            mean_square = mean_square + (gradient * gradient + _LEAST_SQUARE - mean_square) * fade
            weight = load16(weights, at) + gradient * rate / sqrt(mean_square)
            weight = minimum(maximum(weight, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)
            store(mean_squares, at, mean_square)
            store(weights, at, weight)
            store(rounded, at, floor(weight + 0.5))
        for column in range(inputs):
            network.packed[places[output, np.uint64(column)]] = np.int32(rounded[output, np.uint64(column)])


@inner
def _multiply(left: np.ndarray, right: np.ndarray, result: np.ndarray, rows: int, terms: int, columns: int) -> None:
    """The product of two matrices, each sum taken in order, two rows by two vectors at a time."""
    for column in range(0, columns, 2 * LANES):
        for row in range(0, rows, 2):
            a = b = c = d = fill16(0)
            for term in range(terms):
                low, high = load16(right, (term, column)), load16(right, (term, column + LANES))
                upper, lower = left[np.uint64(row), np.uint64(term)], left[np.uint64(row + 1), np.uint64(term)]
                a, b, c, d = a + low * upper, b + high * upper, c + low * lower, d + high * lower
            store(result, (row, column), a)
            store(result, (row, column + LANES), b)
            store(result, (row + 1, column), c)
            store(result, (row + 1, column + LANES), d)
