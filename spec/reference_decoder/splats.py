"""splats.md: Gaussian splats."""

import collections
import math

import numpy as np

from reference_decoder.entropy import Array, F, RangeDecoder, clamp, join, rough_exp2, rough_log2, total
from reference_decoder.errors import require
from reference_decoder.header import Settings

SHAPES = {
    "f_dc": [(3,)],
    "f_rest": [(0, 3), (3, 3), (8, 3), (15, 3)],
    "opacity": [(1,), ()],
    "scale": [(3,)],
    "rot": [(4,)],
}
SplatSettings = collections.namedtuple(
    "SplatSettings",
    "is_linear has_repeats root_power halvings components basis_unit knee color_stride shape_stride base_step "
    "harmonics_step long_step middle_step thin_step opacity_step turn_step turn_slope "
    "place_step place_by_level place_by_long place_by_middle place_by_thin",
)
DEFAULT = -1  # the default splat is the last row of each table


def decode(data: bytes, count: int, header: Settings) -> dict[str | None, Array]:
    """The positions, under None, and those attributes of splats that the header has."""
    fields = [field for field in header.fields if field[0] is None or field[0] in SHAPES]
    for name, dtype, shape in fields:
        is_float = dtype.kind == "f" and dtype.itemsize <= 8
        require(is_float and (name is None or shape in SHAPES[name]), "a field of splats has another type")
    width = sum(3 * shape[0] for name, _, shape in fields if name == "f_rest")
    values = Splats(RangeDecoder(data), count, width).values()
    found = {}
    for name, dtype, shape in fields:
        most = float(np.finfo(dtype).max)
        found[name] = values[name].astype(float).clip(-most, most).astype(dtype).reshape(count, *shape)
    return found


def pow2(x: Array | float, reach: int = 24) -> Array:
    return rough_exp2(np.atleast_1d(clamp(np.asarray(x), -reach, reach)).astype(F)).astype(float)


class Model:
    """Decisions and residuals, with contexts and weights of their own."""

    def __init__(self, coder: RangeDecoder) -> None:
        self.coder = coder
        self.contexts: dict[tuple[int, ...], tuple[float, int]] = {}
        self.weights: dict[int, Array] = collections.defaultdict(lambda: join(0, 0.5, 0.25, 0.5, 0, 0, 0, 0))

    def decision(self, *context: int) -> int:
        chance, count = self.contexts.get(context, (0.5, 2))
        b = self.coder.bit(int(chance * 65504) + 16)
        self.contexts[context] = chance + (b - chance) / count, min(count + 1, 400)
        return b

    def residual(self, column: int, kind: int, clues: Array) -> tuple[int, float]:
        power = clamp(total(self.weights[column] * clues), -8, 13)
        expected, grade, m = float(rough_exp2(join(power))[0]), int(power * 3 + 24), 0
        if self.decision(kind, grade, 0):
            shift, high = max(grade - 24, 0) // 3, 0
            while high < 15 and self.decision(kind, grade, high + 1):
                high += 1
            if high == 15:
                high += self.coder.bits(self.coder.bits(5))
            m = 1 + (high << shift) + self.coder.bits(shift)
        self.weights[column] = self.weights[column] + clues * (min((m - expected) / (expected + 1), 4) / 512)
        return -m if m and self.coder.bit(32768) else m, expected


class Splats:
    def __init__(self, coder: RangeDecoder, count: int, width: int) -> None:
        self.coder, self.count, self.width = coder, count, width
        self.s = s = SplatSettings(*((coder.bits(18) - 2**17) / 256 for _ in SplatSettings._fields))
        ranges = [(0, 1), (0, 1), (-128, 128), (0, 300), (0, width)]
        for value, (least, most) in zip(s, ranges, strict=False):
            require(value == int(value) and least <= value <= most, "a setting of splats is out of range")
        self.cells = self.tree()
        centres = [low + size / 2 for low, size in self.cells]
        self.neighbors = [neighbors_of(i, centres) for i in range(count)]

    def values(self) -> dict[str | None, Array]:
        s = self.s
        levels = clamp(self.table(np.zeros((self.count, 0)), np.ones(self.count), np.ones(2), integers=True), -16, 16)
        d = levels[:, 1] * s.shape_stride
        shapes = self.table(levels, pow2(d), pow2(np.array([s.long_step, s.middle_step, s.thin_step, s.opacity_step])))
        axes = self.rotations(shapes, d)
        positions = self.places(shapes, d)
        scales = s.knee - expand(-shapes[:, :3], 1.25)
        scales = exp(scales) if s.is_linear else scales
        rotations = np.array([quaternion(*pair) for pair in axes])
        found = {None: positions, "opacity": expand(shapes[:, 3], 2), "scale": scales, "rot": rotations}
        return found | self.colors(levels)

    def colors(self, levels: Array) -> dict[str | None, Array]:
        s, components = self.s, int(self.s.components)
        base_basis = self.integers(9).reshape(3, 3)
        basis = self.integers(components * self.width).reshape(components, self.width)
        contexts, steps = levels[:, 0].astype(int) + 16, pow2(levels[:, 0] * s.color_stride)
        counts = clamp(self.integers(33)[contexts], 0, components)
        base = self.table(levels, steps, pow2(s.base_step).repeat(3))
        sources = self.repeats(contexts) if s.has_repeats else {}
        if s.has_repeats:
            sums = 1 / (steps * steps)
            for i, source in sources.items():
                sums[source], counts[source] = sums[source] + sums[i], max(counts[source], counts[i])
            steps = 1 / np.sqrt(sums)
        amounts = self.table(base, steps, pow2(s.harmonics_step).repeat(components), counts, sources)
        return {"f_dc": self.combined(base, base_basis), "f_rest": self.combined(amounts, basis)}

    def combined(self, amounts: Array, basis: Array) -> Array:
        result = np.zeros((self.count, basis.shape[1]), F)
        for k, row in enumerate(basis):
            result = result + amounts[:, k, None].astype(F) * (row * pow2(self.s.basis_unit)).astype(F)
        return result

    def integers(self, n: int) -> Array:
        model = Model(self.coder)
        return np.array([model.residual(0, 0, join(4, 0, 0, 0, 0, 0, 0, 0))[0] for _ in range(n)], np.int64)

    def uniform(self, n: int) -> int:
        shift = max((n - 1).bit_length() - 10, 0)
        choices = ((n - 1) >> shift) + 1
        high = ((self.coder.peek() + 1) * choices - 1) // 65536
        self.coder.take(high * 65536 // choices, (high + 1) * 65536 // choices)
        return min((high << shift) + self.coder.bits(shift), n - 1)

    def tree(self) -> list[tuple[Array, Array]]:
        model, reach = Model(self.coder), 2.0**self.s.root_power
        cells, nodes = [], [(self.count, np.full(3, -reach), np.full(3, 2 * reach), 0, 0)]
        while nodes:
            n, low, size, depth, history = nodes.pop()
            if n <= 1 or depth == 3 * self.s.halvings:
                cells += [(low, size)] * n
                continue
            size, upper, axis = size.copy(), low.copy(), depth % 3
            size[axis] /= 2
            upper[axis] += size[axis]
            below = self.split(model, n, history)
            history = history % 9 * 3 + {0: 1, n: 2}.get(below, 0)
            nodes += [(n - below, upper, size, depth + 1, history), (below, low, size, depth + 1, history)]
        return cells

    def split(self, model: Model, n: int, history: int) -> int:
        size = min((n - 2).bit_length(), 11)
        if model.decision(size, history, 0):
            return n * model.decision(size, history, 1)
        shares, s = min(n - 1, 8), 0
        while s < shares - 1 and model.decision(size, n if n < 10 else 0, 2 + s):
            s += 1
        first = 1 + (n - 1) * s // shares
        return first + self.uniform(1 + (n - 1) * (s + 1) // shares - first)

    def places(self, shapes: Array, d: Array) -> Array:
        s, (long, middle, thin, _), positions = self.s, shapes.T, []
        powers = s.place_step + s.place_by_level * d + s.place_by_long * long
        steps = pow2(powers + s.place_by_middle * middle + s.place_by_thin * thin, 120)
        for cell, step in zip(self.cells, steps, strict=True):
            for low, size in zip(*cell, strict=True):
                parts = int(min(size / step + 0.75, 2**50)) if size > step else 1
                positions.append(low + (self.uniform(parts) + 0.5) / parts * size)
        return np.array(positions)

    def table(
        self,
        known: Array,
        steps: Array,
        column_steps: Array,
        counts: Array | None = None,
        sources: dict[int, int] | None = None,
        integers: bool = False,
    ) -> Array:
        K, model = known.shape[1], Model(self.coder)
        values, misses = np.zeros((2, self.count + 1, K + len(column_steps)), F)
        values[:-1, :K] = known
        means, v = [0.0] * values.shape[1], np.zeros((values.shape[1], 8), F)
        for i, (rows, shares) in enumerate(self.neighbors):
            if sources and i in sources:
                values[i, K:], misses[i, K:] = values[sources[i], K:], misses[sources[i], K:]
                continue
            count = len(column_steps) if counts is None else counts[i]
            terms, departure = np.zeros(8, F), 0.0
            seen = foreseen = last_seen = last_foreseen = 0.5
            for c in range(K + count if count else 0):
                near = values[rows, c]
                average = float(total(near * shares))
                from_mean = means[c] - average
                terms = join(float(near[0]) - average, float(near[1]) - average, from_mean, departure, terms[3:7])
                if c >= K:
                    step, predicted = float(steps[i] * column_steps[c - K]), average + float(total(v[c] * terms))
                    predicted = math.floor(predicted + 0.5) if integers else predicted
                    missed, spread = total(misses[rows, c] * shares), total(abs(near - average) * shares)
                    sizes = join(missed, spread, abs(from_mean)) / step + 0.125
                    ratios = seen / foreseen, last_seen / last_foreseen
                    clues = rough_log2(join(4, sizes[:2], *ratios, sizes[2], steps[i], 1))
                    r, expected = model.residual(c, min(c, 6), clues)
                    change = r * step
                    values[i, c], misses[i, c] = min(max(predicted + change, -4096), 4096), min(abs(change), 4096)
                    if r:
                        v[c] += terms * (change / (float(total(terms * terms)) + change * change + step * step) / 128)
                    last_seen, last_foreseen = abs(r) + 0.5, expected + 0.5
                    seen = seen * 0.875 + abs(r) / (expected + 1) + 0.0625
                    foreseen = foreseen * 0.875 + expected / (expected + 1) + 0.0625
                means[c] += (float(values[i, c]) - means[c]) / 128
                departure = float(values[i, c]) - average
        return values[:-1, K:].astype(float)

    def repeats(self, contexts: Array) -> dict[int, int]:
        model = Model(self.coder)
        sources: dict[int, int] = {}
        for i in range(1, self.count):
            if model.decision(0, contexts[i]):
                node = 1
                for _ in range(5):
                    node = 2 * node + model.decision(1, node)
                j = max(i - 2 ** (node - 32) - self.coder.bits(node - 32), 0)
                sources[i] = sources.get(j, j)
        return sources

    def rotations(self, shapes: Array, d: Array) -> Array:
        model, misses = Model(self.coder), np.zeros((self.count + 1, 2), F)
        axes = np.tile([(1.0, 0, 0), (0, 0, 1.0)], (self.count + 1, 1, 1))
        for i, (rows, shares) in enumerate(self.neighbors):
            long, middle, thin, _ = shapes[i]
            upper, lower, outer = abs(long - middle), abs(middle - thin), abs(long - thin)
            is_needle = bool(upper > lower)
            gaps = np.array([lower, upper, outer] if is_needle else [upper, outer, lower])
            ratios = pow2(gaps * self.s.turn_slope + 2**-10)
            steps = clamp(pow2(self.s.turn_step + d[i]) / np.maximum(ratios - 1 / ratios, 2**-10), 2**-20, 2)
            long_miss, thin_miss = total(misses[rows].T * shares)
            turns = [0.0]
            for k, step in enumerate(steps.tolist(), 3 * is_needle):
                sizes = join(thin_miss, long_miss, abs(turns[-1]), 0.5) / step + 0.125
                r, _ = model.residual(k, k, rough_log2(join(4, sizes[:2], 1, sizes[2:], step, 1)))
                turns.append(min(max(r * step, -1), 1))
            _, twist, a, b = turns
            axes[i] = turned(*expected_axes(axes[rows], shares.tolist()), is_needle, twist, a, b)
            misses[i] = abs(a if is_needle else twist), (abs(b) + abs(twist if is_needle else a)) / 2
        return axes[:-1]


def neighbors_of(i: int, centres: list[Array]) -> tuple[list[int], Array]:
    found = [(dot(centres[i] - centres[j], centres[i] - centres[j]), j) for j in range(max(i - 48, 0), i)]
    squares, rows = zip(*[*sorted(found[::-1], key=lambda pair: pair[0]), *[(2.0**300, DEFAULT)] * 4][:4], strict=True)
    c = 1 / (np.array(squares) + squares[1] + 2.0**-300)
    return list(rows), (c / (c[0] + c[1] + c[2] + c[3])).astype(F)


def dot(a: Array, b: Array) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def unit(a: Array) -> Array:
    return a / math.sqrt(dot(a, a))


def expected_axes(near: Array, shares: list[float]) -> tuple[Array, Array]:
    L = T = np.zeros(3)
    first_long, first_thin = near[0]
    for (long, thin), share in zip(near, shares, strict=True):
        L, T = L + long * (share * dot(long, first_long)), T + thin * (share * dot(thin, first_thin))
    T = unit(T)
    L = L - T * dot(L, T)
    if dot(L, L) <= 2**-10:
        T = unit(first_thin)
        L = first_long - T * dot(first_long, T)
    return unit(L), T


def turned(L: Array, T: Array, is_needle: bool, twist: float, a: float, b: float) -> tuple[Array, Array]:
    u, v, pole = (cross(T, L), T, L) if is_needle else (L, cross(T, L), T)
    cosine, sine = (1 - twist * twist) / (1 + twist * twist), 2 * twist / (1 + twist * twist)
    u, v = u * cosine + v * sine, v * cosine - u * sine
    reach, scale = u * a + v * b + pole, 2 / (1 + a * a + b * b)
    u, v, pole = u - reach * (scale * a), v - reach * (scale * b), reach * scale - pole
    return (pole, v) if is_needle else (u, pole)


def exp(x: Array) -> Array:
    t = clamp(x, -100, 100) / 2**20
    result = 1 + t + t * t / 2
    for _ in range(20):
        result = result * result
    return result


def expand(x: Array, room: float) -> Array:
    return x / np.maximum(1 - np.maximum(x, 0) / room, 0.25)


def quaternion(X: Array, Z: Array) -> Array:
    Y = cross(Z, X)
    rows = np.array(
        [
            [1 + X[0] + Y[1] + Z[2], Y[2] - Z[1], Z[0] - X[2], X[1] - Y[0]],
            [Y[2] - Z[1], 1 + X[0] - Y[1] - Z[2], X[1] + Y[0], Z[0] + X[2]],
            [Z[0] - X[2], X[1] + Y[0], 1 - X[0] + Y[1] - Z[2], Y[2] + Z[1]],
            [X[1] - Y[0], Z[0] + X[2], Y[2] + Z[1], 1 - X[0] - Y[1] + Z[2]],
        ]
    )
    w, x, y, z = best = rows[rows.diagonal().argmax()]
    return best / math.sqrt(w * w + x * x + y * y + z * z)
