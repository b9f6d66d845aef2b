"""A network that goes on training while it codes, alike in the encoder and the decoder (spec/models.md).

The coder says how the log-likelihood of what came slopes with each output. After a batch of such samples, the last
layers take one step of RMSprop in float32, and are rounded back into the integer network.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.networks.inference import WEIGHT_BITS, pack, weight_places
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    aligned_copy,
    aligned_zeros,
    fill16,
    floor,
    load16,
    maximum,
    minimum,
    sqrt,
    store,
    where_less,
)

_BATCH = 64  # samples
_WARM_UP, _SLOWING, _MEMORY = 8, 64, 128  # steps


class Tuning(NamedTuple):
    """A model's settings for one network."""

    layers: int  # how many of the last are tuned
    gap: int  # one sample in so many is used
    rate: int  # sixteenths of a weight's last bit


UNTUNED = Tuning(0, 1, 0)


class Tunable(NamedTuple):
    """A network as its model has it."""

    network: np.ndarray
    tuning: Tuning
    places: np.ndarray  # [tuned layer, output, input] where each weight is in the network
    weights: np.ndarray  # the same weights as float32


class Tuner(NamedTuple):
    """One stream's copy of a network."""

    network: np.ndarray
    tuning: Tuning
    places: np.ndarray
    weights: np.ndarray
    squares: np.ndarray  # the running mean of each weight's squared gradient
    gradient: np.ndarray  # [output, input] of the layer in hand
    inputs: np.ndarray  # [tuned layer, sample]
    slopes: np.ndarray  # [tuned layer, sample] for each output
    counts: np.ndarray  # the samples used, and those to pass over before the next


def tunable(model: Model, name: str, inputs: int) -> Tunable:
    network, tuning = pack(inputs, layers(model, name)), Tuning(*map(int, model.get(f"{name}.tuning", UNTUNED)))
    tuned = weight_places(network)[network[0] - tuning.layers :]
    rows, columns = np.max([(0, 0), *(found.shape for found in tuned)], axis=0)
    places = np.zeros((len(tuned), rows, columns + LANES), np.uint32)  # the spare lanes spread rows over the cache
    for padded, found in zip(places, tuned, strict=True):
        padded[: found.shape[0], : found.shape[1]] = found
    return Tunable(network, tuning, places, network[places].astype(np.float32))


def new_tuner(start: Tunable) -> Tuner:
    depth, rows, columns = start.places.shape
    return Tuner(
        network=aligned_copy(start.network) if depth else start.network,
        tuning=start.tuning,
        places=start.places,
        weights=aligned_copy(start.weights),
        squares=aligned_zeros(start.weights.shape),
        gradient=aligned_zeros((rows, columns)),
        inputs=aligned_zeros((depth, _BATCH, columns)),
        slopes=aligned_zeros((depth, _BATCH, rows + LANES)),
        counts=np.zeros(2, np.int64),
    )


@inline
def wants(tuner: Tuner) -> bool:
    """Offer a sample. If it is wanted, call `set_slopes` and then `learn`."""
    wanted = tuner.counts[1] == 0
    tuner.counts[1] = tuner.tuning.gap - 1 if wanted else tuner.counts[1] - 1
    return wanted and tuner.tuning.layers > 0


@inline
def set_slopes(tuner: Tuner, output: int, slopes: Vector) -> None:
    store(tuner.slopes, (tuner.tuning.layers - 1, tuner.counts[0] % _BATCH, output), slopes)


@inner
def learn(tuner: Tuner, rows: np.ndarray, row: int) -> None:
    """Keep the layers' inputs that inference left in this row, and take a step if that fills the batch."""
    sample, fixed, start = tuner.counts[0] % _BATCH, tuner.network[0] - tuner.tuning.layers, 0
    for layer in range(-fixed, tuner.tuning.layers):
        width = int(tuner.network[1 + fixed + layer])
        for column in range(0, width if layer >= 0 else 0, LANES):
            store(tuner.inputs, (layer, sample, column), load16(rows, (row, start + column)))
        start += width
    tuner.counts[0] += 1
    if sample == _BATCH - 1:
        for layer in range(tuner.tuning.layers - 1, -1, -1):
            inputs, outputs = int(tuner.network[1 + fixed + layer]), int(tuner.network[2 + fixed + layer])
            if layer:
                _hand_back(tuner, layer, inputs, outputs)
            _multiply(tuner.slopes[layer].T, tuner.inputs[layer], tuner.gradient, outputs, _BATCH, inputs)
            _climb(tuner, layer, inputs, outputs)


@inline
def _hand_back(tuner: Tuner, layer: int, inputs: int, outputs: int) -> None:
    """The slopes of the layer before."""
    before = tuner.slopes[layer - 1]
    _multiply(tuner.slopes[layer], tuner.weights[layer], before, _BATCH, outputs, inputs)
    for sample in range(_BATCH):
        for column in range(0, inputs, LANES):
            slopes = load16(before, (sample, column)) * 2.0**-WEIGHT_BITS
            store(before, (sample, column), where_less(0, load16(tuner.inputs, (layer, sample, column)), slopes, 0))


@inline
def _climb(tuner: Tuner, layer: int, inputs: int, outputs: int) -> None:
    """Move the layer's weights up their gradient."""
    weights, squares, gradient, places = tuner.weights[layer], tuner.squares[layer], tuner.gradient, tuner.places[layer]
    steps = tuner.counts[0] // _BATCH
    rate = tuner.tuning.rate * steps / (16 * (steps + _WARM_UP) * np.sqrt(1 + steps / _SLOWING))
    fade = (steps + _MEMORY - 1) / (steps * _MEMORY)
    for output in range(outputs):
        for column in range(0, inputs, LANES):
            at = output, column
            slope, square = load16(gradient, at), load16(squares, at)
            square = square + (slope * slope + 16 - square) * fade
            weight = minimum(maximum(load16(weights, at) + slope * rate / sqrt(square), -32767), 32767)
            store(squares, at, square)
            store(weights, at, weight)
            store(gradient, at, floor(weight + 0.5))  # it has served
        for column in range(inputs):
            tuner.network[places[output, np.uint64(column)]] = np.int32(gradient[output, np.uint64(column)])


@inner
def _multiply(left: np.ndarray, right: np.ndarray, result: np.ndarray, rows: int, terms: int, columns: int) -> None:
    """The product of two matrices, each sum taken in order, in tiles of two rows by two vectors."""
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
