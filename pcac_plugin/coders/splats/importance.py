"""How much of the picture each splat makes, judged from rough renders all round. Only the encoder needs this.

No camera is known, so the views are parallel ones from twelve sides. A viewer may also stand inside the scene: what
hides a splat counts for less the further in front of it that is, and for nothing across a room.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.model.splats import BLUR, DC_TO_COLOR, Scene, Splats
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import Vector, fill8, join, load8, maximum, minimum, store, total

_ROOM = 1.5  # radii: the gap in which a viewer would stand
_REACH = 6.0  # the squared deviations at which the stand-in for a Gaussian ends
_FILL_A_SPLAT, _FILL_A_CHUNK = 40, 4_000_000  # pixels that one view may draw
_MOST_SIDE = 640
_BACKDROP = 0.25  # squared contrast with whatever a viewer puts behind the scene
_LEAST_LIGHT, _LEAST_CONTRAST = 2.0**-9, 2.0**-8  # squared: a view that was not tried may show any splat
_FAR_LIGHT, _FAR_CONTRAST = 0.25, 0.05  # squared, of splats so far out that the renders cannot tell them apart
_USUAL_PIXELS = 8  # the longest deviation of a splat, in the photographs that it was made from
_GOLDEN = (1 + math.sqrt(5)) / 2
# Through the corners of an icosahedron, turned so that none looks along a floor or a wall.
_DIRECTIONS = np.array([np.roll((0, side, _GOLDEN), shift) for side in (1, -1) for shift in range(3)]) @ np.array(
    [(0.9, 0.3, -0.3), (-0.25, 0.95, 0.2), (0.35, -0.1, 0.93)]
)
_RED, _GREEN, _BLUE, _CLEAR, _LIGHT, _DEPTH = range(6)


class Importance(NamedTuple):
    """The squared error, summed over the area of a view, for each unit of squared error in a splat.

    Lengths are in terms of the scene's radius.
    """

    color: np.ndarray
    shape: np.ndarray  # the colour's, times the squared contrast with what is behind


class RoughSplats(NamedTuple):
    """Splats as the rough renders draw them, in float32."""

    places: np.ndarray  # (N, 3)
    spans: np.ndarray  # (N, 3, 3): each axis times its size
    paints: np.ndarray  # (N, 4): colour and opacity


def importance_of(splats: Splats, axes: np.ndarray, scene: Scene) -> Importance:
    offsets = (splats.positions - scene.centre) / scene.radius
    distances = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1)
    places = (offsets / distances * (2 - 1 / distances)).astype(np.float32)  # all space, within two radii
    sizes, alphas = np.exp(splats.log_scales.astype(np.float64)) / scene.radius, splats.alphas()
    drawn = np.minimum(sizes / distances, 1).astype(np.float32)
    paints = np.column_stack([(0.5 + DC_TO_COLOR * splats.harmonics[:, 0]).clip(0, 1.5), alphas])
    fill = _FILL_A_SPLAT * len(places) + _FILL_A_CHUNK
    pixel = max(math.sqrt(math.pi * _REACH * _areas(drawn, scene).sum() / fill), scene.pixel)
    model = RoughSplats(places, axes * drawn[:, :, None], paints)
    light, contrast = np.mean([_look_both_ways(model, direction, pixel, scene) for direction in _DIRECTIONS], axis=0)

    # A far splat is seen from the middle, unless that would make it tiny: then viewers must go to it, and what
    # seemed to hide it may not.
    ranges = np.clip(sizes.max(axis=1, keepdims=True) / (_USUAL_PIXELS * scene.pixel), 1, distances)
    unhidden = _areas(np.minimum(sizes / ranges, 1), scene) * np.square(alphas)
    doubt = _FAR_LIGHT * (1 - 1 / distances[:, 0]) ** 4
    light = light + doubt + _LEAST_LIGHT
    return Importance(unhidden * light, unhidden * (contrast + _FAR_CONTRAST * doubt + _LEAST_CONTRAST * light))


def _areas(sizes: np.ndarray, scene: Scene) -> np.ndarray:
    """The product of the two deviations that a view shows, on average."""
    squares = np.square(sizes) + BLUR * scene.pixel**2
    return np.sqrt(np.einsum("nk,nk->n", squares, np.roll(squares, 1, axis=1)) / 3)


def _look_both_ways(model: RoughSplats, direction: np.ndarray, pixel: float, scene: Scene) -> np.ndarray:
    """For each splat, its squared share of the light, and that times its squared contrast."""
    places = model.places
    frame = np.linalg.svd(direction[None])[2].astype(np.float32)  # the direction, and two axes across it
    local = frame @ places.T
    local -= local.min(axis=1, keepdims=True)
    pixel = max(pixel, float(local[1:].max()) / _MOST_SIDE)
    order = np.argsort(local[0])
    footprints = np.empty((len(places), 12), np.float32)
    _project(order, local, model, frame, 1 / pixel, BLUR * (scene.pixel / pixel) ** 2, footprints)
    height, width = (local[1:].max(axis=1) / pixel).astype(int) + 2
    light, contrast = seen = np.empty((2, 2, len(places)), np.float32)
    for way in range(2):
        canvas = np.zeros((height, 6, width + 8), np.float32)
        canvas[:, _CLEAR] = canvas[:, _LIGHT] = 1
        _sweep(footprints, way, canvas, seen)
    result = np.empty((2, len(places)), np.float32)
    result[0, order] = (light[0] + light[1]) / 2
    result[1, order] = (light[0] * contrast[1] + light[1] * contrast[0]) / 2
    return result


@kernel
def _project(
    order: np.ndarray,
    local: np.ndarray,
    model: RoughSplats,
    frame: np.ndarray,
    zoom: float,
    blur: float,
    footprints: np.ndarray,
) -> None:
    """A footprint is a depth, an ellipse as a stack of rows, and a paint.

    `blur` is the viewer's. These pixels are larger and blur more, so the paint is thinned to make up for it.
    """
    spans, paints = model.spans, model.paints
    for at in range(len(order)):
        i, down, both, across = order[at], 0.0, 0.0, 0.0
        for k in range(3):
            y = (spans[i, k, 0] * frame[1, 0] + spans[i, k, 1] * frame[1, 1] + spans[i, k, 2] * frame[1, 2]) * zoom
            x = (spans[i, k, 0] * frame[2, 0] + spans[i, k, 1] * frame[2, 1] + spans[i, k, 2] * frame[2, 2]) * zoom
            down, both, across = down + y * y, both + x * y, across + x * x
        true_area = max((down + blur) * (across + blur) - both * both, 0.0)
        down, slant = down + BLUR, both / (down + BLUR)
        across += BLUR - slant * both
        half_height, half_width = math.sqrt(_REACH * down), math.sqrt(_REACH * across)
        y, x, alpha = local[1, i] * zoom, local[2, i] * zoom, paints[i, 3] * math.sqrt(true_area / (down * across))
        store(footprints, at, join(local[0, i] / _ROOM, y, x, half_height, half_width, slant, 0, 0))
        store(footprints, (at, 8), join(paints[i, 0], paints[i, 1], paints[i, 2], alpha))


@kernel
def _sweep(footprints: np.ndarray, way: int, canvas: np.ndarray, seen: np.ndarray) -> None:
    """Draw the splats in order of depth, or in the reverse.

    That gives the light which reaches each from the side where the sweep began, and, for a viewer on the other
    side, its contrast with what is behind it.
    """
    for step in range(len(footprints)):
        at = len(footprints) - 1 - step if way else step
        y, x, half_height, half_width = footprints[at, 1], footprints[at, 2], footprints[at, 3], footprints[at, 4]
        weights, lights, contrasts = fill8(2.0**-40), fill8(2.0**-40), fill8(2.0**-40)
        for row in range(max(int(y - half_height + 1), 0), min(int(y + half_height) + 1, len(canvas))):
            middle, left = x + footprints[at, 5] * (row - y), 1 - ((row - y) / half_height) ** 2
            reach = half_width * math.sqrt(max(left, 0))
            for column in range(max(int(middle - reach + 1), 0), min(int(middle + reach) + 1, canvas.shape[2] - 8), 8):
                across = (join(0, 1, 2, 3, 4, 5, 6, 7) + (column - middle)) * (1 / half_width)
                bell = maximum(left - across * across, 0)
                cover = bell * bell * footprints[at, 11]
                light, contrast = _cover_pixels(canvas, row, column, cover, footprints, at)
                weight = cover * cover
                weights, lights = weights + weight, lights + weight * light * light
                contrasts = contrasts + weight * contrast
        seen[0, way, at], seen[1, way, at] = total(lights) / total(weights), total(contrasts) / total(weights)


@inline
def _cover_pixels(
    canvas: np.ndarray, row: int, column: int, cover: Vector, footprints: np.ndarray, at: int
) -> tuple[Vector, Vector]:
    """Paint eight pixels. Returns the light that reached them, and the paint's squared contrast with what they had."""
    light, depth = load8(canvas, (row, _LIGHT, column)), footprints[at, 0]
    light = light + (1 - light) * minimum(abs(load8(canvas, (row, _DEPTH, column)) - depth), 1)
    store(canvas, (row, _LIGHT, column), maximum(light * (1 - cover), 2.0**-12))
    store(canvas, (row, _DEPTH, column), fill8(depth))
    clear = load8(canvas, (row, _CLEAR, column))
    store(canvas, (row, _CLEAR, column), maximum(clear * (1 - cover), 2.0**-12))
    contrast = clear * clear * (3 * _BACKDROP / 4)
    for channel in range(_RED, _BLUE + 1):
        color = load8(canvas, (row, channel, column))
        change = footprints[at, 8 + channel] - color
        store(canvas, (row, channel, column), color + change * cover)
        contrast = contrast + change * change
    return light, contrast * (1 / 3)
