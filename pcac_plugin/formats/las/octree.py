"""Sorts point records into the nodes of an octree, each of which holds an even sample of the points in its cube.

A node takes the first point that falls in each cell of a grid over its cube, and hands the rest to its eight
children. Points keep their order within a node, which LAZ compresses best. Those that wait for their node lie in
temporary files, so memory does not grow with the cloud.
"""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

GRID_BITS = 7  # 128 cells a side, as viewers expect of Entwine's and PDAL's files

_LEAF_POINTS = 100_000  # a node with no more keeps them all: one request's worth for a viewer
_MAX_LEVEL = 24  # with the grid's bits, that of a 32-bit coordinate
_BLOCK_POINTS = 1 << 15  # they stay in the cache through all the steps
_BUCKET_BYTES = 1 << 24  # that a bucket holds in memory
_KEPT = 8  # beside the children 0 to 7


class Key(NamedTuple):
    """A node: its depth, and its place among the cubes of that depth."""

    level: int
    x: int
    y: int
    z: int

    def child(self, octant: int) -> Key:
        return Key(
            self.level + 1, 2 * self.x + (octant >> 2), 2 * self.y + (octant >> 1 & 1), 2 * self.z + (octant & 1)
        )


class Cube(NamedTuple):
    """The root's cube, and the scale and offset that place the records' integers in it."""

    corner: np.ndarray
    side: float
    scale: np.ndarray
    offset: np.ndarray

    @classmethod
    def around(cls, bounds: np.ndarray, scale: np.ndarray, offset: np.ndarray) -> Cube:
        """It starts at the least corner, so that flat ground lies in one layer of nodes.

        It is shifted by a third of a step, which no halving reaches, so that no point lies on a node's face.
        """
        margin = float(np.abs(scale).max())
        return cls(bounds[0] - margin / 3, float((bounds[1] - bounds[0]).max()) + margin, scale, offset)

    def cells(self, records: np.ndarray, key: Key) -> list[np.ndarray]:
        """For each axis, the cell of a node's grid that each record lies in."""
        cell_size, cells = self.side / 2 ** (key.level + GRID_BITS), []
        for axis, integers in enumerate(records[:, :12].view("<i4").T):
            places = integers * (self.scale[axis] / cell_size)
            places += (self.offset[axis] - self.corner[axis]) / cell_size - (key[1 + axis] << GRID_BITS)
            cells.append(places.astype(np.int32).clip(0, 2**GRID_BITS - 1))
        return cells

    def can_split(self, key: Key) -> bool:
        """False once a node's cells are finer than the coordinates, so that only copies of a point share one."""
        return key.level < _MAX_LEVEL and self.side / 2 ** (key.level + GRID_BITS) > np.abs(self.scale).min() / 2


class Bucket(contextlib.closing):
    """Records that wait for a node."""

    def __init__(self, point_bytes: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BUCKET_BYTES)  # noqa: SIM115
        super().__init__(self._file)
        self.point_bytes, self.count = point_bytes, 0

    def add(self, records: np.ndarray) -> None:
        self._file.write(records.ravel().data)
        self.count += len(records)

    def drain(self) -> Iterator[np.ndarray]:
        """The records in blocks, once."""
        with self._file:
            self._file.seek(0)
            while data := self._file.read(_BLOCK_POINTS * self.point_bytes):
                yield np.frombuffer(data, np.uint8).reshape(-1, self.point_bytes)


def nodes(bucket: Bucket, cube: Cube, key: Key) -> Iterator[tuple[Key, Bucket]]:
    """The node `key` and those below it, parents first, each with its own points of `bucket`."""
    if bucket.count <= _LEAF_POINTS or not cube.can_split(key):
        yield key, bucket
        return
    parts = [Bucket(bucket.point_bytes) for _ in range(_KEPT + 1)]
    with contextlib.ExitStack() as stack:
        for part in parts:
            stack.enter_context(part)
        _split(bucket, cube, key, parts)
        yield key, parts[_KEPT]
        for octant, part in enumerate(parts[:_KEPT]):
            if part.count:
                yield from nodes(part, cube, key.child(octant))


def _split(bucket: Bucket, cube: Cube, key: Key, parts: list[Bucket]) -> None:
    is_free = np.ones(1 << 3 * GRID_BITS, bool)
    top_bit = GRID_BITS - 1
    for records in bucket.drain():
        x, y, z = cube.cells(records, key)
        destinations = (x >> top_bit << 2 | y >> top_bit << 1 | z >> top_bit).astype(np.uint8)
        cells = (z << GRID_BITS | y) << GRID_BITS | x
        candidates = np.flatnonzero(is_free.take(cells))
        taken, firsts = _first_of_each(cells[candidates])
        is_free[taken], destinations[candidates[firsts]] = False, _KEPT
        in_order = records.take(np.argsort(destinations, kind="stable"), axis=0)
        ends = np.bincount(destinations, minlength=len(parts)).cumsum()
        for part, its_records in zip(parts, np.split(in_order, ends[:-1]), strict=True):
            part.add(its_records)


def _first_of_each(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells, and where each first occurs. np.unique gives the same, but sorts indices, which is slower."""
    tagged = np.sort(cells.astype(np.int64) * _BLOCK_POINTS + np.arange(len(cells)))
    distinct = tagged[np.diff(tagged // _BLOCK_POINTS, prepend=-1) != 0]
    return np.divmod(distinct, _BLOCK_POINTS)
