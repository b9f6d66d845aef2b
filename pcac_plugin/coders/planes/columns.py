"""One column of integers: its common factor, its dictionary and its prediction (spec/planes.md, "Columns")."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.planes import planner
from pcac_plugin.coders.planes.lookup import indices_in
from pcac_plugin.coders.planes.planner import Estimate, Lags
from pcac_plugin.coders.planes.prediction import differences, scaled, sums
from pcac_plugin.coders.planes.sequences import INT32, INT64, read_sequence, read_steps, write_sequence, write_steps
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.model.errors import CorruptError

MAX_REFERENCES = 2

_MAX_LAGS = 2
_FACTOR_SAMPLE = 32
_DENSE_RANGE = 255  # in such a range each value is one byte already, so a dictionary seldom helps
_WORTH_A_REFERENCE = 0.2  # bits a value, for the time that it takes
_WORST_LAGS = 1.5  # bits a value: a reference seldom makes up for lags that cost more than this over the best


class Width(IntEnum):
    """The integers that a column's arithmetic is done in."""

    CONSTANT = 0  # there is none to do
    INT32 = 1
    INT64 = 2


class Reference(NamedTuple):
    """An earlier column of the same field, as a later one may draw on it."""

    lags: Lags
    residuals: np.ndarray  # after the lags, and before its own reference


class Clues(NamedTuple):
    """What the encoder knows of a field beforehand."""

    stride: int = 0  # the length of a scan line, if there are such
    rounded: bool = False  # the values were rounded to a step, so that few are distinct


def write_column(
    out: ItemWriter, column: np.ndarray, clues: Clues, references: Sequence[Reference | None] = ()
) -> Reference | None:
    """Write integers of any type. `references` are what this returned for the columns before, the latest first."""
    if not len(column):
        return None
    column = np.ascontiguousarray(column)
    low, high = int(column.min()), int(column.max())
    if low == high:
        out.number(Width.CONSTANT)
        out.signed(int(column[:1].astype(INT64)[0]))
        return None
    is_narrow = column.itemsize <= 4 or -(1 << 31) <= low < high < 1 << 31
    out.number(Width.INT32 if is_narrow else Width.INT64)
    values, factor = _write_lattice(out, column.astype(INT32 if is_narrow else INT64, copy=False))
    if len(values) < planner.FEW_ROWS:
        out.number(0)  # no dictionary
        return _write_with_lags(out, values, ())
    sampler = planner.sampler_for(len(values), clues.stride)
    estimate, dictionary = sampler.estimate(values), None
    if clues.rounded or (high - low) // factor > _DENSE_RANGE:
        dictionary = sampler.choose_dictionary(values, estimate, clues.rounded)
    out.number(len(dictionary[0]) if dictionary else 0)
    if dictionary:
        entries, estimate = dictionary
        write_steps(out, entries)
        values = indices_in(entries, values)
    return _write_predicted(out, values, estimate, references)


def read_column(
    source: ItemReader, count: int, references: Sequence[Reference | None] = ()
) -> tuple[np.ndarray, Reference | None]:
    """The column, as int32 or int64 that may be read-only, and what later columns may draw on."""
    if not count:
        return np.empty(0, INT64), None
    width = source.number("a column's width", Width.INT64)
    if width == Width.CONSTANT:
        return np.ndarray(count, INT64, np.int64(source.signed(INT64)), strides=(0,)), None
    dtype = INT32 if width == Width.INT32 else INT64
    origin, factor = source.signed(dtype), source.signed(dtype)
    size = source.number("the size of a dictionary", count)
    entries = read_steps(source, size, dtype) if size else None
    column = _read_residuals(source, count, INT32 if size else dtype, references)
    cells = sums(column.residuals, column.lags)
    values = cells if entries is None else entries
    if factor != 1:
        values *= factor
    values += origin
    return values if entries is None else values.take(cells, mode="clip"), column


def _write_lattice(out: ItemWriter, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Write an origin and a factor, and take both out of the values."""
    origin = int(values[0])
    values = values - origin
    factor = int(np.gcd.reduce(sample_of(values, _FACTOR_SAMPLE)))
    if factor > 1 and np.array_equal((cells := values // factor) * factor, values):
        values = cells
    else:
        factor = 1
    out.signed(origin)
    out.signed(factor)
    return values, factor


def _write_predicted(
    out: ItemWriter, values: np.ndarray, estimate: Estimate, references: Sequence[Reference | None]
) -> Reference:
    """Predict by the best lags, or else by a reference and its lags."""
    residuals: dict[Lags, np.ndarray] = {}
    best, most_saved = None, _WORTH_A_REFERENCE
    for back, reference in enumerate(references if estimate.least_bits > 1 else (), 1):
        if reference is None or (loss := estimate.bits[reference.lags] - estimate.least_bits) > _WORST_LAGS:
            continue
        if reference.lags not in residuals:
            residuals[reference.lags] = differences(values, reference.lags)
        saved, gain = planner.try_reference(residuals[reference.lags], reference.residuals)
        if saved - loss > most_saved:
            best, most_saved = (back, reference, gain), saved - loss
    if best is None:
        lags = estimate.lags
        return _write_with_lags(out, residuals[lags] if lags in residuals else differences(values, lags), lags)
    back, reference, gain = best
    own = residuals[reference.lags]
    gains, span = planner.choose_gains(own, reference.residuals, gain)
    out.number(back)
    out.number(span)
    write_steps(out, gains)
    write_sequence(out, own - scaled(reference.residuals, gains, span))
    return Reference(reference.lags, own)


def _write_with_lags(out: ItemWriter, residuals: np.ndarray, lags: Lags) -> Reference:
    out.number(0)  # no reference
    out.number(len(lags))
    for lag in lags:
        out.number(lag)
    write_sequence(out, residuals)
    return Reference(lags, residuals)


def _read_residuals(
    source: ItemReader, count: int, dtype: np.dtype, references: Sequence[Reference | None]
) -> Reference:
    back = source.number("a column's reference", len(references))
    if not back:
        lags = tuple(source.number("a lag", count, 1) for _ in range(source.number("the number of lags", _MAX_LAGS)))
        return Reference(lags, read_sequence(source, count, dtype))
    if (reference := references[back - 1]) is None:
        raise CorruptError("a column is predicted from a constant one")
    span = source.number("the span of a gain", count, 1)
    gains = read_steps(source, -(-count // span), dtype)
    residuals = read_sequence(source, count, dtype)
    residuals += scaled(reference.residuals, gains, span)
    return Reference(reference.lags, residuals)
