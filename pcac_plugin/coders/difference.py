"""A field as its difference from the same rows of the previous frame, for a sensor at rest (spec/difference.md).

Integers are subtracted. Floats are first split into whole steps of a grid and a rest, which is usually 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import construct as cs
import numpy as np

from pcac_plugin.coders.integers.grids import Grid, from_ordinals, ordinals
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.coders.integers.search import find_quantizer
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import decode_array, encode_array
from pcac_plugin.container import layout
from pcac_plugin.container.header import Field
from pcac_plugin.container.records import Record
from pcac_plugin.container.scalars import Real, Uint
from pcac_plugin.model.errors import CorruptError

DifferenceStream = Record(
    "first_row" / Uint,
    "grid" / cs.Byte,
    "factor" / cs.If(cs.this.grid > 0, Real),
    "divisor" / cs.If(cs.this.grid > 0, Real),
    "rest" / cs.GreedyBytes,
)
_NO_GRID, _GRID, _SINGLE_GRID = range(3)
_MOST_STEPS = 2.0**31 - 1
_SAMPLE = 1024
_CLEAR_GAIN = 0.97  # of the estimated bits; closer than this, the estimate cannot tell


class Difference(NamedTuple):
    values: np.ndarray  # signed integers, which the field's other streams hold
    stream: bytes  # all else that it takes to restore the field


def subtract(values: np.ndarray, previous: np.ndarray | None, first_row: int, width: int) -> Difference | None:
    """None unless the previous frame's field has these rows, and seems to predict them better than their neighbours do.

    width: of an organised cloud's rows, or 0.
    """
    before = _same_rows(previous, Field("", values.dtype.str, values.shape[1:]), first_row, len(values))
    if before is None or not before.size:
        return None
    rows = (sample_indices(len(values), _SAMPLE) - np.array([[0], [1], [width or 1]])).clip(0).ravel()
    grid = _grid_of(values[rows])
    sample, sample_before = (_split(each[rows], grid)[0] for each in (values, before))
    if _rough_bits(sample - sample_before) >= _CLEAR_GAIN * _rough_bits(sample):
        return None
    (integers, rest), (integers_before, rest_before) = _split(values, grid), _split(before, grid)
    fields: dict[str, Any] = {"first_row": first_row, "grid": _NO_GRID, "factor": None, "divisor": None, "rest": b""}
    if grid is not None:
        fields |= {"grid": _SINGLE_GRID if grid.single else _GRID, "factor": grid.factor, "divisor": grid.divisor}
        fields["rest"] = encode_array(rest - rest_before, (), Clues(width))
    return Difference(integers - integers_before, layout.build(DifferenceStream, fields))


class Restorer:
    """One field's `DIFFERENCE` stream, checked. `coded_field` is the field as its other streams hold it."""

    def __init__(self, stream: bytes, field: Field, previous: np.ndarray | None, count: int) -> None:
        parsed = layout.parse(DifferenceStream, stream, f"the differences of {field.name!r}")
        if (before := _same_rows(previous, field, parsed.first_row, count)) is None:
            raise CorruptError(f"the previous frame lacks the rows that {field.name!r} is predicted from")
        if parsed.grid > (_SINGLE_GRID if before.dtype.kind == "f" else _NO_GRID):
            raise CorruptError(f"the differences of {field.name!r} have a grid that they cannot have")
        self._before, self._rest, self._grid = before, parsed.rest, None
        if parsed.grid:
            self._grid = Grid(parsed.factor, parsed.divisor, single=parsed.grid == _SINGLE_GRID).checked()
        self.coded_field = field._replace(dtype=f"<i{4 if parsed.grid else before.itemsize}")

    def restore(self, differences: np.ndarray) -> np.ndarray:
        dtype = self._before.dtype
        integers, rest = _split(self._before, self._grid)
        integers = integers + differences
        if self._grid is not None:
            rest += decode_array(self._rest, rest.shape, rest.dtype)
            integers = rest + _ordinals_on(self._grid, integers, dtype)
        return from_ordinals(integers, dtype) if dtype.kind == "f" else integers.view(dtype)


def _same_rows(previous: np.ndarray | None, field: Field, first_row: int, count: int) -> np.ndarray | None:
    """None also for the types that have no differences: bool, complex, extended and big-endian."""
    if previous is None or (previous.dtype.str, previous.shape[1:]) != field[1:] or first_row + count > len(previous):
        return None
    is_plain = previous.dtype.kind in "iuf" and previous.itemsize <= 8 and field.dtype[0] != ">"
    return previous[first_row : first_row + count] if is_plain else None


def _grid_of(values: np.ndarray) -> Grid | None:
    if values.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        grid = find_quantizer(values.reshape(len(values), -1), quick=True).grid
    return None if grid.ordinal or grid.offset else grid._replace(significant=0)


def _split(values: np.ndarray, grid: Grid | None) -> tuple[np.ndarray, np.ndarray]:
    """Signed integers, whose sums may wrap: the values' own, or the nearest steps of the grid and the rest."""
    signed = np.dtype(f"i{values.itemsize}")
    integers = ordinals(values).astype(signed, copy=False) if values.dtype.kind == "f" else values.view(signed)
    if grid is None:
        return integers, np.empty(0, signed)
    with np.errstate(all="ignore"):
        nearest = np.rint(values.astype(np.float64) * grid.divisor / grid.factor)
        steps = np.where(np.abs(nearest) <= _MOST_STEPS, nearest, 0).astype(np.int32)
    return steps, integers - _ordinals_on(grid, steps, values.dtype)


def _ordinals_on(grid: Grid, steps: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        return ordinals(grid.floats(steps, dtype).astype(dtype)).astype(f"i{dtype.itemsize}")


def _rough_bits(sample: np.ndarray) -> float:
    """For some rows, then those just before them, then those a line before: by the best of three plain predictions."""
    rows, *neighbors = sample.reshape(3, -1)
    misses = [rows, *(rows - each for each in neighbors)]
    return min(float(np.log2(1 + 2 * np.abs(miss.astype(np.float64))).mean()) for miss in misses)
