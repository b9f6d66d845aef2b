"""RGB from 0 to 255, to and from quads of BT.709 Y, U and V in units of the quantiser's step."""

from __future__ import annotations

import numpy as np

from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.memory import aligned_empty
from pcac_plugin.numerics.simd import load4, store

_TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]], np.float32)
_TO_RGB = np.array([[1, 0, 1.5748], [1, -0.187324, -0.468124], [1, 1.8556, 0]], np.float32)
_STEPS = np.array([1, 1.0625, 1.0625], np.float32)  # times q: errors in luma count for more


def to_steps(rgb: np.ndarray, q: float) -> np.ndarray:
    quads = aligned_empty((len(rgb), 4))
    _transform(np.ascontiguousarray(rgb, np.float32), _as_quads(_TO_YUV.T / (np.float32(q) * _STEPS)), quads)
    return quads


def to_rgb(colors: np.ndarray, q: float) -> np.ndarray:
    """Of rows that start with a quad."""
    rgb = aligned_empty((len(colors) + 1, 3))
    _transform(colors, _as_quads(_TO_RGB.T * (np.float32(q) * _STEPS)[:, None]), rgb)
    return rgb[:-1]


def _as_quads(matrix: np.ndarray) -> np.ndarray:
    quads = np.zeros((3, 4), np.float32)
    quads[:, :3] = matrix
    return quads


@kernel
def _transform(colors: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    """Multiply each colour by a matrix. A result of three columns needs a spare row for the spare lane."""
    for i in range(len(colors)):
        first, second = load4(matrix, 0) * colors[i, 0], load4(matrix, 1) * colors[i, 1]
        store(result, i, first + second + load4(matrix, 2) * colors[i, 2])
