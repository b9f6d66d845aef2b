"""An array of any dtype and shape as columns of int64, and back (spec/fields.md)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.digits import Digits
from pcac_plugin.coders.integers.grids import Grid, Quantizer, from_ordinals, ordinals
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.search import find_quantizer

FEW_POINTS = 2048  # below this the encoder skips searches that would take longer than the coding

_MANY_POINTS = 1 << 13  # from here even a quick search has time to look for a survey's scale and offset on each axis
_PIECE = 1 << 18
_NEAR = 16  # floats: a value farther than this from its grid's is off the grid
_MISFITS = 1 / 16  # the share of values off a grid at which it is worth looking for another


@dataclass
class IntegerTable:
    """The columns of the rows that are present. The rest applies to floats alone."""

    rows: int
    word_bytes: int
    integers: list[np.ndarray]
    grids: list[Grid] = field(default_factory=list)
    corrections: list[np.ndarray | None] = field(default_factory=list)
    present: np.ndarray | None = None  # a mask of the rows, unless all are present
    holes: list[np.ndarray] = field(default_factory=list)  # the ordinals of the other rows
    digits: list[Digits] = field(default_factory=list)  # known to the encoder only

    def reordered(self, order: np.ndarray) -> IntegerTable:
        """The rows that are present in this order, then the holes."""
        return replace(
            self,
            integers=[column.take(order) for column in self.integers],
            corrections=[None if column is None else column.take(order) for column in self.corrections],
            present=None if self.present is None else np.arange(len(self.present)) < len(order),
        )


class _Fit(NamedTuple):
    """One column of floats on a grid."""

    quantizer: Quantizer
    integers: np.ndarray
    corrections: np.ndarray | None
    holes: np.ndarray | None  # a mask


@functools.cache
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


def to_words(values: np.ndarray) -> np.ndarray:
    word, (rows, width) = word_type(values.dtype), table_shape(values.shape, values.dtype)
    if word.itemsize != values.itemsize:
        values = np.ascontiguousarray(values)
    words = values.view(word) if values.dtype.isnative else values.view(word).byteswap()
    if rows == len(values):
        return words.reshape(rows, width)
    return np.pad(words.ravel(), (0, rows * width - words.size)).reshape(width, rows).T


def from_words(words: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize // words.itemsize
    words = words.ravel() if len(words) == shape[0] else words.T.ravel()[:size]
    return (words if dtype.isnative else words.byteswap()).view(dtype).reshape(shape)


def to_integers(words: np.ndarray, hints: Sequence[Sequence[Grid]] = (), quick: bool = False) -> IntegerTable:
    """`hints` are likely grids, for each column.

    A `quick` search gives grids that need no `digits`, and narrow integers.
    """
    if words.dtype.kind != "f":
        integers = [column.astype(np.int64) for column in words.T]
        return IntegerTable(len(words), words.itemsize, integers, digits=[Digits()] * words.shape[1])
    with np.errstate(all="ignore"):
        quantizers = _find_quantizers(words, hints, quick)
        columns = [np.ascontiguousarray(column) for column in words.T]
        # Where many rows are holes, as in a depth camera's, it is quickest to drop these first.
        present = _finite_rows(columns) if quick and not np.isfinite(_sample(words)).all() else None
        kept = columns if present is None else [column[present] for column in columns]
        fits = [_fit(column, quantizer, quick) for column, quantizer in zip(kept, quantizers, strict=True)]
    table = IntegerTable(
        len(words),
        words.itemsize,
        [fit.integers if quick else fit.integers.astype(np.int64, copy=False) for fit in fits],
        [fit.quantizer.grid for fit in fits],
        [fit.corrections for fit in fits],
        digits=[fit.quantizer.digits for fit in fits],
    )
    if masks := [fit.holes for fit in fits if fit.holes is not None]:
        on_grid = ~functools.reduce(np.logical_or, masks)
        table = table.reordered(on_grid.nonzero()[0])
        present = np.ones(len(words), bool) if present is None else present
        present[present.nonzero()] = on_grid
    if present is not None:
        table.present, table.holes = present, [ordinals(column[~present]) for column in columns]
    return table


def from_integers(table: IntegerTable, word: np.dtype) -> np.ndarray:
    words = np.empty((table.rows, len(table.integers)), word)
    rows = slice(None) if table.present is None else table.present
    holes = None if table.present is None else ~table.present
    with np.errstate(all="ignore"):
        for index, column in enumerate(words.T):
            values = table.integers[index]
            if word.kind == "f":
                values = table.grids[index].restore(values, table.corrections[index], word)
            column[rows] = values
            if holes is not None:
                column[holes] = from_ordinals(table.holes[index], word)
    return words


def _find_quantizers(words: np.ndarray, hints: Sequence[Sequence[Grid]], quick: bool) -> list[Quantizer]:
    """Columns share a grid where they can, so that their integers are in the same units."""
    if hints:
        return [find_quantizer(column, grids, quick) for column, grids in zip(words.T, hints, strict=True)]
    shared, width = find_quantizer(words, quick=quick), words.shape[1]
    if width == 1 or (len(words) < FEW_POINTS and shared.digits.count):
        return [shared] * width
    if quick:
        apart = shared.grid.ordinal and words.itemsize == 8 and not shared.grid.single and len(words) >= _MANY_POINTS
        return [find_quantizer(column) for column in words.T] if apart else [shared] * width
    if not shared.grid.ordinal and not shared.digits.count and shared.fits(_sample(words)):
        return [shared] * width
    return [_by_repeats(column, _own_or_shared(column, shared)) for column in words.T]


def _finite_rows(columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """A mask of the rows whose values are all finite, unless there are none."""
    finite = functools.reduce(np.logical_and, map(np.isfinite, columns))
    return finite if finite.any() else None


def _sample(values: np.ndarray) -> np.ndarray:
    return sample_of(values, 128)


def _own_or_shared(column: np.ndarray, shared: Quantizer) -> Quantizer:
    own = find_quantizer(column)
    if not shared.digits.count or own.grid.single != shared.grid.single or not shared.fits(_sample(column)):
        return own
    return shared if own.digits == shared.digits or not own.fits(_sample(column)) else own


def _by_repeats(column: np.ndarray, quantizer: Quantizer) -> Quantizer:
    """Ordinals suit a table: if many binary values are repeats, as where a mesh's vertices lie on a voxel's edges."""
    if quantizer.digits.count and quantizer.digits.radix == 2 and len(column) > 4096:
        counts = np.unique(sample_of(column, 2048), return_counts=True)[1]
        if counts[counts > 2].sum() > 2048 / 8 and counts[counts == 1].sum() > 2048 / 32:
            return Quantizer(Grid(single=quantizer.grid.single, ordinal=True))
    return quantizer


def _fit(column: np.ndarray, quantizer: Quantizer, quick: bool, retry: bool = True) -> _Fit:
    """If the sample misled, the values that its grid missed choose again."""
    quantizer = quantizer.without_gaps() if quick else quantizer
    integers, holes = quantizer.integers(column)
    corrections = quantizer.grid.corrections(column, integers, holes)
    if retry and (corrections is not None or holes is not None):
        missed = np.zeros(len(column), bool) if corrections is None else (corrections > _NEAR) | (corrections < -_NEAR)
        if holes is not None:
            missed |= holes & np.isfinite(column)
        if missed.any() and np.count_nonzero(missed) > _MISFITS * np.count_nonzero(integers):
            sample = np.concatenate([sample_of(column, 2048), sample_of(column[missed], 512)])
            grid, digits = find_quantizer(sample, quick=quick)
            if digits.count and digits.radix == 2:  # values outside the sample may use all their bits
                digits = Digits(2, np.finfo(grid.narrow(column.dtype)).nmant + 1)
            return _fit(column, Quantizer(grid, digits), quick, retry=False)
    return _Fit(quantizer, integers, corrections, holes)
