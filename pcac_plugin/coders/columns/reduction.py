"""An array of any dtype and shape as columns of int64, and back (spec/fields.md)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pcac_plugin.coders.columns.forms import Form, Grid, from_ordinals, ordinals
from pcac_plugin.coders.columns.grids import find_grid, spread_sample
from pcac_plugin.coders.columns.residuals import Digits

FEW_POINTS = 2048  # below this the encoder skips searches that would take longer than the coding

_PIECE = 1 << 18
_MISFITS = 1 / 16  # the share of values off a grid at which it is worth looking for another


@dataclass
class Reduced:
    """The columns of the rows that are present. The rest applies to floats alone."""

    rows: int
    word_bytes: int
    integers: list[np.ndarray]
    forms: list[Form] = field(default_factory=list)
    corrections: list[np.ndarray | None] = field(default_factory=list)
    present: np.ndarray | None = None  # a mask of the rows, unless all are present
    holes: list[np.ndarray] = field(default_factory=list)  # the ordinals of the other rows
    digits: list[Digits] = field(default_factory=list)  # known to the encoder only

    def reordered(self, order: np.ndarray) -> Reduced:
        """The rows that are present in this order, then the holes."""
        return replace(
            self,
            integers=[column.take(order) for column in self.integers],
            corrections=[None if column is None else column.take(order) for column in self.corrections],
            present=None if self.present is None else np.arange(len(self.present)) < len(order),
        )


def word_type(dtype: np.dtype) -> np.dtype:
    """The integers or floats, in this machine's byte order, that values of `dtype` are made of."""
    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    if size > 8:
        return np.dtype(np.uint32)  # extended precision differs between machines, so it is only bits
    return np.dtype({"b": "u", "c": "f"}.get(dtype.kind, dtype.kind) + str(size))


def table_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    """The rows and columns of words. Many short columns are coded as a few long ones."""
    count, width = shape[0], math.prod(shape[1:]) * dtype.itemsize // word_type(dtype).itemsize
    if width <= 4 or count >= min(16 * width, 1024):
        return count, width
    pieces = -(-count * width // _PIECE)
    return -(-count * width // pieces), pieces


def to_table(values: np.ndarray) -> np.ndarray:
    word, (rows, width) = word_type(values.dtype), table_shape(values.shape, values.dtype)
    if word.itemsize != values.itemsize:
        values = np.ascontiguousarray(values)
    words = values.view(word) if values.dtype.isnative else values.view(word).byteswap()
    if rows == len(values):
        return words.reshape(rows, width)
    return np.pad(words.ravel(), (0, rows * width - words.size)).reshape(width, rows).T


def from_table(table: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize // table.itemsize
    words = table.ravel() if len(table) == shape[0] else table.T.ravel()[:size]
    return (words if dtype.isnative else words.byteswap()).view(dtype).reshape(shape)


def reduce_table(table: np.ndarray, hints: Sequence[Sequence[Form]] = ()) -> Reduced:
    """`hints` are likely forms, for each column."""
    if table.dtype.kind != "f":
        return Reduced(
            len(table),
            table.itemsize,
            [column.astype(np.int64) for column in table.T],
            digits=[Digits()] * table.shape[1],
        )
    with np.errstate(all="ignore"):
        columns = [np.ascontiguousarray(column) for column in table.T]
        grids = _find_grids(table, hints)
        grids, integers, corrections, holes = zip(*map(_fit, columns, grids), strict=True)
    reduced = Reduced(len(table), table.itemsize, list(integers), [grid.form for grid in grids], list(corrections))
    reduced.digits = [grid.digits for grid in grids]
    if masks := [mask for mask in holes if mask is not None]:
        missing = np.logical_or.reduce(masks)
        reduced = reduced.reordered(np.flatnonzero(~missing))
        reduced.present, reduced.holes = ~missing, [ordinals(column[missing]) for column in columns]
    return reduced


def restore_table(reduced: Reduced, word: np.dtype) -> np.ndarray:
    table = np.empty((reduced.rows, len(reduced.integers)), word)
    rows = slice(None) if reduced.present is None else reduced.present
    with np.errstate(all="ignore"):
        for index, column in enumerate(table.T):
            values = reduced.integers[index]
            if word.kind == "f":
                values = reduced.forms[index].restore(values, reduced.corrections[index], word)
            column[rows] = values
            if reduced.present is not None:
                column[~reduced.present] = from_ordinals(reduced.holes[index], word)
    return table


def _find_grids(table: np.ndarray, hints: Sequence[Sequence[Form]]) -> list[Grid]:
    """Columns share a grid where they can, so that their integers are in the same units."""
    if hints:
        return [find_grid(column, forms) for column, forms in zip(table.T, hints, strict=True)]
    shared = find_grid(table)
    if (
        table.shape[1] == 1
        or (len(table) < FEW_POINTS and shared.digits.count)
        or (not shared.form.ordinal and not shared.digits.count and shared.fits(_sample(table)))
    ):
        return [shared] * table.shape[1]
    return [_by_repeats(column, _own_or_shared(column, shared)) for column in table.T]


def _sample(values: np.ndarray) -> np.ndarray:
    return spread_sample(values, 128)


def _own_or_shared(column: np.ndarray, shared: Grid) -> Grid:
    own = find_grid(column)
    if not shared.digits.count or own.form.single != shared.form.single or not shared.fits(_sample(column)):
        return own
    return shared if own.digits == shared.digits or not own.fits(_sample(column)) else own


def _by_repeats(column: np.ndarray, grid: Grid) -> Grid:
    """Ordinals suit a table: if many binary values are repeats, as where a mesh's vertices lie on a voxel's edges."""
    if grid.digits.count and grid.digits.radix == 2 and len(column) > 4096:
        counts = np.unique(spread_sample(column, 2048), return_counts=True)[1]
        if counts[counts > 2].sum() > 2048 / 8 and counts[counts == 1].sum() > 2048 / 32:
            return Grid(Form(single=grid.form.single, ordinal=True))
    return grid


def _fit(
    column: np.ndarray, grid: Grid, retry: bool = True
) -> tuple[Grid, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The grid, integers, corrections and holes. If the sample misled, the values that it missed choose again."""
    integers, holes = grid.integers(column)
    kept = column if holes is None else np.where(holes, grid.form.floats(integers, column.dtype), column)
    corrections = grid.corrections(kept, integers)
    if retry and (corrections is not None or holes is not None):
        missed = np.zeros(len(column), bool) if corrections is None else (corrections > 16) | (corrections < -16)
        if holes is not None:
            missed |= holes & np.isfinite(column)
        if np.count_nonzero(missed) > _MISFITS * np.count_nonzero(integers):
            sample = np.concatenate([spread_sample(column, 2048), spread_sample(column[missed], 512)])
            return _fit(column, find_grid(sample), retry=False)
    return grid, integers, corrections, holes
