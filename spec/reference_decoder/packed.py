"""packed.md: packed floats."""

import math
from collections.abc import Callable

import numpy as np

from reference_decoder import planes, splats
from reference_decoder.entropy import Array, F
from reference_decoder.errors import require
from reference_decoder.fields import ordinals, with_ordinal

TABLE, UNIT, RUNS, LOGARITHM, PALETTE = range(5)
Codes = Callable[[tuple[int, ...], str], Array]  # decodes them, given a point's shape and type


class Items(planes.Items):
    def array(self, shape: tuple[int, ...], dtype: str) -> Array:
        return planes.decode(bytes(self.plane(self.number(0, 2**27))), shape, np.dtype(dtype))

    def table(self) -> Array:
        return self.array((self.number(0, 4096),), "<f4")

    def rows(self, W: int) -> Array:
        n, t = self.number(0, 2**24 // W), self.table()
        return look_up(t, self.array((n, W), "<i2")) if len(t) else self.array((n, W), "<f4")


def look_up(t: Array, i: Array) -> Array:
    require(((i >= 0) & (i < len(t))).all(), "a code is outside its table")
    return t[i]


def decode(data: bytes, N: int, shape: tuple[int, ...], palette: bytes, codes: Codes) -> Array:
    items, W = Items(data), math.prod(shape)
    form = items.number(0, 4)
    with np.errstate(all="ignore"):
        if form == TABLE:
            values = look_up(items.table(), codes(shape, "<i2"))
        elif form == UNIT:
            order, t = items.flag(), items.table()
            require(W == 4 and np.isfinite(t).all(), "these cannot be unit quaternions")
            values = np.array([unit(row[0], look_up(t, row[1:]), order) for row in codes((4,), "<i2")])
        elif form == RUNS:
            values = runs(items.array((W,), "<i2"), items.array((-(-N // 256), 2, W), "<f4"), codes((W,), "<i2"))
        elif form == LOGARITHM:
            values = logarithm(items.array((2, W), "<f4"), codes((W,), "<u2"))
        else:
            rows = [Items(palette).rows(W)] if palette else []
            values = look_up(np.concatenate([*rows, items.rows(W)]), codes((), "<i4"))
    values = values.reshape(N, *shape)
    return with_ordinal(ordinals(values) + items.array((N, *shape), "<i4"), 4) if items.flag() else values


def unit(m: int, others: Array, order: int) -> Array:
    require(0 <= m <= 7, "a quaternion has no such part")
    parts = np.insert(others, m % 4, 0)
    a, b, c, d = (parts * parts)[[0, 3, 2, 1] if order else [0, 1, 2, 3]]
    size = np.sqrt(max(1 - (a + b + c + d), F(0)))
    parts[m % 4] = size if m < 4 else -size
    return parts


def runs(tops: Array, ends: Array, codes: Array) -> Array:
    require(np.isfinite(ends).all() and tops.min() >= 1, "a run's range is illegal")
    require(((codes >= 0) & (codes <= tops)).all(), "a code is outside its run's range")
    s, own = codes.astype(float) / tops, ends[np.arange(len(codes)) // 256].astype(float)
    return (own[:, 0] * (1 - s) + own[:, 1] * s).astype(F)


def logarithm(ends: Array, codes: Array) -> Array:
    require((abs(ends) <= 80).all(), "a logarithm is out of range")
    x = ends[0] + codes.astype(F) / 65535 * (ends[1] - ends[0])
    size = splats.exp(abs(x).astype(float)).astype(F) - 1
    return np.where(x < 0, -size, size)
