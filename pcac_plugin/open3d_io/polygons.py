"""Cut polygons into triangles, which are all that Open3D's meshes hold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def triangulate(counts: np.ndarray, corners: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each triangle, the number of its polygon, and (M, 3) places in `corners`.

    counts: the number of corners of each polygon. One with fewer than three gives no triangle.
    corners: the indices into `positions` of all polygons in turn.

    Each polygon becomes a fan about its first corner, unless that would fold over, as it can if it is concave.
    """
    starts, sizes = np.cumsum(counts) - counts, np.maximum(counts - 2, 0)
    first_triangles = np.cumsum(sizes) - sizes
    faces = np.repeat(np.arange(len(counts)), sizes)
    second = starts[faces] + np.arange(len(faces)) - first_triangles[faces] + 1
    places = np.column_stack([starts[faces], second, second + 1])
    if sizes.max(initial=0) <= 1:
        return faces, places
    with np.errstate(all="ignore"):
        a, b, c = positions[corners[places.T]].astype(np.float64)
        areas = np.cross(b - a, c - a)  # as vectors, whose sum is the polygon's normal
        normals = np.column_stack([np.bincount(faces, axis, len(counts)) for axis in areas.T])
        for face in np.unique(faces[np.einsum("ij,ij->i", areas, normals[faces]) < 0]):
            outline = positions[corners[starts[face] :][: counts[face]]].astype(np.float64)
            ears = list(_clip_ears(_flattened(outline, normals[face])))
            places[first_triangles[face] :][: sizes[face]] = starts[face] + np.array(ears)
    return faces, places


def _flattened(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The corners as complex numbers in the nearest coordinate plane, turning anticlockwise."""
    axis = int(np.abs(normal).argmax())
    return outline[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * outline[:, (axis + 2) % 3]


def _clip_ears(points: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Cut off, one by one, the corners whose triangle is inside the polygon. Any will do in one that crosses itself."""
    left, at, misses = list(range(len(points))), 0, 0
    while len(left) > 3:
        at %= len(left)
        ear = left[at - 1], left[at], left[(at + 1) % len(left)]
        if misses >= len(left) or _is_ear(points[list(ear)], points[left]):
            yield ear
            del left[at]
            misses = 0
        else:
            at, misses = at + 1, misses + 1
    yield left[0], left[1], left[2]


def _is_ear(triangle: np.ndarray, others: np.ndarray) -> bool:
    a, b, c = triangle
    others = others[(others != a) & (others != b) & (others != c)]
    inside = (_turn(a, b, others) >= 0) & (_turn(b, c, others) >= 0) & (_turn(c, a, others) >= 0)
    return bool(_turn(a, b, c) > 0 and not inside.any())


def _turn(start: complex, end: complex, points: complex | np.ndarray) -> np.ndarray:
    """Positive for the points to the left of the line."""
    return np.imag(np.conj(end - start) * (points - start))
