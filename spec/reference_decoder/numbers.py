"""numbers.md: the predictive coder.

A step's lanes are worked side by side. An array's last axis is the lane, and any before it are the page's indices.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reference_decoder.entropy import Array, F, clamp, ordered_sum, rough_exp2, rough_log2
from reference_decoder.errors import require

if TYPE_CHECKING:
    from reference_decoder.columns import Mixer, Stream, Template
    from reference_decoder.paces import LeanSymbols

START = (-1023, -511, -255, -127, -63, -31, -15, -11, -7, -5, -4, -3, -2, -1, 0)
START += (1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024)
BITS = tuple(width.bit_length() - 1 for width in np.diff(START).tolist())
ESCAPE, FIRST_MATCH = 29, 30
FIRST_RATE = 0.3125


def decode(
    stream: Stream, template: Template, mixer: Mixer | LeanSymbols, spacing: int = 1
) -> tuple[Array, Array, Array]:
    """Each row's cell, residual and symbol. A lean node has a `spacing` between the steps that it learns from."""
    settings = PredictorSettings(stream, template)
    predictor = Predictor(settings, template, spacing)
    with np.errstate(all="ignore"):
        for t, rows in enumerate(template.steps):
            # A short last step is filled up with rows whose results are not used.
            prediction = predictor.predict(t, np.resize(rows, predictor.lane_count))
            mixer.prepare(prediction.mixer_rows[: len(rows)])
            for lane, row in enumerate(rows):
                predictor.symbols[row] = s = mixer.read(lane)
                predictor.cells[row] = _read_cell(stream, settings, s, prediction, lane)
            if t:
                predictor.learn(t, np.resize(rows, predictor.lane_count), prediction)
    return predictor.cells, predictor.residuals, predictor.symbols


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


def guided(u: Array, g: Array | None, rows: Array, near: Array) -> Array:
    """The page's v."""
    if g is None:
        return u
    ratio = g[rows] / g[near]
    return np.where((g[near] != 0) & (ratio >= 0) & (ratio < 2**20), u * ratio, u)


class PredictorSettings:
    def __init__(self, stream: Stream, template: Template) -> None:
        references = [reference.values.astype(float) for reference in template.references]
        low = stream.signed()
        high = low + stream.number()
        require(low >= -(2**60) and high <= 2**60, "numbers have too wide a range")
        self.low, self.high = float(low), float(high)
        self.first_scale, self.local_memory, self.extrapolates = stream.param(6), stream.param(3), stream.flag()
        exponents = [stream.signed() for _ in references]
        require(all(-63 <= exponent <= 31 for exponent in exponents), "a gain is out of range")
        self.gains = [2.0**exponent for exponent in exponents]
        self.radix = 10 if stream.flag() else 2
        digits = stream.number(0, 15 if self.radix == 10 else 53)
        self.least = self.radix ** (digits - 1) if digits else 2**60
        self.guide_values = self._read_guide(stream, references)

    @staticmethod
    def _read_guide(stream: Stream, references: list[Array]) -> Array | None:
        guide = stream.param(2)
        require(len(references) >= min(guide, 2), "a guide has too few references")
        if guide < 2:
            return references[0] if guide else None
        a, b = references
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

    def observe(self, x: Array, residual: Array, trust: Array) -> None:
        z = limit(x * trust, 4096)
        self.q += z * limit(residual * trust, 4096)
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
    log_scale: Array
    unit: Array
    center: Array  # anchor + rounded
    shift: Array
    mixer_rows: Array


class Predictor:
    """Every lane's state, and the rows decoded so far."""

    def __init__(self, settings: PredictorSettings, template: Template, spacing: int) -> None:
        self.settings, self.template, self.spacing, self.observations = settings, template, spacing, 0
        self.lane_count, n, references = len(template.steps[0]), len(template.neighbors), len(template.references)
        self.cells, self.residuals, self.symbols = np.zeros(n, np.int64), np.zeros(n, F), np.zeros(n, np.int64)
        self.main = Regression(8 + 3 * references, self.lane_count)
        self.main.w[6] = settings.extrapolates
        self.local = Regression(1 + references, self.lane_count)
        self.scale = Regression(5 + 2 * references, self.lane_count)
        self.means = np.zeros_like(self.scale.w)
        self.usual = np.full(self.lane_count, settings.first_scale, F)
        self.unit = np.ones(self.lane_count, np.int64)

    def predict(self, t: int, rows: Array) -> Prediction:
        settings, near = self.settings, self.template.neighbors[rows].T
        u = self.cells[near].astype(float) if t else np.full(near.shape, settings.low)
        e, (t0, t1) = self.residuals[near], self.symbols[near[:2]]
        base, x, gap = self._neighbor_inputs(rows, near, u)
        x.append(e[0])
        sizes, repeats = [], (u[0] == u[1]).astype(int)
        for reference, gain in zip(self.template.references, settings.gains, strict=True):
            s, s0, s1, s2 = reference.values[[rows, *near[:3]]].astype(float)
            x += [diff(s, s0) * gain, diff(s1, s0) * gain, diff(s2, s0) * gain]
            sizes += [abs(diff(s, s0)) + 0.5, abs(reference.residuals[rows]) + 0.5]
            repeats = 4 * repeats + 2 * (s == s0) + (s == s1)
        x = np.array(x)

        main_offset = self.main.predict(x)
        y = np.vstack([main_offset, x[8::3]])
        least, greatest = diff(settings.low, base), diff(settings.high, base)
        offset = np.fmin(
            np.fmax(main_offset + self.local.predict(y) if settings.local_memory else main_offset, least), greatest
        )

        half = self.unit.astype(F) * 0.5
        spreads = [ordered_sum(np.vstack([half, terms])) for terms in (abs(e[1:]), abs(x[:5] - offset))]
        f = np.array([abs(e[0]) + half, *spreads, abs(offset) + half, abs(gap) + 2**-10, *sizes])
        self.means += (rough_log2(f) - self.means) * rate(max(t, 1))
        h = rough_log2(f) - self.means
        log_scale = limit(self.usual + self.scale.predict(h), 60)

        anchor, fraction = self._set_unit(base, offset, log_scale)
        unit = self.unit.astype(F)
        scaled = limit(offset / unit + fraction, 2**61)
        rounded = np.floor(scaled + 0.5)
        quarters = clamp(floor((log_scale - rough_log2(unit)) * 4), -8, 200)
        shift = np.maximum(quarters // 4, 0)
        grade = np.where(shift == 0, quarters + 8, 12 + quarters % 4)
        within = clamp(floor((scaled - rounded) * 8) + 4, 0, 7)
        phase = np.select([greatest - offset < 0.5, offset - least < 0.5, shift > 0], [9, 8, 0], within)
        bins = (diff(u[0], base) - offset) / (unit * (1 << shift).astype(F))
        away = np.minimum(floor(rough_log2(abs(bins) + 1) * 2), 15) + 16 * (bins < 0)
        a = self.template.references[0].symbols[rows] if self.template.references else 0
        tables = 10 * grade + phase, 32 * t0 + t1, 32 * a + (quarters // 2 + 4) % 32, 32 * repeats + away
        center = anchor + rounded.astype(np.int64)
        return Prediction(u, base, x, y, h, offset, log_scale, self.unit, center, shift, np.column_stack(tables))

    def _neighbor_inputs(self, rows: Array, near: Array, u: Array) -> tuple[Array, list[Array], Array]:
        """`base`, x[0] to x[6], and `gap`."""
        gap, g = np.zeros(self.lane_count, F), self.settings.guide_values
        v = guided(u, g, rows, near)
        x = diff(v[1:], v[0])
        if self.template.distances is None:
            blend = median(np.zeros_like(gap), x[0], x[1])
        else:
            d = self.template.distances[rows].T
            c = (d[0] + 2**-10) / (d + 2**-10)  # c[0] is 1
            blend, gap = ordered_sum(c[1:] * x) / ordered_sum(c), d[0]
        return v[0], [*x, blend, median(-x[0], x[0] - x[1], x[1] - x[2])], gap if g is None else g[rows].astype(F)

    def _set_unit(self, base: Array, offset: Array, log_scale: Array) -> tuple[Array, Array]:
        """Returns `anchor` and `fraction`."""
        settings, b = self.settings, limit(base, 2**61)
        reach = np.fmin(abs(b + offset) + rough_exp2(log_scale) * 4, max(-settings.low, settings.high))
        self.unit = np.ones(self.lane_count, np.int64)
        while (too_small := reach >= float(settings.least) * self.unit * settings.radix).any():
            self.unit[too_small] *= settings.radix
        anchor = floor(b / self.unit)
        return anchor, diff(b / self.unit, anchor)

    def learn(self, t: int, rows: Array, prediction: Prediction) -> None:
        _, base, x, y, h, offset, log_scale, unit, *_ = prediction
        learns = (self.symbols[rows] < FIRST_MATCH).astype(F)
        change = diff(self.cells[rows].astype(float), base)
        residual = change - offset
        self.residuals[self.template.steps[t]] = residual[: len(self.template.steps[t])]
        grain = unit.astype(F) * 0.375
        tolerance = (rough_exp2(log_scale) + grain) * 2

        def trust(r: Array) -> Array:
            return learns / np.sqrt(tolerance * tolerance + r * r)

        if self.settings.local_memory:
            self.local.observe(y, residual, trust(residual))
            self.local.refit(8, 1 - 2**-self.settings.local_memory)
        log_size = rough_log2(abs(residual) + grain)
        self.usual += (log_size - self.usual) * learns * rate(t + 1)
        if t < 64 or t % self.spacing == 0:
            main_offset = y[0]
            self.main.observe(x, change - main_offset, trust(change - main_offset))
            self.scale.observe(h, log_size - log_scale, learns)
            self.observations += 1
            if self.observations % 16 == 0:
                self.main.refit(8, 63 / 64)
                self.scale.refit(32, 63 / 64)


def first_logits() -> Array:
    """The mixer's table 0."""
    grade, phase = np.indices((16, 10), F).reshape(2, -1, 1)
    start = np.array(START, F)
    spread = rough_exp2(np.where(grade < 12, grade - 8, grade - 12) / 4 + 1.5)
    fraction = np.where((grade < 12) & (phase < 8), (2 * phase - 7) / 16, 0)
    distance = ((start[:-1] + start[1:] - 1) / 2 - fraction) / spread
    logits = np.zeros((1024, 32), F)
    logits[:160, :ESCAPE] = np.maximum(np.array(BITS, F) - 2 * rough_log2(1 + distance * distance), -10)
    logits[:160, ESCAPE:] = -8
    return logits


def _read_cell(stream: Stream, settings: PredictorSettings, s: int, prediction: Prediction, lane: int) -> int:
    if s >= FIRST_MATCH:
        return int(prediction.u[s - FIRST_MATCH, lane])
    step, shift = int(prediction.unit[lane]), int(prediction.shift[lane])
    if s == ESCAPE:
        units = stream.unfold(stream.bits(stream.bits(6)))
    else:
        units = START[s] * 2**shift - 2**shift // 2 + stream.bits(BITS[s] + shift)
    k = min(max(int(prediction.center[lane]) + units, -(2**60) // step), 2**60 // step)
    while step > 1 and -settings.least <= k < settings.least:
        step //= settings.radix
        k = k * settings.radix + stream.choice(settings.radix)
    return k * step
