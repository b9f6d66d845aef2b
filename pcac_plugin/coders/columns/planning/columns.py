"""Plans one column: estimates what each kind of tree would cost, and builds the cheapest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Search, Template
from pcac_plugin.coders.columns.labels import MAX_LABELS
from pcac_plugin.coders.columns.planning import estimates, trials
from pcac_plugin.coders.columns.settings import Guide, PredictorSettings
from pcac_plugin.coders.columns.trees import (
    MAX_DEPTH,
    Deltas,
    Labels,
    Lattice,
    Numbers,
    Plain,
    Ranks,
    Runs,
    Signs,
    Tree,
)
from pcac_plugin.coders.integers.digits import LIMIT, Digits, units_of
from pcac_plugin.coders.integers.sampling import sample_of

_FEW_VALUES = 24  # fewer cannot repay a coder's parameters
_FEW_LABELS = 6  # with no more distinct values, labels always win
_RUN_LENGTH = 48  # the mean at which runs are cheaper than labels
_ESTIMATE_ERROR = 1.5  # bits a value
_TRANSFORM_DEPTH = 2  # deltas and ranks are not tried from this depth
_MOST_UNLABELLED = 0.8  # the share of values that a table of labels may miss,
_MOST_UNLABELLED_DELTAS = 1 / 8  # and a table of deltas
_GAPLESS = 0.9  # the share of its span that a table of ranks may fill and still be worth having
_POPULAR = 8  # uses that earn a value its place in a partial table of ranks
_DIRECT_SPAN = 1 << 18  # below this, arrays indexed by value are faster than sorting

# Corrections to the estimates, fitted to what the coders take on real files. In bits a value, unless said otherwise.
_PARAMETER_BITS = 100  # in all, for any node but a plain one
_RANK_TABLE_BITS = 200  # in all
_LABEL_BITS, _DELTA_LABEL_BITS = 0.02, 0.03  # for each entry of the table, which the mixer must learn
_LABEL_BONUS, _DELTA_BONUS = 0.3, 0.5  # what the mixer's other contexts save
_JITTER_SHARE = 0.7  # of their entropy that deltas cost if each fixes much of the next
_EXCESS_BITS, _RANK_BITS = 1.5, 0.05  # for each excess that is not zero, and for the second column


class ColumnHints(NamedTuple):
    """What a field's planner has settled about a column."""

    template: Template = Template()
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0
    local_memory: int = 0
    use_trials: bool = False  # choose by coding, not by estimates


_NO_HINTS, _ANY_DIGITS = ColumnHints(), Digits()


class _Candidate(NamedTuple):
    bits: float  # a value
    build: Callable[[], Tree]


def plan_column(
    values: np.ndarray, context: FieldContext | None = None, hints: ColumnHints = _NO_HINTS, depth: int = 0
) -> Tree:
    """A tree for int64 values, one for each of the context's rows. With no context, they stand alone."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high or len(values) < _FEW_VALUES:
        return Plain(values, low, (high - low).bit_length())
    planner = _ColumnPlanner(values, low, high, context or FieldContext.standalone(len(values)), hints, depth)
    if depth < MAX_DEPTH and seldom_changes(values):
        return planner.runs()
    if depth < MAX_DEPTH and hints.guide == Guide.SPHERE and low < 0:
        return planner.signs()
    return planner.cheapest()


def seldom_changes(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values[1:] != values[:-1]) * _RUN_LENGTH < len(values))


def find_lattice(values: np.ndarray, low: int, high: int) -> Lattice:
    """The coarsest lattice that holds the values, anchored at zero if it can be."""
    factor = int(np.gcd.reduce(sample_of(values, 64) - low)) if high - low <= LIMIT else 1
    if factor != 1 and (factor == 0 or np.any((values - low) // factor * factor != values - low)):
        factor = max(int(np.gcd.reduce(values - low)), 1)
    return Lattice(low if low % factor or max(-low, high) > 2**53 else 0, factor)


class _ColumnPlanner:
    def __init__(
        self, values: np.ndarray, low: int, high: int, context: FieldContext, hints: ColumnHints, depth: int
    ) -> None:
        self.values, self.low, self.high = values, low, high
        self.context, self.hints, self.depth = context, hints, depth

    def runs(self) -> Tree:
        edges = np.concatenate([[0], np.flatnonzero(self.values[1:] != self.values[:-1]) + 1, [len(self.values)]])
        lengths, values = np.diff(edges), self.values[edges[:-1]]
        return Runs(len(lengths), self._standalone(lengths), self._standalone(values, self.hints.digits))

    def signs(self) -> Tree:
        negative, unguided = (self.values < 0).astype(np.int64), self.hints._replace(digits=Digits(), guide=Guide.NONE)
        return Signs(self._child(negative, unguided), self._child(np.abs(self.values), self.hints))

    def labelled(self, table: np.ndarray) -> Tree:
        if self.high - self.low < min(MAX_LABELS, len(self.values)):
            table = np.arange(self.high - self.low + 1) + self.low
        labels = _labels_of(self.values, table, self.low, self.high)
        others = self._standalone(self.values[labels == len(table)], self.hints.digits)
        return self._refined(Labels(len(table), self._standalone(table), self.hints.template, labels, others))

    def cheapest(self) -> Tree:
        candidates = sorted(self._candidates(), key=lambda candidate: candidate.bits)
        close = [each for each in candidates if each.bits < candidates[0].bits + _ESTIMATE_ERROR]
        if self.hints.use_trials and len(close) > 1:
            self.hints = self.hints._replace(use_trials=False)
            close.sort(key=lambda candidate: trials.size_bytes(candidate.build(), self.context))
            self.hints = self.hints._replace(use_trials=True)
        return close[0].build()

    def _candidates(self) -> Iterator[_Candidate]:
        self.rows = estimates.sample_rows(self.context, self.hints.template)
        self.sample = self.values.take(self.rows)
        span, can_branch = self.high - self.low, self.depth < MAX_DEPTH
        width = span.bit_length()
        yield _Candidate(width + 1 - _PARAMETER_BITS / len(self.values), lambda: Plain(self.values, self.low, width))
        distinct, counts = estimates.tally(self.sample[0])
        is_categorical, bits = len(distinct) <= _FEW_LABELS and span < MAX_LABELS and can_branch, float(width)
        if not is_categorical and (span <= LIMIT or max(-self.low, self.high) <= LIMIT):
            yield (numbers := self._numbers())
            bits = numbers.bits
        if can_branch:
            yield from self._labels(distinct, counts, bits)
        if self.depth < _TRANSFORM_DEPTH and not is_categorical:
            yield from self._deltas()
            yield from self._ranks(counts)

    def _numbers(self) -> _Candidate:
        template, digits, guide, radius, local_memory, _ = self.hints
        may_have_lattice = not digits.count and self.high - self.low <= LIMIT
        lattice = find_lattice(self.values, self.low, self.high) if may_have_lattice else Lattice()
        guide = Guide.NONE if lattice.origin else guide
        references = [column.values.take(self.rows) for column in self.context.references(template)]
        sample, guides = lattice.cells(self.sample), estimates.guide_sample(guide, references, radius)

        def build() -> Tree:
            low, high = ((end - lattice.origin) // lattice.factor for end in (self.low, self.high))
            are_in_line = template.search == Search.ALONG_LINE and not template.stride
            log_scale, extrapolates = estimates.first_state(sample, guides, may_extrapolate=are_in_line)
            gains = estimates.gains(log_scale, references)
            settings = PredictorSettings(
                template, low, high, log_scale, local_memory, extrapolates, gains, digits, guide, radius
            )
            return self._refined(Numbers(lattice.cells(self.values), lattice, settings))

        return _Candidate(estimates.predicted_bits(sample, digits, guides), build)

    def _labels(self, distinct: np.ndarray, counts: np.ndarray, other_bits: float) -> Iterator[_Candidate]:
        """`other_bits` is the least that a value outside the table costs."""
        table, missed = _commonest(distinct, counts)
        if missed < _MOST_UNLABELLED:
            labels = _labels_of(self.sample[:2], table, self.low, self.high)
            others = self.sample[0][labels[0] == len(table)].astype(np.float64)
            if len(others) > 1:
                other_bits = max(other_bits, float(np.log2(1 + np.abs(np.diff(others))).mean()) + 1)
            bits = estimates.entropies(labels[0], labels[1])[1] + missed * other_bits
            table_bits = len(table) * (_LABEL_BITS + 8 / len(self.values))
            yield _Candidate(bits + table_bits - _LABEL_BONUS, lambda: self.labelled(table))

    def _deltas(self) -> Iterator[_Candidate]:
        """Deltas as labels: a few that recur, as between a scanner's pulses."""
        deltas = self.sample[0] - self.values.take(self.rows[0] - 1)
        distinct, counts = estimates.tally(deltas)
        table, missed = _commonest(distinct, counts)
        ascends = np.count_nonzero(deltas <= 0) <= 1  # as a table of ranks does

        def build() -> Tree:
            deltas = np.diff(self.values, prepend=0)
            hints = ColumnHints(Template(references=self.hints.template.references), use_trials=self.hints.use_trials)
            planner = _ColumnPlanner(deltas, int(deltas.min()), int(deltas.max()), self.context, hints, self.depth + 1)
            return Deltas(planner.runs() if seldom_changes(deltas) else planner.labelled(table))

        if missed < _MOST_UNLABELLED_DELTAS and (self.depth == 0 or ascends):
            bits = -float(np.log2(counts / len(deltas)) @ counts) / len(deltas)
            bits += missed * math.log2(1 + np.abs(deltas.astype(np.float64)).max())
            are_jittered = int(table[-1]) - int(table[0]) > 16 * len(table)
            bits *= _JITTER_SHARE if are_jittered else 1
            yield _Candidate(bits + _DELTA_LABEL_BITS * len(table) - _DELTA_BONUS, build)

    def _ranks(self, sample_counts: np.ndarray) -> Iterator[_Candidate]:
        """Ranks in a table of all the values, or of the popular ones."""
        count, span, sample_size = len(self.values), self.high - self.low, sample_counts.sum()
        chance_of_equal = (sample_counts @ sample_counts - sample_size) / sample_size**2
        if chance_of_equal * count < 1 or chance_of_equal * span < 3:  # values do not repeat, or leave no gaps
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
            yield partial._replace(build=whole.build) if whole and self.hints.digits.count else partial

    def _ranks_in(self, table: np.ndarray) -> _Candidate:
        ranks, digits = _ranks_of(self.sample, table, self.high), self.hints.digits
        excess = (self.sample[0] - table[ranks[0]]).view(np.uint64).astype(np.float64)
        excess /= units_of(self.sample[0].astype(np.float64), digits)
        gaps = np.diff(table.astype(np.float64)) / units_of(table[1:].astype(np.float64), digits)
        table_bits = float(np.log2(1 + gaps).sum()) + len(table) + _RANK_TABLE_BITS
        excess_bits = float(np.log2(1 + excess).mean()) + _EXCESS_BITS * np.mean(excess > 0)

        def build() -> Tree:
            ranks = _ranks_of(self.values, table, self.high)
            hints = self.hints._replace(digits=Digits(), guide=Guide.NONE, local_memory=0)
            parts = self._child(ranks, hints), self._child(self.values - table[ranks], hints)
            return Ranks(len(table), self._standalone(table, digits), *parts)

        bits = estimates.predicted_bits(ranks) + excess_bits + table_bits / len(self.values)
        return _Candidate(bits + _RANK_BITS, build)

    def _child(self, values: np.ndarray, hints: ColumnHints) -> Tree:
        return plan_column(values, self.context, hints, self.depth + 1)

    def _standalone(self, values: np.ndarray, digits: Digits = _ANY_DIGITS) -> Tree:
        return plan_column(values, None, ColumnHints(digits=digits, use_trials=self.hints.use_trials), self.depth + 1)

    def _refined(self, tree: Numbers | Labels) -> Tree:
        return trials.refine(tree, self.context) if self.hints.use_trials else tree


def _commonest(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """A sorted table of labels, and the share of the sample that it misses."""
    if len(counts) <= MAX_LABELS:
        return distinct, 0.0
    common = np.flatnonzero(counts > 1)
    common = common[np.argsort(-counts[common], kind="stable")[:MAX_LABELS]]
    return np.sort(distinct[common]), 1 - counts[common].sum() / counts.sum()


def _labels_of(values: np.ndarray, table: np.ndarray, low: int, high: int) -> np.ndarray:
    """Each value's place in a sorted table, or the table's length."""

    def find(each: np.ndarray) -> np.ndarray:
        places = np.searchsorted(table, each)
        return np.where(table.take(places, mode="clip") == each, places, len(table)).astype(np.int8)

    return find(np.arange(high - low + 1) + low).take(values - low) if high - low < values.size else find(values)


def _ranks_of(values: np.ndarray, table: np.ndarray, high: int) -> np.ndarray:
    """The last place in a sorted table, which starts with the least value, whose entry is not above each value."""
    if high - int(table[0]) >= 32 * values.size:  # searching is less work than listing the rank of every integer
        return np.searchsorted(table, values, side="right") - 1
    widths = np.diff(table - table[0], append=high - table[0] + 1)
    return np.repeat(np.arange(len(table)), widths).take(values - table[0])
