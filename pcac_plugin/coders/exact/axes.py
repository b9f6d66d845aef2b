"""How the encoder predicts positions as columns: which axis comes first, and which follow a sensor's rays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import estimates
from pcac_plugin.coders.columns.advice import TURNS, Adviser, Survey
from pcac_plugin.coders.columns.planner import Advice
from pcac_plugin.coders.columns.scene import Context, Scene
from pcac_plugin.coders.columns.trees import Guide
from pcac_plugin.coders.integers.tables import IntegerTable

_RAY_MEMORY = 3
_WORTH_A_GUIDE = 0.3  # bits a value
_WORTH_A_CHANGE = 0.4  # of the usual order of the axes

Axes = tuple[int, ...]


class _Choice(NamedTuple):
    bits: float
    context: Context
    guide: Guide


class AxisAdviser(Adviser):
    """Advice on x, y and z."""

    def __init__(self, table: IntegerTable, scene: Scene, survey: Survey, turns: Axes | None = None) -> None:
        self._choices: dict[Axes, _Choice] = {}
        super().__init__(table, scene, survey, turns)

    def _choose_turns(self) -> Axes:
        """The order in which guides help most; failing that, the axis that changes most comes first."""
        usual = tuple(sorted(range(3), key=lambda axis: -self._choose((axis,)).bits))

        def bits(turns: Axes) -> float:
            return sum(self._choose(turns[: turn + 1]).bits for turn in range(3)) + _WORTH_A_CHANGE * (turns != usual)

        return usual if self._hasty else min(TURNS, key=bits)

    def _predict(self, turn: int, advice: Advice) -> Advice:
        _, context, guide = self._choose(self.turns[: turn + 1])
        return advice._replace(context=context, guide=guide, memory=_RAY_MEMORY)

    def _choose(self, axes: Axes) -> _Choice:
        """The best way to predict the last of the axes from those before it."""
        if axes not in self._choices:
            guide, siblings = Guide(len(axes) - 1), tuple(range(len(axes) - 1))
            options = [
                _Choice(self._bits(axes, each), each._replace(siblings=siblings), guide) for each in self._lagged()
            ]
            if len(axes) > 1:
                options.insert(0, self._with_siblings(axes[-1:], siblings))
            if len(axes) > 2:
                options += [self._with_siblings(axes[1:], (0, 1)), self._with_siblings(axes[::2], (1, 0))]
            self._choices[axes] = min(options, key=lambda option: option.bits)
        return self._choices[axes]

    def _with_siblings(self, axes: Axes, siblings: tuple[int, ...]) -> _Choice:
        choice = self._choose(axes)
        return choice._replace(context=choice.context._replace(siblings=siblings))

    def _bits(self, axes: Axes, context: Context) -> float:
        """The cost of the last axis, guided by all the others."""
        *siblings, sample = (self._sample(axis, context) for axis in axes)
        if (
            not siblings and len(table := estimates.tally(sample[0])[0]) < len(sample[0]) / 8
        ):  # a camera's depths are few
            return estimates.predicted_bits(np.searchsorted(table, sample))
        guide = estimates.guide_of(Guide(len(siblings)), siblings)
        return estimates.predicted_bits(sample, self.table.digits[axes[-1]], guide) + _WORTH_A_GUIDE * bool(siblings)
