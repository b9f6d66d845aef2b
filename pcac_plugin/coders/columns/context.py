"""What encoder and decoder both know when a column is coded, and the part of it that a column uses (spec/columns.md).

A `ChunkContext` lasts for a chunk, and gives each field a `FieldContext`. From that, a column's `Template` picks the
neighbouring rows and the reference columns that predict it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple, SupportsInt

import numpy as np

from pcac_plugin.coders.columns.interleaving import Interleaving
from pcac_plugin.coders.columns.nearby import nearest_earlier
from pcac_plugin.coders.columns.neighbors import Neighbors, by_keys, by_lags
from pcac_plugin.coders.columns.parameters import ParameterReader, ParameterWriter, within
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.runtime.properties import cached_property

SHARED_COLUMNS = 4  # a field shares so many of its first columns with later fields, and of its latest with itself
MAX_REFERENCES = 2  # and as many keys
MAX_STRIDE = 1 << 20

_CACHED_SEARCHES = 4  # each takes up to 52 bytes a row


class CoderOutput(NamedTuple):
    """What coding a column yields beside its bytes, by slot. Later columns take their contexts from it."""

    residuals: np.ndarray | None = None  # float32
    symbols: np.ndarray | None = None  # int8
    coded: np.ndarray | None = None  # the integers that were predicted, by row
    coded_by_slot: np.ndarray | None = None  # the same as float64, which saves work if they are the column's own


class CodedColumn:
    """A column that later ones may refer to. Its arrays by slot are zeros where no coder gave any."""

    def __init__(self, values: np.ndarray, interleaving: Interleaving, output: CoderOutput) -> None:
        self.values, self.interleaving = values, interleaving
        self.has_symbols = output.symbols is not None
        self._residuals, self._symbols = output.residuals, output.symbols
        self._values_by_slot = output.coded_by_slot if output.coded is values else None

    @cached_property
    def values_by_slot(self) -> np.ndarray:
        return self.interleaving.floats_by_slot(self.values) if self._values_by_slot is None else self._values_by_slot

    @property
    def residuals(self) -> np.ndarray:
        return self.interleaving.zeros(np.float32) if self._residuals is None else self._residuals

    @property
    def symbols(self) -> np.ndarray:
        return self.interleaving.zeros(np.int8) if self._symbols is None else self._symbols


class Search(IntEnum):
    """Where a row's neighbours are."""

    ALONG_LINE = 0  # just before it, and then a scan line before it
    ACROSS_LINES = 1  # the same rows, with the one a scan line before it first
    SPACE = 2  # nearest by position


class Template(NamedTuple):
    """The rows and columns that predict a value. Columns are counted back from the last of `FieldContext.columns`."""

    search: Search = Search.ALONG_LINE
    stride: int = 0  # the length of a scan line, or 0
    references: tuple[int, ...] = ()  # columns that change as this one does
    keys: tuple[int, ...] = ()  # rows that agree in these columns come before all other neighbours

    @property
    def lags(self) -> tuple[int, ...]:
        """How many rows back each neighbour is, unless they are found in space."""
        line = self.stride
        if not line:
            return 1, 2, 3, 4, 5, 6
        if self.search == Search.ALONG_LINE:
            return 1, line, 2, line + 1, line - 1, 2 * line
        return line, 1, 2 * line, line + 1, line - 1, 2

    def write(self, out: ParameterWriter) -> None:
        out.bits(2, self.search)
        out.number(self.stride)
        for columns in (self.references, self.keys):
            out.bits(2, len(columns))
            for back in columns:
                out.number(back)

    @classmethod
    def read(cls, source: ParameterReader, context: FieldContext) -> Template:
        def read_columns() -> tuple[int, ...]:
            count = within("a number of references or keys", source.bits(2), 0, MAX_REFERENCES)
            return tuple(within("a column", source.number(), 0, len(context.columns) - 1) for _ in range(count))

        search = Search(within("a way to search", source.bits(2), 0, max(Search)))
        stride = within("a stride", source.number(), 0, MAX_STRIDE)
        if stride == 1 or (search == Search.SPACE and context.positions is None):
            raise CorruptError("a column is predicted from neighbours that it cannot have")
        return cls(search, stride, read_columns(), read_columns())


class FieldContext:
    """The rows of one field, and the columns that are known so far."""

    def __init__(
        self,
        interleaving: Interleaving,
        positions: np.ndarray | None = None,
        present: np.ndarray | None = None,
        borrowed: Sequence[CodedColumn] = (),
        searches: dict[Hashable, Neighbors] | None = None,
    ) -> None:
        """`present` marks the field's rows among the chunk's. Fields with the same rows share their `searches`."""
        self.interleaving, self.count = interleaving, interleaving.count
        self.positions, self._present = positions, present
        self._searches = {} if searches is None else searches
        self._borrowed = list(borrowed)
        self._latest: list[CodedColumn] = []
        self.shared: list[CodedColumn] = []  # with later fields
        self.output = CoderOutput()  # of the column that is being coded

    @classmethod
    def standalone(cls, count: SupportsInt) -> FieldContext:
        """The context of a sequence that has nothing to do with the chunk's rows, such as a table."""
        return cls(Interleaving(int(count)))

    @property
    def columns(self) -> list[CodedColumn]:
        return self._borrowed + self._latest

    def finish_column(self, values: np.ndarray) -> None:
        column = CodedColumn(values, self.interleaving, self.output)
        self.shared = [*self.shared, column][:SHARED_COLUMNS]
        self._latest = [*self._latest, column][-SHARED_COLUMNS:]
        self.output = CoderOutput()

    def references(self, template: Template) -> list[CodedColumn]:
        return [self.columns[~back] for back in template.references]

    def reference_symbols(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        """Those of each reference, by slot, and zeros for each that the template lacks."""
        absent = [self.interleaving.zeros(np.int8)] * (MAX_REFERENCES - len(template.references))
        first, second = [column.symbols for column in self.references(template)] + absent
        return first, second

    def neighbors(self, template: Template) -> Neighbors:
        if template.search == Search.SPACE:
            found = self._cached(Search.SPACE, self._search_space)
        else:
            found = self._cached(template.lags, lambda: by_lags(self.interleaving, template.lags, self._present))
        if not template.keys:
            return found
        keys = [self.columns[~back] for back in template.keys]
        name = (template.search, template.stride, *keys)
        return self._cached(name, lambda: by_keys(self.interleaving, [key.values for key in keys], found))

    def _cached(self, name: Hashable, search: Callable[[], Neighbors]) -> Neighbors:
        """The result of `search`, kept while `name` is among the last few asked for."""
        self._searches[name] = self._searches.pop(name) if name in self._searches else search()
        if len(self._searches) > _CACHED_SEARCHES:
            del self._searches[next(iter(self._searches))]
        return self._searches[name]

    def _search_space(self) -> Neighbors:
        assert self.positions is not None
        rows = self.interleaving.rows
        rows = rows if self._present is None else np.flatnonzero(self._present)[rows]
        with np.errstate(invalid="ignore"):
            return nearest_earlier(self.positions.take(rows, axis=0).astype(np.float64), self.interleaving.lane_count)


class ChunkContext:
    """What the fields of a chunk of `count` points share: the positions, and some columns of each earlier field."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.positions: np.ndarray | None = None
        self.forecast: np.ndarray | None = None  # for an octree: the voxels that the previous frame predicts
        self.shared: dict[int, list[CodedColumn]] = {}  # by the index of their field
        self._by_lanes: dict[int, tuple[Interleaving, dict[Hashable, Neighbors]]] = {}

    def for_field(
        self, rows: int, present: np.ndarray | None, stated_lanes: int, dependencies: Sequence[int] = ()
    ) -> FieldContext:
        """The context of a field. It borrows columns from the positions and from the fields that it depends on."""
        positions = self.positions if rows == self.count else None
        if rows != self.count or present is not None:
            count = rows if present is None else int(np.count_nonzero(present))
            return FieldContext(Interleaving(count, stated_lanes), positions, present)
        interleaving, searches = self._by_lanes.setdefault(stated_lanes, (Interleaving(rows, stated_lanes), {}))
        shared = (column for field in (0, *dependencies) for column in self.shared.get(field, ()))
        borrowed = [column for column in shared if column.interleaving is interleaving]
        return FieldContext(interleaving, positions, None, borrowed, searches)
