"""Plans one column: estimates what each kind of tree would cost, and builds the cheapest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Search, Template
from pcac_plugin.coders.columns.planning import estimates, trials
from pcac_plugin.coders.columns.planning.estimates import Summary
from pcac_plugin.coders.columns.planning.lookups import commonest, find_lattice, labels_of, ranks_of
from pcac_plugin.coders.columns.quick.labels import CONTEXT_RADIX
from pcac_plugin.coders.columns.settings import Guide, PredictorSettings
from pcac_plugin.coders.columns.symbols import MAX_LABELS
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
from pcac_plugin.coders.integers.sampling import sample_indices, sample_of
from pcac_plugin.runtime.properties import cached_property

_FEW_VALUES = 24  # fewer cannot repay a coder's parameters
_NEGLIGIBLE, _QUICKLY_NEGLIGIBLE = 1024, 128  # a table so many times shorter than its column is not worth planning
_FEW_LABELS = 6  # with no more distinct values, labels always win
_ESTIMATE_ERROR = 1.5  # bits a value
_TRANSFORM_DEPTH = 2  # deltas and ranks are not tried from this depth
_MOST_UNLABELLED = 0.8  # the share of values that a table of labels may miss,
_MOST_UNLABELLED_DELTAS = 1 / 8  # and a table of deltas
_GAPLESS = 0.9  # the share of its span that a table of ranks may fill and still be worth having
_SMOOTH = 0.7  # without gaps, two values are about as likely to be adjacent as to be equal
_RANK_MEMORY = 4  # of the local regression: ranks follow a ray less closely than their values do
_ONE_COMMON_VALUE = 1 / 8  # the share of a sample from which even a quick plan looks for labels below the root
_SURVEY_BOOST = 5  # octaves: a survey's columns follow each other closely, so references are trusted sooner
_LABEL_SAMPLE, _GAP_SAMPLE = 2048, 1024
_TELLING = 0.97  # the share of the labels' entropy that a reference may leave
_POPULAR = 8  # uses that earn a value its place in a partial table of ranks
_DIRECT_SPAN = 1 << 18  # below this, arrays indexed by value are faster than sorting

# Corrections to the estimates, fitted to what the coders take on real files. In bits a value, unless said otherwise.
_PARAMETER_BITS = 100  # in all, for any node but a plain one
_RANK_TABLE_BITS = 200  # in all
_LABEL_BITS, _DELTA_LABEL_BITS = 0.02, 0.03  # for each entry of the table, which the mixer must learn
_LABEL_BONUS, _DELTA_BONUS = 0.3, 0.5  # what the mixer's other contexts save
_JITTER_SHARE = 0.7  # of their entropy that deltas cost if each fixes much of the next
_CLOCK_BONUS, _CLOCK_RESETS = 0.7, 1 / 32  # a predictor does badly on a clock, which goes back at most this often
_EXCESS_BITS, _RANK_BITS = 1.5, 0.05  # for each excess that is not zero, and for the second column


class ColumnHints(NamedTuple):
    """What a field's planner has settled about a column."""

    template: Template = Template()
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0
    local_memory: int = 0
    hurries: bool = False  # the column is a survey's: leave out the trees that seldom suit one
    use_trials: bool = False  # choose by coding, not by estimates
    quick: bool = False  # look at smaller samples, and only at the plainest trees for tables
    least_coded: int = _FEW_VALUES  # shorter sequences are stored plain


_ANY_DIGITS = Digits()


class _Candidate(NamedTuple):
    bits: float  # a value
    build: Callable[[], Tree]


def hints_for(rows: int, quick: bool) -> ColumnHints:
    """The hints that any column of a field starts from."""
    return ColumnHints(
        quick=quick, least_coded=max(rows // (_QUICKLY_NEGLIGIBLE if quick else _NEGLIGIBLE), _FEW_VALUES)
    )


def plan_column(
    values: np.ndarray, context: FieldContext, hints: ColumnHints, depth: int = 0, summary: Summary | None = None
) -> Tree:
    """A tree for int64 values, one for each of the context's rows."""
    summary = summary or estimates.summarize(values)
    if summary.low == summary.high or len(values) < hints.least_coded:
        return Plain(values, summary.low, (summary.high - summary.low).bit_length())
    planner = _ColumnPlanner(values, summary, context, hints, depth)
    if depth < MAX_DEPTH and summary.seldom_changes:
        return planner.runs()
    if depth < MAX_DEPTH and hints.guide == Guide.SPHERE and summary.low < 0:
        return planner.signs()
    return planner.cheapest()


class _ColumnPlanner:
    def __init__(
        self, values: np.ndarray, summary: Summary, context: FieldContext, hints: ColumnHints, depth: int
    ) -> None:
        self.values, self.low, self.high = values, summary.low, summary.high
        self.context, self.hints, self.depth = context, hints, depth

    @cached_property
    def lattice(self) -> Lattice:
        is_possible = not self.hints.digits.count and self.high - self.low <= LIMIT
        return find_lattice(self.values, self.low, self.high) if is_possible else Lattice()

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
        labels = labels_of(self.values, table, self.low, self.high)
        others = self._standalone(self.values.take((labels == len(table)).nonzero()[0]), self.hints.digits)
        template = self._with_telling_references(labels) if self.hints.quick else self.hints.template
        return self._refined(Labels(len(table), self._standalone(table), template, labels, others))

    def cheapest(self) -> Tree:
        candidates = sorted(self._candidates(), key=lambda candidate: candidate.bits)
        close = [each for each in candidates if each.bits < candidates[0].bits + _ESTIMATE_ERROR]
        if self.hints.use_trials and len(close) > 1:
            self.hints = self.hints._replace(use_trials=False)
            close.sort(key=lambda candidate: trials.size_bytes(candidate.build(), self.context))
            self.hints = self.hints._replace(use_trials=True)
        return close[0].build()

    def _candidates(self) -> Iterator[_Candidate]:
        self.rows = estimates.sample_rows(self.context, self.hints.template, self.hints.quick)
        self.sample = self.values.take(self.rows)
        span, can_branch = self.high - self.low, self.depth < MAX_DEPTH
        width = span.bit_length()
        yield _Candidate(width + 1 - _PARAMETER_BITS / len(self.values), lambda: Plain(self.values, self.low, width))
        distinct, counts = estimates.tally(self.sample[0])
        is_categorical, bits = len(distinct) <= _FEW_LABELS and span < MAX_LABELS and can_branch, float(width)
        if not is_categorical and (span <= LIMIT or max(-self.low, self.high) <= LIMIT):
            yield (numbers := self._numbers())
            bits = numbers.bits
        is_spread = span >= MAX_LABELS and counts.max() < _ONE_COMMON_VALUE * counts.sum()
        if self.hints.quick and self.depth and is_spread:
            return
        if can_branch:
            yield from self._labels(distinct, counts, bits)
        if self.depth < _TRANSFORM_DEPTH and not is_categorical:
            yield from self._deltas()
            yield from self._ranks(distinct, counts)

    def _numbers(self) -> _Candidate:
        template, digits, guide, radius, local_memory, *_ = self.hints
        lattice = self.lattice
        guide = Guide.NONE if lattice.origin else guide
        references = [column.values.take(self.rows) for column in self.context.references(template)]
        sample, guides = lattice.cells(self.sample), estimates.guide_sample(guide, references, radius)

        def build() -> Tree:
            low, high = ((end - lattice.origin) // lattice.factor for end in (self.low, self.high))
            are_in_line = template.search == Search.ALONG_LINE and not template.stride
            log_scale, extrapolates = estimates.first_state(sample, guides, may_extrapolate=are_in_line)
            is_boosted = self.hints.hurries and not self.hints.quick and not guide
            gains = estimates.gains(log_scale + _SURVEY_BOOST * is_boosted, references)
            settings = PredictorSettings(
                template, low, high, log_scale, local_memory, extrapolates, gains, digits, guide, radius
            )
            return self._refined(Numbers(lattice.cells(self.values), lattice, settings))

        return _Candidate(estimates.predicted_bits(sample, digits, guides), build)

    def _labels(self, distinct: np.ndarray, counts: np.ndarray, other_bits: float) -> Iterator[_Candidate]:
        """`other_bits` is the least that a value outside the table costs."""
        table, missed = commonest(distinct, counts)
        if missed < _MOST_UNLABELLED and (self.depth or not self.hints.hurries or missed < _MOST_UNLABELLED_DELTAS):
            labels = labels_of(self.sample[:2], table, self.low, self.high)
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
        table, missed = commonest(distinct, counts)
        ascends = np.count_nonzero(deltas <= 0) <= 1  # as a table of ranks does

        def build() -> Tree:
            deltas = np.empty_like(self.values)
            deltas[0] = self.values[0]
            np.subtract(self.values[1:], self.values[:-1], out=deltas[1:])
            hints = self._unrelated_hints()._replace(template=Template(references=self.hints.template.references))
            summary = estimates.summarize(deltas)
            planner = _ColumnPlanner(deltas, summary, self.context, hints, self.depth + 1)
            return Deltas(planner.runs() if summary.seldom_changes else planner.labelled(table))

        if missed < _MOST_UNLABELLED_DELTAS and (self.depth == 0 or ascends):
            bits = -float(np.log2(counts / len(deltas)) @ counts) / len(deltas)
            bits += missed * math.log2(1 + np.abs(deltas.astype(np.float64)).max())
            are_jittered = int(table[-1]) - int(table[0]) > 16 * len(table)
            bits *= _JITTER_SHARE if are_jittered else 1
            is_clock = are_jittered and np.count_nonzero(deltas < 0) <= _CLOCK_RESETS * len(deltas)
            bits -= _CLOCK_BONUS * is_clock
            yield _Candidate(bits + _DELTA_LABEL_BITS * len(table) - _DELTA_BONUS, build)

    def _ranks(self, sample_values: np.ndarray, sample_counts: np.ndarray) -> Iterator[_Candidate]:
        """Ranks in a table of all the values, or of the popular ones."""
        count, span, sample_size = len(self.values), self.high - self.low, sample_counts.sum()
        chance_of_equal = (sample_counts @ sample_counts - sample_size) / sample_size**2
        if self.hints.hurries and self.hints.quick and self.hints.local_memory:  # positions, whose tables are long
            return
        if chance_of_equal * count < 1 or chance_of_equal * span < 3:  # values do not repeat, or leave no gaps
            return
        are_adjacent = sample_values[1:] - sample_values[:-1] == self.lattice.factor
        chance_of_adjacent = (sample_counts[1:] * sample_counts[:-1]) @ are_adjacent / sample_size**2
        if chance_of_adjacent > _SMOOTH * chance_of_equal and not self.hints.use_trials:
            return
        if span < _DIRECT_SPAN:
            counts = estimates.histogram(self.values, self.low, self.high)
            used = (counts > 0).nonzero()[0]
            distinct, counts = used + self.low, counts.take(used)
        else:
            distinct, counts = estimates.tally(self.values)
        whole = self._ranks_in(distinct, True) if len(distinct) < _GAPLESS * span else None
        yield from [whole] if whole else []
        popular = counts >= _POPULAR
        popular[0] = True
        if count / 4 < counts[popular].sum() < count * 0.95 and not (whole and self.hints.hurries):
            partial = self._ranks_in(distinct[popular], False)
            # An excess would lose the significant digits, so such values become ranks first.
            yield partial._replace(build=whole.build) if whole and self.hints.digits.count else partial

    def _ranks_in(self, table: np.ndarray, is_whole: bool) -> _Candidate:
        ranks, digits = ranks_of(self.sample, table, self.high), self.hints.digits
        excess = (self.sample[0] - table[ranks[0]]).view(np.uint64).astype(np.float64)
        excess /= units_of(self.sample[0].astype(np.float64), digits)
        lower, upper = (sample_of(each, _GAP_SAMPLE).astype(np.float64) for each in (table[:-1], table[1:]))
        gap_bits = float(np.log2(1 + (upper - lower) / units_of(upper, digits)).sum()) / max(len(upper), 1)
        table_bits = (gap_bits + 1) * len(table) + _RANK_TABLE_BITS
        excess_bits = float(np.log2(1 + excess).mean()) + _EXCESS_BITS * np.mean(excess > 0)

        def build() -> Tree:
            ranks = ranks_of(self.values, table, self.high)
            hints = self.hints._replace(
                digits=Digits(), guide=Guide.NONE, local_memory=_RANK_MEMORY * bool(self.hints.local_memory)
            )
            excess = Plain(ranks, 0, 0) if is_whole else self._child(self.values - table[ranks], hints)
            return Ranks(len(table), self._standalone(table, digits), self._child(ranks, hints), excess)

        bits = estimates.predicted_bits(ranks) + excess_bits + table_bits / len(self.values)
        return _Candidate(bits + _RANK_BITS, build)

    def _with_telling_references(self, labels: np.ndarray) -> Template:
        """Quick labels have a single context, which a reference that says little would only dilute."""
        template, slots = self.hints.template, sample_indices(len(labels), _LABEL_SAMPLE)
        if not template.references:
            return template
        sample, telling = labels.take(self.context.interleaving.rows_at(slots)), []
        for back, column in zip(template.references, self.context.references(template), strict=True):
            symbols = column.symbols.take(slots)
            entropy, conditional_entropy = estimates.entropies(sample, symbols)
            if conditional_entropy < _TELLING * entropy:
                telling.append((conditional_entropy, back, int(symbols.max())))
        fit_together = all(greatest < CONTEXT_RADIX for _, _, greatest in telling)
        return template._replace(references=tuple(back for _, back, _ in sorted(telling)[: 2 if fit_together else 1]))

    def _child(self, values: np.ndarray, hints: ColumnHints) -> Tree:
        return plan_column(values, self.context, hints, self.depth + 1)

    def _standalone(self, values: np.ndarray, digits: Digits = _ANY_DIGITS) -> Tree:
        hints = self._unrelated_hints()._replace(digits=digits)
        return plan_column(values, FieldContext.standalone(len(values)), hints, self.depth + 1)

    def _unrelated_hints(self) -> ColumnHints:
        """Only those that say how hard to look."""
        return ColumnHints(use_trials=self.hints.use_trials, quick=self.hints.quick, least_coded=self.hints.least_coded)

    def _refined(self, tree: Numbers | Labels) -> Tree:
        return trials.refine(tree, self.context) if self.hints.use_trials else tree
