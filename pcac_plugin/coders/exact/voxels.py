"""Positions as the octree takes them: distinct cells of a lattice, and how often each occurs (spec/chunk.md)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.columns.field import ColumnStreamReader, ColumnStreamWriter
from pcac_plugin.coders.columns.parameters import within
from pcac_plugin.coders.columns.planning.lookups import find_lattice
from pcac_plugin.coders.columns.trees import Lattice
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import GRID_BITS, raster_keys, sort_keys

_DENSE = 0.08  # the share of voxels that touch the next along some axis, from which only the octree is worth trying
_SAMPLE = 1024


class Voxels:
    """Points that fit the octree's grid, in raster order."""

    def __init__(self, cells: np.ndarray, lattices: list[Lattice], is_sorted: bool) -> None:
        keys, *key_steps = raster_keys(cells.T)
        self.order: np.ndarray | None
        keys, self.order = (keys, None) if is_sorted else sort_keys(keys)
        gaps = np.diff(keys)
        self._lattices, self._count, self._repeats = lattices, len(keys), None
        self._cells = cells if self.order is None else cells.take(self.order, axis=1)
        if not gaps.all():
            starts = np.flatnonzero(np.concatenate([[True], gaps > 0]))
            self._cells, self._repeats = self._cells.take(starts, axis=1), np.diff(starts, append=len(keys))
        adjacent = keys[:: len(keys) // _SAMPLE + 1] + np.array([*key_steps, 1])[:, None]
        is_occupied = keys.take(np.searchsorted(keys, adjacent), mode="clip") == adjacent
        self.dense = bool(is_occupied.mean(axis=1).max() > _DENSE)

    @classmethod
    def of(cls, columns: Sequence[np.ndarray], is_sorted: bool) -> Voxels | None:
        """None if the points do not fit."""
        cells, lattices = np.empty((3, len(columns[0])), np.int32), []
        for axis, column in enumerate(columns):
            low, high = int(column.min()), int(column.max())
            factor = find_lattice(column, low, high).factor
            if (high - low) // factor >> GRID_BITS:
                return None
            lattices.append(Lattice(low, factor))
            cells[axis] = lattices[axis].cells(column)
        return cls(cells, lattices, is_sorted)

    def nodes_per_point(self) -> float:
        """How many levels of the octree each point has to itself."""
        keys = np.sort(morton_keys(self._cells.T))
        return float(np.mean((np.frexp(keys[1:] ^ keys[:-1])[1] - 1) // 3)) if len(keys) > 1 else 0.0

    def write(self, writer: ColumnStreamWriter, model: bytes, forecast: np.ndarray | None) -> bytes:
        """Write the lattices and the duplicates, and return the octree's stream."""
        for lattice in self._lattices:
            lattice.write(writer)
        writer.number(self._count - self._cells.shape[1])
        if self._repeats is not None:
            writer.write_standalone(self._repeats - 1)
        return octree.encode(self._cells.T, model, forecast)


def read_voxels(reader: ColumnStreamReader, tree: bytes, model: bytes, forecast: np.ndarray | None) -> list[np.ndarray]:
    """The three columns of integers that `Voxels.write` wrote."""
    count = reader.present_rows
    if reader.width != 3:
        raise CorruptError(f"an octree cannot hold positions of type {reader.dtype}")
    lattices = [Lattice.read(reader) for _ in range(3)]
    distinct = count - within("the number of duplicate points", reader.number(), 0, count - 1)
    cells = octree.decode(tree, distinct, model, forecast)
    if distinct < count:
        extra = reader.read_standalone(distinct)
        if extra.min() < 0 or extra.max() > count or extra.sum() != count - distinct:
            raise CorruptError(f"the duplicates do not make {distinct} points into {count}")
        cells = np.repeat(cells, extra + 1, axis=0)
    return [lattice.values(column) for lattice, column in zip(lattices, cells.T, strict=True)]
