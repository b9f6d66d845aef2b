"""A chunk's positions: in their own order, along a chain of nearest points, or in an octree (spec/chunk.md)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import estimates, field
from pcac_plugin.coders.columns.advice import TURNS, Adviser, Arrangement, Survey
from pcac_plugin.coders.columns.field import Commons, Head
from pcac_plugin.coders.columns.nearby import chain_order
from pcac_plugin.coders.columns.planner import find_lattice, plan
from pcac_plugin.coders.columns.scene import Column, alone
from pcac_plugin.coders.columns.trees import Lattice, read_tree, write_tree
from pcac_plugin.coders.exact.axes import AxisAdviser
from pcac_plugin.coders.exact.order import AS_CODED, RASTER, SHUFFLED, code_shuffle, recognize, sorting_order
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.coders.integers.tables import IntegerTable
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy.numbers import ParameterWriter, within
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import GRID_BITS, raster_keys, sort_keys

_FEW_POINTS = 64
_DENSE = 0.08  # the share of voxels that touch the next along some axis, from which only the octree is worth trying
_OCTREE_NODES = 3.5  # for each point: up to this the octree is tried, and the chain is tried from
_CHAIN_NODES = 2.0
_SCATTERED = 8.0  # an order is random if the previous point is this many times farther than the nearest earlier one


class Coded(NamedTuple):
    """One way to code the positions."""

    data: bytes
    octree: bytes | None
    order: np.ndarray | None  # of the rows that are present, as they will be decoded
    offers: list[Column]
    arrangement: Arrangement  # of the rows as they will be decoded
    dense: bool = False

    @property
    def size_bytes(self) -> int:
        return len(self.data) + len(self.octree or b"")


class Voxels:
    """Points that fit the octree's grid, in raster order."""

    def __init__(self, cells: np.ndarray, lattices: list[Lattice], is_sorted: bool) -> None:
        keys, *steps = raster_keys(cells.T)
        self.order: np.ndarray | None
        keys, self.order = (keys, None) if is_sorted else sort_keys(keys)
        gaps = np.diff(keys)
        self.lattices, self.repeats = lattices, None
        self.cells = cells if self.order is None else cells.take(self.order, axis=1)
        if not gaps.all():
            starts = np.flatnonzero(np.concatenate([[True], gaps > 0]))
            self.cells, self.repeats = self.cells.take(starts, axis=1), np.diff(starts, append=len(keys))
        beside = keys[:: len(keys) // 1024 + 1] + np.array([*steps, 1])[:, None]
        self.dense = bool((keys.take(np.searchsorted(keys, beside), mode="clip") == beside).mean(axis=1).max() > _DENSE)

    @classmethod
    def of(cls, columns: Sequence[np.ndarray], is_sorted: bool) -> Voxels | None:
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
        keys = np.sort(morton_keys(self.cells.T))
        return float(np.mean((np.frexp(keys[1:] ^ keys[:-1])[1] - 1) // 3)) if len(keys) > 1 else 0.0


class PositionEncoder:
    """Tries the ways that stand a chance, and keeps the smallest."""

    def __init__(self, table: IntegerTable, commons: Commons, survey: Survey, model: bytes, keep_order: bool) -> None:
        self._table, self._commons, self._survey, self._model = table, commons, survey, model
        self._columns, self._keep_order = table.integers, keep_order
        self._sorting: int | None = None

    def encode(self, attributes: Mapping[str, np.ndarray]) -> Coded:
        """`attributes` are those that are kept exact: some may be cheaper in the order that they came in."""
        count = len(self._columns[0])
        if len(self._columns) != 3 or count < _FEW_POINTS:
            return self._as_given()
        self._sorting = recognize(self._columns)
        if self._keep_order and not self._sorting and (self._survey.scatter < _SCATTERED or count < 4096):
            return self._as_given()
        voxels = Voxels.of(self._columns, self._sorting == RASTER)
        if voxels and voxels.dense and self._sorting:
            return self._in_octree(voxels)
        if self._survey.stride and not self._survey.thorough and (self._keep_order or not voxels or not voxels.dense):
            return self._as_given()  # scan lines predict better than any search could
        free = min(self._reordered(voxels), key=lambda coded: coded.size_bytes)
        size_bytes = free.size_bytes + (0 if self._keep_order else self._reordering_cost(attributes))
        rough_bytes = self._given_bits() * count / 8
        if (
            rough_bytes * (0.9 if self._survey.scatter >= _SCATTERED else 0.4) > size_bytes
            and not self._survey.thorough
        ):
            return free
        given = self._as_given()
        return given if given.size_bytes <= size_bytes else free

    def _reordered(self, voxels: Voxels | None) -> Iterator[Coded]:
        nodes = math.inf if voxels is None else 0 if voxels.dense else voxels.nodes_per_point()
        if voxels and nodes <= _OCTREE_NODES:
            yield self._in_octree(voxels)
        if nodes > _CHAIN_NODES:
            yield self._along_chain()

    def _as_given(self) -> Coded:
        turns = None
        if self._survey.thorough and len(self._columns) == 3:
            turns = min(TURNS, key=lambda each: self._as_columns(self._survey.at_default(), each).size_bytes)
        return self._as_columns(self._survey, turns)

    def _as_columns(self, survey: Survey, turns: tuple[int, ...] | None) -> Coded:
        out, table = field.write_head(self._table), self._table
        scene = self._commons.scene(table.rows, table.present, self._survey.lanes(table))
        kind = AxisAdviser if len(self._columns) == 3 else Adviser
        field.write_columns(out, kind(table, scene, survey, turns))
        out.number(AS_CODED)
        return Coded(field.write_tail(out, table), None, None, scene.first, self._arrangement())

    def _along_chain(self) -> Coded:
        order = chain_order(self._points())
        chained, survey = self._table.reordered(order), self._survey.for_chain()

        def write(out: ParameterWriter, table: IntegerTable) -> list[Column]:
            scene = self._commons.scene(table.rows, table.present, survey.lanes(table))
            field.write_columns(out, AxisAdviser(chained, scene, survey))
            return scene.first

        return self._in_order(order, write)

    def _in_octree(self, voxels: Voxels) -> Coded:
        def write(out: ParameterWriter, table: IntegerTable) -> list[Column]:
            for lattice in voxels.lattices:
                lattice.write(out)
            out.number(len(self._columns[0]) - voxels.cells.shape[1])
            if voxels.repeats is not None:
                write_tree(out, plan(voxels.repeats - 1), alone(len(voxels.repeats)))
            return []

        coded = self._in_order(voxels.order, write)
        tree = octree.encode(voxels.cells.T, self._model)
        return coded._replace(octree=tree, arrangement=Arrangement.SORTED, dense=voxels.dense)

    def _in_order(
        self, order: np.ndarray | None, write: Callable[[ParameterWriter, IntegerTable], list[Column]]
    ) -> Coded:
        """The stream around points that `write` codes in `order`."""
        restore = self._keep_order and order is not None
        table = self._table if restore or order is None else self._table.reordered(order)
        out = field.write_head(table)
        offers = write(out, table)
        out.number((self._sorting or SHUFFLED) if restore else AS_CODED)
        if restore and order is not None and not self._sorting:
            inverse = np.empty_like(order)
            inverse[order] = np.arange(len(order))
            code_shuffle(out.coder, inverse)
        data = field.write_tail(out, table)
        if restore:
            return Coded(data, None, None, [], self._arrangement())
        return Coded(data, None, order, offers, Arrangement.CHAINED)

    def _arrangement(self) -> Arrangement:
        return Arrangement.SORTED if self._sorting and not self._survey.stride else Arrangement.GIVEN

    def _points(self) -> np.ndarray:
        steps = [grid.factor / grid.divisor for grid in self._table.grids] or [1.0] * 3
        return np.stack(
            [column * (step / max(steps)) for column, step in zip(self._columns, steps, strict=True)], axis=1
        )

    def _given_bits(self) -> float:
        rows = sample_indices(len(self._columns[0]), 512) - np.arange(4)[:, None]
        return sum(map(estimates.predicted_bits, (column[rows] for column in self._columns), self._table.digits))

    def _reordering_cost(self, attributes: Mapping[str, np.ndarray]) -> float:
        """The bytes that attributes lose if they follow their order, as time stamps do, more than space."""
        if not attributes:
            return 0.0
        present = self._table.present
        cells = np.array(self._columns, np.float64)
        cells -= cells.min(axis=1, keepdims=True)
        order = sort_keys(morton_keys((cells * (16383 / max(cells.max(), 1))).astype(np.int64).T))[1]
        order = order if present is None else np.flatnonzero(present)[order]
        return len(order) / 8 * sum(estimates.bits_lost(values, order) for values in attributes.values())


def decode_positions(head: Head, tree: bytes | None, commons: Commons, model: bytes) -> tuple[np.ndarray, list[Column]]:
    """The positions, and the columns that they offer to other fields."""
    if tree is None:
        integers, scene = field.read_columns(head, commons)
        offers = scene.first
    else:
        integers, offers = _read_octree(head, tree, model), []
    sorting = within(
        "the points' order", head.source.number(), 0, SHUFFLED if head.width == 3 and head.present_rows else 0
    )
    if sorting != AS_CODED:
        if sorting == SHUFFLED:
            order = code_shuffle(head.source.coder, np.zeros(head.present_rows, np.int64))
        else:
            order = sorting_order(sorting, integers)
        integers, offers = [column.take(order) for column in integers], []
    return field.read_tail(head, integers), offers


def _read_octree(head: Head, tree: bytes, model: bytes) -> list[np.ndarray]:
    source, count = head.source, head.present_rows
    if head.width != 3:
        raise CorruptError(f"an octree cannot hold positions of type {head.dtype}")
    lattices = [Lattice.read(source) for _ in range(3)]
    distinct = count - within("the number of duplicate points", source.number(), 0, count - 1)
    cells = octree.decode(tree, distinct, model)
    if distinct < count:
        extra = read_tree(source, alone(distinct))
        if extra.min() < 0 or extra.max() > count or extra.sum() != count - distinct:
            raise CorruptError(f"the duplicates do not make {distinct} points into {count}")
        cells = np.repeat(cells, extra + 1, axis=0)
    return [lattice.values(column) for lattice, column in zip(lattices, cells.T, strict=True)]
