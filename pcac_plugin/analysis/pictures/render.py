"""A point renderer in NumPy: an orthographic camera, a depth buffer of round splats, and eye-dome lighting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from scipy.spatial import KDTree

from pcac_plugin.analysis.metrics import has_rgb
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import white_level
from pcac_plugin.model.errors import PcacError

# For each upward axis: the directions to the right, upwards and towards the viewer, before the camera turns.
_UPRIGHT = {
    "x": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "y": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "z": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
}
_SAMPLE_POINTS = 20_000
_BATCH_POINTS = 1 << 20
_LARGEST_SPLAT_PIXELS = 7.0  # in radius: the points of a sparser cloud are better seen as dots
_LARGEST_WIDENED_PIXELS = 16.0  # drawing takes time in proportion to its square
_SPLAT_SLOPE = 2.5  # a splat is a cone, so that the nearest centre wins a pixel on all but the steepest surfaces
_SPHERICAL_HARMONIC_0 = 0.28209479


class View(NamedTuple):
    """Where to look from. None asks for a guess."""

    up: str | None = None  # an axis, such as "z" or "-y"
    azimuth: float | None = None  # degrees
    elevation: float | None = None


GUESSED_VIEW = View()


@dataclass(frozen=True)
class Camera:
    """Maps a position to (column, row, depth), all in pixels."""

    center: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3), a column for each of the three results
    width: int
    height: int
    splat_radius: float  # pixels

    def project(self, positions: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return (positions - self.center) @ self.axes + (self.width / 2, self.height / 2, 0)


class Raster(NamedTuple):
    """What a camera sees at each pixel."""

    point: np.ndarray  # (height, width) index of a point, or -1
    shade: np.ndarray  # (height, width) in 0..1: dark where a nearer surface is close by


def render(cloud: Cloud, size: int = 1200, view: View = GUESSED_VIEW) -> np.ndarray:
    """An RGBA image of the cloud, with `size` pixels on its longer side and a clear background."""
    return photograph(cloud, aim_camera(cloud.positions, size, view))


def photograph(cloud: Cloud, camera: Camera) -> np.ndarray:
    """The RGBA image that a given camera takes. Real colours are shaded lightly, false ones strongly."""
    return paint(rasterize(cloud.positions, camera), display_colors(cloud), relief=0.25 if has_rgb(cloud) else 0.7)


def aim_camera(positions: np.ndarray, size: int, view: View = GUESSED_VIEW) -> Camera:
    """Frame all the points but far outliers."""
    sample, count = _finite_sample(positions)
    origin = np.median(sample, axis=0)
    axes = view_axes(view, sample)
    low, high = _bounds_without_outliers((sample - origin) @ axes)
    extent = (high - low)[:2]
    scale = 0.94 * size / (extent.max() or 1)
    width, height = np.clip(extent * scale + 0.06 * size, size / 3, size).round().astype(int).tolist()
    radius = np.clip(scale * _spacing(sample, count), 0.75, _LARGEST_SPLAT_PIXELS)
    return Camera(origin + axes @ (low + high) / 2, axes * scale, width, height, float(radius))


def with_splats_for(camera: Camera, positions: np.ndarray, aimed_at: np.ndarray) -> Camera:
    """The camera for a copy of the cloud that it was aimed at. A coarser copy gets wider splats, to leave no gaps."""
    spacing = _spacing(*_finite_sample(positions))
    if not spacing > _spacing(*_finite_sample(aimed_at)):
        return camera
    pixels = spacing * float(np.linalg.norm(camera.axes[:, 0]))
    return replace(camera, splat_radius=min(max(pixels, camera.splat_radius), _LARGEST_WIDENED_PIXELS))


def _finite_sample(positions: np.ndarray) -> tuple[np.ndarray, int]:
    """A random sample of the finite points, and how many there are in all."""
    finite = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if not len(finite):
        raise PcacError("the cloud has no finite points to draw")
    chosen = np.random.default_rng(0).choice(finite, min(len(finite), _SAMPLE_POINTS), replace=False)
    return positions[chosen].astype(np.float64), len(finite)


def _guess_view(positions: np.ndarray) -> tuple[str, float, float]:
    """The upward axis, azimuth and elevation that suit terrain, a depth camera's frame or an upright object."""
    low, high = np.percentile(positions, (1, 99), axis=0)
    x, y, z = high - low
    if low[2] > 0 and (low[:2] < 0).all() and (high[:2] > 0).all() and low[2] > 0.1 * z and z > 0.1 * max(x, y):
        return "-y", 0, 0
    if z < 0.5 * min(x, y) and y < 2.5 * x:
        return "z", -20, 45
    return ("z", -25, 20) if z > 1.2 * y or np.abs(low).max() > 100 * max(x, y, z) else ("y", 0, 5)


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
    return Raster(point, _eye_dome(depth, reach=max(1, round(camera.splat_radius))))


def paint(raster: Raster, rgb: np.ndarray, relief: float = 0.0) -> np.ndarray:
    """An 8-bit RGBA image from a colour in 0..1 for each point. `relief` is the strength of the shading, up to 1."""
    seen = raster.point >= 0
    lit = np.nan_to_num(rgb[raster.point[seen]]).clip(0, 1) * (1 - relief * (1 - raster.shade[seen, None]))
    image = np.full((*seen.shape, 4), (255, 255, 255, 0), np.uint8)
    image[seen] = np.column_stack([np.rint(255 * lit), np.full(len(lit), 255)])
    return image


def display_colors(cloud: Cloud) -> np.ndarray:
    """(N, 3) colours in 0..1: the cloud's own, a splat's base colour, or else a colour map of intensity or height."""
    if has_rgb(cloud):
        colors = cloud.attributes["colors"]
        return np.divide(colors, white_level(colors, cloud.full_color()), dtype=np.float32)
    base = cloud.attributes.get("f_dc")
    if base is not None and base.shape[1:] == (3,):
        return 0.5 + _SPHERICAL_HARMONIC_0 * base.real
    intensity = cloud.attributes.get("intensity", np.empty(0)).real.ravel()
    varies = len(intensity) == len(cloud) and (intensity != intensity[:1]).any()
    return ramp_colors(intensity if varies else cloud.positions[:, 2])


def ramp_colors(values: np.ndarray) -> np.ndarray:
    """(N, 3) colours in 0..1 that spread over the bulk of the values."""
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (2, 98)) if len(finite) else (0, 0)
    return colormaps["viridis"](0.15 + 0.8 * ((values - low) / ((high - low) or 1)).clip(0, 1))[:, :3]


def view_axes(view: View, positions: np.ndarray) -> np.ndarray:
    """Unit columns that point right, down and away. What the view leaves open is guessed from finite positions."""
    up, azimuth, elevation = _guess_view(positions)
    up = view.up or up
    right, upward, toward = np.array(_UPRIGHT[up.removeprefix("-")], float)
    if up.startswith("-"):
        upward, toward = -upward, -toward
    turn, tilt = np.radians(
        [azimuth if view.azimuth is None else view.azimuth, elevation if view.elevation is None else view.elevation]
    )
    right, toward = np.cos(turn) * right - np.sin(turn) * toward, np.sin(turn) * right + np.cos(turn) * toward
    upward, toward = np.cos(tilt) * upward - np.sin(tilt) * toward, np.sin(tilt) * upward + np.cos(tilt) * toward
    return np.column_stack([right, -upward, -toward])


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


def _eye_dome(depth: np.ndarray, reach: int) -> np.ndarray:
    """Shade each pixel by how far its four neighbours, `reach` pixels away, stand in front of it."""
    padded = np.pad(depth, reach, constant_values=np.inf)
    height, width = depth.shape
    hidden = np.zeros_like(depth)
    with np.errstate(invalid="ignore"):
        for row, column in ((0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)):
            hidden += np.fmax(depth - padded[row : row + height, column : column + width], 0)
    return 1 / (1 + hidden / (8 * reach))
