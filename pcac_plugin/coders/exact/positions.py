"""A chunk's positions: in their own order, along a chain of nearest points, or in an octree (spec/chunk.md)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import ChunkContext, CodedColumn
from pcac_plugin.coders.columns.field import ColumnStreamReader, ColumnStreamWriter
from pcac_plugin.coders.columns.nearby import chain_order
from pcac_plugin.coders.columns.parameters import within
from pcac_plugin.coders.columns.planning import estimates
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis, RowOrder
from pcac_plugin.coders.columns.planning.fields import PERMUTATIONS, FieldPlanner
from pcac_plugin.coders.columns.planning.positions import Axes, PositionPlanner
from pcac_plugin.coders.exact.order import AS_CODED, RASTER, SHUFFLED, code_shuffle, recognize, sorting_order
from pcac_plugin.coders.exact.voxels import Voxels, read_voxels
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.coders.integers.tables import IntegerTable
from pcac_plugin.numerics.morton import morton_keys
from pcac_plugin.numerics.voxels import sort_keys

_FEW_TO_REORDER = 64  # points
_FEW_TO_SHUFFLE = 4096  # with fewer points, coding a permutation gains too little for its time
_OCTREE_NODES = 3.5  # for each point: the octree is tried up to this,
_CHAIN_NODES = 2.0  # and the chain from this
_SCATTERED = 8.0  # the scatter from which an order is taken to be random
_RANDOM_SHARE, _SCANNED_SHARE = 0.9, 0.4  # the least that points cost in such an order, as a share of the estimate
_SAMPLE = 512
_CURVE_CELLS = 16383  # along each axis, for a rough order in space


class CodedPositions(NamedTuple):
    """The positions, coded in one of the ways."""

    data: bytes
    octree: bytes | None
    order: np.ndarray | None  # of the rows that are present, as they will be decoded
    shared: list[CodedColumn]  # with the attributes
    row_order: RowOrder  # of the rows as they will be decoded
    dense: bool = False

    @property
    def size_bytes(self) -> int:
        return len(self.data) + len(self.octree or b"")


class PositionEncoder:
    """Tries the ways that stand a chance, and keeps the smallest."""

    def __init__(
        self, table: IntegerTable, chunk: ChunkContext, analysis: ChunkAnalysis, model: bytes, keep_order: bool
    ) -> None:
        self._table, self._chunk, self._analysis, self._model = table, chunk, analysis, model
        self._columns, self._keep_order = table.integers, keep_order
        self._sorting: int | None = None

    def encode(self, attributes: Mapping[str, np.ndarray]) -> CodedPositions:
        """`attributes` are those that are kept exact: some may be cheaper in the order that they came in."""
        count, analysis = len(self._columns[0]), self._analysis
        if len(self._columns) != 3 or count < _FEW_TO_REORDER:
            return self._as_given()
        if self._keep_order and analysis.hurries:
            return self._as_given()
        self._sorting = recognize(self._columns)
        if self._keep_order and not self._sorting and (not self._is_scattered() or count < _FEW_TO_SHUFFLE):
            return self._as_given()
        voxels = Voxels.of(self._columns, self._sorting == RASTER)
        if voxels and voxels.dense and self._sorting:
            return self._in_octree(voxels)
        if analysis.pattern.stride and not analysis.use_trials and (self._keep_order or not voxels or not voxels.dense):
            return self._as_given()  # scan lines predict better than any search could
        reordered = min(self._reordered(voxels), key=lambda coded: coded.size_bytes)
        size_bytes = reordered.size_bytes + (0 if self._keep_order else self._reordering_bytes(attributes))
        if self._least_bytes_as_given() > size_bytes and not analysis.use_trials:
            return reordered
        given = self._as_given()
        return given if given.size_bytes <= size_bytes else reordered

    def _reordered(self, voxels: Voxels | None) -> Iterator[CodedPositions]:
        nodes = math.inf if voxels is None else 0 if voxels.dense else voxels.nodes_per_point()
        if voxels and nodes <= _OCTREE_NODES:
            yield self._in_octree(voxels)
        if nodes > _CHAIN_NODES:
            yield self._along_chain()

    def _as_given(self) -> CodedPositions:
        axes = None
        if self._analysis.use_trials and len(self._columns) == 3:
            quick = self._analysis.without_trials()
            axes = min(PERMUTATIONS, key=lambda each: self._as_columns(quick, each).size_bytes)
        return self._as_columns(self._analysis, axes)

    def _as_columns(self, analysis: ChunkAnalysis, axes: Axes | None) -> CodedPositions:
        table, writer = self._table, self._writer(self._table)
        context = self._chunk.for_field(table.rows, table.present, self._analysis.stated_lanes(table.rows))
        planner = PositionPlanner if len(self._columns) == 3 else FieldPlanner
        shared = writer.write_columns(planner(table, context, analysis, axes))
        writer.number(AS_CODED)
        return CodedPositions(writer.finish(), None, None, shared, self._given_row_order())

    def _along_chain(self) -> CodedPositions:
        order = chain_order(self._points())
        chained, analysis = self._table.reordered(order), ChunkAnalysis(None, self._analysis.effort, RowOrder.CHAINED)
        table = self._table if self._keep_order else chained
        context = self._chunk.for_field(table.rows, table.present, analysis.stated_lanes(table.rows))
        writer = self._writer(table)
        shared = writer.write_columns(PositionPlanner(chained, context, analysis))
        self._write_order(writer, order)
        if self._keep_order:
            return CodedPositions(writer.finish(), None, None, [], self._given_row_order())
        return CodedPositions(writer.finish(), None, order, shared, RowOrder.CHAINED)

    def _in_octree(self, voxels: Voxels) -> CodedPositions:
        order = None if self._keep_order else voxels.order
        writer = ColumnStreamWriter(self._table if order is None else self._table.reordered(order))
        tree = voxels.write(writer, self._model, self._chunk.forecast)
        self._write_order(writer, voxels.order)
        return CodedPositions(writer.finish(), tree, order, [], RowOrder.SORTED, voxels.dense)

    def _writer(self, table: IntegerTable) -> ColumnStreamWriter:
        return ColumnStreamWriter(table, self._analysis.pace)

    def _write_order(self, writer: ColumnStreamWriter, order: np.ndarray | None) -> None:
        """Say how points that were coded in `order` get their own back, if they must."""
        if order is None or not self._keep_order:
            writer.number(AS_CODED)
        elif self._sorting:
            writer.number(self._sorting)
        else:
            writer.number(SHUFFLED)
            inverse = np.empty_like(order)
            inverse[order] = np.arange(len(order))
            code_shuffle(writer.coder, inverse)

    def _is_scattered(self) -> bool:
        return self._analysis.pattern.scatter >= _SCATTERED

    def _given_row_order(self) -> RowOrder:
        return RowOrder.SORTED if self._sorting and not self._analysis.pattern.stride else RowOrder.GIVEN

    def _points(self) -> np.ndarray:
        """The integers as (N, 3) floats, with all axes in the same unit."""
        steps = [grid.factor / grid.divisor for grid in self._table.grids] or [1.0] * 3
        scaled = [column * (step / max(steps)) for column, step in zip(self._columns, steps, strict=True)]
        return np.stack(scaled, axis=1)

    def _least_bytes_as_given(self) -> float:
        count = len(self._columns[0])
        rows = sample_indices(count, _SAMPLE) - np.arange(4)[:, None]
        bits = sum(map(estimates.predicted_bits, (column[rows] for column in self._columns), self._table.digits))
        return bits * count / 8 * (_RANDOM_SHARE if self._is_scattered() else _SCANNED_SHARE)

    def _reordering_bytes(self, attributes: Mapping[str, np.ndarray]) -> float:
        """What attributes lose by a new order if, like time stamps, they follow the given one more than space."""
        if not attributes:
            return 0.0
        present = self._table.present
        cells = np.array(self._columns, np.float64)
        cells -= cells.min(axis=1, keepdims=True)
        order = sort_keys(morton_keys((cells * (_CURVE_CELLS / max(cells.max(), 1))).astype(np.int64).T))[1]
        order = order if present is None else np.flatnonzero(present)[order]
        return len(order) / 8 * sum(estimates.reordering_bits(values, order) for values in attributes.values())


def decode_positions(
    reader: ColumnStreamReader, tree: bytes | None, chunk: ChunkContext, model: bytes
) -> tuple[np.ndarray, list[CodedColumn]]:
    """The positions, and the columns that they share with the attributes."""
    if tree is None:
        integers, shared = reader.read_columns(chunk)
    else:
        integers, shared = read_voxels(reader, tree, model, chunk.forecast), []
    has_points = reader.width == 3 and reader.present_rows
    sorting = within("the points' order", reader.number(), 0, SHUFFLED if has_points else AS_CODED)
    if sorting == AS_CODED:
        return reader.finish(integers), shared
    if sorting == SHUFFLED:
        order = code_shuffle(reader.coder, np.zeros(reader.present_rows, np.int64))
    else:
        order = sorting_order(sorting, integers)
    return reader.finish([column.take(order) for column in integers]), []
