"""One array as one stream: its holes and grids, its columns of integers, then its corrections (spec/fields.md)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.columns.context import ChunkContext, CodedColumn, FieldContext
from pcac_plugin.coders.columns.parameters import Pace, ParameterReader, ParameterWriter, within
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis
from pcac_plugin.coders.columns.planning.columns import hints_for, plan_column
from pcac_plugin.coders.columns.planning.fields import PERMUTATIONS, FieldPlanner
from pcac_plugin.coders.columns.trees import read_tree, write_tree
from pcac_plugin.coders.integers.grids import Grid
from pcac_plugin.coders.integers.tables import (
    IntegerTable,
    from_integers,
    from_words,
    table_shape,
    to_integers,
    to_words,
    word_type,
)
from pcac_plugin.numerics.simd import LANES

MAX_DEPENDENCIES = 4

_MOST_GROWTH = 16  # no tree makes a column this many times larger
_SPARE_BYTES = 4096  # a column, for those that are very short


def encode_array(values: np.ndarray) -> bytes:
    """Any numeric array, exactly and on its own."""
    if not values.size:
        return b""
    table = to_integers(to_words(values))
    context = ChunkContext(table.rows).for_field(table.rows, table.present, 0)
    writer = ColumnStreamWriter(table)
    writer.write_columns(FieldPlanner(table, context, ChunkAnalysis()))
    return writer.finish()


def encode_constant(row: IntegerTable, pace: Pace) -> bytes:
    """A column that repeats one row. A stream does not say how long it is, so this is just the stream of that row."""
    writer = ColumnStreamWriter(row, pace)
    writer.number(0)  # the usual number of lanes
    writer.write_standalone(row.integers[0])
    return writer.finish()


def decode_array(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    reader = ColumnStreamReader(data, shape, np.dtype(dtype))
    integers, _ = reader.read_columns(ChunkContext(reader.rows))
    return reader.finish(integers)


class ColumnStreamWriter(ParameterWriter):
    """Writes what surrounds a table's integers. These come from `write_columns`, or another coder holds them."""

    def __init__(self, table: IntegerTable, pace: Pace = Pace.THOROUGH, dependencies: Sequence[int] = ()) -> None:
        """`dependencies` are the fields whose columns this one borrows, each as a number of fields back."""
        super().__init__(len(table.integers) * (_SPARE_BYTES + table.rows * table.word_bytes * _MOST_GROWTH), pace)
        self._table = table
        self.number(len(dependencies))
        for back in dependencies:
            self.number(back - 1)
        if table.grids:
            self._write_holes_and_grids()

    def write_columns(self, planner: FieldPlanner) -> list[CodedColumn]:
        """Write the planner's integers, and return the columns that later fields may borrow."""
        context = planner.context
        self.number(context.interleaving.stated_lanes)
        if len(planner.column_order) == 3:
            self.bits(3, PERMUTATIONS.index(planner.column_order))
        for place, index in enumerate(planner.column_order):
            write_tree(self, planner.plan(place), context)
            context.finish_column(planner.table.integers[index])
        return context.shared

    def write_standalone(self, values: np.ndarray) -> None:
        context = FieldContext.standalone(len(values))
        write_tree(self, plan_column(values, context, hints_for(self._table.rows, self.pace == Pace.QUICK)), context)

    def finish(self) -> bytes:
        for corrections in self._table.corrections:
            self.flag(corrections is not None)
            if corrections is not None:
                self.write_standalone(corrections)
        return super().finish()

    def _write_holes_and_grids(self) -> None:
        table = self._table
        self.flag(table.present is not None)
        if table.present is not None:
            for column in (table.present.astype(np.int64), *table.holes):
                self.write_standalone(column)
        for grid, previous in zip(table.grids, (Grid(), *table.grids), strict=False):
            self.flag(grid != previous)
            if grid != previous:
                self._write_grid(grid)

    def _write_grid(self, grid: Grid) -> None:
        self.flag(grid.single)
        self.flag(grid.ordinal)
        for value, usual in ((grid.factor, 1), (grid.divisor, 1), (grid.offset, 0)):
            self.flag(value != usual)
            if value != usual:
                self.real(value)


class ColumnStreamReader(ParameterReader):
    """Reads what `ColumnStreamWriter` wrote, for an array of a known shape and type."""

    def __init__(self, data: bytes, shape: tuple[int, ...], dtype: np.dtype, is_paced: bool = False) -> None:
        super().__init__(data, is_paced)
        self.shape, self.dtype, self._word = shape, dtype, word_type(dtype)
        self.rows, self.width = table_shape(shape, dtype)
        self.present_rows = self.rows
        self.dependencies = read_dependencies(self)
        self.table = IntegerTable(self.rows, self._word.itemsize, [])
        if self._word.kind == "f":
            self._read_holes_and_grids()

    def read_columns(self, chunk: ChunkContext, field: int = 0) -> tuple[list[np.ndarray], list[CodedColumn]]:
        """The integers of the field with this index, and the columns that later fields may borrow."""
        stated_lanes = within("the number of lanes", self.number(), 0, LANES)
        dependencies = [field - back for back in self.dependencies]
        context = chunk.for_field(self.rows, self.table.present, stated_lanes, dependencies)
        column_order: Sequence[int] = range(self.width)
        if self.width == 3:
            column_order = PERMUTATIONS[within("the order of three columns", self.bits(3), 0, len(PERMUTATIONS) - 1)]
        integers = {}
        for index in column_order:
            integers[index] = read_tree(self, context)
            context.finish_column(integers[index])
        return [integers[index] for index in range(self.width)], context.shared

    def read_standalone(self, count: int) -> np.ndarray:
        return read_tree(self, FieldContext.standalone(count))

    def finish(self, integers: list[np.ndarray]) -> np.ndarray:
        """The array, given its integers."""
        table = self.table
        table.integers = integers
        table.corrections = [self.read_standalone(self.present_rows) if self.flag() else None for _ in table.grids]
        return from_words(from_integers(table, self._word), self.shape, self.dtype)

    def _read_holes_and_grids(self) -> None:
        table = self.table
        if self.flag():
            table.present = self.read_standalone(self.rows) != 0
            self.present_rows = int(np.count_nonzero(table.present))
            table.holes = [self.read_standalone(self.rows - self.present_rows) for _ in range(self.width)]
        grid = Grid()
        for _ in range(self.width):
            grid = self._read_grid() if self.flag() else grid
            table.grids.append(grid)

    def _read_grid(self) -> Grid:
        single = within("the flag for float32", self.bits(1), 0, self._word.itemsize == 8)
        ordinal = self.flag()
        factor, divisor, offset = (self.real() if self.flag() else usual for usual in (1.0, 1.0, 0.0))
        return Grid(factor, divisor, offset, bool(single), ordinal).checked()


def read_dependencies(source: ParameterReader) -> list[int]:
    """The fields whose columns a stream borrows, each as a number of fields back."""
    count = within("the number of fields needed", source.number(), 0, MAX_DEPENDENCIES)
    return [source.number() + 1 for _ in range(count)]
