"""A point renderer in NumPy: an orthographic camera, a depth buffer of round splats, and eye-dome lighting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from pcac_plugin.analysis.pictures.coloring import Coloring, color_points
from pcac_plugin.analysis.pictures.viewpoint import GUESSED_VIEW, View, view_axes, view_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError

MAX_POINTS = 2_000_000  # worth drawing: about one for each pixel
_LEAST_POINTS = 8000  # that an overview must have to stand for its cloud
_SAMPLE_POINTS = 20_000
_BATCH_POINTS = 1 << 20
_LARGEST_SPLAT_PIXELS = 7.0  # in radius: the points of a sparser cloud are better seen as dots
_LARGEST_WIDENED_PIXELS = 16.0  # drawing takes time in proportion to its square
_SPLAT_SLOPE = 2.5  # a splat is a cone, so that the nearest centre wins a pixel on all but the steepest surfaces
_OUTLINE_GAP = 0.03  # of the picture's size: a smaller step in depth may be a sensor's, on what is a flat wall


class Overviewed(Protocol):
    """An open .pcac file, or tiles."""

    @property
    def overview_points(self) -> int: ...
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Camera:
    """Maps a position to (column, row, depth), all in pixels."""

    center: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3), a column for each of the three results
    width: int
    height: int
    splat_radius: float  # pixels

    @property
    def pixels_a_unit(self) -> float:
        return float(np.linalg.norm(self.axes[:, 0]))

    def project(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return (positions - self.center) @ self.axes + (self.width / 2, self.height / 2, 0)


class Raster(NamedTuple):
    """What a camera sees at each pixel."""

    point: np.ndarray  # (height, width) index of a point, or -1
    depth: np.ndarray  # (height, width) in pixels, or infinity
    reach: int  # pixels between neighbouring points


def points_to_draw(source: Overviewed) -> int | None:
    """The `max_points` that shows a file soonest and well enough: None if it is small, else what its overview has."""
    if len(source) <= MAX_POINTS:
        return None
    return min(source.overview_points, MAX_POINTS) if source.overview_points >= _LEAST_POINTS else MAX_POINTS


def render(cloud: Cloud, size: int = 1200, view: View = GUESSED_VIEW) -> np.ndarray:
    """An RGBA image of the cloud, with `size` pixels on its longer side and a clear background."""
    view = view_of(cloud, view)
    return photograph(cloud, aim_camera(cloud.positions, size, view), color_points(cloud, up=view.up or "z"))


def photograph(cloud: Cloud, camera: Camera, coloring: Coloring | None = None) -> np.ndarray:
    """The RGBA image that a given camera takes. Real colours get light outlines, and false ones a strong relief."""
    raster, coloring = rasterize(cloud.positions, camera), coloring or color_points(cloud)
    if coloring.is_real:
        return paint(raster, coloring.rgb, 0.25 * _eye_dome(raster, _OUTLINE_GAP * max(raster.depth.shape)))
    return paint(raster, coloring.rgb, 0.7 * _eye_dome(raster, _depth_step(raster)))


def aim_camera(positions: np.ndarray, size: int, view: View = GUESSED_VIEW, max_height: int | None = None) -> Camera:
    """Frame all the points but far outliers, in `size` pixels either way or in the lesser height."""
    sample, count = _finite_sample(positions)
    origin = np.median(sample, axis=0)
    axes = view_axes(view, sample)
    low, high = _bounds_without_outliers((sample - origin) @ axes)
    extent = (high - low)[:2]
    most = np.array([size, max_height or size])
    scale = 0.94 / ((extent / most).max() or 1 / size)
    width, height = np.clip(extent * scale + 0.06 * most, most / 3, most).round().astype(int).tolist()
    radius = np.clip(scale * _spacing(sample, count), 0.75, _LARGEST_SPLAT_PIXELS)
    return Camera(origin + axes @ (low + high) / 2, axes * scale, width, height, float(radius))


def with_splats_for(camera: Camera, positions: np.ndarray, aimed_at: np.ndarray) -> Camera:
    """The camera for a copy of the cloud that it was aimed at. A coarser copy gets wider splats, to leave no gaps."""
    spacing = _spacing(*_finite_sample(positions))
    if not spacing > _spacing(*_finite_sample(aimed_at)):
        return camera
    pixels = spacing * camera.pixels_a_unit
    return replace(camera, splat_radius=min(max(pixels, camera.splat_radius), _LARGEST_WIDENED_PIXELS))


def _finite_sample(positions: np.ndarray) -> tuple[np.ndarray, int]:
    """A random sample of the finite points, and how many there are in all."""
    finite = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if not len(finite):
        raise PcacError("the cloud has no finite points to draw")
    chosen = np.random.default_rng(0).choice(finite, min(len(finite), _SAMPLE_POINTS), replace=False)
    return positions[chosen].astype(np.float64), len(finite)


def rasterize(positions: np.ndarray, camera: Camera) -> Raster:
    """Find the point that each pixel shows."""
    depth = np.full(camera.height * camera.width, np.inf)
    point = np.full(depth.shape, -1)
    for start in range(0, len(positions), _BATCH_POINTS):
        column, row, distance = camera.project(positions[start : start + _BATCH_POINTS]).T
        inside = np.flatnonzero((column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height))
        pixel = row[inside].astype(np.intp) * camera.width + column[inside].astype(np.intp)
        np.minimum.at(depth, pixel, distance[inside])
        nearest = depth[pixel] == distance[inside]
        point[pixel[nearest]] = start + inside[nearest]
    shape = camera.height, camera.width
    point, depth = _splat(point.reshape(shape), depth.astype(np.float32).reshape(shape), camera.splat_radius)
    return Raster(point, depth, max(1, round(camera.splat_radius)))


def paint(raster: Raster, rgb: np.ndarray, shadow: np.ndarray | None = None) -> np.ndarray:
    """An 8-bit RGBA image from a colour in 0..1 for each point, and a shadow in 0..1 for each pixel."""
    seen = raster.point >= 0
    lit = np.nan_to_num(rgb[raster.point[seen]]).clip(0, 1) * (1 if shadow is None else 1 - shadow[seen, None])
    image = np.full((*seen.shape, 4), (255, 255, 255, 0), np.uint8)
    image[seen] = np.column_stack([np.rint(255 * lit), np.full(len(lit), 255)])
    return image


def display_colors(cloud: Cloud, color_by: str | None = None) -> np.ndarray:
    """(N, 3) colours in 0..1, for a window, which has no key."""
    return color_points(cloud, color_by, view_of(cloud).up or "z").rgb


def _bounds_without_outliers(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.percentile(points, (1, 99), axis=0, method="nearest")
    margin = 0.2 * (high - low).max()
    return np.maximum(points.min(axis=0), low - margin), np.minimum(points.max(axis=0), high + margin)


def _spacing(sample: np.ndarray, count: int) -> float:
    """The usual gap between neighbours on a surface of `count` points, judged from a random sample of them."""
    neighbors = 6
    radius = np.median(KDTree(sample).query(sample[:2000], [neighbors + 1])[0])
    return float(radius * np.sqrt(np.pi / neighbors * len(sample) / count))


def _splat(point: np.ndarray, depth: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Widen each one-pixel point to a disc. Returns the new points and depths."""
    reach = int(radius + 0.75)
    points, depths = np.pad(point, reach, constant_values=-1), np.pad(depth, reach, constant_values=np.inf)
    point, depth, best = point.copy(), depth.copy(), depth.copy()
    for row, column in np.ndindex(2 * reach + 1, 2 * reach + 1):
        distance = float(np.hypot(row - reach, column - reach))
        if 0 < distance <= radius + 0.75:
            window = np.s_[row : row + depth.shape[0], column : column + depth.shape[1]]
            cone = depths[window] + _SPLAT_SLOPE * distance
            wins = cone < best
            for target, source in ((best, cone), (point, points[window]), (depth, depths[window])):
                np.copyto(target, source, where=wins)
    return point, depth


def _eye_dome(raster: Raster, least_step: float) -> np.ndarray:
    """A shadow in 0..1 for each pixel, by how far its neighbours stand in front of it, beyond `least_step`."""
    hidden = np.zeros_like(raster.depth)
    with np.errstate(invalid="ignore"):
        for neighbors in _neighbor_depths(raster):
            hidden += np.fmax(raster.depth - neighbors - least_step, 0)
    return 1 - 1 / (1 + hidden / (8 * raster.reach))


def _depth_step(raster: Raster) -> float:
    """The size of the steps in which a depth camera has a wall, whose edges would be drawn as contours. Else 0.

    Such a wall is level from one pixel to the next, or else steps. Any other surface mostly slopes.
    """
    with np.errstate(invalid="ignore"):
        rises = np.concatenate(
            [np.abs(raster.depth - neighbors)[::3, ::3].ravel() for neighbors in _neighbor_depths(raster)]
        )
    rises = rises[np.isfinite(rises)]
    steps = rises[(rises > 0) & (rises < _OUTLINE_GAP * max(raster.depth.shape))]
    return float(np.percentile(steps, 98)) if len(steps) and np.mean(rises == 0) > 0.5 else 0.0


def _neighbor_depths(raster: Raster) -> list[np.ndarray]:
    """The depths above, below, to the left and to the right of each pixel."""
    (height, width), reach = raster.depth.shape, raster.reach
    padded = np.pad(raster.depth, reach, constant_values=np.inf)
    corners = (0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)
    return [padded[row : row + height, column : column + width] for row, column in corners]
