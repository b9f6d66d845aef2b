"""Match two sets of voxels that nearly coincide, many times faster than a k-d tree can."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.upsampling.keys import X_STRIDE, Y_STRIDE, from_keys, with_end
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.nearest import Matches, nearest_points, search_tree

_REACHES = (0, 1, 3, 7)  # of the cubes that are searched in turn; the few voxels that are left go to a k-d tree
_MOST_TIES = 12
_SAMPLE_VOXELS = 1 << 15


def nearest_voxels(sources: np.ndarray, targets: np.ndarray) -> Matches:
    """Both are ascending keys, and the targets are distinct."""
    rows, squares, ended = np.arange(len(sources)), np.full(len(sources), -1.0), with_end(targets)
    pairs = []
    for reach in _REACHES:
        lines = (2 * reach + 1) ** 2
        found = np.empty((2, len(rows) * min(lines, _MOST_TIES) + _MOST_TIES), np.intp)
        count = _search_cubes(sources, rows, ended, reach, np.zeros(lines, np.intp), squares, found)
        pairs.append(found[:, :count])
        rows = rows[squares[rows] < 0]
    if len(rows):
        far = nearest_points(from_keys(sources[rows]), search_tree(from_keys(targets)), threads=1)
        pairs.append(np.stack([rows[far.sources], far.targets]))
        squares[rows] = np.square(far.distances)
    matched = np.concatenate(pairs, axis=1)
    return Matches(matched[0], matched[1], np.sqrt(squares))


def mean_square_distance(sources: np.ndarray, targets: np.ndarray) -> float:
    """To the nearest target, as a sample of the sources shows it."""
    sample = np.ascontiguousarray(sources[:: len(sources) // _SAMPLE_VOXELS + 1])  # or the kernel would compile again
    return float(np.square(nearest_voxels(sample, targets).distances).mean())


@kernel
def _search_cubes(
    sources: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    reach: int,
    cursors: np.ndarray,
    squares: np.ndarray,
    found: np.ndarray,
) -> int:
    """Add the pairs of each row that has a target nearer than any outside its cube can be. Returns their number."""
    count, most_ties = 0, min(len(cursors), _MOST_TIES)
    for row in rows:
        least, ties, line = (reach + 1) ** 2 - 1, 0, 0
        for x in range(-reach, reach + 1):
            for y in range(-reach, reach + 1):
                middle, at = sources[row] + x * X_STRIDE + y * Y_STRIDE, cursors[line]
                while targets[at] < middle - reach:
                    stride = 1  # it doubles, since the rows may be far apart
                    while at + 2 * stride < len(targets) and targets[at + 2 * stride] < middle - reach:
                        stride *= 2
                    at += stride
                cursors[line], line = at, line + 1
                while targets[at] <= middle + reach:
                    square = x * x + y * y + (targets[at] - middle) ** 2
                    if square < least:
                        least, ties = square, 0
                    if square == least and ties < most_ties:
                        found[0, count + ties], found[1, count + ties] = row, at
                        ties += 1
                    at += 1
        if ties:
            squares[row], count = least, count + ties
    return count
