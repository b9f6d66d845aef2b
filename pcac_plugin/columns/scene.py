"""What a column may be predicted from: other columns of the same rows, and neighbouring rows (spec/columns.md)."""

from __future__ import annotations

import functools
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcac_plugin.columns.lanes import Layout, Neighbors, Trace, with_twins
from pcac_plugin.columns.nearby import nearest_earlier
from pcac_plugin.entropy.numbers import Reader, Writer, within
from pcac_plugin.errors import CorruptError

SHARED_COLUMNS = 4  # a field offers its first columns to later fields, and its latest to itself
MAX_STRIDE = 1 << 20


class Column:
    """Integers that have been coded, with the errors and tokens by slot that coding them left, if any."""

    def __init__(
        self, values: np.ndarray, layout: Layout, errors: np.ndarray | None = None, tokens: np.ndarray | None = None
    ) -> None:
        self.values, self.layout, self.errors, self.tokens = values, layout, errors, tokens

    @functools.cached_property
    def trace(self) -> Trace:
        return Trace(
            self.values.take(self.layout.rows).astype(np.float64),
            np.zeros(self.layout.count, np.float32) if self.errors is None else self.errors,
            self.token_array(),
        )

    def token_array(self) -> np.ndarray:
        return np.zeros(self.layout.count, np.uint8) if self.tokens is None else self.tokens


class Search(IntEnum):
    """Where a row's neighbours are."""

    ROWS = 0  # just before it, and a stride before it
    COLUMNS = 1  # the same, with the row a stride before it first
    SPACE = 2  # nearest by position
    PLANE = 3  # nearest by the values of the two siblings


class Context(NamedTuple):
    """One coder's choice from a scene."""

    search: Search = Search.ROWS
    stride: int = 0  # the length of a scan line, or 0
    siblings: tuple[int, ...] = ()  # up to two of the scene's columns, counted back from its last
    twins: bool = False

    def write(self, out: Writer) -> None:
        out.bits(2, self.search)
        out.number(self.stride)
        out.bits(2, len(self.siblings))
        for sibling in self.siblings:
            out.number(sibling)
        out.flag(self.twins)

    @classmethod
    def read(cls, source: Reader, scene: Scene) -> Context:
        search, stride = Search(source.bits(2)), within("a stride", source.number(), 0, MAX_STRIDE)
        count = within("the number of siblings", source.bits(2), 2 * (search == Search.PLANE), 2)
        siblings = tuple(within("a sibling", source.number(), 0, len(scene.columns) - 1) for _ in range(count))
        twins = source.flag()
        if stride == 1 or (twins and not siblings) or (search == Search.SPACE and scene.positions is None):
            raise CorruptError("a column is predicted from neighbours that it cannot have")
        return cls(search, stride, siblings, twins)


class Scene:
    """The rows of one field, and the columns known so far."""

    def __init__(
        self, layout: Layout, positions: np.ndarray | None = None, outside: list[Column] | None = None
    ) -> None:
        self.layout, self.positions = layout, positions
        self.outside = outside or []
        self.first: list[Column] = []
        self.latest: list[Column] = []
        self.errors: np.ndarray | None = None  # left by the coders of the column in hand
        self.tokens: np.ndarray | None = None

    @property
    def columns(self) -> list[Column]:
        return self.outside + self.latest

    def add(self, values: np.ndarray) -> None:
        """Finish the column in hand."""
        column = Column(values, self.layout, self.errors, self.tokens)
        self.first, self.latest = [*self.first, column][:SHARED_COLUMNS], [*self.latest, column][-SHARED_COLUMNS:]
        self.errors = self.tokens = None

    def siblings(self, context: Context) -> list[Column]:
        columns = self.columns
        return [columns[~sibling] for sibling in context.siblings]

    def neighbors(self, context: Context) -> Neighbors:
        layout, stride, siblings = self.layout, context.stride, self.siblings(context)
        if context.search == Search.SPACE:
            found = layout.remember("space", self._in_space)
        elif context.search == Search.PLANE:
            plane = [sibling.trace.values for sibling in siblings] + [np.zeros(layout.count)]
            found = layout.remember(tuple(siblings), lambda: nearest_earlier(np.stack(plane, axis=1), layout.lanes))
        elif stride == 0:
            found = layout.lagged((1, 2, 3, 4, 5, 6))
        elif context.search == Search.ROWS:
            found = layout.lagged((1, stride, 2, stride + 1, stride - 1, 2 * stride))
        else:
            found = layout.lagged((stride, 1, 2 * stride, stride + 1, stride - 1, 2))
        if context.twins:
            return with_twins(found, siblings[0].trace.values, siblings[-1].trace.values, layout.lanes)
        return found

    def _in_space(self) -> Neighbors:
        assert self.positions is not None
        layout = self.layout
        rows = layout.rows if layout.present is None else np.flatnonzero(layout.present)[layout.rows]
        with np.errstate(invalid="ignore"):
            return nearest_earlier(self.positions.take(rows, axis=0).astype(np.float64), layout.lanes)


def alone(count: int) -> Scene:
    """The scene of a sequence that has nothing to do with the chunk's rows."""
    return Scene(Layout(count))
