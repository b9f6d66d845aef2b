"""The multiscale profile of lossy colour (spec/multiscale.md)."""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.multiscale import hierarchy, yuv
from pcac_plugin.coders.multiscale.coder import LevelCoder
from pcac_plugin.coders.multiscale.encoder import Encoder
from pcac_plugin.coders.multiscale.model import MultiscaleModel, prepare_model
from pcac_plugin.coders.multiscale.seams import Seams, code_seams, find_seams, masses
from pcac_plugin.container.header import LossyColor
from pcac_plugin.model.bounds import Box
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.graph.partition import RADIUS
from pcac_plugin.numerics.networks import models
from pcac_plugin.numerics.networks.samples import NO_SAMPLES
from pcac_plugin.numerics.voxels import on_grid, typical_spacing


def first_radius(points: np.ndarray) -> float:
    """The distance between the finest level's reference points that suits this cloud's density."""
    return RADIUS * typical_spacing(points)


def encode(
    points: np.ndarray,
    rgb: np.ndarray,
    lossy: LossyColor,
    model: bytes,
    rehearse: bool = False,
    whole: Box | None = None,
) -> tuple[bytes, np.ndarray]:
    """The stream for float32 colours (N, 3) from 0 to 255 at finite points, and the colours that it decodes to.

    `whole` is the box of the cloud that the points were cut from.
    """
    prepared, placed = _prepared(model), _placed(points, lossy)
    seams = find_seams(points, placed, whole if prepared.settings.has_seams else None, lossy.q)
    best = Encoder(placed, rgb, lossy.q, prepared, seams).best_try(rehearse)
    return best.data, yuv.to_rgb(best.levels[0].finer_parents, lossy.q)


def decode(data: bytes, points: np.ndarray, lossy: LossyColor, model: bytes) -> np.ndarray:
    prepared, placed, reader = _prepared(model), _placed(points, lossy), range_coder.reader(data)
    seams = code_seams(reader, Seams()) if prepared.settings.has_seams else Seams()
    levels = hierarchy.build(placed, masses(placed, seams), prepared.settings.passes)
    finest = LevelCoder(reader, lossy.q, prepared, NO_SAMPLES).code(levels, len(points))[0]
    return yuv.to_rgb(finest.finer_parents, lossy.q)


def _placed(points: np.ndarray, lossy: LossyColor) -> np.ndarray:
    return on_grid(points, float(np.float32(lossy.r)) / RADIUS)


@functools.cache
def _prepared(model: bytes) -> MultiscaleModel:
    return prepare_model(models.load(model))
