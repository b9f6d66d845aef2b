"""paper.md: the lossy colour profile of Peng and Gao. The sections are the page's."""

import bisect
import itertools
import math
from collections import defaultdict

import numpy as np

from reference_decoder import graph
from reference_decoder.entropy import Array, F, RangeDecoder, clamp, ordered_sum

THRESHOLDS = (2, 4, 16, 32, 64, 128, 256, 384, 640, 1024, 1536, 2560, 4096, 6144, 10240, 16384, 32768, 65536)
MAX_BLOCK = 32


def decode(streams: list[bytes], points: Array, q: float, r: float, alpha: float, beta: float) -> Array:
    c = 2.0 ** (math.frexp(r)[1] - 1)
    points = _close_gaps(points, c)
    chosen, predictors = _choose_references(points, r)
    references = sorted(chosen, key=lambda row: (_morton_code(points[row] / c), row))
    differences, coefficients = map(Integers, streams)

    levels = np.cumsum([differences.run(1)[0] for _ in references], axis=0)
    reference_colors = np.zeros((len(points), 3))
    reference_colors[references] = levels * (
        q * np.minimum(np.array([2, 1.5, 1.5]) * math.sqrt(len(references) / len(points)), 1)
    )
    colors = np.array([_predict(found, reference_colors) for found in predictors])

    for block in _form_blocks(points, references, predictors):
        values = coefficients.run(len(block))
        if values.any():
            basis = np.ones((1, 1))
            if len(block) > 1:
                basis = _find_basis(_learn_graph(colors[block] / 32, alpha, beta), points[block], r)
            colors[block] += ordered_sum(basis[:, :, None] * (values * q), axis=1)
    return _to_rgb(*colors.T)


def _squared_distances(a: Array, b: Array) -> Array:
    return ordered_sum((a - b) * (a - b), axis=-1)


# 1. Close the gaps


def _close_gaps(points: Array, c: float) -> Array:
    order = np.argsort(points, axis=0)
    ascending = np.take_along_axis(points, order, axis=0)
    gaps = np.minimum(np.diff(ascending, axis=0, prepend=ascending[:1]), 4 * c)
    closed = np.empty_like(points)
    np.put_along_axis(closed, order, np.add.accumulate(gaps), axis=0)
    return closed


# 2. Choose the references

Predictors = list[tuple[float, int]]  # the distance to each, and its row


def _key(row: int) -> int:
    key = row + 1
    for _ in range(2):
        key = key * 0x9E3779B1 % 2**32
        key ^= key >> 15
    return key


def _choose_references(points: Array, r: float) -> tuple[list[int], list[Predictors]]:
    chosen, covered = [], np.zeros(len(points), bool)
    for row in sorted(range(len(points)), key=_key):
        if not covered[row]:
            chosen.append(row)
            covered |= _squared_distances(points, points[row]) <= r * r
    predictors, candidates = [], points[chosen]
    for point in points:
        squares = _squared_distances(candidates, point)
        within = np.flatnonzero(squares <= (2 * r) * (2 * r))
        nearest = within[np.argsort(squares[within], kind="stable")[:3]]
        predictors.append([(math.sqrt(squares[at]), chosen[at]) for at in nearest])
    return chosen, predictors


def _morton_code(point: Array) -> int:
    return sum((int(at) >> b & 1) << (3 * b + axis) for axis, at in enumerate(point) for b in range(21))


# 3. Form the blocks


def _form_blocks(points: Array, references: list[int], predictors: list[Predictors]) -> list[Array]:
    lists = defaultdict(list)
    for row, ((_, first), *_) in enumerate(predictors):
        if first != row:
            lists[first].append(row)
    return [block for row in references if row in lists for block in _split(points, np.array(lists[row]))]


def _split(points: Array, rows: Array) -> list[Array]:
    n = len(rows)
    if n <= MAX_BLOCK:
        return [rows]
    axis = np.ptp(points[rows], axis=0).argmax()
    rows = rows[np.argsort(points[rows, axis], kind="stable")]
    p = (n + 31) // 32
    cut = n * (p // 2) // p
    return _split(points, rows[:cut]) + _split(points, rows[cut:])


# 4. Read the integers


class Counter:
    def __init__(self, p: int) -> None:
        self.p, self.count = p, 16

    def flag(self, stream: RangeDecoder) -> int:
        bit = stream.bit(min(max(self.p >> 8, 4), 65532))
        self.p += ((bit << 24) - self.p) // self.count
        self.count = min(self.count + 1, 512)
        return bit


class Integers:
    def __init__(self, data: bytes) -> None:
        self.stream = RangeDecoder(data)
        self.mean = [[0] * 5 for _ in range(3)]
        self.models = {}
        for chroma, later, (b, threshold) in itertools.product((0, 1), (0, 1), enumerate(THRESHOLDS)):
            g = (threshold << 24) // (threshold + 4096)
            self.models[chroma, later, b] = [Counter(p) for p in [g] + [max(g, 2**21)] * 7 + [2**23] * 30]

    def run(self, n: int) -> Array:
        values = np.zeros((n, 3), np.int64)
        for channel, mean in enumerate(self.mean):
            total = 0
            for k in range(n):
                band = [k == 0, 14 * k < n, 14 * k < 3 * n, 2 * k < n, True].index(True)
                expected = (3 * mean[band] + total // k) >> 2 if k else mean[band]
                b = bisect.bisect_right(THRESHOLDS[1:], expected)
                a = self._magnitude(self.models[min(channel, 1), min(k, 1), b])
                values[k, channel] = -a if a and self.stream.bits(1) else a
                seen = min(a, 64) << 12
                mean[band] += (seen - mean[band]) >> max(band + 1, 2)
                total += seen
        return values

    def _magnitude(self, model: list[Counter]) -> int:
        a = e = 0
        while a < 8 and model[a].flag(self.stream):
            a += 1
        if a < 8:
            return a
        while e < 30 and model[8 + e].flag(self.stream):
            e += 1
        return 7 + 2**e + self.stream.bits(e)


# 5. Predict


def _predict(predictors: Predictors, reference_colors: Array) -> Array:
    ratios = [1.0] + [predictors[0][0] / distance for distance, _ in predictors[1:]]
    rows = [row for _, row in predictors]
    weights = np.array(ratios) / ordered_sum(np.array(ratios))
    return ordered_sum(weights[:, None] * reference_colors[rows])


# 6. Learn each block's graph


def _learn_graph(x: Array, alpha: float, beta: float) -> Array:
    n = len(x)
    apart = ~np.identity(n, bool)
    y, w, norm = x, apart.astype(float), math.sqrt(n)
    for _ in range(8):
        z = _squared_distances(y[:, None], y[None])
        w, norm = _fit_weights(z - z[apart].min(), w, norm, alpha / (2 * beta))
        smoothed = _solve(np.diag(1 + alpha * ordered_sum(w, axis=1)) - alpha * w, x)
        moved = ordered_sum(((smoothed - y) * (smoothed - y)).ravel())
        y = smoothed
        if moved < 0.01 * 0.01:
            break
    return w


def _fit_weights(z: Array, w: Array, norm: float, ratio: float) -> tuple[Array, float]:
    """Equation 15."""
    n = len(z)
    for _ in range(64):
        cost = np.minimum((ratio * norm) * z, 2 * n)
        edge = (w > 0).astype(float)
        u = _solve(edge - 2 / n + np.diag(edge.sum(axis=1) + 2), ordered_sum(edge * cost, axis=1)[:, None] + 1)
        w = np.maximum(u + u.T - cost, 0)
        np.fill_diagonal(w, 0)
        degree = ordered_sum(w, axis=1)
        scale = n / ordered_sum(degree)
        guess, norm = norm, math.sqrt(ordered_sum(ordered_sum(w * w, axis=1) + degree * degree)) * scale
        if abs(scale - 1) < 2**-9 and abs(norm - guess) < 2**-9 * norm:
            break
    return w * scale, norm


def _solve(h: Array, v: Array) -> Array:
    """For each column of v. What this writes below the diagonal is never read."""
    h, v = h.copy(), v.copy()
    for k in range(len(h)):
        f = h[k, k + 1 :, None] / h[k, k]
        h[k + 1 :] -= f * h[k]
        v[k + 1 :] -= f * v[k]
    for k in reversed(range(len(h))):
        v[k] /= h[k, k]
        v[:k] -= h[:k, k, None] * v[k]
    return v


# 7. Find each block's basis


def _find_basis(w: Array, points: Array, r: float) -> Array:
    n = len(w)
    s = _squared_distances(points[:, None], points[None]) / (r * r) + 2**-8
    g = 1 / (s * np.sqrt(s))
    gain = 2**-10 * n / (2 * ordered_sum(g[np.tril_indices(n, -1)]))
    m = (1 + 2**-10) / (n - 1) - (w + gain * g)
    others = m[~np.identity(n, bool)].reshape(n, n - 1)
    diagonal = -ordered_sum(others, axis=1)
    np.fill_diagonal(m, diagonal)
    in_order = np.column_stack([others, diagonal]).ravel()
    _, vectors = graph.diagonalize(m - (math.sqrt(ordered_sum(in_order * in_order)) + 2**-20) / n)
    return vectors.T.astype(float)


# 8. Reconstruct


def _to_rgb(y: Array, cb: Array, cr: Array) -> Array:
    red, blue = y + 1.5748 * cr, y + 1.8556 * cb
    green = (y - 0.2126 * red - 0.0722 * blue) / 0.7152
    return clamp(np.column_stack([red, green, blue]), 0, 255).astype(F)
