"""Values on their way into and out of a network."""

from __future__ import annotations

from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.networks.inference import UNIT
from pcac_plugin.numerics.simd import (
    Vector,
    floor,
    maximum,
    minimum,
    rough_exp2,
    rough_log2,
    where_less,
)


@inline
def size_input(sizes: Vector) -> Vector:
    """Magnitudes as a network's input."""
    return rough_log2(minimum(abs(sizes) + 1 / 32, 2.0**20)) * (UNIT / 4)


@inline
def signal_input(signals: Vector) -> Vector:
    """Signed values as a network's input: linear up to about 1/8, logarithmic beyond."""
    size = rough_log2(minimum(abs(signals) * 8 + 1, 2.0**20)) * (UNIT / 2)
    return where_less(signals, 0, -size, size)


@inline
def exp2(powers: Vector) -> Vector:
    """2 to the powers, which are held within 24 of zero, to 0.3%."""
    powers = minimum(maximum(powers, -24), 24)
    fraction = powers - floor(powers)
    return rough_exp2(powers - fraction * (1 - fraction) * 0.34375)


@inline
def sigmoid(log2_odds: Vector) -> Vector:
    return 1 / (exp2(-log2_odds) + 1)
