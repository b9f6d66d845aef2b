"""Hold a cloud larger than memory in a temporary file, and give it back in runs or in compact regions."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.container.header import Field
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, arrays_of, concatenate, rows
from pcac_plugin.pipeline import chunking, codec

_SAMPLE_POINTS = 1 << 19
_PATCHES = 64
_FULLNESS = 0.95  # of a region, so that sampling error seldom overfills a group


class Batcher:
    """Turns batches of any sizes into groups of one size."""

    def __init__(self, group_points: int) -> None:
        self._group_points = group_points
        self._held: list[Cloud] = []
        self.held_points = 0

    def add(self, batch: Cloud) -> Iterator[Cloud]:
        """The groups that this batch fills. The last is held back until a further point comes."""
        while self.held_points + len(batch) > self._group_points:
            room = self._group_points - self.held_points
            self._held.append(rows(batch, slice(room)))
            batch = rows(batch, slice(room, None))
            yield self.rest()
        self._held.append(batch)
        self.held_points += len(batch)

    def rest(self) -> Cloud:
        held, self._held, self.held_points = self._held, [], 0
        return concatenate([batch for batch in held if len(batch)] or held[:1])


class _Block(NamedTuple):
    """Points in the file, as one array after another."""

    offset: int
    points: int


class _Node(NamedTuple):
    """A k-d tree, whose leaves are the numbers of regions."""

    plane: chunking.Plane
    below: _Node | int
    above: _Node | int


class Spool:
    def __init__(self, fields: tuple[Field, ...], group_points: int, folder: str | None) -> None:
        self._fields, self._group_points = fields, group_points
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._blocks: list[_Block] = []
        self._sample: list[np.ndarray] = []  # positions from each block, at one rate
        self._points_a_sample = 16

    def add(self, group: Cloud) -> None:
        self._blocks.append(_Block(self._file.seek(0, 2), len(group)))
        self._store(group)
        picked = chunking.sample_indices(len(group), -(-len(group) // self._points_a_sample))
        self._sample.append(as_float64(group.positions.take(picked, axis=0)))
        if sum(map(len, self._sample)) > max(_SAMPLE_POINTS, 256 * len(self._blocks)):
            self._sample = [sample[::2].copy() for sample in self._sample]
            self._points_a_sample *= 2

    def runs(self) -> Iterator[Cloud]:
        """The groups as they came."""
        return (self._load(block, 0, block.points) for block in self._blocks)

    def regions(self) -> Iterator[Cloud]:
        """Groups that are compact in space. Each block is first sorted by region, in place."""
        count = int(-(-self._count() // (_FULLNESS * self._group_points)))
        tree = _grow(np.concatenate(self._sample), 0, count)
        pieces: list[list[tuple[_Block, int, int]]] = [[] for _ in range(count)]
        for block in self._blocks:
            start = 0
            for region, points in self._sort(block, tree).items():
                pieces[region].append((block, start, points))
                start += points
        for region_pieces in filter(None, pieces):
            yield from self._regroup(self._load(*piece) for piece in region_pieces)

    def patches(self) -> Cloud:
        """About a group of points: all of those around some places that are spread evenly over the cloud."""
        sample = np.concatenate(self._sample)
        cells = max(_PATCHES, min(self._count() * _PATCHES // self._group_points, len(sample) // 16))
        chosen = set(chunking.sample_indices(cells, _PATCHES).tolist())
        tree = _grow(sample, 0, cells, chosen)
        most = -(-4 * self._group_points // _PATCHES)  # copies of one point could overfill a cell
        room = dict.fromkeys(chosen, most)
        found = []
        for group in self.runs():
            for cell, indices in _leaves(tree, group.positions, np.arange(len(group))):
                if room.get(cell):
                    found.append((cell, rows(group, indices[: room[cell]])))
                    room[cell] -= len(found[-1][1])
        found.sort(key=lambda pair: pair[0])
        return concatenate([patch for _, patch in found]) if found else next(self.runs())

    def close(self) -> None:
        self._file.close()

    def _count(self) -> int:
        return sum(block.points for block in self._blocks)

    def _sort(self, block: _Block, tree: _Node | int) -> dict[int, int]:
        """Returns how many points each region has in the block."""
        group = self._load(block, 0, block.points)
        leaves = dict(_leaves(tree, group.positions, np.arange(len(group))))
        self._file.seek(block.offset)
        self._store(rows(group, np.concatenate(list(leaves.values()))))
        return {region: len(indices) for region, indices in leaves.items()}

    def _regroup(self, clouds: Iterable[Cloud]) -> Iterator[Cloud]:
        batcher = Batcher(self._group_points * 5 // 4)
        for cloud in clouds:
            yield from batcher.add(cloud)
        yield batcher.rest()

    def _store(self, group: Cloud) -> None:
        for array in arrays_of(group):
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _load(self, block: _Block, start: int, points: int) -> Cloud:
        cloud, offset = codec.allocate(self._fields, points), block.offset
        for array in arrays_of(cloud):
            row_bytes = array.nbytes // points
            self._file.seek(offset + start * row_bytes)
            self._file.readinto(array.reshape(-1).view(np.uint8).data)
            offset += block.points * row_bytes
        return cloud


def _grow(sample: np.ndarray, first: int, count: int, chosen: set[int] | None = None) -> _Node | int:
    """A tree with `count` leaves from `first`, which share the sample equally. Only `chosen` ones need be exact."""
    if count == 1 or len(sample) == 0 or (chosen is not None and not any(0 <= leaf - first < count for leaf in chosen)):
        return first
    half = count // 2
    plane = chunking.plane_through(sample, half / count)
    below = plane.below(sample)
    return _Node(
        plane, _grow(sample[below], first, half, chosen), _grow(sample[~below], first + half, count - half, chosen)
    )


def _leaves(tree: _Node | int, positions: np.ndarray, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each leaf that has points, in order, with their indices."""
    if isinstance(tree, int):
        yield tree, indices
        return
    below = tree.plane.below(positions)
    for side, branch in ((below, tree.below), (~below, tree.above)):
        if side.all():
            yield from _leaves(branch, positions, indices)
        elif side.any():
            yield from _leaves(branch, positions.compress(side, axis=0), indices[side])
