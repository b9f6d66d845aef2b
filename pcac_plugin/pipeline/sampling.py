"""An even sample of a cloud's own points, from batches of any number."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, concatenate, rows
from pcac_plugin.model.selection import indexed_elements, without_elements, without_layout
from pcac_plugin.numerics.morton import coarse_first_order
from pcac_plugin.pipeline.chunking import sample_indices

_CANDIDATES = 4  # for each point of a sample, at most: a choice among more lets sparse regions keep more of theirs
_LEAST_CANDIDATES = 1 << 16


class Pool:
    """Candidates for a sample: one point in every `stride`, which doubles whenever there are more than `most`."""

    def __init__(self, most: int) -> None:
        self._most, self.stride, self._count = most, 1, 0
        self._held: list[Cloud] = []

    def add(self, batch: Cloud) -> None:
        self._held.append(batch if self.stride == 1 else rows(batch, every(self.stride, len(batch))))
        self._count += len(self._held[-1])
        if self._count > self._most:
            factor = 1 << (self._count // self._most).bit_length()
            self._held = [rows(self.cloud(), every(factor, self._count))]
            self.stride, self._count = self.stride * factor, len(self._held[0])

    def cloud(self) -> Cloud:
        """There must have been a batch."""
        return concatenate(self._held)


def every(stride: int, count: int) -> np.ndarray:
    """The indices of one point in every `stride`, with no period that a scanner's could match."""
    return sample_indices(count, -(-count // stride))


def check_max_points(max_points: Any) -> int:
    try:
        if operator.index(max_points) >= 1:
            return int(max_points)
    except TypeError:
        if isinstance(max_points, float) and max_points >= 1 and max_points.is_integer():  # such as 1e6
            return int(max_points)
    raise ValueError(f"max_points must be a whole number from 1, not {max_points!r}")


def sample(batches: Iterable[Cloud], max_points: int) -> Cloud:
    """All the points if there are no more than `max_points`, and else that many, evenly spread, in their order.

    There must be at least one batch. The first one's metadata and colour range are those of them all.
    """
    max_points, rest = check_max_points(max_points), iter(batches)
    first, pool, count = next(rest), Pool(max(_CANDIDATES * max_points, _LEAST_CANDIDATES)), 0
    metadata, color_range = first.metadata, first.full_color() if "colors" in first.attributes else None
    for batch in itertools.chain([first], rest):
        pool.add(batch)
        count += len(batch)
    cloud = thinned(pool.cloud(), max_points)
    cloud.metadata = dict(metadata) if len(cloud) == count else metadata_of_a_sample(metadata)
    cloud.color_range = color_range
    return cloud


def until(points: int, batches: Iterable[Cloud]) -> list[Cloud]:
    """The first batches, up to the one that brings them to this many points."""
    taken = []
    for batch in batches:
        taken.append(batch)
        if (points := points - len(batch)) <= 0:
            break
    return taken


def is_enough(points: float, max_points: int) -> bool:
    """Whether this many points answer a request for at most `max_points` of a cloud that has more."""
    return points >= max_points / 4


def thinned(cloud: Cloud, max_points: int) -> Cloud:
    """At most `max_points` of the points, as evenly spread as they allow, without metadata."""
    if len(cloud) <= max_points:
        return rows(cloud, slice(None))
    return rows(cloud, np.sort(coarse_first_order(as_float64(cloud.positions))[:max_points]))


def metadata_of_a_sample(metadata: dict[str, Any]) -> dict[str, Any]:
    """A sample has no pixel grid, and no faces."""
    return without_layout(without_elements(metadata, indexed_elements(metadata)), whole=False)
