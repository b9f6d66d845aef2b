"""The structure tensor: the mean outer product of an image's slope with itself, which tells which way its lines run."""

from __future__ import annotations

from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import Vector, picker

XX, YY, ZZ, XY, XZ, YZ = range(PARTS := 6)

parts_of = picker(*range(PARTS))
_left_factors, _right_factors = picker(0, 1, 2, 0, 0, 1), picker(0, 1, 2, 1, 2, 2)


@inline
def tensor_of(slope: Vector) -> Vector:
    """The six parts, for a slope along x, y and z in the first three lanes."""
    return _left_factors(slope) * _right_factors(slope)


@inline
def trace(tensor: Vector) -> Vector:
    return tensor[XX] + tensor[YY] + tensor[ZZ]


@inline
def across(x: Vector, y: Vector, z: Vector, tensor: Vector) -> Vector:
    """The squared change to expect over an offset. The tensor may also be a tuple with a vector for each part."""
    straight = x * x * tensor[XX] + y * y * tensor[YY] + z * z * tensor[ZZ]
    return straight + (x * y * tensor[XY] + x * z * tensor[XZ] + y * z * tensor[YZ]) * 2
