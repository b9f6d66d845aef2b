"""The tables that a column's values may be looked up in: a lattice, a few labels, or ranks."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.columns.symbols import MAX_LABELS
from pcac_plugin.coders.columns.trees import Lattice
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.numerics.jit import compact_kernel

_BLOCK = 1 << 14  # values that stay in the processor's cache from one operation to the next


def find_lattice(values: np.ndarray, low: int, high: int) -> Lattice:
    """The coarsest lattice that holds the values, anchored at zero if it can be."""
    factor = math.gcd(int(np.gcd.reduce(sample_of(values, 64) - low)), high - low) if high - low <= LIMIT else 1
    while factor > 1 and len(strays := _off_lattice(values, low, factor)):
        factor = math.gcd(factor, int(np.gcd.reduce(sample_of(strays, 64) - low)))
    factor = max(factor, 1)
    return Lattice(low if low % factor or max(-low, high) > 2**53 else 0, factor)


def _off_lattice(values: np.ndarray, low: int, factor: int) -> np.ndarray:
    """Some of the values that are not `low` plus a multiple of the factor, if there are any."""
    for start in range(0, len(values), _BLOCK):
        rests = values[start : start + _BLOCK] - low
        if (is_off := rests // factor * factor != rests).any():
            return rests[is_off] + low
    return values[:0]


def commonest(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """A sorted table of labels, and the share of the sample that it misses."""
    if len(counts) <= MAX_LABELS:
        return distinct, 0.0
    common = np.flatnonzero(counts > 1)
    common = common[np.argsort(-counts[common], kind="stable")[:MAX_LABELS]]
    return np.sort(distinct[common]), 1 - counts[common].sum() / counts.sum()


def labels_of(values: np.ndarray, table: np.ndarray, low: int, high: int) -> np.ndarray:
    """Each value's place in a sorted table, or the table's length."""

    def find(each: np.ndarray) -> np.ndarray:
        places = np.searchsorted(table, each)
        return np.where(table.take(places, mode="clip") == each, places, len(table)).astype(np.int8)

    first, last = max(low, int(table[0]) - 1), min(high, int(table[-1]) + 1)  # all values beyond are alike
    if last - first >= values.size or high - low > LIMIT:
        return find(values)
    return _looked_up(values, find(np.arange(last - first + 1) + first), first)


def ranks_of(values: np.ndarray, table: np.ndarray, high: int) -> np.ndarray:
    """The last place in a sorted table, which starts with the least value, whose entry is not above each value."""
    if high - int(table[0]) >= 32 * values.size:  # searching is less work than listing the rank of every integer
        return np.searchsorted(table, values, side="right") - 1
    widths = np.diff(table - table[0], append=high - table[0] + 1)
    return _looked_up(values, np.repeat(np.arange(len(table)), widths), int(table[0]))


def _looked_up(values: np.ndarray, entries: np.ndarray, first: int) -> np.ndarray:
    """Entry i is for the value `first` + i. Values past either end get the entry there."""
    result = np.empty(values.size, np.int64)
    _look_up(values.ravel(), entries.astype(np.int64, copy=False), first, result)
    return result.astype(entries.dtype, copy=False).reshape(values.shape)


@compact_kernel
def _look_up(values: np.ndarray, entries: np.ndarray, first: int, result: np.ndarray) -> None:
    for row in range(len(values)):
        result[row] = entries[np.uint64(min(max(values[row] - first, 0), len(entries) - 1))]
