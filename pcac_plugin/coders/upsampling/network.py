"""The network: from the cells around each cell to the coefficients of its voxels' scores (spec/upsampling.md)."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.upsampling.grid import TERMS
from pcac_plugin.coders.upsampling.windows import POSE_AXES, POSE_SIGNS
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks import inference, models
from pcac_plugin.numerics.networks.inference import evaluate

_BATCH_CELLS = 16  # whose working rows stay in the first-level cache

# [pose, coefficient on the grid's axes] which output it is, and with which sign.
_POWERS = np.indices((TERMS,) * 3).reshape(3, -1).T[:, POSE_AXES].transpose(1, 0, 2)
_OUTPUTS = np.ascontiguousarray(_POWERS @ TERMS ** np.array([2, 1, 0]))
_SIGNS = np.ascontiguousarray((POSE_SIGNS[:, None] ** _POWERS).prod(axis=2))


class Upsampler(NamedTuple):
    """A model's arrays, as the kernels read them."""

    packed: np.ndarray
    neighbors: np.ndarray
    basis: np.ndarray  # [width of the cell - 1, voxel, term]

    def new_inputs(self, count: int) -> np.ndarray:
        """Working rows for so many cells."""
        return inference.rows_for([self.packed], count)

    def coefficients(self, inputs: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The outputs for the first rows of `inputs`, turned back to the grid's axes."""
        coefficients = np.empty((len(poses), TERMS**3), np.int32)
        _run(self.packed, inputs, poses, _OUTPUTS, _SIGNS, coefficients)
        return coefficients


@functools.cache
def load_upsampler(model: bytes) -> Upsampler:
    arrays = models.load(model)
    packed = inference.pack(len(arrays["upsampling.weights0"]), models.layers(arrays, "upsampling"))
    return Upsampler(packed, arrays["upsampling.neighbors"], arrays["upsampling.basis"].astype(np.int64))


@kernel
def _run(
    network: np.ndarray,
    inputs: np.ndarray,
    poses: np.ndarray,
    outputs: np.ndarray,
    signs: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    for first in range(0, len(poses), _BATCH_CELLS):
        count = min(_BATCH_CELLS, len(poses) - first)
        start = evaluate(network, inputs[first:], count)
        for cell in range(first, first + count):
            pose = np.uint64(poses[cell])
            for term in range(TERMS**3):
                coefficients[cell, term] = inputs[cell, np.uint64(start + outputs[pose, term])] * signs[pose, term]
