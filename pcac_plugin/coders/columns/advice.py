"""How the encoder chooses, for each column of a field, its turn, its neighbours and its siblings."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Mapping
from enum import Enum, auto

import numpy as np

from pcac_plugin.coders.columns import estimates
from pcac_plugin.coders.columns.lanes import usual_lanes
from pcac_plugin.coders.columns.planner import Advice, seldom_changes
from pcac_plugin.coders.columns.scene import MAX_SIBLINGS, Column, Context, Scene, Search
from pcac_plugin.coders.columns.trees import Guide
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.tables import FEW_POINTS, IntegerTable
from pcac_plugin.model.efforts import EFFORTS, Effort, SpatialSearch

TURNS = tuple(itertools.permutations(range(3)))  # the orders in which three columns can be coded

_WORTH_A_SIBLING = 0.01  # bits a value
_WORTH_A_FIELD = 0.03
_WORTH_OF_SPACE = 0.3  # what the neighbours after the first add, if they lie all around
_FEW_ROWS = 64
_RECENT_FIELDS = 24
_LINES_IN_A_LANE = 60
_FEW_LANES = 4
_UNLIKE_A_SCAN = 4.0


class Arrangement(Enum):
    """Where the order of a chunk's rows comes from."""

    GIVEN = auto()  # a scanner, or chance
    SORTED = auto()  # their coordinates, which puts most of a point's neighbours far from its row
    CHAINED = auto()  # a walk from each point to the nearest


class Survey:
    """What the encoder learns of a chunk's order, only if it asks, and what the effort lets it spend."""

    def __init__(
        self,
        positions: np.ndarray | None = None,
        effort: Effort = EFFORTS["default"],
        order: Arrangement = Arrangement.GIVEN,
    ) -> None:
        self._positions, self._effort, self.order = positions, effort, order
        self.thorough = effort.trials
        self._signatures: dict[tuple[Column, Context], np.ndarray] = {}

    @functools.cached_property
    def _pattern(self) -> tuple[int, float]:
        return (0, 1.0) if self._positions is None else estimates.scan_pattern(self._positions)

    @property
    def stride(self) -> int:
        return self._pattern[0]

    @property
    def scatter(self) -> float:
        return self._pattern[1]

    @functools.cached_property
    def search_space(self) -> bool:
        """Whether to look for neighbours by position. In a scan, the rows before are nearly as good and far cheaper."""
        if self._effort.spatial_search != SpatialSearch.UNLESS_SCANNED:
            return self._effort.spatial_search == SpatialSearch.ALWAYS
        return self.order == Arrangement.SORTED or (not self.stride and self.scatter > _UNLIKE_A_SCAN)

    def at_default(self) -> Survey:
        """The same without trials."""
        quick = copy.copy(self)
        quick.search_space, quick.thorough = self.search_space, False
        return quick

    def for_sample(self, positions: np.ndarray) -> Survey:
        return Survey(positions, self._effort, self.order)

    def for_chain(self) -> Survey:
        return Survey(None, self._effort, Arrangement.CHAINED)

    def lanes(self, table: IntegerTable) -> int:
        """0 for the usual number. Each lane's first scan line has none above it, so grids get fewer."""
        usual = usual_lanes(table.rows)
        most = max(table.rows // (_LINES_IN_A_LANE * self.stride), _FEW_LANES) if self.stride else usual
        lanes = min(usual, _FEW_LANES if self.thorough else most)
        return 0 if lanes == usual else lanes

    def shared_bits(self, signature: np.ndarray, column: Column, context: Context, rows: np.ndarray) -> float:
        if (column, context) not in self._signatures:
            self._signatures[column, context] = estimates.signature(column.values, rows)
        alone, given = estimates.entropies(signature, self._signatures[column, context])
        return alone - given


class Adviser:
    """Advice on one field's columns, each as the scene stands at its turn."""

    def __init__(self, table: IntegerTable, scene: Scene, survey: Survey, turns: tuple[int, ...] | None = None) -> None:
        self.table, self.scene, self._survey = table, scene, survey
        self._rows: dict[Context, np.ndarray] = {}
        self._radius, self._hasty = 0.0, scene.layout.count < FEW_POINTS and not survey.thorough
        self._plain = [scene.layout.count < _FEW_ROWS or seldom_changes(column) for column in table.integers]
        self.turns = turns or tuple(range(len(table.integers)))
        if not turns and len(self.turns) == 3 and not all(self._plain):
            self.turns = self._choose_turns()

    def choose_needs(self, offers: Mapping[int, list[Column]]) -> list[int]:
        """The earlier attributes that say most of this one's first column. Each is decoded whenever this one is."""
        index, layout = self.turns[0], self.scene.layout
        if self._plain[index]:
            return []
        fields = [
            field
            for field, columns in offers.items()
            if field and columns[0].layout is layout and columns[0].tokens is not None
        ][-_RECENT_FIELDS:]
        best: dict[int, None] = {}
        for bits, field in self._rank(index, [(each, column) for each in fields for column in offers[each]]):
            if self._survey.thorough or bits > _WORTH_A_FIELD:
                best[field] = None
        return sorted(list(best)[: 4 if self._survey.thorough else 2])

    def advise(self, turn: int) -> Advice:
        index = self.turns[turn]
        advice = Advice(digits=self.table.digits[index], thorough=self._survey.thorough)
        return advice if self._plain[index] else self._predict(turn, advice)

    def _predict(self, turn: int, advice: Advice) -> Advice:
        index = self.turns[turn]
        context = self._neighborhood(index)
        if turn == 2 and self._radius:
            return advice._replace(context=context._replace(siblings=(0, 1)), guide=Guide.SPHERE, radius=self._radius)
        siblings = tuple(range(min(turn, 2))) if len(self.turns) == 3 else ()
        if len(siblings) < MAX_SIBLINGS:
            ranked = self._rank(index, list(enumerate(self.scene.columns[::-1])))
            siblings += tuple(back for bits, back in ranked if bits > _WORTH_A_SIBLING and back not in siblings)
        return advice._replace(context=self._with_keys(index, context, siblings[:MAX_SIBLINGS]))

    def _with_keys(self, index: int, context: Context, siblings: tuple[int, ...]) -> Context:
        sample, rows, columns = self._sample(index, context), self._rows[context], self.scene.columns
        if not self._hasty and int(sample.max()) - int(sample.min()) >= 64:  # labels learn this from tokens
            keys = [columns[~back].values.take(rows[0]) for back in siblings]
            hits = [estimates.hits_by_keys(sample, keys[: count + 1]) for count in range(len(keys))]
            if any(hits):
                return context._replace(siblings=siblings, keys=siblings[: hits.index(max(hits)) + 1])
        return context._replace(siblings=siblings)

    def _rank(self, index: int, named: list[tuple[int, Column]]) -> list[tuple[float, int]]:
        """The bits that each column shares with one of this field's, and its name; the most first."""
        context = self._neighborhood(index)
        rows = self._sample_rows(context)
        own = estimates.signature(self.table.integers[index], rows)
        return sorted(
            ((self._survey.shared_bits(own, column, context, rows), name) for name, column in named), reverse=True
        )

    def _neighborhood(self, index: int) -> Context:
        """The neighbours that best predict an attribute's column."""
        options = dict.fromkeys(self._lagged(), 0.0)
        if self._survey.search_space and self.scene.positions is not None:
            options[Context(Search.SPACE)] = -_WORTH_OF_SPACE
        if len(options) == 1:
            return next(iter(options))
        return min(options, key=lambda each: options[each] + estimates.predicted_bits(self._sample(index, each)))

    def _sample(self, index: int, context: Context) -> np.ndarray:
        return self.table.integers[index].take(self._sample_rows(context))

    def _sample_rows(self, context: Context) -> np.ndarray:
        if context not in self._rows:
            self._rows[context] = estimates.sample_rows(self.scene, context)
        return self._rows[context]

    def _lagged(self) -> Iterator[Context]:
        yield Context(Search.ROWS, self._survey.stride)
        if self._survey.stride:
            yield Context(Search.COLUMNS, self._survey.stride)

    def _choose_turns(self) -> tuple[int, ...]:
        """A unit vector ends with its largest component, which the others nearly fix. Colour starts with green."""
        vectors = np.array([sample_of(column, 256) for column in self.table.integers], np.float64)
        lengths = np.sqrt((vectors * vectors).sum(axis=0))
        radius = float(np.median(lengths))
        steady = np.mean(np.abs(lengths - radius) < 2 + radius / 4096) > 0.5
        if steady and 100 < radius <= 2 * LIMIT and np.ptp(vectors[0]) > radius / 64:
            self._radius = radius
            return tuple(np.argsort(np.abs(vectors).mean(axis=1)).tolist())
        return 1, 0, 2
