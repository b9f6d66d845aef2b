"""For each splat, the nearest four of those just before it, which predict it (spec/splats.md, "Neighbours")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.splats.tree import Cells
from pcac_plugin.numerics.jit import kernel

COUNT = 4
_WINDOW = 48


class SplatNeighbors(NamedTuple):
    """Tables have a row of defaults in front, so splat i is row i + 1. That row stands in for missing neighbours."""

    rows: np.ndarray  # int64 (N, COUNT), nearest first
    shares: np.ndarray  # float32 (N, COUNT), which add up to 1


def find_neighbors(cells: Cells) -> SplatNeighbors:
    rows, squares = np.zeros((len(cells.low), COUNT), np.int64), np.full((len(cells.low), COUNT), 2.0**300)
    _search(cells.low + cells.size / 2, rows, squares)
    closeness = 1 / (squares + squares[:, 1:2] + 2.0**-300)
    whole = closeness[:, 0] + closeness[:, 1] + closeness[:, 2] + closeness[:, 3]
    return SplatNeighbors(rows, (closeness / whole[:, None]).astype(np.float32))


@kernel
def _search(centres: np.ndarray, rows: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(centres)):
        for other in range(i - 1, max(i - _WINDOW, 0) - 1, -1):
            x, y = centres[i, 0] - centres[other, 0], centres[i, 1] - centres[other, 1]
            z = centres[i, 2] - centres[other, 2]
            square, place = x * x + y * y + z * z, COUNT - 1
            if square < squares[i, place]:
                while place and square < squares[i, place - 1]:
                    rows[i, place], squares[i, place] = rows[i, place - 1], squares[i, place - 1]
                    place -= 1
                rows[i, place], squares[i, place] = other + 1, square
