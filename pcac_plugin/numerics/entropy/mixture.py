"""A byte under a mixture of two logistic distributions (spec/learned-color.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.networks.activations import exp2, sigmoid
from pcac_plugin.numerics.simd import LANES, Vector, floor, join, maximum, minimum, picker, store, total, where_less

_VALUES = 256
_MOST_OCTAVES = 7  # of a scale or of the odds, either way: beyond that a byte's distribution hardly changes
_LEAST_CHANCE = 2.0**-20  # so that an outlier divides by no zero
_STEEPEST_BY_SCALE = 8  # so that one outlier does not rule a batch
_LN2 = 0.6875  # roughly
_first_two, _last_two = picker(0, 1), picker(2, 3)


class Mixture(NamedTuple):
    """Each is a vector with a lane for each distribution."""

    means: Vector
    inverse_scales: Vector  # doublings of the odds for each unit of value
    shares: Vector


@inline
def from_outputs(
    means: tuple[np.float32, np.float32], log2_scales: tuple[np.float32, np.float32], log2_odds: np.float32
) -> Mixture:
    """The mixture that a network's outputs stand for. The odds are those of the first distribution."""
    octaves = minimum(maximum(join(log2_scales[0], log2_scales[1], log2_odds, 0), -_MOST_OCTAVES), _MOST_OCTAVES)
    inverses = exp2(-octaves)
    inverse_scales, inverse_odds = _first_two(inverses), inverses[2]
    share = np.float32(1) / (inverse_odds + np.float32(1))
    held_means = minimum(maximum(join(means[0], means[1]), -_VALUES), 2 * _VALUES)
    return Mixture(held_means, inverse_scales, join(share, np.float32(1) - share))


@inline
def mean(mixture: Mixture) -> np.float32:
    return total(mixture.means * mixture.shares)


@inline
def scale(mixture: Mixture) -> np.float32:
    return total(mixture.shares / mixture.inverse_scales)


@inline
def code_byte(coder: RangeCoder, mixture: Mixture, value: int, bounds: np.ndarray) -> int:
    """Write or read one value, looking at 15 candidates at a time. `bounds` is int32 scratch."""
    means, inverse_scales, shares = mixture
    point = 0 if is_writing(coder) else peek(coder)
    start = value if is_writing(coder) else max(0, min(_VALUES - 1, int(mean(mixture)))) - (LANES - 1) // 2
    while True:
        values = join(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + start
        below = sigmoid((values - 0.5 - means[0]) * inverse_scales[0]) * shares[0]
        below = below + sigmoid((values - 0.5 - means[1]) * inverse_scales[1]) * shares[1]
        cumulative = floor(below * (ONE - _VALUES)) + values  # every value keeps a frequency of at least 1
        cumulative = where_less(0, values, where_less(values, _VALUES, cumulative, ONE), 0)
        passed = 1 if is_writing(coder) else int(total(where_less(point, cumulative, 0, 1)))
        if 0 < passed < LANES:
            store(bounds, 0, cumulative)
            code_interval(coder, int(bounds[passed - 1]), int(bounds[passed]))
            return start + passed - 1
        start += LANES - 1 if passed else 1 - LANES


@inline
def gradients(mixture: Mixture, value: int) -> tuple[Vector, Vector, np.float32]:
    """How the value's log-likelihood grows with each mean, each log scale and the log odds, in bits."""
    error, inverse_scales, shares = value - mixture.means, mixture.inverse_scales, mixture.shares
    edges = join((error + 0.5) * inverse_scales, (error - 0.5) * inverse_scales)  # the value's upper, then its lower
    below = sigmoid(edges)
    below_upper, below_lower, shrinking = _first_two(below), _last_two(below), below * (1 - below) * edges
    chances = maximum(below_upper - below_lower, _LEAST_CHANCE)
    responsibility = chances * shares / total(chances * shares)
    by_mean = (below_upper + below_lower - 1) * inverse_scales
    by_scale = (_last_two(shrinking) - _first_two(shrinking)) / chances
    by_scale = minimum(maximum(by_scale, -_STEEPEST_BY_SCALE), _STEEPEST_BY_SCALE)
    return by_mean * responsibility, by_scale * responsibility * _LN2, (responsibility - shares)[0]
