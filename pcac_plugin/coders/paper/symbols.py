"""Entropy coding of the paper profile's two streams (spec/paper.md).

Each integer is coded in the context of its expected magnitude, a running mean of those before it. The same loops
write and read.
"""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.range_coder import ONE, PROBABILITY_BITS, RangeCoder, code_bit, code_bits
from pcac_plugin.numerics.jit import inline, inner, kernel

RATE_WEIGHT = 0.12  # what a bit is worth, in squared steps

_UNARY, _MAX_EXPONENT = 8, 30  # a magnitude is unary up to the first, then an exponential Golomb code
_BANDS = 5  # of frequency, each with a running mean of its magnitudes
_MEAN_BITS = 12  # fractional bits of an expected magnitude
_MEAN_CAP = 64  # of one magnitude in a mean, so that an outlier is soon forgotten
# The expected magnitudes that part one context from the next.
_THRESHOLDS = np.array([4, 16, 32, 64, 128, 256, 384, 640, 1024, 1536, 2560, 4096, 6144, 10240, 16384, 32768, 65536])
_BUCKETS = len(_THRESHOLDS) + 1
_CHANCE, _COUNT = 0, 1  # of an adaptive bit; its chance of a 1 moves by each error over the count
_FIRST_COUNT, _LAST_COUNT = 16, 512  # it learns fast at first, and never stops
_CHANCE_BITS = 24
_LEAST_CHANCE = 4  # in the range coder's units
_MOST_BYTES_A_POINT = 256


class SymbolCoder:
    """One stream and its adaptive state: for writing `count` triples, or for reading them from `data`."""

    def __init__(self, count: int, data: bytes | None = None) -> None:
        capacity_bytes = _MOST_BYTES_A_POINT * (count + 1)
        self._coder = range_coder.writer(capacity_bytes) if data is None else range_coder.reader(data)
        self._means = np.zeros((3, _BANDS), np.int64)
        # [luma or chroma, the mean or another frequency, bucket, bit of the code]
        self._models = np.empty((2, 2, _BUCKETS, _UNARY + _MAX_EXPONENT, 2), np.int64)
        expected = np.append(2, _THRESHOLDS)[:, None]  # the first guess is a geometric distribution of this mean
        self._models[..., _CHANCE] = (expected << _CHANCE_BITS) // (expected + (1 << _MEAN_BITS))
        self._models[..., 1:, _CHANCE] = np.maximum(self._models[..., 1:, _CHANCE], 1 << _CHANCE_BITS - 3)
        self._models[..., _UNARY:, _CHANCE] = 1 << _CHANCE_BITS - 1
        self._models[..., _COUNT] = _FIRST_COUNT

    def code_differences(self, differences: np.ndarray) -> np.ndarray:
        """Eq. 23's (l, 3) whole numbers, each a block of its own. A reader ignores their values."""
        return self._code(differences, np.ones(len(differences), np.int64), 0.0)

    def code_coefficients(self, coefficients: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Quantise and code blocks of (n, 3) coefficients, given in steps. A reader ignores their values."""
        return self._code(coefficients, sizes, RATE_WEIGHT)

    def finish(self) -> bytes:
        """What was written."""
        return range_coder.finish(self._coder)

    def _code(self, values: np.ndarray, sizes: np.ndarray, rate_weight: float) -> np.ndarray:
        coded = np.array(values, np.float64, order="C")
        _code_blocks(self._coder, self._models, self._means, coded, sizes, rate_weight)
        return coded


@kernel
def _code_blocks(
    coder: RangeCoder, models: np.ndarray, means: np.ndarray, values: np.ndarray, sizes: np.ndarray, rate_weight: float
) -> None:
    start = 0
    for size in sizes:
        for channel in range(3):
            total = 0
            for k in range(size):
                band = _band(k, size)
                mean = means[channel, band]
                expected = mean if k == 0 else (3 * mean + total // k) >> 2
                model = models[min(channel, 1), min(k, 1), _bucket(expected)]
                value = values[start + k, channel]
                magnitude = _code_magnitude(coder, model, _quantize(abs(value), model, rate_weight))
                negative = magnitude > 0 and code_bits(coder, 1, int(value < 0)) != 0
                values[start + k, channel] = -magnitude if negative else magnitude
                seen = min(magnitude, _MEAN_CAP) << _MEAN_BITS
                means[channel, band] += (seen - mean) >> max(band + 1, 2)
                total += seen
        start += size


@inline
def _band(k: int, size: int) -> int:
    """The mean, then four bands of frequency that widen as they rise."""
    if k == 0:
        return 0
    return 1 if 14 * k < size else 2 if 14 * k < 3 * size else 3 if 2 * k < size else 4


@inline
def _bucket(expected: int) -> int:
    bucket = 0
    while bucket < len(_THRESHOLDS) and expected >= _THRESHOLDS[bucket]:
        bucket += 1
    return bucket


@inline
def _quantize(value: float, model: np.ndarray, rate_weight: float) -> int:
    """The nearest whole number, or the one below if the bits that it saves are worth the error."""
    nearest = int(value + 0.5)
    if nearest == 0 or nearest >= _UNARY or rate_weight == 0:
        return nearest
    reached, passed = _probability(model, nearest - 1), _probability(model, nearest)
    saved_bits = math.log2((ONE - reached) / reached * ONE / (ONE - passed)) + (nearest == 1)
    return nearest - 1 if 2 * (value - nearest) + 1 < rate_weight * saved_bits else nearest


@inner
def _code_magnitude(coder: RangeCoder, model: np.ndarray, magnitude: int) -> int:
    for count in range(_UNARY):
        if not _code_adaptive_bit(coder, model, count, magnitude > count):
            return count
    excess, exponent = magnitude - _UNARY + 1, 0
    while exponent < _MAX_EXPONENT and _code_adaptive_bit(coder, model, _UNARY + exponent, excess >= 2 << exponent):
        exponent += 1
    return _UNARY - 1 + (1 << exponent) + code_bits(coder, exponent, excess)


@inline
def _probability(model: np.ndarray, index: int) -> int:
    return min(max(model[index, _CHANCE] >> _CHANCE_BITS - PROBABILITY_BITS, _LEAST_CHANCE), ONE - _LEAST_CHANCE)


@inline
def _code_adaptive_bit(coder: RangeCoder, model: np.ndarray, index: int, bit: bool) -> int:
    coded = code_bit(coder, _probability(model, index), bit)
    model[index, _CHANCE] += ((coded << _CHANCE_BITS) - model[index, _CHANCE]) // model[index, _COUNT]
    model[index, _COUNT] = min(model[index, _COUNT] + 1, _LAST_COUNT)
    return coded
