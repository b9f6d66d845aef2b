"""Recovers, to the last bit, a camera that stands at the origin and looks along z, either way."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.camera.lattice import direction, find_steps, typical
from pcac_plugin.coders.camera.pinhole import Axis, Formula, PinholeCamera
from pcac_plugin.coders.integers.sampling import sample_of

_STRIDES = np.arange(1, 32, 2)  # doubling a stride, with the centre and the focal length, changes no rounding
_CENTER_SIZES = 2.0 ** np.arange(12, 2, -1)  # pixels: the size of a centre says which of its bits is the last
_FOCAL_NUDGES = np.array([0, -1, 1, -2, 2])  # floats
_TRIAL_POINTS = 96
_REFINEMENTS = 4
_NEAREST = 1e-15  # a lesser depth marks a missing point
_LEAST_EXACT = 0.6  # the share of coordinates that must need no correction, or the plain coders do as well
_DOUBLE_EPSILON = float(np.finfo(np.float64).eps)


def find_upright(points: np.ndarray, successors: np.ndarray, epsilon: float) -> PinholeCamera | None:
    """From float64 samples of the points and of those that follow each. `epsilon` is that of their precision."""
    usable = (np.abs(points[:, 2]) > _NEAREST).nonzero()[0]
    coordinates, successors = points.take(usable, axis=0).T.copy(), successors.take(usable, axis=0)
    slopes = coordinates[:2] / coordinates[2]
    across = successors[:, 0] / successors[:, 2] - slopes[0]
    found = []
    for axis, changes in enumerate((across, np.diff(slopes[1]))):
        noise = 8 * epsilon * typical(slopes[axis])
        if (steps := find_steps(slopes[axis], noise)) is None:
            return None
        pixels, on_step = steps[0] * direction(changes[np.abs(changes) > noise]), steps[1]
        found.append(_AxisFit(pixels[on_step], coordinates[axis][on_step], coordinates[2][on_step]))
        if not found[-1].error <= epsilon / 2 + _DOUBLE_EPSILON:  # as after printing, the points were rounded again
            return None
    best, most = None, 2 * _LEAST_EXACT
    rounded = np.float32 if epsilon > _DOUBLE_EPSILON else np.float64
    for dtype in dict.fromkeys((rounded, np.float64)):
        (x, x_share), (y, y_share) = (fit.best_axis(np.dtype(dtype), np.dtype(rounded)) for fit in found)
        if x_share + y_share > most:
            best, most = PinholeCamera(x, y, dtype == np.float32), x_share + y_share
        if most == 2:
            break
    return best


class _AxisFit:
    """Fits `coordinate = (pixel - center) * depth / focal`. Many rounded points give it more finely than one float."""

    def __init__(self, pixels: np.ndarray, coordinates: np.ndarray, depths: np.ndarray) -> None:
        self._trial = [sample_of(each, _TRIAL_POINTS) for each in (pixels, coordinates, depths)]
        slope, intercept = _least_squares(pixels, np.ones(len(pixels)), coordinates / depths)
        self._focal, self._center, self._focal_rest = 1 / slope, -intercept / slope, 0.0
        for _ in range(_REFINEMENTS):
            self._focal += self._focal_rest
            offsets = pixels - self._center
            weights = 1 / np.maximum(np.abs(offsets), 1)
            errors = (coordinates - offsets * depths / self._focal) * (self._focal * weights / depths)
            self.error = typical(errors)
            weights *= np.abs(errors) <= 8 * (self.error + _DOUBLE_EPSILON)  # a stray may lie near a pixel by chance
            scale, shift = _least_squares(offsets * weights, weights, errors)
            self._focal_rest, self._center = -scale * self._focal, self._center - shift
        self._mean_offset = float(offsets @ weights**2 / (weights @ weights))

    def best_axis(self, dtype: np.dtype, rounded: np.dtype) -> tuple[Axis, float]:
        """The nearby axis that gives most points exactly, if it works in `dtype`; and the share that it gives."""
        pixels, coordinates, depths = self._trial
        best, most = Axis(), -1.0
        for formula, strides in ((each, some) for some in (_STRIDES[:1], _STRIDES[1:]) for each in Formula):
            focals = strides * self._focal + strides * self._focal_rest
            is_reciprocal = formula == Formula.MULTIPLY
            focals = (1 / focals if is_reciprocal else focals).astype(dtype)[:, None]
            nudges = np.spacing(focals) * _FOCAL_NUDGES.astype(dtype)  # [stride, nudge]
            # Far from the centre, a longer focal length and a farther centre are hard to tell apart.
            shifts = nudges.astype(np.float64) / focals * (self._mean_offset if is_reciprocal else -self._mean_offset)
            units = _CENTER_SIZES * float(np.finfo(dtype).eps)
            centers = np.rint((strides[:, None] * (self._center + shifts))[..., None] / units) * units
            offsets = (strides[:, None, None, None] * pixels - centers[..., None]).astype(dtype)
            tried = formula.apply(offsets, depths.astype(dtype), (focals + nudges)[..., None, None])
            shares = (tried.astype(rounded) == coordinates).mean(axis=-1)  # [stride, nudge, size]
            if shares.max() > most:
                at, most = np.unravel_index(shares.argmax(), shares.shape), float(shares.max())
                best = Axis(0, int(strides[at[0]]), float(centers[at]), float((focals + nudges)[at[:2]]), formula)
            if most == 1:
                break
        return best, most


def _least_squares(first: np.ndarray, second: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The multiples of two vectors whose sum is nearest to a third."""
    terms = np.array([first, second])
    return np.linalg.solve(terms @ terms.T, terms @ target)
