"""Recovers a camera whose points were moved afterwards, to within a few floats of each.

A point is `depth * rays @ (u, v, 1) + origin`. The way in is that depths come in steps, so that neighbours in a line
often share one: they then lie along the image's x axis, a distance apart that is proportional to their depth. Depth is
measured in that distance here.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.camera.lattice import MOSTLY, NEAR, direction, find_steps, typical
from pcac_plugin.coders.camera.pinhole import Axis, PinholeCamera

_FEWEST_STEPS = 32  # of each kind, in a sample
_SAME_DIRECTION = 0.01  # radians
_SAME_DEPTH, _EDGE = 2e-5, 0.05  # relative changes: 16-bit depths have no finer steps, and surfaces no greater
_REFINEMENTS = 4


def find_posed(triples: np.ndarray, is_level: np.ndarray, noise: float) -> PinholeCamera | None:
    """From float64 samples of three points in a row, shaped (3, N, 3), and a mask of those that take equal steps.

    `noise` is how far rounding may have moved a point.
    """
    points = triples[0]
    if (level := _level_steps(triples[:, is_level])) is None:
        return None
    across, normal, offset = level
    depths = triples[:2] @ normal + offset
    if (origin := _origin(triples[:2], depths, across, 1 / np.linalg.norm(normal))) is None:
        return None
    rays = (points - origin) / depths[0, :, None]
    if (found := _pixels(rays, across, np.cross(normal, across) / np.linalg.norm(normal))) is None:
        return None
    pixels, on_pixel = found
    pose = np.column_stack([np.linalg.lstsq(pixels, rays[on_pixel])[0].T, origin])
    for _ in range(_REFINEMENTS):
        pose, error = _refined(pose, pixels, points[on_pixel])
    return PinholeCamera(Axis(), Axis(), pose=pose) if error < noise else None


def _level_steps(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The direction of the image's x axis; and the `normal` and `offset` that give a point's depth."""
    if triples.shape[1] < _FEWEST_STEPS:
        return None
    steps = (triples[2] - triples[0]) / 2
    lengths = np.linalg.norm(steps, axis=1)
    directions = steps / lengths[:, None]
    along = np.abs(directions - np.median(directions, axis=0)).max(axis=1) < _SAME_DIRECTION
    if np.count_nonzero(along) < _FEWEST_STEPS:
        return None
    across = np.median(directions[along], axis=0)
    points, lengths = triples[1, along], lengths[along]
    middle = points.mean(axis=0)
    terms, near = np.column_stack([points - middle, np.ones(len(points))]), np.ones(len(points), bool)
    for _ in range(_REFINEMENTS):  # points that are evenly spaced two pixels apart mislead the first fit
        weights = np.linalg.lstsq(terms[near], lengths[near])[0]
        errors = np.abs(terms @ weights - lengths)
        near = errors <= 8 * typical(errors)
    return across / np.linalg.norm(across), weights[:3], float(weights[3] - middle @ weights[:3])


def _origin(pairs: np.ndarray, depths: np.ndarray, across: np.ndarray, focal: float) -> np.ndarray | None:
    """Each two neighbours at unlike depths give it, since their rays differ by `across`."""
    changes, distances = np.abs(depths[1] - depths[0]), np.linalg.norm(pairs[1] - pairs[0], axis=1)
    are_neighbors = (changes < _EDGE * depths[0]) & (distances < 2 * (depths[0] + focal * changes))
    unlike = are_neighbors & (changes > _SAME_DEPTH * depths[0])
    if np.count_nonzero(unlike) < _FEWEST_STEPS:
        return None
    (first, second), (near, far) = pairs[:, unlike], depths[:, unlike, None]
    return np.median(first + (second - first - far * across) * near / (near - far), axis=0)


def _pixels(rays: np.ndarray, across: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(u, v, 1) for the rays that have a pixel, and a mask of those."""
    heights = rays @ down
    if (lines := find_steps(heights, NEAR)) is None:
        return None
    v, on_pixel = lines[0] * direction(np.diff(lines[0])), lines[1]
    v, widths = v[on_pixel], rays[on_pixel] @ across
    # A pose that was printed with few digits is not quite a rotation, so the columns may lean.
    turns = np.exp(2j * np.pi * widths)  # alike for all the points of a line
    upper = v < v.mean()
    lean = np.angle(turns[~upper].sum() / turns[upper].sum()) / (v[~upper].mean() - v[upper].mean())
    widths -= (lean * v + np.angle(turns @ np.exp(-1j * lean * v))) / (2 * np.pi)
    u = np.rint(widths)
    on_pixel[on_pixel.nonzero()] = on_column = np.abs(widths - u) < NEAR
    return (np.column_stack([u, v, np.ones(len(u))])[on_column], on_pixel) if on_pixel.mean() > MOSTLY else None


def _refined(pose: np.ndarray, pixels: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, float]:
    """A step of Gauss and Newton's method, which brings each ray nearer its point; and the typical miss before it."""
    rays, inverse = pose[:, :3], np.linalg.inv(pose[:, :3])
    seen = np.column_stack([pixels * ((points - pose[:, 3]) @ inverse[2])[:, None], np.ones(len(points))])
    misses = (points - seen @ pose.T) @ inverse.T
    misses = misses[:, :2] - pixels[:, :2] * misses[:, 2:]
    sizes = np.abs(misses).max(axis=1)
    error = typical(sizes)
    effects = np.zeros((len(points), 2, 3, 4))  # on the two misses, of each entry of a small change of frame
    effects[:, 0, 0] = effects[:, 1, 1] = seen
    effects[:, :, 2] = -pixels[:, :2, None] * seen[:, None]
    effects[:, :, 2, 2] = 0  # the scale of depth is free
    near = sizes <= 8 * error
    terms = effects[near].reshape(-1, 12)
    scales = np.sqrt(np.einsum("ij,ij->j", terms, terms)) + np.finfo(np.float64).tiny
    terms /= scales
    change = np.linalg.lstsq(terms.T @ terms, terms.T @ misses[near].ravel())[0] / scales
    return pose + rays @ change.reshape(3, 4), error
