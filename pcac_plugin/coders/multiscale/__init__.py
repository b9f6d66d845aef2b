"""The multiscale profile of lossy colour (spec/multiscale.md)."""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.multiscale import coder, hierarchy
from pcac_plugin.coders.multiscale.coder import MultiscaleModel
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.graph.partition import RADIUS
from pcac_plugin.numerics.networks import models
from pcac_plugin.numerics.networks.samples import new_samples
from pcac_plugin.numerics.voxels import on_grid, typical_spacing

_MOST_BYTES_A_POINT = 48  # three coefficients with the longest escapes


def first_radius(points: np.ndarray) -> float:
    """The distance between the finest level's reference points that suits this cloud's density."""
    return RADIUS * typical_spacing(points)


def encode(
    points: np.ndarray, rgb: np.ndarray, lossy: LossyColor, model: bytes, rehearse: bool = False
) -> tuple[bytes, np.ndarray]:
    """The stream for float32 colours (N, 3) from 0 to 255 at finite points, and the colours that it decodes to."""
    writer = range_coder.writer(_MOST_BYTES_A_POINT * len(points))
    decoded = _code(writer, points, rgb, lossy, model, rehearse)
    return range_coder.finish(writer), decoded


def decode(data: bytes, points: np.ndarray, lossy: LossyColor, model: bytes) -> np.ndarray:
    return _code(range_coder.reader(data), points, np.empty((0, 3), np.float32), lossy, model)


def _code(
    stream: range_coder.RangeCoder,
    points: np.ndarray,
    rgb: np.ndarray,
    lossy: LossyColor,
    model: bytes,
    rehearse: bool = False,
) -> np.ndarray:
    prepared = _prepared(model)
    levels = hierarchy.build(on_grid(points, float(np.float32(lossy.r)) / RADIUS), prepared.passes)
    return coder.code(stream, levels, len(points), lossy.q, rgb, prepared, new_samples(), rehearse)


@functools.cache
def _prepared(model: bytes) -> MultiscaleModel:
    return coder.prepare_model(models.load(model))
