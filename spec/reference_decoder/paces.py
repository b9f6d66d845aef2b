"""paces.md: frequencies, and quick nodes. What differs in a lean node is in columns.py and numbers.py."""

from __future__ import annotations

import bisect
from typing import TYPE_CHECKING

import numpy as np

from reference_decoder.entropy import Array, F, RangeDecoder, clamp, interval_ends, rough_exp2, rough_log2
from reference_decoder.numbers import PredictorSettings, Regression, diff, floor, guided, limit, median, rate

if TYPE_CHECKING:
    from reference_decoder.columns import Stream, Template

THOROUGH, LEAN, QUICK = range(3)
ESCAPE, MATCH = 30, 31
NUMBERS_PRIOR = np.array([4] * 4 + [2] * 4 + [1] * 4 + [0.5] * 4 + [2, 1] + [0.125] * 13 + [1], F)


class Frequencies:
    def __init__(self, prior: Array) -> None:
        self.prior, self.counts = prior.astype(F), np.zeros((1024, 32), F)
        self.period, self.wait = [0] * 1024, [0] * 1024
        self.ends: dict[int, list[int]] = {}

    def enter(self, context: int) -> None:
        if self.wait[context] == 0:
            self.ends[context] = interval_ends(self.counts[[context]] + self.prior)[0][0]
            self.counts[context] = self.counts[context] * (15 / 16) + 2**-10
            self.wait[context] = self.period[context] = min(self.period[context] * 3 // 2 + 1, 256)
        self.wait[context] -= 1


class LeanSymbols(Frequencies):
    """What a lean `numbers` node has in the mixer's place."""

    def __init__(self, stream: RangeDecoder, first_logits: Array) -> None:
        super().__init__(np.full(32, 2**-6))
        self.stream, self.counts = stream, rough_exp2(first_logits) * 8

    def prepare(self, rows: Array) -> None:
        self.contexts = rows[:, 0].tolist()
        for context in self.contexts:
            self.enter(context)

    def read(self, lane: int) -> int:
        s = self.stream.symbol(self.ends[self.contexts[lane]])
        self.counts[self.contexts[lane], s] += 1
        return s


class QuickSymbols(Frequencies):
    """A quick node's two blocks."""

    def __init__(self, stream: Stream, n: int, prior: Array) -> None:
        super().__init__(prior)
        self.coded, self.raw_bytes = stream.block(), stream.block()
        self.words_read = self.bits_read = self.slot = 0
        self.states = [sum(self._word() << 16 * i for i in range(3)) for _ in range(8 if n >= 2**14 else 2)]

    def _word(self) -> int:
        self.words_read += 1
        return int.from_bytes(self.coded[2 * self.words_read - 2 : 2 * self.words_read], "little")

    def read(self, context: int) -> int:
        self.enter(context)
        ends, which = self.ends[context], self.slot % len(self.states)
        high, point = divmod(self.states[which], 65536)
        s = bisect.bisect_right(ends, point) - 1
        x = (ends[s + 1] - ends[s]) * high + point - ends[s]
        self.states[which] = x * 65536 + self._word() if x < 2**32 else x
        self.counts[context, s] += 1
        self.slot += 1
        return s

    def raw(self, width: int) -> int:
        byte, bit = divmod(self.bits_read, 8)
        self.bits_read += width
        return (int.from_bytes(self.raw_bytes[byte : byte + 9], "little") >> bit) % 2**width


def quick_labels(stream: Stream, template: Template, size: int) -> Array:
    labels = np.zeros(len(template.neighbors), np.int64)
    symbols = QuickSymbols(stream, len(labels), np.where(np.arange(32) <= size, 0.125, 0))
    a, b, *_ = [reference.symbols for reference in template.references] + [np.zeros_like(labels)] * 2
    for rows in template.steps:
        t0, t1 = labels[template.neighbors[rows, :2]].T
        labels[rows] = [symbols.read(context) for context in (216 * b[rows] + 36 * a[rows] + 6 * t1 + t0) % 1024]
    return labels


class Indices:
    def __init__(self, settings: PredictorSettings) -> None:
        self.least, self.radix = settings.least, settings.radix
        self.band_size = self.least * (self.radix - 1)

    def band(self, c: int) -> int:
        k = 0
        while self.least * self.radix ** (k + 1) <= abs(c):
            k += 1
        return k

    def index(self, c: int) -> int:
        k = self.band(c)
        return (abs(c) // self.radix**k + k * self.band_size) * (-1 if c < 0 else 1)

    def cell(self, i: int) -> int:
        m = min(abs(i), self.index(2**60))
        k = max(m - self.least, 0) // self.band_size
        return (m - k * self.band_size) * self.radix**k * (-1 if i < 0 else 1)


class QuickNumbers:
    """A step's lanes are worked side by side, as in numbers.py."""

    def __init__(self, stream: Stream, template: Template) -> None:
        self.template, self.settings = template, PredictorSettings(stream, template)
        n, lanes = len(template.neighbors), len(template.steps[0])
        self.coded, self.indices, self.unfold = (
            QuickSymbols(stream, n, NUMBERS_PRIOR),
            Indices(self.settings),
            stream.unfold,
        )
        self.cells, self.residuals, self.symbols = np.zeros(n, np.int64), np.zeros(n, F), np.zeros(n, np.int64)
        self.main, self.local, self.scale = (Regression(size, lanes) for size in (9, 2, 6))
        self.main.w[3] = self.settings.extrapolates
        self.means, self.usual = np.zeros((6, lanes), F), np.full(lanes, self.settings.first_scale, F)
        self.observations = 0

    def decode(self) -> tuple[Array, Array, Array]:
        """Each row's cell, residual and symbol."""
        with np.errstate(all="ignore"):
            for t, rows in enumerate(self.template.steps):
                filled = np.resize(rows, len(self.usual))
                self._predict(t, filled)
                for lane, row in enumerate(rows):
                    self.symbols[row] = s = self.coded.read(self.context[lane])
                    self.cells[row] = self._read_cell(s, lane)
                if t:
                    self.residuals[rows] = self._learn(t, filled)[: len(rows)]
        return self.cells, self.residuals, self.symbols

    def _predict(self, t: int, rows: Array) -> None:
        settings, near = self.settings, self.template.neighbors[rows, :4].T
        self.u = u = self.cells[near].astype(float) if t else np.full(near.shape, settings.low)
        v, e = guided(u, settings.guide_values, rows, near), abs(self.residuals[near])
        self.base, d = v[0], diff(v, v[0])
        change, earlier, gains, misses = np.zeros((4, 2, len(rows)), F)
        for k, reference in enumerate(self.template.references):
            s, s0, s1 = reference.values[[rows, *near[:2]]].astype(float)
            change[k], earlier[k] = diff(s, s0), diff(s1, s0)
            gains[k], misses[k] = settings.gains[k], abs(reference.residuals[rows])
        self.y, earlier = change * gains, earlier * gains
        own = d[1], d[2], median(d[0], d[1], d[2]), median(-d[1], d[1] - d[2], d[2] - d[3])
        self.x = np.array([*own, self.local.predict(self.y), self.y[0], earlier[0], self.y[1], earlier[1]])
        least, greatest = diff(settings.low, self.base), diff(settings.high, self.base)
        self.offset = offset = np.fmin(np.fmax(self.main.predict(self.x), least), greatest)

        f = np.array([e[0], e[1] + e[2] + e[3], abs(d[1] - offset) + abs(d[2] - offset), abs(offset), *misses]) + 0.5
        self.means += (rough_log2(f) - self.means) * rate(max(t, 1))
        self.h = rough_log2(f) - self.means
        self.log_scale = limit(self.usual + self.scale.predict(self.h), 60)

        self.center = center = clamp(np.floor(self.base + offset + 0.5), settings.low, settings.high)
        self.unit = np.array([settings.radix ** self.indices.band(int(c)) for c in center], np.int64).astype(F)
        halves = clamp(floor((self.log_scale - rough_log2(self.unit)) * 2), -4, 88)
        self.shift = np.maximum(halves // 2, 0)
        grade = np.where(self.shift == 0, halves + 4, 6 + halves % 2)
        side = (self.shift == 0) & (offset < diff(center, self.base))
        repeats = 4 * (u[0] == u[1]) + 2 * (change[0] == 0) + (change[1] == 0)
        self.context = (((8 * grade + repeats) * 2 + side) * 3 + floor(clamp(u[0] - center, -1, 1)) + 1).tolist()

    def _read_cell(self, s: int, lane: int) -> int:
        shift = int(self.shift[lane])
        if s == MATCH:
            return int(self.u[0, lane])
        if s == ESCAPE:
            z = self.coded.raw(63)
        elif s < 16:
            z = s * 2**shift + self.coded.raw(shift)
        else:
            z = 2 ** (shift + s - 12) + self.coded.raw(shift + s - 12)
        return self.indices.cell(self.indices.index(int(self.center[lane])) + self.unfold(z))

    def _learn(self, t: int, rows: Array) -> Array:
        learns, change = (self.symbols[rows] != MATCH).astype(F), diff(self.cells[rows].astype(float), self.base)
        residual, grain = change - self.offset, self.unit * 0.375
        log_size = rough_log2(abs(residual) + grain)
        trust = learns / ((rough_exp2(self.log_scale) + grain) * 2 + abs(residual))
        self.usual += (log_size - self.usual) * learns * rate(t + 1)
        if self.settings.local_memory:
            self.local.observe(self.y, change - self.x[4], trust)
            self.local.refit(8, 1 - 2**-self.settings.local_memory)
        if t < 64 or t % 17 == 0:
            self.main.observe(self.x, residual, trust)
            self.scale.observe(self.h, log_size - self.log_scale, learns)
            self.observations += 1
            if self.observations % 16 == 0:
                self.main.refit(8, 31 / 32)
                self.scale.refit(32, 31 / 32)
        return residual
