"""columns.md: a column of signed 64-bit integers, as a tree of transforms and coders."""

import bisect
import math
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reference_decoder import numbers, paces
from reference_decoder.entropy import Array, F, RangeDecoder, clamp, interval_ends, ordered_sum, rough_exp2
from reference_decoder.errors import require

# The stream


class Stream:
    def __init__(self, data: bytes, is_paced: bool = False) -> None:
        data = data or b"\0"
        start = len(data) - len(data.lstrip(b"\xff")) + 1
        end = start + sum(data[:start])
        require(end <= len(data), "a stream ends within its parameters")
        self.parameters, self.bits_read = data[start:end], 0
        self.is_paced, blocks_end = is_paced, end + (self.number(0, len(data) - end) if is_paced else 0)
        self.blocks, self.coded = data[end:blocks_end], RangeDecoder(data[blocks_end:])
        self.bits = self.coded.bits

    def param(self, width: int) -> int:
        byte, bit = divmod(self.bits_read, 8)
        self.bits_read += width
        return (int.from_bytes(self.parameters[byte : byte + 9], "little") >> bit) % 2**width

    def flag(self) -> int:
        return self.param(1)

    def number(self, low: int = 0, high: int = 2**64) -> int:
        value = 0
        if self.flag():
            width = self.param(6)
            value = 2**width + self.param(width)
        require(low <= value <= high, f"a parameter is {value}, not {low} to {high}")
        return value

    def signed(self) -> int:
        return self.unfold(self.number())

    def real(self) -> float:
        return struct.unpack(">d", self.number().to_bytes(8, "little"))[0]

    def lattice(self) -> tuple[int, int]:
        return self.signed(), self.number(0, 2**60 - 1) + 1

    def pace(self) -> int:
        pace = self.param(2) if self.is_paced else paces.THOROUGH
        require(pace <= paces.QUICK, "a node has pace 3")
        return pace

    def block(self) -> bytes:
        length = self.number(0, len(self.blocks))
        block, self.blocks = self.blocks[:length], self.blocks[length:]
        return block

    def choice(self, m: int) -> int:
        return self.coded.symbol(np.arange(m + 1) * 65536 // m)

    @staticmethod
    def unfold(v: int) -> int:
        return -(v + 1) // 2 if v % 2 else v // 2


# Trees


class KnownColumn(NamedTuple):
    """A known column."""

    values: Array
    residuals: Array
    symbols: Array


@dataclass
class FieldContext:
    """By default, that of a standalone tree."""

    lanes: int = 0
    present: Array | None = None  # for each row of the table, whether it is not a hole
    positions: Array | None = None  # float64, of the rows that are present
    known: list[KnownColumn] = field(default_factory=list)


def standalone(stream: Stream, n: int, depth: int = 0) -> Array:
    return column(stream, n, FieldContext(), depth).values


def column(stream: Stream, n: int, context: FieldContext, depth: int = 0) -> KnownColumn:
    tree = Tree(stream, n, context)
    values = tree.node(depth)
    return KnownColumn(values, tree.residuals, tree.symbols)


class Tree:
    """The nodes that share one context."""

    def __init__(self, stream: Stream, n: int, context: FieldContext) -> None:
        self.stream, self.n, self.context = stream, n, context
        self.residuals, self.symbols = np.zeros(n, F), np.zeros(n, np.int64)

    def node(self, depth: int) -> Array:
        if self.n == 0:
            return np.zeros(0, np.int64)
        kinds = self.plain, self.numbers, self.labels, self.ranks, self.deltas, self.runs, self.signs
        kind = self.stream.param(3)
        require(kind <= (6 if depth < 4 else 1), f"a tree has kind {kind} at depth {depth}")
        return kinds[kind](depth + 1)

    def plain(self, _: int) -> Array:
        low, width = self.stream.signed(), self.stream.number(0, 64)
        return low + np.array([self.stream.bits(width) for _ in range(self.n)], np.uint64).view(np.int64)

    def numbers(self, _: int) -> Array:
        pace, (origin, factor) = self.stream.pace(), self.stream.lattice()
        template = read_template(self.stream, self.n, self.context)
        if pace == paces.QUICK:
            decoded = paces.QuickNumbers(self.stream, template).decode()
        elif pace == paces.LEAN:
            decoded = numbers.decode(
                self.stream, template, paces.LeanSymbols(self.stream.coded, numbers.first_logits()), 3
            )
        else:
            decoded = numbers.decode(
                self.stream, template, Mixer(self.stream.coded, numbers.FIRST_RATE, numbers.first_logits())
            )
        cells, self.residuals, self.symbols = decoded
        return origin + factor * cells

    def labels(self, below: int) -> Array:
        pace, size = self.stream.pace(), self.stream.param(5)
        require(1 <= size <= self.n, f"a table of labels has size {size}")
        table = standalone(self.stream, size, below)
        self.symbols = labels = _read_labels(self.stream, read_template(self.stream, self.n, self.context), size, pace)
        values = table.take(labels, mode="clip")
        values[labels >= size] = standalone(self.stream, np.count_nonzero(labels >= size), below)
        return values

    def ranks(self, below: int) -> Array:
        table = standalone(self.stream, self.stream.number(1, self.n), below)
        return table.take(self.node(below), mode="clip") + self.node(below)

    def deltas(self, below: int) -> Array:
        return np.cumsum(self.node(below))

    def runs(self, below: int) -> Array:
        size = self.stream.number(1, self.n)
        lengths, values = standalone(self.stream, size, below), standalone(self.stream, size, below)
        require(lengths.min() >= 1 and sum(lengths.tolist()) == self.n, "runs have the wrong lengths")
        return np.repeat(values, lengths)

    def signs(self, below: int) -> Array:
        negative, magnitudes = self.node(below), self.node(below)
        return np.where(negative, -magnitudes, magnitudes)


# Lanes, steps and neighbours


class Template(NamedTuple):
    steps: list[Array]  # the rows of each step, by lane
    neighbors: Array  # (n, 6)
    distances: Array | None  # (n, 6)
    references: list[KnownColumn]


def read_template(stream: Stream, n: int, context: FieldContext) -> Template:
    search, stride = stream.param(2), stream.number(0, 2**20)
    require(search != 3 and stride != 1, f"search {search} with stride {stride}")
    references, keys = (
        [context.known[-1 - stream.number(0, len(context.known) - 1)] for _ in range(stream.param(2))] for _ in range(2)
    )
    require(max(len(references), len(keys)) <= 2, "more than two references or keys")
    count = context.lanes or min(max(math.isqrt(n) // 10, 1), 16)
    lanes = np.array_split(np.arange(n), count)
    first = np.concatenate([lane[:1].repeat(len(lane)) for lane in lanes])  # the first row of each row's lane
    step = np.arange(n) - first
    by_slot = np.argsort(step, kind="stable")

    distances = None
    if search < 2:
        neighbors = np.column_stack([_by_lag(lag, first, context.present) for lag in _lags(search, stride)])
    else:
        require(context.positions is not None, "a search in space has no positions")
        neighbors, distances = _in_space(context.positions, by_slot, step)
    fallback = np.arange(n) - (step > 0)
    neighbors = np.where(neighbors == MISSING, fallback[:, None], neighbors)
    if keys:
        neighbors, distances = _with_keys(neighbors, keys, first), None
    return Template(np.split(by_slot, range(count, n, count)), neighbors, distances, references)


MISSING = -1


def _lags(search: int, s: int) -> tuple[int, ...]:
    if s == 0:
        return 1, 2, 3, 4, 5, 6
    return (s, 1, 2 * s, s + 1, s - 1, 2) if search else (1, s, 2, s + 1, s - 1, 2 * s)


def _by_lag(lag: int, first: Array, present: Array | None) -> Array:
    table_rows = range(len(first)) if present is None else np.flatnonzero(present).tolist()
    latest: dict[int, int] = {}  # going back by the lag keeps to one remainder
    reached = np.empty_like(first)
    for row, table_row in enumerate(table_rows):
        reached[row] = latest.get(table_row % lag, MISSING)
        latest[table_row % lag] = row
    return np.where(reached < first, MISSING, reached)


def morton_keys(cells: Array) -> Array:
    return sum((cells[:, axis] >> i & 1) << (3 * i + 2 - axis) for axis in range(3) for i in range(20))


def _in_space(points: Array, by_slot: Array, step: Array) -> tuple[Array, Array]:
    n = len(points)
    points, step = _normalized(points[by_slot]), step[by_slot].tolist()
    curves = [morton_keys(points.astype(np.int64) + shift).tolist() for shift in (0, 2731, 5461)]
    so_far: list[list[tuple[int, int]]] = [[], [], []]
    neighbors, distances = np.full((n, 6), MISSING), np.full((n, 6), 2**40, F)
    for slot, row in enumerate(by_slot):
        listed = []
        for keys, curve in zip(curves, so_far, strict=True):
            at = bisect.bisect(curve, (keys[slot], slot))
            listed += curve[max(at - 6, 0) : at][::-1] + curve[at : at + 6]
            curve.insert(at, (keys[slot], slot))
        others = np.array(list(dict.fromkeys(other for _, other in listed if step[other] != step[slot])), int)
        x, y, z = (points[others] - points[slot]).T
        distance = x * x + y * y + z * z
        best = np.argsort(distance, kind="stable")[:6]
        neighbors[row, : len(best)], distances[row, : len(best)] = by_slot[others[best]], distance[best]
    return neighbors, distances


def _normalized(points: Array) -> Array:
    points = np.where(abs(points) < 2.0**100, points, 0)
    sample = np.sort(points[:: len(points) // 1024 + 1], axis=0)
    low, high = sample[len(sample) // 128], sample[-1 - len(sample) // 128]
    scale = 4096 / max((high - low).max(), 2**-100)
    return clamp((points - (low + high) / 2) * scale + 4096, 0, 8192).astype(F)


def _with_keys(neighbors: Array, keys: list[KnownColumn], first: Array) -> Array:
    same_keys: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for row, key in enumerate(zip(first.tolist(), *(key.values.tolist() for key in keys), strict=True)):
        neighbors[row] = [*same_keys[key], *neighbors[row]][:6]
        same_keys[key] = [row, *same_keys[key]][:6]
    return neighbors


# The mixer, and labels


class Mixer:
    def __init__(self, stream: RangeDecoder, rate: float, first_table: Array, symbols: int = 32) -> None:
        self.stream, self.symbols = stream, symbols
        self.logits, self.rates = np.zeros((4, 1024, 32), F), np.full((4, 1024, 1), rate, F)
        self.logits[0] = first_table

    def prepare(self, rows: Array) -> None:
        """Find every lane's probabilities, given its row of each table."""
        self.rows = rows
        odds = rough_exp2(clamp(ordered_sum(self.logits[range(4), rows], axis=1), -60, 60))
        odds[:, self.symbols :] = 0
        self.ends, share = interval_ends(odds)
        self.probabilities = odds * share

    def read(self, lane: int) -> int:
        s = self.stream.symbol(self.ends[lane])
        probabilities, chosen = self.probabilities[lane], (np.arange(4), self.rows[lane])
        r = self.rates[chosen]
        self.logits[chosen] += ((np.arange(32) == s) - probabilities) * r
        self.rates[chosen] = np.maximum(r - r * r * ((1 - probabilities[s]) * (3 / 64)), 1 / 64)
        return s


def _read_labels(stream: Stream, template: Template, size: int, pace: int) -> Array:
    if pace == paces.QUICK:
        return paces.quick_labels(stream, template, size)
    mixer = Mixer(stream.coded, 0.75, np.where(np.arange(32) > size, -20, 0), 16 if pace == paces.LEAN else 32)
    labels = np.zeros(len(template.neighbors), np.int64)
    a, b, *_ = [reference.symbols for reference in template.references] + [np.zeros_like(labels)] * 2
    for rows in template.steps:
        t = labels[template.neighbors[rows]].T
        agreement = [16, 8, 4, 2, 1] @ (t[1:] == t[0])
        tables = 32 * t[0] + agreement, 32 * t[1] + t[2], 32 * a[rows] + t[0], 32 * a[rows] + b[rows]
        mixer.prepare(np.column_stack(tables))
        labels[rows] = [mixer.read(lane) for lane in range(len(rows))]
    return labels
