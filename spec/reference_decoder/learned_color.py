"""learned-color.md: exact 8-bit colours of known points."""

from typing import NamedTuple

import numpy as np

from reference_decoder import graph
from reference_decoder.entropy import (
    Array,
    F,
    RangeDecoder,
    clamp,
    exp2,
    join,
    ordered_sum,
    sigmoid,
    signal_input,
    size_input,
    total,
)
from reference_decoder.errors import require
from reference_decoder.models import Model, Network

VALUES = np.arange(1, 256, dtype=F)


def decode(data: bytes, points: Array, model: Model) -> Array:
    stream = RangeDecoder(data)
    e = stream.bits(10) - 512
    spacing = (1, 1.1875, 1.4375, 1.6875)[e % 4] * 2.0 ** (e // 4)
    nodes = graph.nearest(graph.on_grid(points, spacing), causal=True)
    state = ColorState(model)
    records = np.zeros((len(points), 16), F)  # each with its summary
    colors = np.empty((len(points), 3), np.uint8)
    for node, (item, position, neighbors, distances) in enumerate(zip(*nodes, strict=True)):
        found = neighbors[neighbors != node].tolist() or [max(node - 1, 0)]  # node 0's record is still zeros
        near = records[found + found[-1:] * (graph.NEIGHBORS - len(found))]
        (green, red, blue), records[node] = state.decode_node(stream, position, near, distances)
        colors[item] = red, green, blue
    return colors


class Mixture(NamedTuple):
    """Two logistic distributions."""

    means: Array
    inverse_scales: Array
    shares: Array

    @classmethod
    def predicted(cls, out: Array, signals: Array, base: Array) -> "Mixture":
        means = clamp(base + total(out.reshape(2, 16) * signals), -256, 512)
        share = 1 / (exp2(-clamp(out[15], -7, 7)) + 1)
        return cls(means, exp2(-clamp(out[[14, 30]], -7, 7)), join(share, 1 - share))

    def cumulative(self) -> Array:
        below = sigmoid((VALUES[:, None] - 0.5 - self.means) * self.inverse_scales) * self.shares
        return join(0, np.floor(total(below) * 65280) + VALUES, 65536)

    def gradients(self, value: int, signals: Array) -> Array:
        means, inverse_scales, shares = self
        error = value - means
        high, low = (error + 0.5) * inverse_scales, (error - 0.5) * inverse_scales
        a, b = sigmoid(high), sigmoid(low)
        chances = np.maximum(a - b, 2**-20)
        responsibility = chances * shares / total(chances * shares)
        by_mean = (a + b - 1) * inverse_scales * responsibility
        by_scale = clamp((b * (1 - b) * low - a * (1 - a) * high) / chances, -8, 8) * responsibility * 0.6875
        by_odds = responsibility[0] - shares[0]
        return join(signals[:14] * by_mean[0], by_scale[0], by_odds, signals[:14] * by_mean[1], by_scale[1], 0)


class ColorState:
    """The model and the state."""

    def __init__(self, model: Model) -> None:
        require("color.g.weights0" in model, "the model has no networks for colour")
        self.networks = [Network(model, f"color.{channel}") for channel in "grb"]
        self.inputs = len(model["color.g.weights0"])
        self.sizes = np.full(8, 2, F)
        self.by_green, self.by_red = np.zeros((2, 4), F)

    def decode_node(
        self, stream: RangeDecoder, position: Array, near: Array, distances: Array
    ) -> tuple[list[int], Array]:
        """A node's G, R and B, and its record and summary. `near` has the same of its neighbours."""
        near, around = near[:, :8], ordered_sum(near[:8, 8:]) * (1 / 8)
        offset = near[:, 3:6] - position
        crossings = graph.across(offset, around)[:, 0] * (1 / (graph.trace(around) + 0.25))
        surroundings = size_input(join(crossings, around[6:], np.sqrt(graph.trace(around)), 0))
        d = distances[:4, None].astype(F) + 32
        mean = ordered_sum(join(near[:4, :3], 1) / (d * d))
        guess = join(mean[:3] / mean[3], 0)
        values, errors, scales = guess.copy(), np.zeros(4, F), np.zeros(4, F)
        slopes = join(self.by_green / (self.by_green[0] + 0.25), self.by_red / (self.by_red[1] + 0.25))
        decoded: list[int] = []
        for c in range(3):
            green = decoded[0] if c else 0
            offsets = (near - join(values[:3], position, 0, 0)).ravel() * (1 / 16)
            signed = signal_input(join(offsets, errors * (1 / 16), values * (1 / 256), slopes * (1 / 4)))
            inputs = np.concatenate([signed, size_input(join(self.sizes, scales, errors)), surroundings])[: self.inputs]
            signals = join(near[:, c] - guess[c], errors[:2], 0, 0)
            value, mixture = self._decode_channel(stream, c, inputs, signals, guess[c] + green)
            values[c] = value - green
            errors[c] = value - total(mixture.means * mixture.shares)
            scales[c] = total(mixture.shares / mixture.inverse_scales)
            decoded.append(value)
        self.sizes += (join(abs(errors), scales) - self.sizes) * (1 / 256)
        self.by_green += (errors * errors[0] - self.by_green) * (1 / 256)
        self.by_red += (errors * errors[1] - self.by_red) * (1 / 256)
        others = abs(errors[1]) + abs(errors[2])
        sums = total(join(join(offset * (near[:, :1] - values[0]), graph.trace(offset * offset)).T, 0, 0, 0, 0))
        own = join(graph.tensor_of(sums[:3] * (2 / (sums[3] + 0.25))), abs(errors[0]), others)
        return decoded, join(values[:3], position, errors[0], others, around + (own - around) * 0.25)

    def _decode_channel(
        self, stream: RangeDecoder, c: int, inputs: Array, signals: Array, base: Array
    ) -> tuple[int, Mixture]:
        activations = self.networks[c].activations(inputs)
        mixture = Mixture.predicted(activations[-1].astype(F) * (1 / 512), signals, base)
        value = stream.symbol(mixture.cumulative())
        self.networks[c].add_sample(activations, mixture.gradients(value, signals))
        return value, mixture
