"""planes.md: planes of bytes."""

import itertools
import math
import struct
import sys
from typing import NamedTuple

import numpy as np

from reference_decoder.entropy import Array
from reference_decoder.errors import Corrupt, require
from reference_decoder.fields import Grid, Table, ordinals

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ESCAPE = 255


def wrapped(value: int, bits: int) -> int:
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


class Items:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        self.at += size
        require(self.at <= len(self.data), "a stream of planes ends early")
        return self.data[self.at - size : self.at]

    def number(self, least: int = 0, most: int = 2**64 - 1) -> int:
        value = 0
        for place in range(10):
            (byte,) = self.take(1)
            value += byte % 128 << 7 * place
            if byte < 128:
                require(least <= value <= most, f"the number {value} is not {least} to {most}")
                return value
        raise Corrupt("a number has over 10 bytes")

    def flag(self) -> int:
        return self.number(0, 1)

    def signed(self, bits: int) -> int:
        u = self.number(0, 2**bits - 1)
        return -(u + 1) // 2 if u % 2 else u // 2

    def real(self) -> float:
        return struct.unpack("<d", self.take(8))[0]

    def plane(self, n: int) -> bytes:
        size = self.number()
        if size == 0:
            return self.take(n)
        frame = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 20})
        try:
            data = frame.decompress(self.take(size), n + 1)
        except zstd.ZstdError as error:
            raise Corrupt(f"a frame is damaged: {error}") from None
        require(frame.eof and not frame.unused_data and len(data) == n, "a plane is not one frame of its size")
        return data


# Sequences


def sequence(items: Items, n: int, bits: int, depth: int = 0) -> list[int]:
    if n == 0:
        return []
    method = (_constant, _words, _sparse, _window, _table)[items.number(0, 1 if depth == 4 else 4)]
    return [wrapped(value, bits) for value in method(items, n, bits, depth)]


def steps(items: Items, m: int, bits: int, depth: int = 0) -> list[int]:
    differences = [items.signed(bits), *sequence(items, m - 1, bits, depth)]
    return [wrapped(value, bits) for value in itertools.accumulate(differences)]


def _constant(items: Items, n: int, bits: int, depth: int) -> list[int]:
    return [items.signed(bits)] * n


def _words(items: Items, n: int, bits: int, depth: int) -> list[int]:
    low, size = items.signed(bits), 2 ** items.number(0, 2 if bits == 32 else 3)
    data = items.plane(n * size)
    return [low + int.from_bytes(data[i * size : (i + 1) * size], "little") for i in range(n)]


def _sparse(items: Items, n: int, bits: int, depth: int) -> list[int]:
    usual, m = items.signed(bits), items.number(1, n // 2)
    skips = sequence(items, m, 32, depth + 1)
    require(min(skips) >= 0 and m + sum(skips) <= n, "a sparse sequence has too many values")
    values = []
    for skip, other in zip(skips, sequence(items, m, bits, depth + 1), strict=True):
        values += [usual] * skip + [other]
    return values + [usual] * (n - len(values))


def _window(items: Items, n: int, bits: int, depth: int) -> list[int]:
    start, low = items.signed(bits), items.number(0, bits // 8 - 1)
    values = _tokens(items, n, bits, depth, list(range(ESCAPE)))
    for _ in range(low):
        values = [256 * value + byte for value, byte in zip(values, items.plane(n), strict=True)]
    return [start + value for value in values]


def _table(items: Items, n: int, bits: int, depth: int) -> list[int]:
    entries = steps(items, items.number(1, min(n, ESCAPE)), bits, depth + 1)
    return _tokens(items, n, bits, depth, entries + [0] * ESCAPE)


def _tokens(items: Items, n: int, bits: int, depth: int, meanings: list[int]) -> list[int]:
    tokens = items.plane(n)
    escaped = iter(sequence(items, tokens.count(ESCAPE), bits, depth + 1))
    return [next(escaped) if token == ESCAPE else meanings[token] for token in tokens]


# Columns


class Column(NamedTuple):
    values: Array
    lags: list[int] | None = None  # None if its width is 0
    residuals: list[int] | None = None


def column(items: Items, n: int, earlier: tuple[Column, ...] = ()) -> Column:
    if n == 0:
        return Column(np.zeros(0, np.int64))
    bits = 32 * items.number(0, 2)
    if bits == 0:
        return Column(np.full(n, items.signed(64), np.int64))
    origin, factor, size = items.signed(bits), items.signed(bits), items.number(0, n)
    dictionary = steps(items, size, bits) if size else None
    cell_bits = 32 if size else bits
    lags, residuals = _residuals(items, n, cell_bits, earlier)
    cells = list(residuals)
    for lag in lags:
        for i in range(lag, n):
            cells[i] = wrapped(cells[i] + cells[i - lag], cell_bits)
    if dictionary:
        cells = [dictionary[min(max(cell, 0), size - 1)] for cell in cells]
    return Column(np.array([wrapped(origin + factor * cell, bits) for cell in cells], np.int64), lags, residuals)


def _residuals(items: Items, n: int, bits: int, earlier: tuple[Column, ...]) -> tuple[list[int], list[int]]:
    back = items.number(0, min(len(earlier), 2))
    if back == 0:
        lags = [items.number(1, n) for _ in range(items.number(0, 2))]
        return lags, sequence(items, n, bits)
    reference = earlier[-back]
    require(reference.lags is not None, "a column's reference is constant")
    span = items.number(1, n)
    gains = steps(items, math.ceil(n / span), bits)
    residuals = sequence(items, n, bits)
    for i, r in enumerate(reference.residuals):
        residuals[i] = wrapped(residuals[i] + (wrapped(r * gains[i // span] + 32, bits) >> 6), bits)
    return reference.lags, residuals


# A field


def decode(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if 0 in shape:
        return np.zeros(shape, dtype)
    items, table = Items(data), Table(shape, dtype)
    size, has_floats = table.word.itemsize, table.word.kind == "f"
    has_holes = has_floats and items.flag()
    present = column(items, table.height).values != 0 if has_holes else np.ones(table.height, bool)
    n = int(present.sum())
    holes = [column(items, table.height - n).values for _ in range(table.width)]
    grids, corrections, signs = [(Grid(), 0)], [], None  # with the grid before column 0
    if has_floats:
        for _ in range(table.width):
            grids.append(_read_grid(items, size) if items.flag() else grids[-1])
        corrections = [column(items, n).values if items.flag() else 0 for _ in range(table.width)]
        signs = column(items, n).values if table.width == 3 and items.flag() else None
    columns: list[Column] = []
    for _ in range(table.width):
        columns.append(column(items, n, tuple(columns[-2:])))
    integers = [each.values for each in columns]
    if not has_floats:
        return table.of_integers(np.stack(integers, axis=1))
    if signs is not None:
        sums = integers[2] + _unit_integers(integers, grids[1:], size)
        integers[2] = np.where(signs != 0, -sums, sums)
    floats = [_floats(*each, size) for each in zip(grids[1:], integers, corrections, strict=True)]
    return table.of_floats(floats, present, holes)


def _read_grid(items: Items, size: int) -> tuple[Grid, int]:
    flags, digits = items.number(0, 31), items.number(0, 12)
    reals = [items.real() if flags >> bit & 1 else usual for bit, usual in ((2, 1.0), (3, 1.0), (4, 0.0))]
    return Grid(flags & 1, flags >> 1 & 1, *reals).checked(size), digits


def _floats(described: tuple[Grid, int], k: Array, corrections: Array | int, size: int) -> Array:
    grid, digits = described
    if digits and not grid.ordinal:
        k = np.array([_significant(each, digits) for each in k.tolist()], float)
    return grid.floats(k, corrections, size)


def _significant(k: int, digits: int) -> float:
    least = 10 ** (digits - 1)
    e = max(abs(k) - least, 0) // (9 * least)
    return math.copysign(float(abs(k) - 9 * least * e) * float(10 ** min(e, 18)), k)


def _unit_integers(integers: list[Array], grids: list[tuple[Grid, int]], size: int) -> Array:
    grid, digits = grids[2]
    with np.errstate(all="ignore"):
        x, y = (_floats(grids[at], integers[at], 0, size).astype(float) for at in (0, 1))
        z = np.nan_to_num(np.sqrt(1 - (x * x + y * y))).astype("f4" if grid.single else f"f{size}")
        if grid.ordinal:
            return ordinals(z)
        s = (z.astype(float) - grid.offset) * (np.float64(grid.divisor) / grid.factor)
    return np.array([_nearest(each, digits) for each in s.tolist()], np.int64)


def _nearest(s: float, digits: int) -> int:
    if not abs(s) <= (2**53 if digits else 2**60):
        return 0
    if not digits:
        return round(s)
    e = next(e for e in itertools.count() if abs(s) < 10 ** (digits + e))
    return (round(abs(s) / 10**e) + 9 * 10 ** (digits - 1) * e) * (-1 if s < 0 else 1)
