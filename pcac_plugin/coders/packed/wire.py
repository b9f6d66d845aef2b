"""Arrays among the items of a packed stream, and tables of distinct values (spec/packed.md, "Items")."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.integers.grids import Grid, from_ordinals, ordinals
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import decode_array, encode_array
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.model.errors import CorruptError

FLOAT, RANK = np.dtype("<f4"), np.dtype("<i2")
MOST_VALUES = 4096  # in a table

_LEAST_USES = 1.5  # of each of a table's values on average, for it to pay
_EVEN_WITHIN = 0.01  # of a half step
_SAMPLE_VALUES = 4 * MOST_VALUES


def write_array(out: ItemWriter, values: np.ndarray, grid: Grid | None = None) -> None:
    data = encode_array(values, [[grid]] if grid else (), Clues())
    out.number(len(data))
    out.plane(np.frombuffer(data, np.uint8), may_shrink=False)


def read_array(source: ItemReader, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size_bytes = source.number("the size of an array", 1 << 27)
    return decode_array(source.plane(size_bytes).tobytes(), shape, dtype)


def write_table(out: ItemWriter, table: np.ndarray) -> None:
    out.number(len(table))
    write_array(out, table, _even_grid(table))


def read_table(source: ItemReader) -> np.ndarray:
    return read_array(source, (source.number("the length of a table", MOST_VALUES),), FLOAT)


def as_ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A table of the floats in ascending order, and each value's rank among them. None if there are too many."""
    most = min(MOST_VALUES, values.size / _LEAST_USES)
    if len(_distinct(ordinals(values.flat[:_SAMPLE_VALUES]))) > most:
        return None
    keys = ordinals(np.ascontiguousarray(values))
    if len(table := _distinct(keys)) > most:
        return None
    table = ordinals(_without_gaps(from_ordinals(table, FLOAT)))
    return from_ordinals(table, FLOAT), np.searchsorted(table, keys).astype(RANK)


def looked_up(table: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    if ranks.size and not 0 <= ranks.min() <= ranks.max() < len(table):
        raise CorruptError(f"a packed value is not among the {len(table):,} of its table")
    return table.take(ranks, axis=0)


def _even_grid(table: np.ndarray) -> Grid | None:
    """The half steps on which an evenly spaced table lies, whether or not zero is one of its values."""
    if not np.isfinite(table).all() or not len(gaps := np.diff(np.unique(table.astype(np.float64)))):
        return None
    halves = np.rint(table / np.mean(gaps[gaps < 1.5 * gaps.min()]) * 2)
    half_step = float(halves @ table / (halves @ halves))
    is_even = np.abs(halves).max() < MOST_VALUES / 2 and np.abs(table / half_step - halves).max() < _EVEN_WITHIN
    return Grid(half_step) if is_even else None


def _without_gaps(table: np.ndarray) -> np.ndarray:
    """An even table costs less with its unused values filled in, and its ranks are then easier to predict."""
    if (grid := _even_grid(table)) is None:
        return table
    halves = np.rint(table / np.float64(grid.factor))
    unused = np.setdiff1d(np.arange(halves[0], halves[-1], 2), halves)
    return from_ordinals(_distinct(ordinals(np.append(table, grid.floats(unused, FLOAT)))), FLOAT)


def _distinct(keys: np.ndarray) -> np.ndarray:
    ordered = np.sort(keys, axis=None)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
