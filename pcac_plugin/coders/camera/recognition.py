"""Whether a chunk's points came from a depth camera. A glance at a few of them clears nearly all other clouds."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.camera.lattice import MOSTLY, typical
from pcac_plugin.coders.camera.pinhole import FLOAT_TYPES, PinholeCamera
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.coders.interface import FieldCoder
from pcac_plugin.container.header import Header
from pcac_plugin.runtime import lazy

FEWEST_POINTS = 2048  # with fewer, even the glance would be felt

_GLANCE, _SAMPLE = 256, 2048  # points
_THREE_IN_A_ROW = np.arange(3)[:, None]
_ONES = np.ones(3)  # a product with it sums rows faster than `sum` does
_FEWEST_SIGNS = 4  # in a glance: an image 4,096 wide has 8 pairs of points in one column
_NOISE = 4  # floats
_FARTHEST = 1e15  # a greater coordinate is taken to mark a missing point, as NaN does


def camera_coder(positions: np.ndarray, header: Header) -> FieldCoder | None:
    """The coder for a chunk's exact fields, if a camera took these points."""
    if (camera := find_camera(positions)) is None:
        return None
    return lazy.load("pcac_plugin.coders.camera.coder").coder_for(camera, positions, header)


def find_camera(positions: np.ndarray) -> PinholeCamera | None:
    """A camera that gives most of the points, exactly or nearly. A wrong one costs bytes, never exactness."""
    if len(positions) < FEWEST_POINTS or positions.dtype.str not in FLOAT_TYPES:
        return None
    with np.errstate(all="ignore"):
        glance = _triples(positions, _GLANCE)
        if (np.rint(glance[0]) == glance[0]).all():  # voxels line up too, and have a coder of their own
            return None
        is_single = positions.itemsize == 4 or (glance[0].astype(np.float32) == glance[0]).mean() > MOSTLY
        epsilon = float(np.finfo(np.float32 if is_single else np.float64).eps)
        try:
            if not _share_rays(glance[0], epsilon):
                return _posed(positions, glance, epsilon)
            points, successors, _ = _triples(positions, _SAMPLE)
            camera = lazy.load("pcac_plugin.coders.camera.upright").find_upright(points, successors, epsilon)
            # Upright float32 repeat so often that the plain coders beat a camera that is only nearly right.
            return camera if camera or is_single else _posed(positions, glance, epsilon)
        except np.linalg.LinAlgError:  # the points lie in a line or a plane
            return None


def _share_rays(points: np.ndarray, epsilon: float) -> bool:
    """From an upright camera, the points of a column share x / z, and those of a line share y / z."""
    for axis in range(2):
        slopes = np.sort(points[:, axis] / points[:, 2])
        if np.count_nonzero(slopes[1:] - slopes[:-1] < _NOISE * epsilon * np.abs(slopes[1:])) < _FEWEST_SIGNS:
            return False
    return True


def _posed(positions: np.ndarray, glance: np.ndarray, epsilon: float) -> PinholeCamera | None:
    """Neighbours at one depth are evenly spaced; and unlike on a grid, the spacing differs from place to place."""
    noise = _NOISE * epsilon * typical(np.abs(glance[0]) @ _ONES)
    if np.count_nonzero(is_level := _is_level(glance, noise)) < _FEWEST_SIGNS:
        return None
    spacings = np.sort(np.abs(glance[1] - glance[0])[is_level] @ _ONES)
    if np.count_nonzero(spacings[1:] - spacings[:-1] > 2 * noise) < _FEWEST_SIGNS - 1:
        return None
    sample = _triples(positions, _SAMPLE)
    return lazy.load("pcac_plugin.coders.camera.posed").find_posed(sample, _is_level(sample, noise), noise)


def _triples(positions: np.ndarray, size: int) -> np.ndarray:
    """Float64 of shape (3, up to `size`, 3): some points, the points after them, and those after these."""
    rows = sample_indices(len(positions) - 2, size) + _THREE_IN_A_ROW
    triples = positions.take(rows, axis=0) if positions.flags.c_contiguous else positions[rows]  # or `take` copies all
    triples = triples.astype(np.float64, copy=False)
    is_sane = np.abs(triples) < _FARTHEST
    return triples if is_sane.all() else triples[:, is_sane.all(axis=(0, 2))]


def _is_level(triples: np.ndarray, noise: float) -> np.ndarray:
    """Which triples take the same step twice."""
    steps = triples[1] - triples[0]
    return (np.abs(triples[2] - triples[1] - steps) @ _ONES < noise) & (np.abs(steps) @ _ONES > 16 * noise)
