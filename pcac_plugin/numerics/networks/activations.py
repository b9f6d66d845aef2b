"""Values on their way into and out of a network."""

from __future__ import annotations

from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.networks.inference import UNIT
from pcac_plugin.numerics.simd import Vector, floor, maximum, minimum, rough_exp2, rough_log2, where_less

_LARGEST = 2.0**20  # so that every input fits in 16 bits
_LEAST_SIZE = 1 / 32  # added to a size, so that zero has a logarithm
_LINEAR_BELOW = 1 / 8  # of a signal
_MOST_POWER = 24  # float32 holds no finer chance beside 1
_BULGE = 0.34375  # of the parabola that takes away the error of `rough_exp2` between whole powers


@inline
def size_input(sizes: Vector) -> Vector:
    """Magnitudes as a network's input: their logarithm, with four octaves to the unit."""
    return rough_log2(minimum(abs(sizes) + _LEAST_SIZE, _LARGEST)) * (UNIT / 4)


@inline
def signal_input(signals: Vector) -> Vector:
    """Signed values as a network's input: linear near zero, and then two octaves to the unit."""
    size = rough_log2(minimum(abs(signals) * (1 / _LINEAR_BELOW) + 1, _LARGEST)) * (UNIT / 2)
    return where_less(signals, 0, -size, size)


@inline
def exp2(powers: Vector) -> Vector:
    """2 to the powers, to 0.3%."""
    powers = minimum(maximum(powers, -_MOST_POWER), _MOST_POWER)
    fraction = powers - floor(powers)
    return rough_exp2(powers - fraction * (1 - fraction) * _BULGE)


@inline
def sigmoid(log2_odds: Vector) -> Vector:
    return 1 / (exp2(-log2_odds) + 1)
