"""One array as one stream: its holes and forms, its columns of integers, then its corrections (spec/fields.md)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.advice import TURNS, Adviser, Survey
from pcac_plugin.coders.columns.forms import Form
from pcac_plugin.coders.columns.lanes import Layout
from pcac_plugin.coders.columns.planner import plan
from pcac_plugin.coders.columns.reduction import (
    Reduced,
    from_table,
    reduce_table,
    restore_table,
    table_shape,
    to_table,
    word_type,
)
from pcac_plugin.coders.columns.scene import Column, Scene, alone
from pcac_plugin.coders.columns.trees import read_tree, write_tree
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
    reduced: Reduced  # without integers or corrections as yet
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
        return self.rows if self.reduced.present is None else int(np.count_nonzero(self.reduced.present))


def encode_array(values: np.ndarray) -> bytes:
    """Any numeric array, exactly and on its own."""
    if not values.size:
        return b""
    reduced = reduce_table(to_table(values))
    out = write_head(reduced)
    write_columns(out, Adviser(reduced, Commons(reduced.rows).scene(reduced.rows, reduced.present, 0), Survey()))
    return write_tail(out, reduced)


def decode_array(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    head = read_head(data, shape, np.dtype(dtype))
    return read_tail(head, read_columns(head, Commons(head.rows))[0])


def write_head(reduced: Reduced, needs: Sequence[int] = ()) -> ParameterWriter:
    out = ParameterWriter(len(reduced.integers) * (4096 + reduced.rows * reduced.word_bytes * 16))
    out.number(len(needs))
    for distance in needs:
        out.number(distance - 1)
    if reduced.forms:
        out.flag(reduced.present is not None)
        if reduced.present is not None:
            for column in (reduced.present.astype(np.int64), *reduced.holes):
                _write_alone(out, column)
        for form, previous in zip(reduced.forms, (Form(), *reduced.forms), strict=False):
            out.flag(form != previous)
            if form != previous:
                form.write(out)
    return out


def read_needs(source: ParameterReader) -> list[int]:
    """How many fields back lie those that a stream borrows columns from."""
    return [source.number() + 1 for _ in range(within("the number of fields needed", source.number(), 0, MAX_NEEDS))]


def read_head(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Head:
    source, word = ParameterReader(data), word_type(dtype)
    rows, width = table_shape(shape, dtype)
    needs, reduced = read_needs(source), Reduced(rows, word.itemsize, [])
    if word.kind == "f":
        if source.flag():
            reduced.present = read_tree(source, alone(rows)) != 0
            reduced.holes = [read_tree(source, alone(np.count_nonzero(~reduced.present))) for _ in range(width)]
        form = Form()
        for _ in range(width):
            form = Form.read(source, word) if source.flag() else form
            reduced.forms.append(form)
    return Head(source, reduced, shape, dtype, needs)


def write_columns(out: ParameterWriter, adviser: Adviser) -> None:
    """Write the integers column by column, and leave them in the adviser's scene."""
    scene = adviser.scene
    out.number(scene.layout.chosen_lanes)
    if len(adviser.turns) == 3:
        out.bits(3, TURNS.index(adviser.turns))
    for turn, index in enumerate(adviser.turns):
        values = adviser.reduced.integers[index]
        write_tree(out, plan(values, scene, adviser.advise(turn)), scene)
        scene.add(values)


def read_columns(head: Head, commons: Commons, field: int = 0) -> tuple[list[np.ndarray], Scene]:
    source = head.source
    lanes = within("the number of lanes", source.number(), 0, LANES)
    scene = commons.scene(head.rows, head.reduced.present, lanes, [field - distance for distance in head.needs])
    turns = TURNS[within("the order of three columns", source.bits(3), 0, 5)] if head.width == 3 else range(head.width)
    integers = {}
    for index in turns:
        integers[index] = read_tree(source, scene)
        scene.add(integers[index])
    return [integers[index] for index in range(head.width)], scene


def write_tail(out: ParameterWriter, reduced: Reduced) -> bytes:
    for corrections in reduced.corrections:
        out.flag(corrections is not None)
        if corrections is not None:
            _write_alone(out, corrections)
    return out.finish()


def read_tail(head: Head, integers: list[np.ndarray]) -> np.ndarray:
    """The array, given its integers."""
    reduced, source = head.reduced, head.source
    reduced.integers = integers
    reduced.corrections = [
        read_tree(source, alone(head.present_rows)) if source.flag() else None for _ in reduced.forms
    ]
    return from_table(restore_table(reduced, word_type(head.dtype)), head.shape, head.dtype)


def _write_alone(out: ParameterWriter, values: np.ndarray) -> None:
    write_tree(out, plan(values), alone(len(values)))
