"""Hiding the seams between chunks at a coarse step (spec/multiscale.md, "Seams").

Chunks decode apart, so each errs in its own way, and the eye finds the straight line between them. The points along a
cut therefore get more mass, which codes them more finely, and both chunks aim there at the same blurred colours.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.model.bounds import Box, bounds_of
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.graph.neighbors import nearest

_FACES, _MASS_BITS = 6, 7
_FIRST_SEEN, _MASS_POWER, _MOST_MASS = 48, 5, 128  # seams show above this q, and need the most mass from 128
_BLUR_SWEEPS = 8  # at the most mass; about four spacings along the cut
_CELL, _MOST_IN_CELL = 4, 8  # a cut through a surface is a line; a face that holds more is the surface itself


class Seams(NamedTuple):
    faces: int = 0  # a bit for each face of the points' box that is a cut: least x, y and z, and then greatest
    mass: int = 1  # of the points there


def find_seams(points: np.ndarray, placed: np.ndarray, whole: Box | None, q: float) -> Seams:
    """For a chunk of a cloud with the box `whole`. `placed` is its points as (3, N), in units of their spacing."""
    mass = min(round((q / _FIRST_SEEN) ** _MASS_POWER), _MOST_MASS)
    if whole is None or mass < 2 or (own := bounds_of(points)) is None:
        return Seams()
    inner_faces = np.flatnonzero([*np.greater(own.low, whole.low), *np.less(own.high, whole.high)]).tolist()
    faces = sum(1 << face for face in inner_faces if _is_line(placed[:, _near_faces(placed, 1 << face)]))
    return Seams(faces, mass)


def code_seams(coder: RangeCoder, seams: Seams) -> Seams:
    if not code_number(coder, 1, int(seams.faces > 0)):
        return Seams()
    return Seams(code_number(coder, _FACES, seams.faces), 1 + code_number(coder, _MASS_BITS, seams.mass - 1))


def masses(placed: np.ndarray, seams: Seams) -> np.ndarray:
    return np.where(_near_faces(placed, seams.faces), np.float32(seams.mass), np.float32(1))


def blurred(rgb: np.ndarray, placed: np.ndarray, seams: Seams) -> np.ndarray:
    """The colours with those along the cuts blurred, so that their mass buys agreement and not detail."""
    if not seams.faces:
        return rgb
    rows = np.flatnonzero(_near_faces(placed, seams.faces))
    found = nearest(placed.take(rows, axis=1))
    rgb, rows = rgb.astype(np.float32), rows[found.order]
    for _ in range(round(_BLUR_SWEEPS * np.sqrt(seams.mass / _MOST_MASS))):
        rgb[rows] = rgb[rows][found.neighbors[:-1]].mean(axis=1)
    return rgb


def _near_faces(placed: np.ndarray, faces: int) -> np.ndarray:
    near = np.zeros(placed.shape[1], bool)
    for axis, values in enumerate(placed):
        if faces >> axis & 1:
            near |= values < 1
        if faces >> 3 + axis & 1:
            near |= values > values.max() - np.float32(1)
    return near


def _is_line(placed: np.ndarray) -> bool:
    cells = np.unique((placed - placed.min(axis=1, keepdims=True)) // _CELL, axis=1).shape[1]
    return placed.shape[1] < _MOST_IN_CELL * cells
