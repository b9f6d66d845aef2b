"""Plans the positions as columns: which axis comes first, and which follow a sensor's rays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.planning import estimates
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis
from pcac_plugin.coders.columns.planning.columns import ColumnHints
from pcac_plugin.coders.columns.planning.fields import PERMUTATIONS, FieldPlanner
from pcac_plugin.coders.columns.settings import Guide
from pcac_plugin.coders.integers.tables import IntegerTable

_RAY_MEMORY = 3  # the local regression follows about the last 2^3 points
_WORTH_A_GUIDE = 0.3  # bits a value
_WORTH_ANOTHER_ORDER = 0.4  # bits a point
_FEW_DEPTHS = 1 / 8  # the share of a sample that is distinct, below which an axis will be coded as ranks

Axes = tuple[int, ...]


class _AxisPlan(NamedTuple):
    bits: float
    template: Template
    guide: Guide


class PositionPlanner(FieldPlanner):
    """The planner for x, y and z."""

    def __init__(
        self, table: IntegerTable, context: FieldContext, analysis: ChunkAnalysis, column_order: Axes | None = None
    ) -> None:
        self._plans: dict[Axes, _AxisPlan] = {}
        super().__init__(table, context, analysis, column_order)

    def _choose_column_order(self) -> Axes:
        """The order in which guides help most; failing that, from the axis that changes most to the flattest."""
        last = self._flattest_axis()
        usual = tuple(sorted(range(3), key=lambda axis: (axis == last, -self._plan((axis,)).bits)))

        def bits(order: Axes) -> float:
            total = sum(self._plan(order[: place + 1]).bits for place in range(3))
            return total + _WORTH_ANOTHER_ORDER * (order != usual)

        return usual if self._skips_searches else min(PERMUTATIONS, key=bits)

    def _flattest_axis(self) -> int:
        """The axis that the other two say most about: that nearest the normal of the plane of three points in a row."""
        template = next(self._lagged_templates())
        points = np.array([self._sample(axis, template)[:3] for axis in range(3)], np.float64)
        normals = np.cross(points[:, 0] - points[:, 1], points[:, 1] - points[:, 2], axis=0)
        return int(np.log2(1 + np.abs(normals)).sum(axis=1).argmax())

    def _with_prediction(self, place: int, hints: ColumnHints) -> ColumnHints:
        plan = self._plan(self.column_order[: place + 1])
        return hints._replace(template=plan.template, guide=plan.guide, local_memory=_RAY_MEMORY)

    def _plan(self, axes: Axes) -> _AxisPlan:
        """The best way to predict the last of the axes, with those before it as references: all, one or none guides."""
        if axes not in self._plans:
            guide, references = Guide(len(axes) - 1), tuple(range(len(axes) - 1))
            plans = [self._with_references(axes[-1:], references)] if references else []
            for template in self._lagged_templates():
                plans.append(_AxisPlan(self._bits(axes, template), template._replace(references=references), guide))
            if len(axes) == 3:
                plans += [self._with_references(axes[1:], (0, 1)), self._with_references(axes[::2], (1, 0))]
            self._plans[axes] = min(plans, key=lambda plan: plan.bits)
        return self._plans[axes]

    def _with_references(self, axes: Axes, references: tuple[int, ...]) -> _AxisPlan:
        plan = self._plan(axes)
        return plan._replace(template=plan.template._replace(references=references))

    def _bits(self, axes: Axes, template: Template) -> float:
        """The cost of the last axis, guided by all the others."""
        *references, sample = (self._sample(axis, template) for axis in axes)
        if not references and len(depths := estimates.tally(sample[0])[0]) < _FEW_DEPTHS * len(sample[0]):
            return estimates.predicted_bits(np.searchsorted(depths, sample))
        guide = estimates.guide_sample(Guide(len(references)), references)
        return estimates.predicted_bits(sample, self.table.digits[axes[-1]], guide) + _WORTH_A_GUIDE * bool(references)
