"""Finding the columns or lines of an image from where a sample of rays meets it."""

from __future__ import annotations

import numpy as np

NEAR = 0.05  # pixels: a ray that passes farther from a pixel's centre is not that pixel's
MOSTLY = 0.8  # the share of the points that must be the camera's

_FEWEST_GAPS = 8
_ODD_GAPS = 3  # so many of the smallest gaps may be the work of stray points


def find_steps(values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """If most values are evenly spaced: a whole number for each, which is 0 near the value 0, and a mask of those.

    Values within `tolerance` are the same.
    """
    ordered = np.sort(values)
    repeated = ordered[1:][np.diff(ordered) <= tolerance]
    gaps = np.diff(repeated[1:][np.diff(repeated) > tolerance])
    if len(gaps) < _FEWEST_GAPS:
        return None
    step = np.sort(gaps)[_ODD_GAPS]
    for reach in (1.5, 16, np.inf):  # each estimate is good enough to count the steps in longer gaps
        short = gaps[gaps < reach * step]
        step = short.sum() / np.rint(short / step).sum()
    anchor = repeated[len(repeated) // 2]
    steps = (values - anchor) / step
    counts = np.rint(steps)
    on_step = np.abs(steps - counts) < NEAR
    return (counts + np.rint(anchor / step), on_step) if on_step.mean() > MOSTLY else None


def direction(changes: np.ndarray) -> int:
    """1 if more of them rise than fall, and otherwise -1."""
    return 1 if np.count_nonzero(changes > 0) >= np.count_nonzero(changes < 0) else -1


def typical(values: np.ndarray) -> float:
    """The median size, or NaN of none, in a fraction of the time that NumPy's median takes."""
    return float(np.sort(np.abs(values))[len(values) // 2]) if len(values) else np.nan
