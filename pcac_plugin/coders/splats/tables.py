"""A table of numbers, each predicted from its neighbours and the columns before it (spec/splats.md, "Tables")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.splats.neighbors import SplatNeighbors
from pcac_plugin.coders.splats.residuals import ResidualModel, code_residual, new_model
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import (
    Vector,
    fill4,
    fill8,
    join,
    load4,
    load8,
    maximum,
    minimum,
    picker,
    rough_log2,
    store,
    total,
)

LIMIT = 4096.0  # of any value

_KINDS = 7  # columns from the seventh on share their probabilities
_RATE = 1 / 128  # at which the predictors learn
_MEAN_RATE = 1 / 128
_newest_four = picker(3, 4, 5, 6)


class Predictors(NamedTuple):
    weights: np.ndarray  # float32 (columns, 8)
    means: np.ndarray  # (columns,): of the recent rows
    misses: np.ndarray  # float32, like the table: how far each value was from its prediction


class Rows(NamedTuple):
    """How each row is coded."""

    steps: np.ndarray  # (N,): a value's step is its row's times its column's
    counts: np.ndarray  # int64 (N,): the columns that are coded; the others are zero
    sources: np.ndarray  # int64 (N,): 0, or 1 more than the index of the earlier row that this one repeats

    @classmethod
    def whole(cls, steps: np.ndarray, columns: int) -> Rows:
        return cls(steps, np.full(len(steps), columns, np.int64), np.zeros(len(steps), np.int64))


def code_table(
    coder: RangeCoder,
    known: np.ndarray,
    wanted: np.ndarray,
    neighbors: SplatNeighbors,
    rows: Rows,
    column_steps: np.ndarray,
    integers: bool = False,
) -> np.ndarray:
    """Write or read the (N, C) table `wanted`, and return it as it decodes, in float32.

    known: columns that the reader already has, which help to predict.
    integers: round the predictions, so that steps of 1 give whole numbers.
    """
    first, columns = known.shape[1], known.shape[1] + wanted.shape[1]
    values = np.zeros((len(wanted) + 1, columns), np.float32)
    values[1:, :first], values[1:, first:] = known, wanted
    predictors = Predictors(np.zeros((columns, 8), np.float32), np.zeros(columns), np.zeros(values.shape, np.float32))
    _code_rows(coder, values, neighbors, rows, column_steps, integers, predictors, new_model(columns, _KINDS))
    return values[1:, first:]


@kernel
def _code_rows(
    coder: RangeCoder,
    values: np.ndarray,
    neighbors: SplatNeighbors,
    rows: Rows,
    column_steps: np.ndarray,
    integers: bool,
    predictors: Predictors,
    model: ResidualModel,
) -> None:
    known, misses = values.shape[1] - len(column_steps), predictors.misses
    for i in range(len(rows.steps)):
        source = rows.sources[i]
        count = 0 if source else rows.counts[i]
        for column in range(known + count, values.shape[1]):
            values[i + 1, column], misses[i + 1, column] = values[source, column], misses[source, column]
        shares, terms = load4(neighbors.shares, i), fill8(0)
        near_rows = neighbors.rows[i, 0], neighbors.rows[i, 1], neighbors.rows[i, 2], neighbors.rows[i, 3]
        departure = 0.0  # of the last column's value from its neighbours' average
        seen = foreseen = last_seen = last_foreseen = 0.5  # sizes of this row's residuals, and what was expected
        for column in range(known + count if count else 0):
            near = gather(values, near_rows, column)
            average = np.float64(total(near * shares))
            from_mean = predictors.means[column] - average
            terms = join(near[0] - average, near[1] - average, from_mean, departure, _newest_four(terms))
            if column >= known:
                step, weights = rows.steps[i] * column_steps[column - known], load8(predictors.weights, column)
                predicted = average + np.float64(total(weights * terms))
                predicted = np.floor(predicted + 0.5) if integers else predicted
                missed, spread = gather(misses, near_rows, column), abs(near - average)
                sizes = join(total(missed * shares), total(spread * shares), abs(from_mean), 0) / step + 0.125
                clues = rough_log2(
                    join(4, sizes[0], sizes[1], seen / foreseen, last_seen / last_foreseen, sizes[2], rows.steps[i], 1)
                )
                wanted = (np.float64(values[i + 1, column]) - predicted) / step
                residual, expected = code_residual(coder, model, column, min(column, _KINDS - 1), clues, wanted)
                miss = residual * step
                values[i + 1, column] = minimum(maximum(fill4(predicted + miss), -LIMIT), LIMIT)[0]
                misses[i + 1, column] = min(abs(miss), LIMIT)
                if residual:
                    energy = np.float64(total(terms * terms)) + miss * miss + step * step
                    store(predictors.weights, column, weights + terms * (miss / energy * _RATE))
                last_seen, last_foreseen = abs(residual) + 0.5, expected + 0.5
                seen = seen * 0.875 + abs(residual) / (expected + 1.0) + 0.0625
                foreseen = foreseen * 0.875 + expected / (expected + 1.0) + 0.0625
            value = np.float64(values[i + 1, column])
            predictors.means[column] += (value - predictors.means[column]) * _MEAN_RATE
            departure = value - average


@inline
def gather(table: np.ndarray, rows: tuple[int, int, int, int], column: int) -> Vector:
    return join(table[rows[0], column], table[rows[1], column], table[rows[2], column], table[rows[3], column])
