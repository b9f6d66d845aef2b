"""Rough costs in bits a value, from a sample of rows, by which the encoder chooses without coding.

A sample is a (4, n) array: some rows' values, then those of each row's first three neighbours.
"""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.columns.scene import Context, Scene
from pcac_plugin.coders.columns.trees import GREATEST_GAIN, Guide, guide_values
from pcac_plugin.coders.integers.digits import Digits, units_of
from pcac_plugin.coders.integers.sampling import sample_indices, sample_of
from pcac_plugin.numerics.entropy.mixer import SYMBOLS
from pcac_plugin.numerics.jit import inline, kernel

_SAMPLE = 1024
_WINDOW = 4200  # rows to look back for the scan line before
_PROBES = 32
_NO_GUIDE, _NO_UNITS = np.empty((0, 0)), np.empty(0)


def sample_rows(scene: Scene, context: Context) -> np.ndarray:
    """The rows of a sample. They are the same for all columns, so that siblings can be compared."""
    layout, neighbors = scene.layout, scene.neighbors(context)
    slots = sample_indices(layout.count, _SAMPLE)
    return layout.rows.view(np.int64).take(np.concatenate([slots[None], neighbors.slots[:3].take(slots, axis=1)]))


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct int64 values in ascending order, and how often each occurs."""
    distinct, counts = np.sort(values), np.zeros(len(values), np.int64)
    size = _count_repeats(distinct, counts)
    return distinct[:size], counts[:size]


def predicted_bits(sample: np.ndarray, digits: Digits | None = None, guide: np.ndarray = _NO_GUIDE) -> float:
    """The cost under the best of three simple predictions."""
    units = units_of(sample[0].astype(np.float64), digits) if digits and digits.count else _NO_UNITS
    return min(_error_bits(sample, guide, units)) + 0.6


def guide_of(guide: Guide, siblings: list[np.ndarray], radius: float = 0) -> np.ndarray:
    return guide_values(guide, [each.astype(np.float64) for each in siblings], radius) if guide else _NO_GUIDE


def start_of(sample: np.ndarray, guide: np.ndarray = _NO_GUIDE, in_line: bool = False) -> tuple[int, bool]:
    """About the mean of log2(error) to start with, and whether that takes carrying on the neighbours' trend."""
    plain, trend, _ = _error_bits(sample, guide, _NO_UNITS)
    strides = in_line and trend < plain - 1
    return min(max(round((trend if strides else plain) - 1), 0), 60), strides


def gains(level: int, siblings: list[np.ndarray]) -> tuple[int, ...]:
    """The powers of two that bring each sibling's changes to about this level."""
    return tuple(min(level - start_of(sibling)[0], GREATEST_GAIN) for sibling in siblings)


def signature(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each sampled value's change from its first neighbour, as one of a few labels by direction and size."""
    labels = np.empty(rows.shape[1], np.int8)
    _sign(values, rows, labels)
    return labels


def entropies(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """For int8 labels below SYMBOLS: the entropy of the first, and what a model that also saw the second would need."""
    return _entropies(first, second, np.zeros((SYMBOLS + 1, SYMBOLS + 1), np.int32))


def hits_by_keys(sample: np.ndarray, keys: list[np.ndarray]) -> int:
    """Hits less misses among rows that agree in other columns, if those agree in value far more than neighbours do."""
    order = np.lexsort(keys)
    kin = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    pairs, hits = np.count_nonzero(kin), np.count_nonzero(kin & (np.diff(sample[0][order]) == 0))
    usual = np.count_nonzero(sample[0] == sample[1]) / len(order)
    return int(2 * hits - pairs) if pairs > len(order) / 16 and hits > pairs * max(usual + 0.15, 0.55) else 0


def bits_lost(values: np.ndarray, order: np.ndarray) -> float:
    """How many more bits a row's changes take in `order` than as the rows stand, where they take more."""
    if not values.size:
        return 0.0
    at = sample_indices(len(order) - 1, max(min(512, 2**16 * len(values) // values.size), 1))
    with np.errstate(all="ignore"):
        pairs = values[np.array([[order[at], order[at] - 1], [order[at], order[at + 1]]])].real.astype(np.float64)
        changes = np.nan_to_num(np.abs(pairs[:, 0] - pairs[:, 1]), posinf=0).reshape(2, len(at), -1)
        least = np.min(changes, axis=(0, 1), where=changes > 0, initial=1e300)
        given, moved = np.log2(changes + least).mean(axis=1)
        return float(np.nansum(np.maximum(moved - given, 0)))


def scan_pattern(positions: np.ndarray) -> tuple[int, float]:
    """The length of the scan lines, or 0; and how many times farther the row before is than the nearest earlier one."""
    window = min(_WINDOW, len(positions) // 3)
    if window < 16:
        return 0, 1.0
    probes = window + sample_indices(len(positions) - window, 4 * _PROBES)
    probes = sample_of(probes[np.isfinite(positions[probes]).all(axis=1)], _PROBES)
    with np.errstate(all="ignore"):
        found = [_look_back(positions[probe - window : probe + 1].astype(np.float64, order="C")) for probe in probes]
    if not found:
        return 0, 1.0
    lags, excesses = zip(*found, strict=True)
    votes, stride = max(((lags.count(lag), lag) for lag in lags if lag >= 12), default=(0, 0))
    return stride if votes > len(lags) / 4 else 0, math.sqrt(sorted(excesses)[len(excesses) // 2])


@kernel
def _count_repeats(ordered: np.ndarray, counts: np.ndarray) -> int:
    """Move the distinct values to the front, and return their number."""
    last = 0
    for value in ordered:
        last += value != ordered[last]
        ordered[last] = value
        counts[last] += 1
    return last + 1


@kernel
def _look_back(points: np.ndarray) -> tuple[int, float]:
    """The lag from 8 up of the point nearest the last; and the squared distance at lag 1 over the least of all."""
    last, stride, least, least_far, previous = len(points) - 1, 0, math.inf, math.inf, math.inf
    for lag in range(1, len(points)):
        square = 0.0
        for axis in range(3):
            offset = points[last - lag, axis] - points[last, axis]
            square += offset * offset
        if 0 < square < least_far:
            least, previous = min(least, square), square if lag == 1 else previous
            if lag >= 8:
                stride, least_far = lag, square
    return stride, previous / least if previous < math.inf else 1.0


@kernel
def _error_bits(sample: np.ndarray, guide: np.ndarray, units: np.ndarray) -> tuple[float, float, float]:
    """The mean log2(1 + 2 error): of the first neighbour, and of it plus its change from each of the next two."""
    count = sample.shape[1]
    first = second = third = 0.0
    for start in range(0, count, 8):
        a = b = c = 1.0  # one logarithm for each eight factors
        for at in range(start, min(start + 8, count)):
            near, scale = _carried(sample, guide, 1, at), 2 / units[at] if len(units) else 2.0
            error = np.float64(sample[0, at]) - near
            a *= 1 + abs(error) * scale
            b *= 1 + abs(error - near + _carried(sample, guide, 2, at)) * scale
            c *= 1 + abs(error - near + _carried(sample, guide, 3, at)) * scale
        first, second, third = first + math.log2(a), second + math.log2(b), third + math.log2(c)
    return first / count, second / count, third / count


@inline
def _carried(sample: np.ndarray, guide: np.ndarray, neighbor: int, at: int) -> float:
    ratio = guide[0, at] / guide[neighbor, at] if len(guide) and guide[neighbor, at] != 0 else 1.0
    return np.float64(sample[neighbor, at]) * (ratio if 0 < ratio < 1e6 else 1.0)


@kernel
def _sign(values: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> None:
    roots, changes = 0.0, 0
    for at in range(len(labels)):
        size = abs(np.float64(values[rows[0, at]]) - np.float64(values[rows[1, at]]))
        roots, changes = roots + math.sqrt(math.sqrt(size)), changes + int(size > 0)
    root = roots / max(changes, 1)
    usual = (root * root) * (root * root)  # a mean that outliers hardly move
    for at in range(len(labels)):
        change = np.float64(values[rows[0, at]]) - np.float64(values[rows[1, at]])
        size = abs(change)
        label = int(size > 0) + int(size > usual * 0.7) + int(size > usual * 2) + int(size > usual * 6)
        labels[at] = 4 + (label if change > 0 else -label)


@kernel
def _entropies(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    for at in range(len(first)):
        counts[first[at], second[at]] += 1
        counts[first[at], SYMBOLS] += 1
        counts[SYMBOLS, second[at]] += 1
    alone = given = 0.0
    for row in range(SYMBOLS):
        if counts[row, SYMBOLS]:
            alone += counts[row, SYMBOLS] * math.log2(len(first) / counts[row, SYMBOLS])
            for column in range(SYMBOLS):
                if counts[row, column]:  # each pair that is seen has to be learnt
                    given += counts[row, column] * math.log2(counts[SYMBOLS, column] / counts[row, column]) + 0.8
    return alone / len(first), given / len(first)
