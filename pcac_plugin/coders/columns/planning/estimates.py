"""Rough costs in bits a value, from a sample of rows, by which the encoder chooses without coding.

A sample is a (4, n) array: some rows' values, then those of each row's first three neighbours.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.settings import GREATEST_GAIN, Guide
from pcac_plugin.coders.columns.symbols import SYMBOLS
from pcac_plugin.coders.integers.digits import Digits, units_of
from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.numerics.jit import compact_kernel, inline
from pcac_plugin.numerics.voxels import sort_keys

_SAMPLE, _QUICK_SAMPLE = 1024, 512
_RESIDUAL_EXTRA_BITS = 0.6  # what a residual costs beyond log2(1 + 2 |residual|)
_LEARNING_BITS = 0.8  # what an adaptive model pays for each pair of symbols that it meets
_CHANGE_EDGES = (0.0, 0.7, 2.0, 6.0)  # between the classes of a change, in multiples of the usual one
_RUN_LENGTH = 48  # the mean at which runs are cheaper than labels
_KEY_MIXER = 0x1E3779B97F4A7C15  # makes one integer of two keys, which then seldom collide
_MAX_LOG_SCALE = 60
_NO_GUIDE, _NO_UNITS = np.empty((0, 0)), np.empty(0)


class Summary(NamedTuple):
    """What one pass over a whole column says."""

    size: int
    low: int
    high: int
    changes: int  # from row to row

    @property
    def seldom_changes(self) -> bool:
        return self.changes * _RUN_LENGTH < self.size


def sample_rows(context: FieldContext, template: Template, quick: bool = False) -> np.ndarray:
    """The rows of a sample. They are the same for all columns, so that columns can be compared."""
    cache = {} if template.keys else context.interleaving.sampled_rows
    if (search := (template.search, template.stride)) not in cache:
        slots = sample_indices(context.count, _QUICK_SAMPLE if quick else _SAMPLE)
        near = context.neighbors(template).slots_at(slots)[:3]
        cache[search] = context.interleaving.rows_at(np.concatenate([slots[None], near]))
    return cache[search]


def summarize(values: np.ndarray) -> Summary:
    return Summary(len(values), *map(int, _summarize(values))) if len(values) else Summary(0, 0, 0, 0)


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct int64 values in ascending order, and how often each occurs."""
    distinct, counts = np.sort(values), np.zeros(len(values), np.int64)
    size = _count_repeats(distinct, counts)
    return distinct[:size], counts[:size]


def histogram(values: np.ndarray, low: int, high: int) -> np.ndarray:
    """How often each integer from `low` to `high` occurs."""
    counts = np.zeros(high - low + 1, np.int32)
    _count_values(values, low, counts)
    return counts


def guide_sample(guide: Guide, references: list[np.ndarray], radius: float = 0) -> np.ndarray:
    """A guide's values, from samples of its reference columns."""
    return guide.values([each.astype(np.float64) for each in references], radius) if guide else _NO_GUIDE


def predicted_bits(sample: np.ndarray, digits: Digits | None = None, guide: np.ndarray = _NO_GUIDE) -> float:
    """The cost under the best of three simple predictions."""
    units = units_of(sample[0].astype(np.float64), digits) if digits and digits.count else _NO_UNITS
    return min(_residual_bits(sample, guide, units)) + _RESIDUAL_EXTRA_BITS


def first_state(sample: np.ndarray, guide: np.ndarray = _NO_GUIDE, may_extrapolate: bool = False) -> tuple[int, bool]:
    """The `log_scale` and `extrapolates` with which a predictor should start."""
    constant, linear, _ = _residual_bits(sample, guide, _NO_UNITS)
    extrapolates = may_extrapolate and linear < constant - 1
    return min(max(round((linear if extrapolates else constant) - 1), 0), _MAX_LOG_SCALE), extrapolates


def gains(log_scale: int, references: list[np.ndarray]) -> tuple[int, ...]:
    """The powers of two that bring the changes in samples of reference columns to about this scale."""
    return tuple(min(log_scale - first_state(reference)[0], GREATEST_GAIN) for reference in references)


def change_classes(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each sampled value's change from its first neighbour, as one of nine classes by direction and size."""
    classes = np.empty(rows.shape[1], np.int8)
    _classify_changes(values, rows, classes)
    return classes


def entropies(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """For int8 labels below SYMBOLS: the entropy of the first, and what a model that also saw the second would need."""
    return _entropies(first, second, np.zeros((SYMBOLS + 1, SYMBOLS + 1), np.int32))


def key_score(sample: np.ndarray, keys: list[np.ndarray]) -> int:
    """How many more sampled rows repeat the last value with the same keys than do not; 0 unless keys clearly help."""
    key = keys[0] if len(keys) == 1 else keys[0] * _KEY_MIXER + keys[1]
    order = sort_keys(key * _KEY_MIXER >> 16 & (1 << 48) - 1)[1]
    key, values = key.take(order), sample[0].take(order)
    same_keys, same_values = key[1:] == key[:-1], values[1:] == values[:-1]
    pairs, hits = np.count_nonzero(same_keys), np.count_nonzero(same_keys & same_values)
    is_plain = sample[0] == sample[1]  # the first neighbour predicts these anyway, as in a photograph's burnt-out parts
    are_common, are_better = pairs > len(order) / 16, hits > pairs * max(is_plain.mean() + 0.15, 0.55)
    others_repeat = same_values[same_keys & ~is_plain.take(order[1:])]
    tell_more = np.count_nonzero(others_repeat) >= len(others_repeat) / 2
    return int(2 * hits - pairs) if are_common and are_better and tell_more else 0


def reordering_bits(values: np.ndarray, order: np.ndarray) -> float:
    """How many more bits a row's changes take in `order` than as given, in the columns where they take more."""
    if not values.size:
        return 0.0
    at = sample_indices(len(order) - 1, max(min(_SAMPLE // 2, 64 * _SAMPLE * len(values) // values.size), 1))
    with np.errstate(all="ignore"):
        pairs = values[np.array([[order[at], order[at] - 1], [order[at], order[at + 1]]])].real.astype(np.float64)
        changes = np.nan_to_num(np.abs(pairs[:, 0] - pairs[:, 1]), posinf=0).reshape(2, len(at), -1)
        least = np.min(changes, axis=(0, 1), where=changes > 0, initial=1e300)
        as_given, reordered = np.log2(changes + least).mean(axis=1)
        return float(np.nansum(np.maximum(reordered - as_given, 0)))


@compact_kernel
def _summarize(values: np.ndarray) -> tuple[int, int, int]:
    low, high, changes = values[0], values[0], 0
    for row in range(len(values) - 1):
        value = values[np.uint64(row + 1)]
        low, high, changes = min(low, value), max(high, value), changes + int(value != values[np.uint64(row)])
    return low, high, changes


@compact_kernel
def _count_values(values: np.ndarray, low: int, counts: np.ndarray) -> None:
    for row in range(len(values)):
        counts[np.uint64(values[row] - low)] += 1


@compact_kernel
def _count_repeats(ordered: np.ndarray, counts: np.ndarray) -> int:
    """Move the distinct values to the front, and return their number."""
    last = 0
    for value in ordered:
        last += value != ordered[last]
        ordered[last] = value
        counts[last] += 1
    return last + 1


@compact_kernel
def _residual_bits(sample: np.ndarray, guide: np.ndarray, units: np.ndarray) -> tuple[float, float, float]:
    """The mean log2(1 + 2 |residual|) of the first neighbour, and of it plus its change from each of the next two."""
    count = sample.shape[1]
    first = second = third = 0.0
    for start in range(0, count, 8):
        a = b = c = 1.0  # one logarithm for each eight factors
        for at in range(start, min(start + 8, count)):
            nearest, scale = _guided(sample, guide, 1, at), 2 / units[at] if len(units) else 2.0
            residual = np.float64(sample[0, at]) - nearest
            a *= 1 + abs(residual) * scale
            b *= 1 + abs(residual - nearest + _guided(sample, guide, 2, at)) * scale
            c *= 1 + abs(residual - nearest + _guided(sample, guide, 3, at)) * scale
        first, second, third = first + math.log2(a), second + math.log2(b), third + math.log2(c)
    return first / count, second / count, third / count


@inline
def _guided(sample: np.ndarray, guide: np.ndarray, neighbor: int, at: int) -> float:
    """A neighbour's value, scaled by the guide."""
    ratio = guide[0, at] / guide[neighbor, at] if len(guide) and guide[neighbor, at] != 0 else 1.0
    return np.float64(sample[neighbor, at]) * (ratio if 0 < ratio < 1e6 else 1.0)


@compact_kernel
def _classify_changes(values: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> None:
    roots, changes = 0.0, 0
    for at in range(len(classes)):
        size = abs(np.float64(values[rows[0, at]]) - np.float64(values[rows[1, at]]))
        roots, changes = roots + math.sqrt(math.sqrt(size)), changes + int(size > 0)
    root = roots / max(changes, 1)
    usual = (root * root) * (root * root)  # a mean that outliers hardly move
    for at in range(len(classes)):
        change, rank = np.float64(values[rows[0, at]]) - np.float64(values[rows[1, at]]), 0
        for edge in _CHANGE_EDGES:
            rank += int(abs(change) > usual * edge)
        classes[at] = len(_CHANGE_EDGES) + (rank if change > 0 else -rank)


@compact_kernel
def _entropies(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    total = SYMBOLS  # the row and the column of `counts` that hold the totals
    for at in range(len(first)):
        counts[first[at], second[at]] += 1
        counts[first[at], total] += 1
        counts[total, second[at]] += 1
    bits = conditional_bits = 0.0
    for row in range(SYMBOLS):
        if counts[row, total]:
            bits += counts[row, total] * math.log2(len(first) / counts[row, total])
            for column in range(SYMBOLS):
                count = counts[row, column]
                if count:
                    conditional_bits += count * math.log2(counts[total, column] / count) + _LEARNING_BITS
    return bits / len(first), conditional_bits / len(first)
