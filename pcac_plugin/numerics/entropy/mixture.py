"""A byte under a mixture of two logistic distributions (spec/learned-color.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import (
    ONE,
    RangeCoder,
    code_interval,
    is_writing,
    peek,
)
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.networks.activations import exp2, sigmoid
from pcac_plugin.numerics.simd import (
    LANES,
    Vector,
    floor,
    join,
    maximum,
    minimum,
    picker,
    store,
    total,
    where_less,
)

_first_two, _last_two = picker(0, 1), picker(2, 3)


class Mixture(NamedTuple):
    """Each is a vector with a lane for each distribution."""

    means: Vector
    sharpness: Vector  # doublings of the odds for each unit of value
    shares: Vector


@inline
def of(
    means: tuple[np.float32, np.float32], log2_scales: tuple[np.float32, np.float32], log2_odds: np.float32
) -> Mixture:
    powers = exp2(-minimum(maximum(join(log2_scales[0], log2_scales[1], log2_odds, 0), -7), 7))
    share = np.float32(1) / (powers[2] + np.float32(1))
    centres = minimum(maximum(join(means[0], means[1]), -256), 512)
    return Mixture(centres, _first_two(powers), join(share, np.float32(1) - share))


@inline
def mean(model: Mixture) -> np.float32:
    return total(model.means * model.shares)


@inline
def scale(model: Mixture) -> np.float32:
    return total(model.shares / model.sharpness)


@inline
def code_byte(coder: RangeCoder, model: Mixture, value: int, bounds: np.ndarray) -> int:
    """Write or read one value, looking at 15 candidates at a time. `bounds` is int32 scratch."""
    point = 0 if is_writing(coder) else peek(coder)
    start = value if is_writing(coder) else max(0, min(255, int(mean(model)))) - 7
    while True:
        levels = join(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + start
        below = sigmoid((levels - 0.5 - model.means[0]) * model.sharpness[0]) * model.shares[0]
        below = below + sigmoid((levels - 0.5 - model.means[1]) * model.sharpness[1]) * model.shares[1]
        cumulative = where_less(0, levels, where_less(levels, 256, floor(below * (ONE - 256)) + levels, ONE), 0)
        passed = 1 if is_writing(coder) else int(total(where_less(point, cumulative, 0, 1)))
        if 0 < passed < LANES:
            store(bounds, 0, cumulative)
            code_interval(coder, int(bounds[passed - 1]), int(bounds[passed]))
            return start + passed - 1
        start += LANES - 1 if passed else 1 - LANES


@inline
def gradients(model: Mixture, value: int) -> tuple[Vector, Vector, np.float32]:
    """How the value's log-likelihood grows with each mean, each log scale and the log odds, in bits."""
    error, sharpness = value - model.means, model.sharpness
    edges = join((error + 0.5) * sharpness, (error - 0.5) * sharpness)
    below = sigmoid(edges)
    chances, slopes = maximum(_first_two(below) - _last_two(below), 2.0**-20), below * (1 - below) * edges
    blame = chances * model.shares / total(chances * model.shares)
    by_mean = (_first_two(below) + _last_two(below) - 1) * sharpness
    by_scale = minimum(maximum((_last_two(slopes) - _first_two(slopes)) / chances, -8), 8)
    return by_mean * blame, by_scale * blame * 0.6875, (blame - model.shares)[0]
