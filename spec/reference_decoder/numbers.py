"""numbers.md: the predictive coder.

A step's lanes are worked side by side. An array's last axis is the lane, and any before it are the page's indices.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reference_decoder.entropy import Array, F, clamp, ordered_sum, rough_exp2, rough_log2
from reference_decoder.errors import require

if TYPE_CHECKING:
    from reference_decoder.columns import Context, Mixer, Stream

START = (-1023, -511, -255, -127, -63, -31, -15, -11, -7, -5, -4, -3, -2, -1, 0)
START += (1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024)
BITS = tuple(width.bit_length() - 1 for width in np.diff(START).tolist())
ESCAPE, FIRST_NEIGHBOR = 29, 30
FIRST_RATE = 0.3125


def decode(stream: Stream, context: Context, mixer: Mixer) -> tuple[Array, Array, Array]:
    """Each row's cell, error and token."""
    model = Model(stream, context)
    lanes = Lanes(model, context)
    with np.errstate(all="ignore"):
        for t, rows in enumerate(context.steps):
            # A short last step is filled up with rows whose results are not used.
            prediction = lanes.predict(t, np.resize(rows, lanes.count))
            mixer.prepare(prediction.mixer_rows)
            for lane, row in enumerate(rows):
                lanes.tokens[row] = s = mixer.read(lane)
                lanes.cells[row] = _read_cell(stream, model, s, prediction, lane)
            if t:
                lanes.learn(t, np.resize(rows, lanes.count), prediction)
    return lanes.cells, lanes.errors, lanes.tokens


def diff(a: Array | float, b: Array) -> Array:
    return (a - b).astype(F)


def limit(x: Array, m: float) -> Array:
    return np.fmin(np.fmax(x, -m), m)


def median(*three: Array) -> Array:
    return np.sort(three, axis=0)[1]


def rate(m: int) -> float:
    return max(1 / m, 1 / 32)


def floor(x: Array) -> Array:
    return np.floor(x).astype(np.int64)


class Model:
    def __init__(self, stream: Stream, context: Context) -> None:
        siblings = [sibling.values.astype(float) for sibling in context.siblings]
        low = stream.signed()
        high = low + stream.number()
        require(low >= -(2**60) and high <= 2**60, "numbers have too wide a range")
        self.low, self.high = float(low), float(high)
        self.level, self.memory, self.strides = stream.param(6), stream.param(3), stream.flag()
        exponents = [stream.signed() for _ in siblings]
        require(all(-63 <= exponent <= 31 for exponent in exponents), "a gain is out of range")
        self.gains = [2.0**exponent for exponent in exponents]
        self.radix = 10 if stream.flag() else 2
        digits = stream.number(0, 15 if self.radix == 10 else 53)
        self.least = self.radix ** (digits - 1) if digits else 2**60
        self.guide_values = self._read_guide(stream, siblings)

    @staticmethod
    def _read_guide(stream: Stream, siblings: list[Array]) -> Array | None:
        guide = stream.param(2)
        require(len(siblings) >= min(guide, 2), "a guide has too few siblings")
        if guide < 2:
            return siblings[0] if guide else None
        a, b = siblings
        if guide == 2:
            return np.sqrt(a * a + b * b)
        radius = stream.real()
        require(0 <= radius <= 2**61, "a guide's radius is out of range")
        return np.sqrt(np.maximum(radius * radius - (a * a + b * b), 0))


class Regression:
    def __init__(self, size: int, lanes: int) -> None:
        self.w, self.q = np.zeros((size, lanes), F), np.zeros((size, lanes), F)
        self.products = np.zeros((size, size, lanes), F)

    def predict(self, x: Array) -> Array:
        return ordered_sum(self.w * x)

    def observe(self, x: Array, error: Array, trust: Array) -> None:
        z = limit(x * trust, 4096)
        self.q += z * limit(error * trust, 4096)
        self.products += z[:, None] * z

    def refit(self, ridge: float, fading: float) -> None:
        """The page's steps a column at a time: each element meets the same operations in the same order."""
        a, q, size = self.products, self.q, len(self.q)
        self.products = a * fading + 2**-20
        a[range(size), range(size)] = a[range(size), range(size)] * (1 + 2**-10) + ridge
        lower, d = np.zeros_like(a), np.zeros_like(q)
        for k in range(size):
            rest = slice(k + 1, None)
            d[k] = 1 / np.fmax(a[k, k], ridge)
            lower[rest, k] = a[rest, k] * d[k]
            a[rest, rest] -= a[rest, k, None] * lower[rest, k]
            q[rest] -= lower[rest, k] * q[k]
        q *= d
        for k in reversed(range(size)):
            q[:k] -= lower[k, :k] * q[k]
        self.w = limit(self.w + q, 4096)
        q[:] = 0


class Prediction(NamedTuple):
    """What Read and Learn need of Predict."""

    u: Array
    base: Array
    x: Array
    y: Array
    h: Array
    offset: Array
    expect: Array
    unit: Array
    center: Array  # anchor + rounded
    shift: Array
    mixer_rows: Array


class Lanes:
    """Every lane's state, and the rows decoded so far."""

    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context = model, context
        self.count, n, siblings = len(context.steps[0]), len(context.neighbors), len(context.siblings)
        self.cells, self.errors, self.tokens = np.zeros(n, np.int64), np.zeros(n, F), np.zeros(n, np.int64)
        self.value = Regression(8 + 3 * siblings, self.count)
        self.value.w[6] = model.strides
        self.local = Regression(1 + siblings, self.count)
        self.size = Regression(5 + 2 * siblings, self.count)
        self.means = np.zeros_like(self.size.w)
        self.usual = np.full(self.count, model.level, F)
        self.unit = np.ones(self.count, np.int64)

    def predict(self, t: int, rows: Array) -> Prediction:
        model, near = self.model, self.context.neighbors[rows].T
        u = self.cells[near].astype(float) if t else np.full(near.shape, model.low)
        e, (t0, t1) = self.errors[near], self.tokens[near[:2]]
        base, x, gap = self._neighbor_inputs(rows, near, u)
        x.append(e[0])
        sizes, pattern = [], (u[0] == u[1]).astype(int)
        for sibling, gain in zip(self.context.siblings, model.gains, strict=True):
            s, s0, s1, s2 = sibling.values[[rows, *near[:3]]].astype(float)
            x += [diff(s, s0) * gain, diff(s1, s0) * gain, diff(s2, s0) * gain]
            sizes += [abs(diff(s, s0)) + 0.5, abs(sibling.errors[rows]) + 0.5]
            pattern = 4 * pattern + 2 * (s == s0) + (s == s1)
        x = np.array(x)

        slow = self.value.predict(x)
        y = np.vstack([slow, x[8::3]])
        least, greatest = diff(model.low, base), diff(model.high, base)
        offset = np.fmin(np.fmax(slow + self.local.predict(y) if model.memory else slow, least), greatest)

        half = self.unit.astype(F) * 0.5
        spreads = [ordered_sum(np.vstack([half, terms])) for terms in (abs(e[1:]), abs(x[:5] - offset))]
        f = np.array([abs(e[0]) + half, *spreads, abs(offset) + half, abs(gap) + 2**-10, *sizes])
        self.means += (rough_log2(f) - self.means) * rate(max(t, 1))
        h = rough_log2(f) - self.means
        expect = limit(self.usual + self.size.predict(h), 60)

        anchor, fraction = self._set_unit(base, offset, expect)
        unit = self.unit.astype(F)
        scaled = limit(offset / unit + fraction, 2**61)
        rounded = np.floor(scaled + 0.5)
        quarters = clamp(floor((expect - rough_log2(unit)) * 4), -8, 200)
        shift = np.maximum(quarters // 4, 0)
        grade = np.where(shift == 0, quarters + 8, 12 + quarters % 4)
        within = clamp(floor((scaled - rounded) * 8) + 4, 0, 7)
        phase = np.select([greatest - offset < 0.5, offset - least < 0.5, shift > 0], [9, 8, 0], within)
        cells = (diff(u[0], base) - offset) / (unit * (1 << shift).astype(F))
        away = np.minimum(floor(rough_log2(abs(cells) + 1) * 2), 15) + 16 * (cells < 0)
        a = self.context.siblings[0].tokens[rows] if self.context.siblings else 0
        tables = 10 * grade + phase, 32 * t0 + t1, 32 * a + (quarters // 2 + 4) % 32, 32 * pattern + away
        center = anchor + rounded.astype(np.int64)
        return Prediction(u, base, x, y, h, offset, expect, self.unit, center, shift, np.column_stack(tables))

    def _neighbor_inputs(self, rows: Array, near: Array, u: Array) -> tuple[Array, list[Array], Array]:
        """`base`, x[0] to x[6], and `gap`."""
        v, gap, g = u, np.zeros(self.count, F), self.model.guide_values
        if g is not None:
            ratio = g[rows] / g[near]
            v = np.where((g[near] != 0) & (ratio >= 0) & (ratio < 2**20), u * ratio, u)
        x = diff(v[1:], v[0])
        if self.context.distances is None:
            blend = median(np.zeros_like(gap), x[0], x[1])
        else:
            d = self.context.distances[rows].T
            c = (d[0] + 2**-10) / (d + 2**-10)  # c[0] is 1
            blend, gap = ordered_sum(c[1:] * x) / ordered_sum(c), d[0]
        return v[0], [*x, blend, median(-x[0], x[0] - x[1], x[1] - x[2])], gap if g is None else g[rows].astype(F)

    def _set_unit(self, base: Array, offset: Array, expect: Array) -> tuple[Array, Array]:
        """Returns `anchor` and `fraction`."""
        model, b = self.model, limit(base, 2**61)
        reach = np.fmin(abs(b + offset) + rough_exp2(expect) * 4, max(-model.low, model.high))
        self.unit = np.ones(self.count, np.int64)
        while (too_small := reach >= float(model.least) * self.unit * model.radix).any():
            self.unit[too_small] *= model.radix
        anchor = floor(b / self.unit)
        return anchor, diff(b / self.unit, anchor)

    def learn(self, t: int, rows: Array, prediction: Prediction) -> None:
        _, base, x, y, h, offset, expect, unit, *_ = prediction
        learns = (self.tokens[rows] < FIRST_NEIGHBOR).astype(F)
        moved = diff(self.cells[rows].astype(float), base)
        error = moved - offset
        self.errors[self.context.steps[t]] = error[: len(self.context.steps[t])]
        grain = unit.astype(F) * 0.375
        wide = (rough_exp2(expect) + grain) * 2

        def trust(r: Array) -> Array:
            return learns / np.sqrt(wide * wide + r * r)

        slow = y[0]
        self.value.observe(x, moved - slow, trust(moved - slow))
        if self.model.memory:
            self.local.observe(y, error, trust(error))
            self.local.refit(8, 1 - 2**-self.model.memory)
        seen = rough_log2(abs(error) + grain)
        self.size.observe(h, seen - expect, learns)
        self.usual += (seen - self.usual) * learns * rate(t + 1)
        if t % 16 == 0:
            self.value.refit(8, 63 / 64)
            self.size.refit(32, 63 / 64)


def first_logits() -> Array:
    """The mixer's table 0."""
    grade, phase = np.indices((16, 10), F).reshape(2, -1, 1)
    start = np.array(START, F)
    spread = rough_exp2(np.where(grade < 12, grade - 8, grade - 12) / 4 + 1.5)
    lean = np.where((grade < 12) & (phase < 8), (2 * phase - 7) / 16, 0)
    distance = ((start[:-1] + start[1:] - 1) / 2 - lean) / spread
    logits = np.zeros((1024, 32), F)
    logits[:160, :ESCAPE] = np.maximum(np.array(BITS, F) - 2 * rough_log2(1 + distance * distance), -10)
    logits[:160, ESCAPE:] = -8
    return logits


def _read_cell(stream: Stream, model: Model, s: int, prediction: Prediction, lane: int) -> int:
    if s >= FIRST_NEIGHBOR:
        return int(prediction.u[s - FIRST_NEIGHBOR, lane])
    step, shift = int(prediction.unit[lane]), int(prediction.shift[lane])
    if s == ESCAPE:
        miss = stream.unfold(stream.bits(stream.bits(6)))
    else:
        miss = START[s] * 2**shift - 2**shift // 2 + stream.bits(BITS[s] + shift)
    k = min(max(int(prediction.center[lane]) + miss, -(2**60) // step), 2**60 // step)
    while step > 1 and -model.least <= k < model.least:
        step //= model.radix
        k = k * model.radix + stream.choice(model.radix)
    return k * step
