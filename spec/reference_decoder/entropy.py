"""entropy.md: arithmetic and range coding.

Vectors lie along an array's last axis. NumPy rounds a Python number to float32 when it meets a float32 array, as
the page asks; an array of integers must be converted first.
"""

import bisect
from collections.abc import Sequence

import numpy as np

Array = np.ndarray
F = np.float32


def join(*parts: Array | float) -> Array:
    """The page's [a, b, ...]. Leading axes broadcast, so that one call serves many nodes."""
    vectors = [np.atleast_1d(np.asarray(part, F)) for part in parts]
    leading = max((vector.shape[:-1] for vector in vectors), key=len)
    if leading:
        vectors = [np.broadcast_to(vector, leading + vector.shape[-1:]) for vector in vectors]
    return np.concatenate(vectors, axis=-1)


def ordered_sum(terms: Array, axis: int = 0) -> Array:
    """A sum by ascending index, which `numpy.sum` does not promise."""
    return np.add.accumulate(terms, axis).take(-1, axis)


def clamp(x: Array, low: Array | float, high: Array | float) -> Array:
    return np.minimum(np.maximum(x, low), high)


def total(v: Array) -> Array:
    while half := v.shape[-1] // 2:
        v = v[..., :half] + v[..., half:]
    return v[..., 0]


def rough_log2(x: Array) -> Array:
    return x.view(np.int32).astype(F) * 2**-23 - 127


def rough_exp2(x: Array) -> Array:
    return ((x + 127) * 2**23).astype(np.int32).view(F)


def exp2(x: Array) -> Array:
    p = clamp(x, -24, 24)
    f = p - np.floor(p)
    return rough_exp2(p - f * (1 - f) * 0.34375)


def sigmoid(x: Array) -> Array:
    return 1 / (exp2(-x) + 1)


def size_input(x: Array) -> Array:
    return (rough_log2(np.minimum(abs(x) + 1 / 32, 2**20)) * 128).astype(np.int64)


def signal_input(x: Array) -> Array:
    size = (rough_log2(np.minimum(abs(x) * 8 + 1, 2**20)) * 256).astype(np.int64)
    return np.where(x < 0, -size, size)


def interval_ends(odds: Array) -> tuple[list[list[int]], Array]:
    """`C` and `share` of columns.md's mixer, for each row of 32 odds."""
    halves = odds.reshape(-1, 2, 16).copy()
    for d in (1, 2, 4, 8):
        halves[..., d:] = halves[..., d:] + halves[..., :-d]
    sums = np.hstack([halves[:, 0], halves[:, 1] + halves[:, 0, 15:]])
    share = 1 / sums[:, 31:]
    ends = np.floor(sums[:, :31] * (share * 65471)).astype(int) + np.arange(2, 64, 2)
    return [[0, *row, 65536] for row in ends.tolist()], share


class RangeDecoder:
    def __init__(self, data: bytes) -> None:
        self.data, self.offset = data, 0
        self.code, self.range = self._next_bytes(7), 1 << 56

    def _next_bytes(self, count: int) -> int:
        self.offset += count
        return int.from_bytes(self.data[self.offset - count : self.offset].ljust(count, b"\0"), "big")

    def _narrow(self, offset: int, width: int) -> None:
        self.code -= offset
        self.range = width
        if self.range < 1 << 32:
            self.code = (self.code << 24) + self._next_bytes(3)
            self.range <<= 24

    def bit(self, p: int) -> int:
        split = (self.range >> 16) * (65536 - p)
        if self.code < split:
            self._narrow(0, split)
            return 0
        self._narrow(split, self.range - split)
        return 1

    def peek(self) -> int:
        return min(self.code // (self.range >> 16), 65535)

    def take(self, start: int, end: int) -> None:
        unit = self.range >> 16
        self._narrow(unit * start, self.range - unit * start if end == 65536 else unit * (end - start))

    def symbol(self, cumulative: Sequence[int] | Array) -> int:
        s = bisect.bisect_right(cumulative, self.peek()) - 1
        self.take(int(cumulative[s]), int(cumulative[s + 1]))
        return s

    def bits(self, count: int) -> int:
        result = 0
        while count:
            width = min(16, count)
            group = self.peek() >> (16 - width)
            self.take(group << (16 - width), (group + 1) << (16 - width))
            result = result << width | group
            count -= width
        return result
