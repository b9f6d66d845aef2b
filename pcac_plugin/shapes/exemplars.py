"""Turning the completer's guess into a surface.

The network knows where a piece is missing, but spreads its points over every likely answer. So the whole shape that
best fits the part and that scatter is taken in its place: an exemplar that the model keeps, or the part and its mirror
image. A part that is like none of these keeps the scatter.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from pcac_plugin.shapes.chamfer import nearest_points

MOST_EXEMPLARS, EXEMPLAR_POINTS = 1024, 1024

# Lengths are in radii of the part. The numbers were chosen on ModelNet10's training split and on training scans.
_CELLS = 12  # along each side of the box, for a first comparison with every exemplar
_FINALISTS, _ROUNDS, _MOST_STRETCH = 24, 6, 0.2
_PART_SAMPLE, _GUESS_SAMPLE = 400, 150
_GUESS_WEIGHT = 0.35  # in choosing the finalists; the part alone then shapes them, as a haze would shrink them
_STRAY_SHARE = 0.05  # of the guess, on each side, which the box may leave out
_MIRROR_SHIFTS = np.linspace(-0.15, 0.15, 11)  # of the plane from the middle of the box
_MIRROR_HANDICAP = 0.055  # a mirror image fits the part by its making, and not by merit
_UNLIKE = 0.06  # a shape that lies further from the part, on average, tells less than the guess does
_SUPPORT = 0.14  # a point of the fitted shape is taken if the guess has one this near,
_UNEXPLAINED = 0.3  # and a point of the guess stays if the result has none this near
_FEWEST_GUESSES = 16  # fewer outline nothing
_THIN = 0.05  # added to a deviation, so that a flat part says little of the scale across it
_THINNEST = 1e-3


def as_exemplars(shapes: np.ndarray) -> np.ndarray:
    """The first shapes as bytes in their own bounding boxes."""
    points = shapes[:MOST_EXEMPLARS, np.random.default_rng(0).permutation(shapes.shape[1])[:EXEMPLAR_POINTS]]
    points = points.astype(np.float32)
    low, sides = points.min(axis=1, keepdims=True), np.ptp(points, axis=1, keepdims=True)
    return np.rint(255 * (points - low) / np.maximum(sides, _THINNEST)).astype(np.uint8)


class ShapeFitter:
    def __init__(self, exemplars: np.ndarray) -> None:
        self.exemplars = exemplars / np.float32(255)
        grids = [_grids(points, np.full(len(points), 1 / len(points))) for points in self.exemplars]
        self.shares, self.distances = map(np.array, zip(*grids, strict=True))

    def missing_surface(self, part: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """New points for a part in the unit ball, in place of the completer's."""
        if len(guess) < _FEWEST_GUESSES:
            return guess[:0]
        shape = self._best_shape(_evenly(part, _PART_SAMPLE), _evenly(guess, _GUESS_SAMPLE), part)
        if KDTree(shape).query(part)[0].mean() > _UNLIKE:
            return guess
        to_part, to_guess = (KDTree(points).query(shape)[0] for points in (part, guess))
        added = shape[to_guess < np.minimum(_SUPPORT, to_part)]
        return np.concatenate([added, guess[KDTree(np.concatenate([part, added])).query(guess)[0] > _UNEXPLAINED]])

    def _best_shape(self, sample: np.ndarray, guess: np.ndarray, part: np.ndarray) -> np.ndarray:
        low = np.minimum(sample.min(axis=0), np.quantile(guess, _STRAY_SHARE, axis=0))
        high = np.maximum(sample.max(axis=0), np.quantile(guess, 1 - _STRAY_SHARE, axis=0))
        sides, known = np.maximum(high - low, _THINNEST), np.concatenate([sample, guess])
        weights = np.repeat([(1 - _GUESS_WEIGHT) / len(sample), _GUESS_WEIGHT / len(guess)], [len(sample), len(guess)])
        fitted = _stretched_to(self._finalists((known - low) / sides, weights) * sides + low, sample)
        mirrored = _with_mirror_images(_evenly(part, EXEMPLAR_POINTS // 2), (low + high) / 2)
        misfits = _misfits(fitted, sample, guess), _misfits(mirrored, sample, guess) + _MIRROR_HANDICAP
        return np.concatenate([fitted, mirrored])[np.concatenate(misfits).argmin()]

    def _finalists(self, in_box: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The exemplars, each facing any of four ways, with the least Chamfer distance on a coarse grid."""
        grids = (_grids(_turned(in_box, quarters), weights) for quarters in range(4))
        scores = np.array([self.distances @ shares + self.shares @ distances for shares, distances in grids])
        best = zip(*np.unravel_index(scores.argsort(axis=None)[:_FINALISTS], scores.shape), strict=True)
        return np.array([_turned(self.exemplars[exemplar], 4 - quarters) for quarters, exemplar in best])


def _grids(in_box: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of the unit box: the weight of its points, and the distance to the nearest cell that has any."""
    shares = np.zeros((_CELLS,) * 3, np.float32)
    np.add.at(shares, tuple(np.clip(in_box * _CELLS, 0, _CELLS - 1).astype(int).T), weights)
    return shares.ravel(), ndimage.distance_transform_edt(shares == 0).astype(np.float32).ravel()


def _turned(in_box: np.ndarray, quarters: int) -> np.ndarray:
    for _ in range(quarters):
        in_box = np.column_stack([1 - in_box[:, 1], in_box[:, 0], in_box[:, 2]])
    return in_box


def _evenly(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.arange(count) * len(points) // count]


def _stretched_to(shapes: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Iterative closest points, with a shift and a scale along each axis."""
    center = part.mean(axis=0)
    for _ in range(_ROUNDS):
        matches = _nearest(part, shapes[:, : EXEMPLAR_POINTS // 2])[0]
        their_centers = matches.mean(axis=1, keepdims=True)
        scales = (part.std(axis=0) + _THIN) / (matches.std(axis=1) + _THIN)
        shapes = (shapes - their_centers) * scales.clip(1 - _MOST_STRETCH, 1 + _MOST_STRETCH)[:, None] + center
    return shapes


def _with_mirror_images(part: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """The part with its image in each of some upright planes."""
    normals = np.eye(3)[:2]
    images = (part + 2 * (middle + shift - part) * normal for normal in normals for shift in _MIRROR_SHIFTS)
    return np.array([np.concatenate([part, image]) for image in images])


def _misfits(shapes: np.ndarray, sample: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """How far each shape is from the part, from the guess, and how far its own points are from both."""
    known = np.concatenate([sample, guess])
    on_shapes, on_known = _nearest(known, shapes)
    of_part, of_guess = np.split(np.linalg.norm(on_shapes - known, axis=2), [len(sample)], axis=1)
    strays = np.linalg.norm(on_known - shapes, axis=2)
    return of_part.mean(axis=1) + np.sqrt(np.square(of_guess).mean(axis=1)) + strays.mean(axis=1)


def _nearest(points: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    """The nearest point of each shape to each of the points, and the other way."""
    repeated = torch.tensor(points).expand(len(shapes), -1, -1)
    return [found.numpy() for found in nearest_points(repeated, torch.tensor(shapes))]
