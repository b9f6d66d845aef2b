"""How the encoder chooses a tree for a column of integers. Nothing here binds a decoder."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.columns import estimates
from pcac_plugin.columns.grids import spread_sample
from pcac_plugin.columns.residuals import LIMIT, Digits
from pcac_plugin.columns.scene import Context, Scene, alone
from pcac_plugin.columns.trees import (
    MAX_DEPTH,
    Guide,
    Labels,
    Lattice,
    Model,
    Numbers,
    Plain,
    Ranks,
    Runs,
    Signs,
    Steps,
    Tree,
)
from pcac_plugin.entropy.mixer import SYMBOLS

_FEW_VALUES = 24
_RUN_LENGTH = 48  # the mean at which runs are cheaper than labels
_POPULAR = 8  # uses that earn a value its place in a partial table
_DIRECT_SPAN = 1 << 18  # below this, arrays indexed by value are faster than sorting


class Advice(NamedTuple):
    """What is already known of how to predict a column."""

    context: Context = Context()
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0
    memory: int = 0
    refine: Callable[[Numbers | Labels, Scene], Tree] | None = None  # improves a coder's parameters by trials


class _Option(NamedTuple):
    bits: float
    build: Callable[[], Tree]


def plan(values: np.ndarray, scene: Scene | None = None, advice: Advice = Advice(), depth: int = 0) -> Tree:
    """A tree for int64 values, one for each of the scene's rows."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high or len(values) < _FEW_VALUES:
        return Plain(values, low, (high - low).bit_length())
    column = _Column(values, low, high, scene or alone(len(values)), advice, depth)
    if depth < MAX_DEPTH:
        changes = values[1:] != values[:-1]
        if np.count_nonzero(changes) * _RUN_LENGTH < len(values):
            return column.runs(np.flatnonzero(changes) + 1)
        if advice.guide == Guide.SPHERE and low < 0:
            signs = advice._replace(digits=Digits(), guide=Guide.NONE)
            return Signs(column.child((values < 0).astype(np.int64), signs), column.child(np.abs(values), advice))
    return min(column.options(), key=lambda option: option.bits).build()


def find_lattice(values: np.ndarray, low: int, high: int) -> Lattice:
    """The coarsest lattice that holds the values, anchored at zero if it can be."""
    factor = int(np.gcd.reduce(spread_sample(values, 64) - low)) if high - low <= LIMIT else 1
    if factor != 1 and (factor == 0 or np.any((values - low) // factor * factor != values - low)):
        factor = max(int(np.gcd.reduce(values - low)), 1)
    return Lattice(low if low % factor or max(-low, high) > 2**53 else 0, factor)


class _Column:
    def __init__(self, values: np.ndarray, low: int, high: int, scene: Scene, advice: Advice, depth: int) -> None:
        self.values, self.low, self.high = values, low, high
        self.scene, self.advice, self.depth = scene, advice, depth

    def child(self, values: np.ndarray, advice: Advice) -> Tree:
        return plan(values, self.scene, advice, self.depth + 1)

    def aside(self, values: np.ndarray, digits: Digits = Digits()) -> Tree:
        return plan(values, None, Advice(digits=digits), self.depth + 1)

    def runs(self, starts: np.ndarray) -> Tree:
        edges = np.concatenate([[0], starts, [len(self.values)]])
        return Runs(len(edges) - 1, self.aside(np.diff(edges)), self.aside(self.values[edges[:-1]], self.advice.digits))

    def options(self) -> Iterator[_Option]:
        self.rows = estimates.sample_rows(self.scene, self.advice.context)
        self.sample = self.values[self.rows]
        self.siblings = [sibling.values[self.rows] for sibling in self.scene.siblings(self.advice.context)]
        width, count = (self.high - self.low).bit_length(), len(self.values)
        yield _Option(width + 1 - 100 / count, lambda: Plain(self.values, self.low, width))
        bits = float(width)
        if self.high - self.low <= LIMIT or max(-self.low, self.high) <= LIMIT:
            option = self._numbers()
            bits = option.bits
            yield option
        if self.depth < MAX_DEPTH:
            distinct, counts = np.unique(self.sample[0], return_counts=True)
            yield from self._labels(distinct, counts, bits)
            if self.depth < MAX_DEPTH - 1 and len(distinct) > 8:
                yield from self._steps()
                yield from self._ranks(counts)

    def _numbers(self) -> _Option:
        advice = self.advice
        lattice = Lattice() if advice.digits.count else find_lattice(self.values, self.low, self.high)
        if self.high - self.low > LIMIT:
            lattice = Lattice()
        sample = lattice.cells(self.sample)
        guide = advice.guide if lattice.origin == 0 else Guide.NONE

        def build() -> Tree:
            level, gains = min(round(estimates.typical_change(sample)), 60), estimates.gains(sample, self.siblings)
            low, high = ((end - lattice.origin) // lattice.factor for end in (self.low, self.high))
            model = Model(advice.context, low, high, level, advice.memory, gains, advice.digits, guide, advice.radius)
            return self._refined(Numbers(lattice.cells(self.values), lattice, model))

        bits = estimates.guided_bits(sample, advice.digits, guide, self.siblings, advice.radius)
        return _Option(bits, build)

    def _labels(self, distinct: np.ndarray, counts: np.ndarray, other_bits: float) -> Iterator[_Option]:
        common = np.argsort(-counts, kind="stable")[: SYMBOLS - 1]
        common = common[counts[common] > (len(counts) >= SYMBOLS)]
        missed = counts.sum() - counts[common].sum()
        if missed > counts.sum() * 0.8:
            return
        table = np.sort(distinct[common])
        labels = _label(self.sample[:2].ravel(), table, self.low, self.high).reshape(2, -1).astype(np.intp)
        given = estimates.entropy(np.bincount(labels[0] * SYMBOLS + labels[1])) - estimates.entropy(
            np.bincount(labels[1])
        )
        others = self.sample[0][labels[0] == len(table)].astype(np.float64)
        other_bits = max(other_bits, float(np.log2(1 + np.abs(np.diff(others))).mean()) + 1 if len(others) > 1 else 0)
        bits = given + missed / counts.sum() * other_bits + (len(table) ** 2 / 2 + 8 * len(table)) / len(labels[0])
        yield _Option(bits + 0.05 * len(table) - 0.4, lambda: self._build_labels(table))

    def _build_labels(self, table: np.ndarray) -> Tree:
        if self.high - self.low < SYMBOLS - 1:
            table = np.arange(self.high - self.low + 1) + self.low
        labels = _label(self.values, table, self.low, self.high)
        others = self.aside(self.values[labels == len(table)], self.advice.digits)
        return self._refined(Labels(len(table), self.aside(table), self.advice.context, labels, others))

    def _steps(self) -> Iterator[_Option]:
        steps = self.values[self.rows[0]] - self.values[self.rows[0] - 1]
        counts = np.sort(np.unique(steps, return_counts=True)[1])[::-1]
        missed = counts[SYMBOLS - 1 :].sum()
        if missed < len(steps) / 8 and self.depth == 0:
            bits = estimates.entropy(np.append(counts[: SYMBOLS - 1], missed))
            bits += missed / len(steps) * (math.log2(1 + np.abs(steps.astype(np.float64)).max()) + 2)
            advice = Advice(Context(siblings=self.advice.context.siblings), refine=self.advice.refine)
            yield _Option(bits - 0.3, lambda: Steps(self.child(np.diff(self.values, prepend=0), advice)))

    def _ranks(self, sample_counts: np.ndarray) -> Iterator[_Option]:
        count, span, size = len(self.values), self.high - self.low, sample_counts.sum()
        repeats = (sample_counts @ sample_counts - size) / size**2  # the chance that two values are equal
        if repeats * count < 1 or repeats * span < 3 or self.depth > 1:
            return
        if span < _DIRECT_SPAN:
            counts = np.bincount(self.values - self.low)
            distinct, counts = np.flatnonzero(counts) + self.low, counts[counts > 0]
        else:
            distinct, counts = np.unique(self.values, return_counts=True)
        yield self._ranks_in(distinct)
        popular = counts >= _POPULAR
        popular[0] = True
        if count / 4 < counts[popular].sum() < count * 0.95 and not self.advice.digits.count:
            yield self._ranks_in(distinct[popular])

    def _ranks_in(self, table: np.ndarray) -> _Option:
        ranks = np.searchsorted(table, self.sample, side="right") - 1
        excess = (self.sample[0] - table[ranks[0]]).view(np.uint64).astype(np.float64)
        gaps = np.diff(table.astype(np.float64)) / estimates.units_of(table[1:].astype(np.float64), self.advice.digits)
        table_bits = float(np.log2(1 + gaps).sum()) + len(table) + 200
        excess_bits = float(np.log2(1 + excess).mean()) + 1.5 * np.mean(excess > 0)

        def build() -> Tree:
            ranks = _ranks_of(self.values, table, self.high)
            advice = self.advice._replace(digits=Digits(), guide=Guide.NONE, memory=0)
            parts = self.child(ranks, advice), self.child(self.values - table[ranks], advice)
            return Ranks(len(table), self.aside(table, self.advice.digits), *parts)

        return _Option(estimates.predicted_bits(ranks) + excess_bits + table_bits / len(self.values) + 0.05, build)

    def _refined(self, tree: Numbers | Labels) -> Tree:
        return self.advice.refine(tree, self.scene) if self.advice.refine else tree


def _label(values: np.ndarray, table: np.ndarray, low: int, high: int) -> np.ndarray:
    """Each value's place in a sorted table, or the table's length."""

    def find(each: np.ndarray) -> np.ndarray:
        places = np.searchsorted(table, each)
        return np.where(table.take(places, mode="clip") == each, places, len(table)).astype(np.int8)

    return _look_up(values, low, high, find)


def _ranks_of(values: np.ndarray, table: np.ndarray, high: int) -> np.ndarray:
    """The last place in a sorted table, which starts with the least value, whose entry is not above each value."""
    if high - int(table[0]) >= _DIRECT_SPAN:
        return np.searchsorted(table, values, side="right") - 1
    return np.repeat(np.arange(len(table)), np.diff(table - table[0], append=high - table[0] + 1)).take(values - table[0])


def _look_up(values: np.ndarray, low: int, high: int, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`find(values)`, through a table of all values from low to high if that is less work."""
    return find(np.arange(high - low + 1) + low).take(values - low) if high - low < len(values) else find(values)
