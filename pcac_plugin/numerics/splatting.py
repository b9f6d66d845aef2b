"""Draw Gaussian splats as the renderers of 3D Gaussian Splatting do: projected by EWA, and blended front to back."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.model.splats import BLUR, FAINTEST, Splats
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks.activations import exp2
from pcac_plugin.numerics.simd import Vector, fill8, join, load8, minimum, store, total, where_less

_MOST_COVER = 0.99
_LEAST_LIGHT = 1e-4  # behind this, nothing more is drawn
_MARGIN = 1.3  # half pictures from the middle: beyond that, perspective stretches a splat no further
_BATCH = 1 << 17
# The squared weights of the real spherical harmonics, times 32 pi.
_HARMONIC_SQUARES = np.array([8, 24, 24, 24, 120, 120, 10, 120, 30, 35, 840, 21, 14, 21, 210, 35])


class Pinhole(NamedTuple):
    """A camera with perspective."""

    eye: np.ndarray  # (3,)
    frame: np.ndarray  # (3, 3): rows that point right, down and ahead
    focal_pixels: float
    width: int
    height: int
    near: float  # what is closer is not drawn


def draw(splats: Splats, camera: Pinhole) -> np.ndarray:
    """float32 (height, width, 4): the colour on black, and the opacity. Every splat must be one that can be seen."""
    local = (splats.positions - camera.eye) @ camera.frame.T
    ahead = np.flatnonzero(local[:, 2] > camera.near)
    order = ahead[np.argsort(local[ahead, 2])]
    canvas = np.zeros((camera.height, 4, camera.width + 8), np.float32)  # red, green, blue and the light that is left
    canvas[:, 3] = 1
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        chosen = Splats(*(part.take(batch, axis=0) for part in splats))
        _blend(_footprints(chosen, local[batch], camera), _colors(chosen, camera.eye), canvas)
    canvas[:, 3] = 1 - canvas[:, 3]
    return canvas[:, :, : camera.width].transpose(0, 2, 1).clip(0, 1)


def _footprints(splats: Splats, local: np.ndarray, camera: Pinhole) -> np.ndarray:
    """For each splat: its column and row, its variances across, slantwise and down, and its opacity."""
    middle = np.array([camera.width, camera.height]) / 2
    slopes = (local[:, :2] / local[:, 2:]).T
    right, down, ahead = (camera.frame @ splats.axes().reshape(-1, 3).T).reshape(3, -1, 3)
    zoom = np.exp(splats.log_scales.astype(np.float64)) * (camera.focal_pixels / local[:, 2:])
    most = _MARGIN * middle / camera.focal_pixels
    x = (right - slopes[0].clip(-most[0], most[0])[:, None] * ahead) * zoom
    y = (down - slopes[1].clip(-most[1], most[1])[:, None] * ahead) * zoom
    across, both, high = (np.einsum("nk,nk->n", a, b) for a, b in ((x, x), (x, y), (y, y)))
    centres = slopes * camera.focal_pixels + middle[:, None] - 0.5
    return np.column_stack([*centres, across + BLUR, both, high + BLUR, splats.alphas()])


def _colors(splats: Splats, eye: np.ndarray) -> np.ndarray:
    """The harmonics, in the order and with the signs of a 3DGS PLY, along the ray to each splat."""
    rays = splats.positions - eye
    x, y, z = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).T.astype(np.float32)
    xx, yy, zz = x * x, y * y, z * z
    terms = [np.ones_like(x), -y, z, -x, x * y, -y * z, 3 * zz - 1, -x * z, xx - yy, y * (yy - 3 * xx), x * y * z]
    terms += [y * (1 - 5 * zz), z * (5 * zz - 3), x * (1 - 5 * zz), z * (xx - yy), x * (3 * yy - xx)]
    count = splats.harmonics.shape[1]
    weights = np.stack(terms[:count], axis=1) * np.sqrt(_HARMONIC_SQUARES[:count] / (32 * np.pi)).astype(np.float32)
    return np.ascontiguousarray(((weights[:, None] @ splats.harmonics)[:, 0] + 0.5).clip(0, 1e9))


@kernel
def _blend(footprints: np.ndarray, colors: np.ndarray, canvas: np.ndarray) -> None:
    height, width = float(len(canvas)), float(canvas.shape[2] - 8)
    for i in range(len(footprints)):
        x, y, alpha = footprints[i, 0], footprints[i, 1], footprints[i, 5]
        down, slant = footprints[i, 4], footprints[i, 3] / footprints[i, 4]
        across = footprints[i, 2] - slant * footprints[i, 3]  # the variance within one row
        reach = 2 * math.log(alpha / FAINTEST)  # the squared deviations at which it has faded
        if not (across > 0 and reach > 0 and abs(x) + abs(y) + down + across < 1e30):
            continue
        for row in _pixels_within(y, math.sqrt(reach * down), height, 1):
            gone, middle = (row - y) ** 2 / down, x + slant * (row - y)
            for column in _pixels_within(middle, math.sqrt(max(reach - gone, 0.0) * across), width, 8):
                light = load8(canvas, (row, 3, column))
                if total(light) > _LEAST_LIGHT:
                    offsets = join(0, 1, 2, 3, 4, 5, 6, 7) + (column - middle)
                    cover = exp2((offsets * offsets * (1 / across) + gone) * (-0.5 / math.log(2))) * alpha
                    _paint(canvas, row, column, light, cover, colors, i)


@inline
def _pixels_within(middle: float, reach: float, size: float, step: int) -> range:
    return range(int(min(max(middle - reach + 1, 0.0), size)), int(min(max(middle + reach + 1, 0.0), size)), step)


@inline
def _paint(canvas: np.ndarray, row: int, column: int, light: Vector, cover: Vector, colors: np.ndarray, i: int) -> None:
    taken = where_less(cover, FAINTEST, fill8(0), minimum(cover, _MOST_COVER)) * light
    for channel in range(3):
        store(canvas, (row, channel, column), load8(canvas, (row, channel, column)) + taken * colors[i, channel])
    store(canvas, (row, 3, column), where_less(light, 2.0**-60, fill8(0), light - taken))
