"""Where to cut a cloud into chunks. The cuts depend on the points alone, never on the number of threads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.container import limits
from pcac_plugin.container.header import Field
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.efforts import Effort
from pcac_plugin.numerics.morton import curve_order

CHUNK_POINTS = 250_000  # a little under half the format's limit, so that a cut need not be exact
CHUNK_BYTES = 1 << 25
SPLIT_POINTS = 1 << 16  # from here, a second thread is worth more than the bytes that a cut costs

_NARROW_BYTES = 48  # a point: float64 positions and colours
_SLACK = 1.04
_RUN_SLACK_PARTS = 64  # the end of a run may move by its length over this
_SAMPLE_POINTS = 4096
_MIXED = 0.25  # the share of neighbouring samples from different runs above which runs are not compact


class Plane(NamedTuple):
    axis: int
    value: float

    def below(self, positions: np.ndarray) -> np.ndarray:
        """NaN lies above every plane."""
        return as_float64(positions[:, self.axis]) < self.value


def chunk_points(fields: tuple[Field, ...]) -> int:
    return max(min(CHUNK_POINTS, CHUNK_BYTES // limits.point_bytes(fields)), 1)


def are_plain(fields: tuple[Field, ...], effort: Effort) -> bool:
    """Whether there are to be as few chunks as will do, which in a kept order are simply runs."""
    return len(fields) >= effort.plain_from_fields


def chunk_count(points: int, most: int, fields: tuple[Field, ...], effort: Effort) -> int:
    """As few chunks as will do, but usually an even number, which keeps two cores busy to the end."""
    is_narrow = limits.point_bytes(fields) <= _NARROW_BYTES
    if points <= min(most, SPLIT_POINTS - 1):
        return 1
    if are_plain(fields, effort):
        return -(-points // (2 * most if is_narrow else most))
    chunks = min(2 * -(-points // (2 * most)), points)
    return 2 if chunks == 4 and effort.large_chunks and is_narrow else chunks


def runs(points: int, chunks: int, row_points: int = 1) -> list[slice]:
    """Near-equal runs of whole rows."""
    rows = -(-points // row_points)
    ends = sorted({min(rows * chunk // chunks * row_points, points) for chunk in range(chunks + 1)})
    return list(map(slice, ends[:-1], ends[1:]))


def runs_of_planes(positions: np.ndarray, chunks: int) -> list[slice]:
    """Near-equal runs that, where the points are sorted along an axis, split no plane of them. Their seams are flat."""
    ends = [run.stop for run in runs(len(positions), chunks)]
    reach = ends[0] // _RUN_SLACK_PARTS
    for run, end in enumerate(ends[:-1]):
        before, after = positions[end - reach - 1 : end + reach], positions[end - reach : end + reach + 1]
        for axis in np.flatnonzero((before <= after).all(axis=0) | (before >= after).all(axis=0)):
            if len(changes := np.flatnonzero(before[:, axis] != after[:, axis]) - reach):
                ends[run] = end + int(changes[np.abs(changes).argmin()])
    return list(map(slice, [0, *ends[:-1]], ends))


def regions(
    positions: np.ndarray, chunks: int, repeatable: bool = False, indices: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """The ascending indices of near-equal, compact regions: the leaves of a k-d tree.

    `repeatable` takes a little longer, and gives the same regions for the points in another order.
    """
    indices = np.arange(len(positions)) if indices is None else indices
    if chunks == 1:
        yield indices
        return
    below = _cut(positions, chunks, repeatable)
    for side, share in ((below, chunks // 2), (~below, chunks - chunks // 2)):
        chosen = np.flatnonzero(side)
        if share == 1:
            yield indices[chosen]
        else:
            yield from regions(positions.take(chosen, axis=0), share, repeatable, indices[chosen])


def plane_through(sample: np.ndarray, share: float) -> Plane:
    """The plane across the sample's longest side that has this share of it below."""
    ordered = np.sort(as_float64(sample).T)
    spreads = []
    for column in ordered:
        finite = column[np.isfinite(column)]
        trim = len(finite) // 50  # stray points say nothing of the shape
        spreads.append(finite[-1 - trim] / 2 - finite[trim] / 2 if len(finite) else -1)
    axis = int(np.argmax(spreads))
    value = ordered[axis, int(share * len(sample))]
    return Plane(axis, np.inf if np.isnan(value) else float(value))


def runs_overlap(positions: np.ndarray, chunks: int) -> bool:
    """Whether runs of the points would lie among each other, each a thin sample of one region."""
    picked = sample_indices(len(positions))
    sample = as_float64(positions.take(picked, axis=0))
    finite = np.isfinite(sample).all(axis=1)
    if finite.sum() < 2:
        return False
    run = (picked[finite] * chunks // len(positions))[curve_order(sample[finite])]
    return bool(np.mean(run[1:] != run[:-1]) > _MIXED)


def sample_indices(points: int, size: int = _SAMPLE_POINTS) -> np.ndarray:
    """Ascending, and spread by the golden ratio so that no period in the data can bias them."""
    if points <= size:
        return np.arange(points)
    steps = np.arange(size)
    return ((steps + steps * 0.6180339887498949 % 1) * (points / size)).astype(np.intp)


def _cut(positions: np.ndarray, chunks: int, repeatable: bool) -> np.ndarray:
    """Which points go to the first `chunks // 2` chunks."""
    share = chunks // 2 / chunks
    plane = plane_through(positions.take(sample_indices(len(positions)), axis=0), share)
    if repeatable:
        rank = int(share * len(positions))
        plane = plane._replace(value=float(np.partition(positions[:, plane.axis], rank)[rank]))
    below = plane.below(positions)
    count = np.count_nonzero(below)
    sides = ((count, chunks // 2), (len(positions) - count, chunks - chunks // 2))
    most = min(_SLACK * len(positions) / chunks, limits.MAX_CHUNK_POINTS)
    if all(share <= points <= share * most for points, share in sides):
        return below
    return _lowest(as_float64(positions[:, plane.axis]), len(positions) * (chunks // 2) // chunks)


def _lowest(column: np.ndarray, count: int) -> np.ndarray:
    """A mask of exactly the `count` lowest values. Among equals the first win, and NaN is highest."""
    column = np.where(np.isnan(column), np.inf, column)
    value = np.partition(column, count)[count]
    below = column < value
    below[np.flatnonzero(column == value)[: count - np.count_nonzero(below)]] = True
    return below
