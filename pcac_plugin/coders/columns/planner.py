"""How the encoder chooses a tree for a column of integers. Nothing here binds a decoder."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import estimates, trials
from pcac_plugin.coders.columns.scene import Context, Scene, alone
from pcac_plugin.coders.columns.trees import (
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
from pcac_plugin.coders.integers.digits import LIMIT, Digits, units_of
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.numerics.entropy.mixer import SYMBOLS

_FEW_VALUES = 24
_FEW_LABELS = 6
_RUN_LENGTH = 48  # the mean at which runs are cheaper than labels
_CLOSE = 1.5  # bits a value by which an estimate may be wrong
_GAPLESS = 0.9  # the share of its span that a table may fill and still be worth having
_POPULAR = 8  # uses that earn a value its place in a partial table
_DIRECT_SPAN = 1 << 18  # below this, arrays indexed by value are faster than sorting


class Advice(NamedTuple):
    """What is already known of how to predict a column."""

    context: Context = Context()
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0
    memory: int = 0
    thorough: bool = False  # choose by trials, not by estimates


_NO_ADVICE, _ANY_DIGITS = Advice(), Digits()


class _Option(NamedTuple):
    bits: float
    build: Callable[[], Tree]


def plan(values: np.ndarray, scene: Scene | None = None, advice: Advice = _NO_ADVICE, depth: int = 0) -> Tree:
    """A tree for int64 values, one for each of the scene's rows."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high or len(values) < _FEW_VALUES:
        return Plain(values, low, (high - low).bit_length())
    column = _Column(values, low, high, scene or alone(len(values)), advice, depth)
    if depth < MAX_DEPTH:
        if seldom_changes(values):
            return column.runs()
        if advice.guide == Guide.SPHERE and low < 0:
            signs = advice._replace(digits=Digits(), guide=Guide.NONE)
            return Signs(column.child((values < 0).astype(np.int64), signs), column.child(np.abs(values), advice))
    return column.best()


def seldom_changes(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values[1:] != values[:-1]) * _RUN_LENGTH < len(values))


def find_lattice(values: np.ndarray, low: int, high: int) -> Lattice:
    """The coarsest lattice that holds the values, anchored at zero if it can be."""
    factor = int(np.gcd.reduce(sample_of(values, 64) - low)) if high - low <= LIMIT else 1
    if factor != 1 and (factor == 0 or np.any((values - low) // factor * factor != values - low)):
        factor = max(int(np.gcd.reduce(values - low)), 1)
    return Lattice(low if low % factor or max(-low, high) > 2**53 else 0, factor)


class _Column:
    def __init__(self, values: np.ndarray, low: int, high: int, scene: Scene, advice: Advice, depth: int) -> None:
        self.values, self.low, self.high = values, low, high
        self.scene, self.advice, self.depth = scene, advice, depth

    def child(self, values: np.ndarray, advice: Advice) -> Tree:
        return plan(values, self.scene, advice, self.depth + 1)

    def aside(self, values: np.ndarray, digits: Digits = _ANY_DIGITS) -> Tree:
        return plan(values, None, Advice(digits=digits, thorough=self.advice.thorough), self.depth + 1)

    def runs(self) -> Tree:
        edges = np.concatenate([[0], np.flatnonzero(self.values[1:] != self.values[:-1]) + 1, [len(self.values)]])
        return Runs(len(edges) - 1, self.aside(np.diff(edges)), self.aside(self.values[edges[:-1]], self.advice.digits))

    def best(self) -> Tree:
        options = sorted(self._options(), key=lambda option: option.bits)
        close = [option for option in options if option.bits < options[0].bits + _CLOSE]
        if self.advice.thorough and len(close) > 1:
            self.advice = self.advice._replace(thorough=False)
            close.sort(key=lambda option: trials.size_bytes(option.build(), self.scene))
            self.advice = self.advice._replace(thorough=True)
        return close[0].build()

    def _options(self) -> Iterator[_Option]:
        self.rows = estimates.sample_rows(self.scene, self.advice.context)
        self.sample = self.values.take(self.rows)
        self.siblings = [sibling.values.take(self.rows) for sibling in self.scene.siblings(self.advice.context)]
        width, count = (self.high - self.low).bit_length(), len(self.values)
        yield _Option(width + 1 - 100 / count, lambda: Plain(self.values, self.low, width))
        bits = float(width)
        distinct, counts = estimates.tally(self.sample[0])
        few = len(distinct) <= _FEW_LABELS and self.high - self.low < SYMBOLS - 1 and self.depth < MAX_DEPTH
        if not few and (self.high - self.low <= LIMIT or max(-self.low, self.high) <= LIMIT):
            yield (option := self._numbers())
            bits = option.bits
        if self.depth < MAX_DEPTH:
            yield from self._labels(distinct, counts, bits)
        if self.depth < 2 and not few:
            yield from self._steps()
            yield from self._ranks(counts)

    def _numbers(self) -> _Option:
        context, digits, guide, radius, memory, _ = self.advice
        on_lattice = not digits.count and self.high - self.low <= LIMIT
        lattice = find_lattice(self.values, self.low, self.high) if on_lattice else Lattice()
        guide = Guide.NONE if lattice.origin else guide
        sample, guides = lattice.cells(self.sample), estimates.guide_of(guide, self.siblings, radius)

        def build() -> Tree:
            low, high = ((end - lattice.origin) // lattice.factor for end in (self.low, self.high))
            level, strides = estimates.start_of(sample, guides, in_line=context[:2] == Context()[:2])
            gains = estimates.gains(level, self.siblings)
            model = Model(context, low, high, level, memory, strides, gains, digits, guide, radius)
            return self._refined(Numbers(lattice.cells(self.values), lattice, model))

        return _Option(estimates.predicted_bits(sample, digits, guides), build)

    def _labels(self, distinct: np.ndarray, counts: np.ndarray, other_bits: float) -> Iterator[_Option]:
        table, missed = _commonest(distinct, counts)
        if missed < 0.8:
            labels = _label(self.sample[:2], table, self.low, self.high)
            others = self.sample[0][labels[0] == len(table)].astype(np.float64)
            if len(others) > 1:
                other_bits = max(other_bits, float(np.log2(1 + np.abs(np.diff(others))).mean()) + 1)
            bits = estimates.entropies(labels[0], labels[1])[1] + missed * other_bits
            yield _Option(bits + len(table) * (0.02 + 8 / len(self.values)) - 0.3, lambda: self.labelled(table))

    def labelled(self, table: np.ndarray) -> Tree:
        if self.high - self.low < min(SYMBOLS - 1, len(self.values)):
            table = np.arange(self.high - self.low + 1) + self.low
        labels = _label(self.values, table, self.low, self.high)
        others = self.aside(self.values[labels == len(table)], self.advice.digits)
        return self._refined(Labels(len(table), self.aside(table), self.advice.context, labels, others))

    def _steps(self) -> Iterator[_Option]:
        """The steps as labels: a few that recur, as between a scanner's pulses."""
        steps = self.sample[0] - self.values.take(self.rows[0] - 1)
        distinct, counts = estimates.tally(steps)
        table, missed = _commonest(distinct, counts)
        is_table = np.count_nonzero(steps <= 0) <= 1
        if missed < 1 / 8 and (self.depth == 0 or is_table):
            bits = -float(np.log2(counts / len(steps)) @ counts) / len(steps)
            bits += missed * math.log2(1 + np.abs(steps.astype(np.float64)).max())
            jittered = int(table[-1]) - int(table[0]) > 16 * len(table)  # each step fixes much of the next
            yield _Option(bits * (0.7 if jittered else 1) + 0.03 * len(table) - 0.5, lambda: self._stepped(table))

    def _stepped(self, table: np.ndarray) -> Tree:
        steps = np.diff(self.values, prepend=0)
        advice = Advice(Context(siblings=self.advice.context.siblings), thorough=self.advice.thorough)
        column = _Column(steps, int(steps.min()), int(steps.max()), self.scene, advice, self.depth + 1)
        return Steps(column.runs() if seldom_changes(steps) else column.labelled(table))

    def _ranks(self, sample_counts: np.ndarray) -> Iterator[_Option]:
        count, span, size = len(self.values), self.high - self.low, sample_counts.sum()
        repeats = (sample_counts @ sample_counts - size) / size**2  # the chance that two values are equal
        if repeats * count < 1 or repeats * span < 3:
            return
        if span < _DIRECT_SPAN:
            counts = np.bincount(self.values - self.low)
            distinct, counts = np.flatnonzero(counts) + self.low, counts[counts > 0]
        else:
            distinct, counts = estimates.tally(self.values)
        whole = self._ranks_in(distinct) if len(distinct) < _GAPLESS * span else None
        yield from [whole] if whole else []
        popular = counts >= _POPULAR
        popular[0] = True
        if count / 4 < counts[popular].sum() < count * 0.95:
            partial = self._ranks_in(distinct[popular])
            # An excess would lose the significant digits, so such values become ranks first.
            yield partial._replace(build=whole.build) if whole and self.advice.digits.count else partial

    def _ranks_in(self, table: np.ndarray) -> _Option:
        ranks = _ranks_of(self.sample, table, self.high)
        excess = (self.sample[0] - table[ranks[0]]).view(np.uint64).astype(np.float64)
        excess /= units_of(self.sample[0].astype(np.float64), self.advice.digits)
        gaps = np.diff(table.astype(np.float64)) / units_of(table[1:].astype(np.float64), self.advice.digits)
        table_bits = float(np.log2(1 + gaps).sum()) + len(table) + 200
        excess_bits = float(np.log2(1 + excess).mean()) + 1.5 * np.mean(excess > 0)

        def build() -> Tree:
            ranks = _ranks_of(self.values, table, self.high)
            advice = self.advice._replace(digits=Digits(), guide=Guide.NONE, memory=0)
            parts = self.child(ranks, advice), self.child(self.values - table[ranks], advice)
            return Ranks(len(table), self.aside(table, self.advice.digits), *parts)

        return _Option(estimates.predicted_bits(ranks) + excess_bits + table_bits / len(self.values) + 0.05, build)

    def _refined(self, tree: Numbers | Labels) -> Tree:
        return trials.refine(tree, self.scene) if self.advice.thorough else tree


def _commonest(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """A sorted table of labels, and the share of the sample that it misses."""
    if len(counts) < SYMBOLS:
        return distinct, 0.0
    common = np.flatnonzero(counts > 1)
    common = common[np.argsort(-counts[common], kind="stable")[: SYMBOLS - 1]]
    return np.sort(distinct[common]), 1 - counts[common].sum() / counts.sum()


def _label(values: np.ndarray, table: np.ndarray, low: int, high: int) -> np.ndarray:
    """Each value's place in a sorted table, or the table's length."""

    def find(each: np.ndarray) -> np.ndarray:
        places = np.searchsorted(table, each)
        return np.where(table.take(places, mode="clip") == each, places, len(table)).astype(np.int8)

    return _look_up(values, low, high, find)


def _ranks_of(values: np.ndarray, table: np.ndarray, high: int) -> np.ndarray:
    """The last place in a sorted table, which starts with the least value, whose entry is not above each value."""
    if high - int(table[0]) >= 32 * values.size:
        return np.searchsorted(table, values, side="right") - 1
    return np.repeat(np.arange(len(table)), np.diff(table - table[0], append=high - table[0] + 1)).take(
        values - table[0]
    )


def _look_up(values: np.ndarray, low: int, high: int, find: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`find(values)`, through a table of all values from low to high if that is less work."""
    return find(np.arange(high - low + 1) + low).take(values - low) if high - low < values.size else find(values)
