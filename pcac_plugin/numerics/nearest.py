"""Each point's nearest points in another set, with all that tie. For encoders and metrics: no decoder uses it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.runtime import lazy

_NEIGHBOR_COUNTS = (2, 8, 30)  # the search widens only where all so far are equally near; pc_error too stops at 30
_BATCH_POINTS = 1 << 15
_TIE = 1 + 1e-9


class Matches(NamedTuple):
    """Pairs of a source point and a nearest target point, by their rows. Every source has at least one."""

    sources: np.ndarray  # [pair]
    targets: np.ndarray  # [pair]
    distances: np.ndarray  # [source]

    def weights(self) -> np.ndarray:
        """For each pair, its share of its source."""
        return (1 / np.bincount(self.sources))[self.sources]

    def firsts(self) -> np.ndarray:
        """For each source, one of its targets."""
        chosen = np.empty(len(self.distances), np.intp)
        chosen[self.sources[::-1]] = self.targets[::-1]
        return chosen

    def means(self, values: np.ndarray) -> np.ndarray:
        """For each source, the mean of its targets' (N, C) values."""
        if len(self.sources) == len(self.distances):
            return values.take(self.firsts(), axis=0)
        sums = [np.bincount(self.sources, column.take(self.targets)) for column in values.T]
        return np.stack(sums, axis=1) / np.bincount(self.sources)[:, None]


def search_tree(points: np.ndarray) -> Any:
    """A k-d tree that is quick to build."""
    return lazy.load("scipy.spatial").KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)


def nearest_points(points: np.ndarray, tree: Any, threads: int | None) -> Matches:
    """Match finite (N, 3) points, of which there is at least one, with those of a `search_tree`."""
    sources, targets, distances = [], [], np.empty(len(points))
    for start in range(0, len(points), _BATCH_POINTS):
        rows = np.arange(start, min(start + _BATCH_POINTS, len(points)))
        for count in _NEIGHBOR_COUNTS:
            found, neighbors = tree.query(points[rows], count, workers=threads or -1)
            distances[rows], tied = found[:, 0], found <= found[:, :1] * _TIE
            may_have_more = tied[:, -1] & (count < _NEIGHBOR_COUNTS[-1])
            row, rank = np.nonzero(tied & ~may_have_more[:, None])
            sources.append(rows[row])
            targets.append(neighbors[row, rank].clip(max=tree.n - 1))  # past the end where distances overflow
            rows = rows[may_have_more]
    return Matches(np.concatenate(sources), np.concatenate(targets), distances)
