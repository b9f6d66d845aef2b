"""The encoder's way from points to the image that a camera took of them."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.camera.image import DepthImage
from pcac_plugin.coders.camera.lattice import MOSTLY, NEAR
from pcac_plugin.coders.camera.pinhole import MAX_SIDE, PinholeCamera, blocks
from pcac_plugin.coders.integers.grids import ordinals
from pcac_plugin.coders.planes.lookup import distinct, indices_in

_PIXELS_A_LEVEL = 4  # with fewer, depth is taken to have no steps, and is stored as it is
_LEVEL_BITS = 19  # a posed camera's depths are the same if they agree in so many bits: 16-bit steps stay apart
_AVERAGED = 8  # one pixel in so many helps to set the levels of a posed camera


def project(positions: np.ndarray, camera: PinholeCamera) -> DepthImage | None:
    """None if too many of the points have no pixel of their own."""
    with np.errstate(all="ignore"):
        u, v, z, is_seen = _nearest_pixels(positions, camera)
        seen, points = None if is_seen.all() else is_seen.nonzero()[0], positions
        if seen is not None:
            if len(seen) <= MOSTLY * np.count_nonzero(np.isfinite(z) & (z != 0)):
                return None
            u, v, z, points = (each.take(seen, axis=0) for each in (u, v, z, positions))
        camera = _cropped(camera, u, v)
        try:
            levels, depths = _exact_levels(z) if camera.pose is None else _near_levels(camera, u, v, z, points)
            if camera.pose is not None and levels is not None:
                z = levels.take(depths)
            corrections = _corrections(camera, u, v, z, points)
        except OverflowError:
            return None
    width = int(u.max()) + 1
    pixels = v * width + u
    if not (pixels[1:] > pixels[:-1]).all():
        order = pixels.argsort(kind="stable")
        pixels = pixels.take(order)
        if (pixels[1:] == pixels[:-1]).any():
            pixels, firsts = distinct(pixels)
            order = order.take(firsts)
        if len(order) < MOSTLY * len(points):
            return None
        depths, seen = depths.take(order), order if seen is None else seen.take(order)
        corrections = None if corrections is None else corrections.take(order, axis=0)
    return DepthImage(camera, width, pixels, depths, levels, corrections, *_strays_and_places(positions, seen))


def _nearest_pixels(
    positions: np.ndarray, camera: PinholeCamera
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each point's column, line and depth, and a mask of the points that these describe."""
    pixels, depths = np.empty((2, len(positions)), np.int32), np.empty(len(positions), camera.dtype)
    is_seen = np.ones(len(positions), bool)
    for block in blocks(len(positions)):
        x, y, z = camera.in_own_frame(positions[block])
        depths[block] = z
        for whole, places in zip(pixels, (camera.x.pixels(x / z), camera.y.pixels(y / z)), strict=True):
            whole[block] = nearest = np.rint(places)
            places -= nearest
            is_seen[block] &= (np.abs(places, out=places) < NEAR) & (np.abs(nearest, out=nearest) < MAX_SIDE // 2)
    return pixels[0], pixels[1], depths, is_seen


def _cropped(camera: PinholeCamera, u: np.ndarray, v: np.ndarray) -> PinholeCamera:
    """Count the columns and lines from 0, in place, and give the camera that does the same."""
    left, top = int(u.min()), int(v.min())
    u -= left
    v -= top
    return camera._replace(x=camera.x._replace(first=left), y=camera.y._replace(first=top))


def _exact_levels(z: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """A table of the depths serves any depth scale, and skips the values that a sensor never gives."""
    bits = z.view(f"i{z.itemsize}")
    entries = distinct(np.sort(bits))[0]
    return (entries.view(z.dtype), indices_in(entries, bits)) if _PIXELS_A_LEVEL * len(entries) <= len(z) else (None, z)


def _near_levels(
    camera: PinholeCamera, u: np.ndarray, v: np.ndarray, z: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Depths that differ only by rounding become one level, which is then moved to the middle of its points."""
    assert camera.pose is not None
    bins = (z * (2**_LEVEL_BITS / max(z.max(), -z.min()))).astype(np.int32)
    entries = distinct(np.sort(bins))[0]
    level_of_entry = np.cumsum(np.diff(entries, prepend=entries[0]) > 2, dtype=np.int32)
    depths = level_of_entry.take(indices_in(entries, bins))
    levels = np.empty(level_of_entry[-1] + 1)
    levels[depths] = z
    u, v, some, points = (each[::_AVERAGED] for each in (u, v, depths, points))
    misses = points.T - camera.points(u, v, levels.take(some), levels.dtype)
    totals = np.bincount(some, np.linalg.inv(camera.pose[:, :3])[2] @ misses, len(levels))
    return levels + totals / np.maximum(np.bincount(some, minlength=len(levels)), 1), depths


def _corrections(
    camera: PinholeCamera, u: np.ndarray, v: np.ndarray, z: np.ndarray, points: np.ndarray
) -> np.ndarray | None:
    """What the camera gets wrong, if anything."""
    corrections, bits = None, np.dtype(f"i{points.itemsize}")
    for block in blocks(len(points)):
        for axis, near in enumerate(camera.points(u[block], v[block], z[block], points.dtype)):
            if (near.view(bits) != (exact := points[block, axis]).view(bits)).any():
                corrections = np.zeros(points.shape, bits) if corrections is None else corrections
                corrections[block, axis] = ordinals(exact) - ordinals(near)
    return corrections


def _strays_and_places(positions: np.ndarray, seen: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """From the index of each pixel's point, unless that is all the points in order."""
    if seen is None or len(seen) == len(positions):
        return positions[:0], seen
    is_stray = np.ones(len(positions), bool)
    is_stray[seen] = False
    strays = is_stray.nonzero()[0]
    return positions.take(strays, axis=0), np.concatenate([seen, strays])
