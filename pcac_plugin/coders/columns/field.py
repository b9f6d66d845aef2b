"""One array as one stream: its holes and grids, its columns of integers, then its corrections (spec/fields.md)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.advice import TURNS, Adviser, Survey
from pcac_plugin.coders.columns.lanes import Layout
from pcac_plugin.coders.columns.planner import plan
from pcac_plugin.coders.columns.scene import Column, Scene, alone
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
from pcac_plugin.numerics.entropy.numbers import ParameterReader, ParameterWriter, within
from pcac_plugin.numerics.simd import LANES

MAX_NEEDS = 4


class Commons:
    """What the fields of a chunk share: the positions, and the first columns of the fields coded so far."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.positions: np.ndarray | None = None
        self.offers: dict[int, list[Column]] = {}
        self._layouts: dict[int, Layout] = {}

    def layout(self, lanes: int) -> Layout:
        """The layout of the fields that have all the chunk's rows."""
        return self._layouts.setdefault(lanes, Layout(self.count, lanes))

    def scene(self, count: int, present: np.ndarray | None, lanes: int, needs: Sequence[int] = ()) -> Scene:
        """The scene of a field with `count` rows, of which those marked are `present`."""
        positions = self.positions if count == self.count else None
        if count != self.count or present is not None:
            return Scene(
                Layout(count if present is None else int(np.count_nonzero(present)), lanes, present), positions
            )
        layout = self.layout(lanes)
        offered = (column for field in (0, *needs) for column in self.offers.get(field, ()))
        return Scene(layout, positions, [column for column in offered if column.layout is layout])


class Head(NamedTuple):
    """The start of a stream, which does not depend on how its integers are coded."""

    source: ParameterReader
    table: IntegerTable  # without integers or corrections as yet
    shape: tuple[int, ...]
    dtype: np.dtype
    needs: list[int]  # how many fields back

    @property
    def rows(self) -> int:
        return table_shape(self.shape, self.dtype)[0]

    @property
    def width(self) -> int:
        return table_shape(self.shape, self.dtype)[1]

    @property
    def present_rows(self) -> int:
        return self.rows if self.table.present is None else int(np.count_nonzero(self.table.present))


def encode_array(values: np.ndarray) -> bytes:
    """Any numeric array, exactly and on its own."""
    if not values.size:
        return b""
    table = to_integers(to_words(values))
    out = write_head(table)
    write_columns(out, Adviser(table, Commons(table.rows).scene(table.rows, table.present, 0), Survey()))
    return write_tail(out, table)


def decode_array(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    head = read_head(data, shape, np.dtype(dtype))
    return read_tail(head, read_columns(head, Commons(head.rows))[0])


def write_head(table: IntegerTable, needs: Sequence[int] = ()) -> ParameterWriter:
    out = ParameterWriter(len(table.integers) * (4096 + table.rows * table.word_bytes * 16))
    out.number(len(needs))
    for distance in needs:
        out.number(distance - 1)
    if table.grids:
        out.flag(table.present is not None)
        if table.present is not None:
            for column in (table.present.astype(np.int64), *table.holes):
                _write_alone(out, column)
        for grid, previous in zip(table.grids, (Grid(), *table.grids), strict=False):
            out.flag(grid != previous)
            if grid != previous:
                _write_grid(out, grid)
    return out


def read_needs(source: ParameterReader) -> list[int]:
    """How many fields back lie those that a stream borrows columns from."""
    return [source.number() + 1 for _ in range(within("the number of fields needed", source.number(), 0, MAX_NEEDS))]


def read_head(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Head:
    source, word = ParameterReader(data), word_type(dtype)
    rows, width = table_shape(shape, dtype)
    needs, table = read_needs(source), IntegerTable(rows, word.itemsize, [])
    if word.kind == "f":
        if source.flag():
            table.present = read_tree(source, alone(rows)) != 0
            table.holes = [read_tree(source, alone(np.count_nonzero(~table.present))) for _ in range(width)]
        grid = Grid()
        for _ in range(width):
            grid = _read_grid(source, word) if source.flag() else grid
            table.grids.append(grid)
    return Head(source, table, shape, dtype, needs)


def write_columns(out: ParameterWriter, adviser: Adviser) -> None:
    """Write the integers column by column, and leave them in the adviser's scene."""
    scene = adviser.scene
    out.number(scene.layout.chosen_lanes)
    if len(adviser.turns) == 3:
        out.bits(3, TURNS.index(adviser.turns))
    for turn, index in enumerate(adviser.turns):
        values = adviser.table.integers[index]
        write_tree(out, plan(values, scene, adviser.advise(turn)), scene)
        scene.add(values)


def read_columns(head: Head, commons: Commons, field: int = 0) -> tuple[list[np.ndarray], Scene]:
    source = head.source
    lanes = within("the number of lanes", source.number(), 0, LANES)
    scene = commons.scene(head.rows, head.table.present, lanes, [field - distance for distance in head.needs])
    turns = TURNS[within("the order of three columns", source.bits(3), 0, 5)] if head.width == 3 else range(head.width)
    integers = {}
    for index in turns:
        integers[index] = read_tree(source, scene)
        scene.add(integers[index])
    return [integers[index] for index in range(head.width)], scene


def write_tail(out: ParameterWriter, table: IntegerTable) -> bytes:
    for corrections in table.corrections:
        out.flag(corrections is not None)
        if corrections is not None:
            _write_alone(out, corrections)
    return out.finish()


def read_tail(head: Head, integers: list[np.ndarray]) -> np.ndarray:
    """The array, given its integers."""
    table, source = head.table, head.source
    table.integers = integers
    table.corrections = [read_tree(source, alone(head.present_rows)) if source.flag() else None for _ in table.grids]
    return from_words(from_integers(table, word_type(head.dtype)), head.shape, head.dtype)


def _write_grid(out: ParameterWriter, grid: Grid) -> None:
    out.flag(grid.single)
    out.flag(grid.ordinal)
    for value, usual in zip(grid[:3], Grid()[:3], strict=True):
        out.flag(value != usual)
        if value != usual:
            out.real(value)


def _read_grid(source: ParameterReader, dtype: np.dtype) -> Grid:
    single, ordinal = within("the flag for float32", source.bits(1), 0, dtype.itemsize == 8), source.flag()
    factor, divisor, offset = (source.real() if source.flag() else usual for usual in Grid()[:3])
    return Grid(factor, divisor, offset, bool(single), ordinal).checked()


def _write_alone(out: ParameterWriter, values: np.ndarray) -> None:
    write_tree(out, plan(values), alone(len(values)))
