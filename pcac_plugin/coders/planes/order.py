"""What the encoder learns of the order of a chunk's points: its scan lines, or that it is worth sorting."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.model.bounds import as_float64

_PROBES, _VOTES = 8, 3  # points that are looked back from, and how many must agree
_SHORTEST_LINE, _LONGEST_LINE = 12, 4200  # rows: from a LiDAR's 16 beams to an image 4,096 wide
_FEWEST_LINES = 12
_SAME_LINE = 8  # rows before a point that are taken to be in its own line
_SAMPLE = 256
_SCATTERED = 12.0  # a step from row to row is this many times the spacing of the points on a surface of their size


def find_stride(positions: np.ndarray) -> int:
    """The number of rows from one scan line to the next, or 0. A few points vote for the nearest earlier one."""
    reach = min(len(positions) // _FEWEST_LINES, _LONGEST_LINE)
    if reach <= _SHORTEST_LINE:
        return 0
    starts = sample_indices(len(positions) - reach, _PROBES).tolist()
    dtype = "f4" if positions.itemsize <= 4 else "f8"
    with np.errstate(all="ignore"):
        windows = np.array([positions[start : start + reach + 1].T for start in starts], dtype)
        distances = np.abs(windows[..., :-_SAME_LINE] - windows[..., -1:]).sum(axis=1)
    lags = (reach - np.where(distances > 0, distances, np.inf).argmin(axis=1)).tolist()
    votes, stride = max(((lags.count(lag), lag) for lag in lags if _SHORTEST_LINE <= lag < reach), default=(0, 0))
    return stride if votes >= _VOTES else 0


def is_scattered(positions: np.ndarray) -> bool:
    """Whether each point lies far from the one before, as after a shuffle."""
    rows = sample_indices(len(positions) - 1, _SAMPLE)
    with np.errstate(all="ignore"):
        first, second = as_float64(positions[rows]), as_float64(positions[rows + 1])
        steps, strangers = (np.abs(first - other).sum(axis=1) for other in (second, np.roll(first, len(rows) // 2, 0)))
        finite = np.isfinite(steps + strangers)
        if not finite.any():
            return False
        return bool(np.median(steps[finite]) > _SCATTERED * np.median(strangers[finite]) / math.sqrt(len(positions)))
