"""What a predictor reads, as arrays by slot: its column as far as it is coded, its references and its guide."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import MAX_REFERENCES, CoderOutput, FieldContext
from pcac_plugin.coders.columns.settings import PredictorSettings


class ColumnHistory(NamedTuple):
    values: np.ndarray  # float64
    residuals: np.ndarray  # float32
    symbols: np.ndarray  # int8


class Histories(NamedTuple):
    own: ColumnHistory
    references: tuple[ColumnHistory, ...]  # always MAX_REFERENCES; those that the template lacks are empty
    guide: np.ndarray  # float64, or empty


_TYPES = np.float64, np.float32, np.int8
_EMPTY = ColumnHistory(*(np.empty(0, dtype) for dtype in _TYPES))


def start_histories(values: np.ndarray, settings: PredictorSettings, context: FieldContext) -> Histories:
    """For a coder that is about to write or read `values`. What it fills in becomes the context's output."""
    own = ColumnHistory(*map(context.interleaving.unfilled, _TYPES))
    own.values[: context.interleaving.lane_count] = settings.low  # in the first step, a row is its own neighbour
    context.output = CoderOutput(own.residuals, own.symbols, values, own.values)
    columns = context.references(settings.template)
    references = [ColumnHistory(column.values_by_slot, column.residuals, column.symbols) for column in columns]
    guide = settings.guide.values([reference.values for reference in references], settings.radius)
    return Histories(own, (*references, *[_EMPTY] * (MAX_REFERENCES - len(references))), guide)
