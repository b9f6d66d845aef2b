"""How the encoder chooses a column's prediction, from small samples. A poor choice costs bytes, never exactness."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.sampling import sample_indices
from pcac_plugin.coders.planes.lookup import distinct
from pcac_plugin.coders.planes.prediction import GAIN_BITS

Lags = tuple[int, ...]

FEW_ROWS = 64  # so few are not worth predicting

_STRIDE = 0  # stands for the length of a scan line
_CANDIDATES = {  # each choice of lags, with its weights on a row and on those 1, 2, stride and stride + 1 before it
    (): (1, 0, 0, 0, 0),
    (1,): (1, -1, 0, 0, 0),
    (2,): (1, 0, -1, 0, 0),
    (1, 1): (1, -2, 1, 0, 0),
    (_STRIDE,): (1, 0, 0, -1, 0),
    (_STRIDE, 1): (1, -1, 0, -1, 1),
}
_WEIGHTS = np.array(list(_CANDIDATES.values()), np.float64)
_SHORT_STRIDE = 3  # where there are no scan lines: this evens out a LiDAR's jitter, and skips a pulse's other returns
_SAMPLE_SHARE, _LEAST_SAMPLE, _MOST_SAMPLE = 1 / 192, 160, 640  # rows: choosing must take far less time than coding
_REPEAT_BITS = 5.0  # a residual that a small sample holds twice is cheap, however large
_WIDE_BITS, _QUANTILES = 12, 16  # such wide residuals often lie in clusters, as floats of two signs do: gaps tell more

_WORTH_SORTING = 0.015  # the share of sparse repeats from which a column is sorted to count its distinct values
_DENSE_REPEATS = 2  # in a dense range, a sample has no more repeats than this for each pair of values that are 1 apart
_ROWS_AN_ENTRY = 3  # a dictionary has no more entries than one for so many rows
_LEAST_GAP = 1.1  # the mean step between its entries: closer ones are their own indices
_WORTH_A_DICTIONARY = 0.4  # bits a value, for the time that it takes

_SPAN = 32  # rows that share a gain: along a LiDAR's sweep, the slope between two axes changes about so fast
_SAMPLE_SPANS = 16
_ROWS_FOR_SPANS = 30_000  # fewer rows get one gain for all, which is quicker
_SPAN_BITS = 0.35  # bits a value for storing a gain in each span, and for fitting it to the very sample that judges it
_UNIT_GAIN = 1 << GAIN_BITS
_NEARLY_UNIT = 10  # such a gain is taken as 1, which adds no rounding noise
_GREATEST_GAIN = 64.0  # leaves room for products in 32 bits


class Estimate(NamedTuple):
    """What a sample says of a column."""

    bits: dict[Lags, float]  # about what a value costs after each choice of lags
    lags: Lags  # the best choice
    sparse_repeats: float  # the share of the sample that equals another of it, more than a dense range would explain

    @property
    def least_bits(self) -> float:
        return self.bits[self.lags]


class Sampler:
    """Tries the choices of lags on a few rows of columns that have the same length."""

    def __init__(self, count: int, stride: int) -> None:
        stride = stride if 0 < 2 * stride < count else _SHORT_STRIDE
        size = min(max(int(count * _SAMPLE_SHARE), _LEAST_SAMPLE), _MOST_SAMPLE)
        lags = np.array([0, 1, 2, stride, stride + 1])[:, None]
        self._rows = sample_indices(count - stride - 1, size) + (stride + 1 - lags)
        self._candidates = [tuple(lag or stride for lag in lags) for lags in _CANDIDATES]

    def estimate(self, values: np.ndarray) -> Estimate:
        return self._estimate(values.take(self._rows))

    def choose_dictionary(
        self, values: np.ndarray, plain: Estimate, likely: bool
    ) -> tuple[np.ndarray, Estimate] | None:
        """The distinct values and the estimate for their indices, if coding these is cheaper than `plain`.

        `likely` says that the values were rounded, so that a dictionary pays unless they are dense.
        """
        if not likely and (plain.sparse_repeats < _WORTH_SORTING or plain.least_bits < 1):
            return None
        entries = distinct(np.sort(values))[0]
        gap = (int(entries[-1]) - int(entries[0])) / (len(entries) - 1)
        if _ROWS_AN_ENTRY * len(entries) > len(values) or gap < _LEAST_GAP:
            return None
        indexed = self._estimate(entries.searchsorted(values.take(self._rows)))
        entry_bits = (math.log2(gap) + 2) * len(entries) / len(values)
        pays = likely or indexed.least_bits + entry_bits + _WORTH_A_DICTIONARY < plain.least_bits
        return (entries, indexed) if pays else None

    def _estimate(self, sample: np.ndarray) -> Estimate:
        residuals = _WEIGHTS @ sample
        residuals.sort()
        size = residuals.shape[1]
        gaps = residuals[:, 1:] - residuals[:, :-1]
        repeats = gaps == 0
        each = _bits(residuals[:, 1:] - residuals[:, size // 2, None])
        np.putmask(each, repeats & (each > _REPEAT_BITS), _REPEAT_BITS)
        costs = (each.sum(axis=1) / size).tolist()
        if min(costs) > _WIDE_BITS:
            quantiles = residuals[:, :: size // _QUANTILES]
            costs = _bits(quantiles[:, 1:] - quantiles[:, :-1]).mean(axis=1).tolist()
        bits = dict(zip(self._candidates, costs, strict=True))
        sparse_repeats = np.count_nonzero(repeats[0]) - _DENSE_REPEATS * np.count_nonzero(gaps[0] == 1)
        return Estimate(bits, min(bits, key=bits.__getitem__), sparse_repeats / size)


sampler_for = functools.lru_cache(16)(Sampler)  # the columns of a chunk share one


def try_reference(own: np.ndarray, reference: np.ndarray) -> tuple[float, int | None]:
    """The bits a value that a reference's residuals save; and one gain for all rows, or None if each span needs one."""
    spans = sample_indices(len(own) // _SPAN, _SAMPLE_SPANS)
    mine, theirs = (_in_spans(each).take(spans, axis=0).astype(np.float32) for each in (own, reference))
    gains = _best_gains(mine, theirs)
    gain = int(sorted(gains.tolist())[len(gains) // 2])
    gain = _UNIT_GAIN if abs(gain - _UNIT_GAIN) < _NEARLY_UNIT else gain
    tried = np.empty((3, len(gains), 1), np.float32)  # no gain, one for all spans, and one for each
    tried[0], tried[1], tried[2, :, 0] = 0, gain, gains
    without, with_one, with_many = _bits(np.rint(mine - theirs * (tried / _UNIT_GAIN))).sum(axis=(1, 2)) / mine.size
    if len(own) >= _ROWS_FOR_SPANS and with_many + _SPAN_BITS < with_one:
        return without - with_many - _SPAN_BITS, None
    return without - with_one, gain


def choose_gains(own: np.ndarray, reference: np.ndarray, gain: int | None) -> tuple[np.ndarray, int]:
    """The gains that `try_reference` asked for, and the number of rows that each applies to."""
    if gain is not None:
        return np.array([gain], own.dtype), len(own)
    gains = _best_gains(_in_spans(own).astype(np.float32), _in_spans(reference).astype(np.float32)).astype(own.dtype)
    return np.append(gains, gains[-1]) if len(own) % _SPAN else gains, _SPAN


def _in_spans(values: np.ndarray) -> np.ndarray:
    return values[: len(values) // _SPAN * _SPAN].reshape(-1, _SPAN)


def _best_gains(own: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each span, the gain that best turns the reference into the other. Unlike least squares, it is robust."""
    signs = np.sign(reference)
    ratios = np.einsum("ij,ij->i", own, signs) / (np.einsum("ij,ij->i", reference, signs) + 1)
    return np.rint(np.minimum(np.maximum(ratios, -_GREATEST_GAIN), _GREATEST_GAIN) * _UNIT_GAIN)


def _bits(residuals: np.ndarray) -> np.ndarray:
    """The logarithm of the number of integers that are no larger than each."""
    sizes: np.ndarray = np.abs(residuals, dtype=np.float32)
    sizes += sizes + 1
    return np.log2(sizes, out=sizes)
