"""What the exact colour coder knows of the points beyond a point's own neighbours (spec/learned-color.md).

Each decoded point leaves a summary: its own slope and errors, mixed with its neighbours' summaries. So a few loads tell
which way lines run in a wide area, and how large the errors are there.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.numerics.graph.neighbors import NEIGHBORS
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.networks.activations import size_input
from pcac_plugin.numerics.simd import Vector, fill8, join, load8, picker, total
from pcac_plugin.numerics.structure_tensor import PARTS, across, tensor_of, trace

SUMMARY = 8  # lanes: the structure tensor of green, and then these
_GREEN_ERROR, _OTHER_ERRORS = PARTS, PARTS + 1

Offsets = tuple[Vector, Vector, Vector]  # x, y and z of the 12 neighbours from the point, and four zeros

_MIXED = 8  # of the nearest neighbours
_OWN_SHARE = 0.25
_DAMPING = np.float32(0.25)  # added to a sum of squares, so that values of almost zero give no slope or direction
_twelve = picker(*range(NEIGHBORS))


@inline
def mean_summary(summaries: np.ndarray, near: np.ndarray) -> Vector:
    """Of the nearest of these neighbours."""
    mean = fill8(0)
    for k in range(_MIXED):
        mean = mean + load8(summaries, near[k])
    return mean * (1 / _MIXED)


@inline
def inputs_of(mean: Vector, offsets: Offsets) -> Vector:
    """How far across the lines each neighbour lies, the sizes of the errors, and how steep green is."""
    (x, y, z), steepness = offsets, trace(mean)
    crossings = _twelve(across(x, y, z, mean) * (np.float32(1) / (steepness + _DAMPING)))
    return size_input(join(crossings, mean[_GREEN_ERROR], mean[_OTHER_ERRORS], np.sqrt(steepness), 0))


@inline
def summary(mean: Vector, offsets: Offsets, green_changes: Vector, green_error: float, other_errors: float) -> Vector:
    """Of a decoded point, given its neighbours' mean summary and their green less its own."""
    x, y, z = offsets
    slope = join(total(x * green_changes), total(y * green_changes), total(z * green_changes), 0)
    slope = slope * (np.float32(2) / (total(x * x + y * y + z * z) + _DAMPING))
    return mean + (join(tensor_of(slope), abs(green_error), other_errors) - mean) * _OWN_SHARE
