"""What a column may be predicted from: other columns of the same rows, and neighbouring rows (spec/columns.md)."""

from __future__ import annotations

import functools
from enum import IntEnum
from typing import NamedTuple, SupportsInt

import numpy as np

from pcac_plugin.coders.columns.lanes import Layout, Neighbors, Trace, padded, with_kin
from pcac_plugin.coders.columns.nearby import nearest_earlier
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy.numbers import ParameterReader, ParameterWriter, within

SHARED_COLUMNS = 4  # a field offers its first columns to later fields, and its latest to itself
MAX_SIBLINGS = 2  # and as many keys
MAX_STRIDE = 1 << 20


class Marks(NamedTuple):
    """What the coders of a column have left, by slot."""

    errors: np.ndarray | None = None
    tokens: np.ndarray | None = None
    values: np.ndarray | None = None  # by row: if these are the column's, `by_slot` need not be worked out again
    by_slot: np.ndarray | None = None


class Column:
    """Integers that have been coded."""

    def __init__(self, values: np.ndarray, layout: Layout, marks: Marks) -> None:
        self.values, self.layout = values, layout
        self.errors, self.tokens = marks.errors, marks.tokens
        self._by_slot = marks.by_slot if marks.values is values else None

    @functools.cached_property
    def trace(self) -> Trace:
        errors = padded(self.layout.count, np.float32) if self.errors is None else self.errors
        return Trace(
            self.layout.by_slot(self.values) if self._by_slot is None else self._by_slot, errors, self.token_array()
        )

    def token_array(self) -> np.ndarray:
        return padded(self.layout.count, np.int8) if self.tokens is None else self.tokens


class Search(IntEnum):
    """Where a row's neighbours are."""

    ROWS = 0  # just before it, and a stride before it
    COLUMNS = 1  # the same, with the row a stride before it first
    SPACE = 2  # nearest by position


class Context(NamedTuple):
    """One coder's choice from a scene."""

    search: Search = Search.ROWS
    stride: int = 0  # the length of a scan line, or 0
    siblings: tuple[int, ...] = ()  # some of the scene's columns, counted back from its last
    keys: tuple[int, ...] = ()  # the same: rows that agree in these columns come before all other neighbours

    def write(self, out: ParameterWriter) -> None:
        out.bits(2, self.search)
        out.number(self.stride)
        for columns in (self.siblings, self.keys):
            out.bits(2, len(columns))
            for back in columns:
                out.number(back)

    @classmethod
    def read(cls, source: ParameterReader, scene: Scene) -> Context:
        search = Search(within("a way to search", source.bits(2), 0, max(Search)))
        stride = within("a stride", source.number(), 0, MAX_STRIDE)
        if stride == 1 or (search == Search.SPACE and scene.positions is None):
            raise CorruptError("a column is predicted from neighbours that it cannot have")
        return cls(search, stride, _read_columns(source, scene), _read_columns(source, scene))


def _read_columns(source: ParameterReader, scene: Scene) -> tuple[int, ...]:
    count = within("a number of siblings or keys", source.bits(2), 0, MAX_SIBLINGS)
    return tuple(within("a column", source.number(), 0, len(scene.columns) - 1) for _ in range(count))


class Scene:
    """The rows of one field, and the columns known so far."""

    def __init__(
        self, layout: Layout, positions: np.ndarray | None = None, outside: list[Column] | None = None
    ) -> None:
        self.layout, self.positions = layout, positions
        self.outside = outside or []
        self.first: list[Column] = []
        self.latest: list[Column] = []
        self.marks = Marks()  # of the column in hand

    @property
    def columns(self) -> list[Column]:
        return self.outside + self.latest

    def add(self, values: np.ndarray) -> None:
        """Finish the column in hand."""
        column = Column(values, self.layout, self.marks)
        self.first, self.latest = [*self.first, column][:SHARED_COLUMNS], [*self.latest, column][-SHARED_COLUMNS:]
        self.marks = Marks()

    def siblings(self, context: Context) -> list[Column]:
        columns = self.columns
        return [columns[~sibling] for sibling in context.siblings]

    def neighbors(self, context: Context) -> Neighbors:
        layout, stride = self.layout, context.stride
        if context.search == Search.SPACE:
            found = layout.remember("space", self._in_space)
        elif stride == 0:
            found = layout.lagged((1, 2, 3, 4, 5, 6))
        elif context.search == Search.ROWS:
            found = layout.lagged((1, stride, 2, stride + 1, stride - 1, 2 * stride))
        else:
            found = layout.lagged((stride, 1, 2 * stride, stride + 1, stride - 1, 2))
        if context.keys:
            keys, others = [self.columns[~back] for back in context.keys], found
            name = (context.search, stride, *keys)
            found = layout.remember(name, lambda: with_kin(others, [key.values for key in keys], layout))
        return found

    def _in_space(self) -> Neighbors:
        assert self.positions is not None
        layout = self.layout
        rows = layout.rows if layout.present is None else np.flatnonzero(layout.present)[layout.rows]
        with np.errstate(invalid="ignore"):
            return nearest_earlier(self.positions.take(rows, axis=0).astype(np.float64), layout.lanes)


def alone(count: SupportsInt) -> Scene:
    """The scene of a sequence that has nothing to do with the chunk's rows."""
    return Scene(Layout(int(count)))
