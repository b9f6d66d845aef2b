"""fields.md: arrays as columns of integers."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reference_decoder import columns
from reference_decoder.columns import KnownColumn, Stream
from reference_decoder.entropy import Array
from reference_decoder.errors import require

PERMUTATIONS = list(itertools.permutations(range(3)))


def decode_on_its_own(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if math.prod(shape) == 0:
        return np.zeros(shape, dtype)
    field = Field(Stream(data), shape, dtype)
    return field.read_tail(field.read_columns())


def read_dependencies(stream: Stream) -> list[int]:
    return [stream.number() + 1 for _ in range(stream.number(0, 4))]


def _word_type(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "c" and dtype.itemsize <= 16:
        name = f"f{dtype.itemsize // 2}"
    elif dtype.itemsize > 8:
        name = "u4"
    else:
        name = f"{'f' if dtype.kind == 'f' else 'u'}{dtype.itemsize}"
    return np.dtype(name).newbyteorder(dtype.byteorder)


def _flip(patterns: Array) -> Array:
    """From signed bit patterns to ordinals, or back."""
    return np.where(patterns < 0, patterns ^ np.iinfo(patterns.dtype).max, patterns)


def ordinals(floats: Array) -> Array:
    return _flip(floats.view(f"i{floats.itemsize}"))


def with_ordinal(k: Array, size: int) -> Array:
    return _flip(k.astype(f"i{size}")).view(f"f{size}")


class Grid(NamedTuple):
    single: int = 0
    ordinal: int = 0
    factor: float = 1
    divisor: float = 1
    offset: float = 0

    @classmethod
    def read(cls, stream: Stream, size: int) -> "Grid":
        grid = cls(stream.flag(), stream.flag(), *(stream.real() if stream.flag() else usual for usual in (1, 1, 0)))
        return grid.checked(size)

    def checked(self, size: int) -> "Grid":
        require(size == 8 or not self.single, "a grid is single, but its words are not float64")
        legal = 0 < self.factor < math.inf and 0 < self.divisor < math.inf and math.isfinite(self.offset)
        require(legal, "a grid is out of range")
        return self

    def floats(self, k: Array, corrections: Array | int, size: int) -> Array:
        narrow = 4 if self.single else size
        with np.errstate(all="ignore"):
            if not self.ordinal:
                rounded = (k.astype(float) * self.factor / self.divisor + self.offset).astype(f"f{narrow}")
                k = ordinals(rounded)
            return with_ordinal(k + corrections, narrow).astype(f"f{size}")


class Table:
    """An array's words, in rows and columns."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self.word = _word_type(dtype)
        self.words = math.prod(shape) * dtype.itemsize // self.word.itemsize
        self.height, self.width = shape[0], self.words // shape[0]
        self.by_column = self.width > 4 and self.height < min(16 * self.width, 1024)
        if self.by_column:
            self.width = math.ceil(self.words / 2**18)
            self.height = math.ceil(self.words / self.width)

    def of_integers(self, integers: Array) -> Array:
        words = integers.astype(f"u{self.word.itemsize}")
        in_order = words.ravel("F" if self.by_column else "C")[: self.words]
        return in_order.astype(words.dtype.newbyteorder(self.word.byteorder)).view(self.dtype).reshape(self.shape)

    def of_floats(self, floats: list[Array], present: Array, holes: list[Array]) -> Array:
        """The array, from each column's floats in the rows that are present and ordinals in the others."""
        words = np.empty((self.height, self.width), f"u{self.word.itemsize}")
        for at in range(self.width):
            words[present, at] = floats[at].view(words.dtype)
            words[~present, at] = with_ordinal(holes[at], self.word.itemsize).view(words.dtype)
        return self.of_integers(words)


class Field(Table):
    """One array on its way out of a stream. Making it reads the head."""

    def __init__(self, stream: Stream, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self.stream = stream
        self.dependencies = read_dependencies(stream)
        self.has_holes = self.word.kind == "f" and stream.flag()
        self.present = columns.standalone(stream, self.height) != 0 if self.has_holes else np.ones(self.height, bool)
        self.n = int(self.present.sum())
        self.holes = [columns.standalone(stream, self.height - self.n) for _ in range(self.width)]
        self.grids = [Grid()]  # with the one before column 0
        for _ in range(self.width if self.word.kind == "f" else 0):
            self.grids.append(Grid.read(stream, self.word.itemsize) if stream.flag() else self.grids[-1])
        self.lanes = 0
        self.known: list[KnownColumn] = []

    def read_columns(self, positions: Array | None = None, shared: Callable[[], list[KnownColumn]] = list) -> Array:
        """The n rows of W integers. `shared` gives the columns of other fields, once `lanes` is known."""
        self.lanes = self.stream.number(0, 16)
        order = range(self.width)
        if self.width == 3:
            column_order = self.stream.param(3)
            require(column_order <= 5, f"column_order {column_order}")
            order = PERMUTATIONS[column_order]
        table = np.empty((self.n, self.width), np.int64)
        for at in order:
            context = columns.FieldContext(self.lanes, self.present, positions, shared() + self.known[-4:])
            self.known.append(columns.column(self.stream, self.n, context))
            table[:, at] = self.known[-1].values
        return table

    def read_tail(self, table: Array) -> Array:
        if self.word.kind != "f":
            return self.of_integers(table)
        floats = []
        for at, grid in enumerate(self.grids[1:]):
            corrections = columns.standalone(self.stream, self.n) if self.stream.flag() else 0
            floats.append(grid.floats(table[:, at], corrections, self.word.itemsize))
        return self.of_floats(floats, self.present, self.holes)
