"""Plans a field: the order of its columns, the fields that it depends on, and each column's template."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from pcac_plugin.coders.columns.context import MAX_REFERENCES, CodedColumn, FieldContext, Search, Template
from pcac_plugin.coders.columns.planning import estimates
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis
from pcac_plugin.coders.columns.planning.columns import ColumnHints, hints_for, plan_column
from pcac_plugin.coders.columns.settings import Guide
from pcac_plugin.coders.columns.trees import Tree
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.tables import FEW_POINTS, IntegerTable

PERMUTATIONS = tuple(itertools.permutations(range(3)))  # the orders of three columns, by their numbers in a stream

_WORTH_A_REFERENCE = 0.01  # bits a value
_WORTH_A_DEPENDENCY = 0.03  # more, as the other field must then be decoded whenever this one is
_WORTH_OF_SPACE = 0.3  # what the neighbours after the first add, if they lie all around
_DEPENDENCIES, _DEPENDENCIES_WITH_TRIALS = 2, 4
_RECENT_FIELDS = 24  # only these are weighed as dependencies, so that many fields do not take quadratic time
_FEW_ROWS = 64  # too few to learn from
_WORTH_KEYS = 64  # the span of values; narrower columns are labels, which learn the same from references' symbols
_VECTOR_SAMPLE = 256
_LEAST_RADIUS = 100  # shorter vectors have too few directions for their length to say much


class FieldPlanner:
    """Chooses how each column of one field is predicted. Ask for a column's plan once those before it are coded."""

    def __init__(
        self,
        table: IntegerTable,
        context: FieldContext,
        analysis: ChunkAnalysis,
        column_order: tuple[int, ...] | None = None,
    ) -> None:
        self.table, self.context, self._analysis = table, context, analysis
        self._radius = 0.0  # of the rows as vectors, if that is fixed
        self._skips_searches = context.count < FEW_POINTS and not analysis.use_trials
        self._summaries = [estimates.summarize(column) for column in table.integers]
        self._is_trivial = [context.count < _FEW_ROWS or summary.seldom_changes for summary in self._summaries]
        self.column_order = column_order or tuple(range(len(table.integers)))
        if not column_order and len(self.column_order) == 3 and not all(self._is_trivial):
            self.column_order = self._choose_column_order()

    def choose_dependencies(self, shared: Mapping[int, list[CodedColumn]]) -> list[int]:
        """The earlier attributes whose shared columns say most about this one's first column."""
        index, use_trials = self.column_order[0], self._analysis.use_trials
        if self._is_trivial[index]:
            return []
        fields = [
            field
            for field, columns in shared.items()
            if field and columns[0].interleaving is self.context.interleaving and columns[0].has_symbols
        ]
        ranked = self._rank(index, [(field, column) for field in fields[-_RECENT_FIELDS:] for column in shared[field]])
        useful = list(dict.fromkeys(field for bits, field in ranked if use_trials or bits > _WORTH_A_DEPENDENCY))
        return sorted(useful[: _DEPENDENCIES_WITH_TRIALS if use_trials else _DEPENDENCIES])

    def plan(self, place: int) -> Tree:
        """The tree for the column at this place in `column_order`."""
        index = self.column_order[place]
        hints = hints_for(self.context.count, self._analysis.effort.quick_columns)
        hints = hints._replace(digits=self.table.digits[index], use_trials=self._analysis.use_trials)
        hints = hints._replace(hurries=self._analysis.hurries)
        hints = hints if self._is_trivial[index] else self._with_prediction(place, hints)
        return plan_column(self.table.integers[index], self.context, hints, summary=self._summaries[index])

    def _with_prediction(self, place: int, hints: ColumnHints) -> ColumnHints:
        index = self.column_order[place]
        template = self._choose_neighbors(index)
        if place == 2 and self._radius:
            return hints._replace(
                template=template._replace(references=(0, 1)), guide=Guide.SPHERE, radius=self._radius
            )
        references = tuple(range(place)) if len(self.column_order) == 3 else ()
        if len(references) < MAX_REFERENCES:
            ranked = self._rank(index, list(enumerate(self.context.columns[::-1])))
            references += tuple(back for bits, back in ranked if bits > _WORTH_A_REFERENCE and back not in references)
        references = references[:MAX_REFERENCES]
        keys = self._choose_keys(index, template, references)
        return hints._replace(template=template._replace(references=references, keys=keys))

    def _choose_keys(self, index: int, template: Template, references: tuple[int, ...]) -> tuple[int, ...]:
        """The references that nearly fix the column's value, as one channel of a palette does the others."""
        sample = self._sample(index, template)
        if self._skips_searches or self._analysis.hurries or int(sample.max()) - int(sample.min()) < _WORTH_KEYS:
            return ()
        keys = [self.context.columns[~back].values.take(self._rows(template)[0]) for back in references]
        scores = [estimates.key_score(sample, keys[: count + 1]) for count in range(len(keys))]
        return references[: scores.index(max(scores)) + 1] if any(scores) else ()

    def _rank(self, index: int, candidates: list[tuple[int, CodedColumn]]) -> list[tuple[float, int]]:
        """For numbered columns: the bits that each says about one of this field's, and its number. Best first."""
        template, cache = self._choose_neighbors(index), self._analysis.change_classes
        rows = self._rows(template)
        own, ranked = estimates.change_classes(self.table.integers[index], rows), []
        for number, column in candidates:
            if (column, template) not in cache:
                cache[column, template] = estimates.change_classes(column.values, rows)
            entropy, conditional_entropy = estimates.entropies(own, cache[column, template])
            ranked.append((entropy - conditional_entropy, number))
        return sorted(ranked, reverse=True)

    def _choose_neighbors(self, index: int) -> Template:
        """The way to search whose neighbours predict a column best."""
        bonuses = dict.fromkeys(self._lagged_templates(), 0.0)
        if self._analysis.search_space and self.context.positions is not None:
            bonuses[Template(Search.SPACE)] = _WORTH_OF_SPACE
        if len(bonuses) == 1:
            return next(iter(bonuses))
        return min(bonuses, key=lambda each: estimates.predicted_bits(self._sample(index, each)) - bonuses[each])

    def _lagged_templates(self) -> Iterator[Template]:
        stride = self._analysis.pattern.stride
        yield Template(Search.ALONG_LINE, stride)
        if stride:
            yield Template(Search.ACROSS_LINES, stride)

    def _sample(self, index: int, template: Template) -> np.ndarray:
        return self.table.integers[index].take(self._rows(template))

    def _rows(self, template: Template) -> np.ndarray:
        return estimates.sample_rows(self.context, template, self._analysis.effort.quick_columns)

    def _choose_column_order(self) -> tuple[int, ...]:
        """A unit vector ends with its largest component, which the others nearly fix. Colour starts with green."""
        vectors = np.array([sample_of(column, _VECTOR_SAMPLE) for column in self.table.integers], np.float64)
        lengths = np.sqrt((vectors * vectors).sum(axis=0))
        radius = float(np.median(lengths))
        rounding = 2 + radius / 4096  # of integers, and of text with four digits
        has_fixed_length = np.mean(np.abs(lengths - radius) < rounding) > 0.5
        turns = np.ptp(vectors[0]) > radius / 64
        if has_fixed_length and turns and _LEAST_RADIUS < radius <= 2 * LIMIT:
            self._radius = radius
            return tuple(np.argsort(np.abs(vectors).mean(axis=1)).tolist())
        return 1, 0, 2
