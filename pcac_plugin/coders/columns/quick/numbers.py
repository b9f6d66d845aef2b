"""Codes a column of integers quickly: each is predicted, and its symbol has one context (spec/paces.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.context import MAX_REFERENCES, FieldContext
from pcac_plugin.coders.columns.frequencies import Frequencies, new_frequencies
from pcac_plugin.coders.columns.history import Histories, start_histories
from pcac_plugin.coders.columns.interleaving import row_at
from pcac_plugin.coders.columns.neighbors import scale_by_guide
from pcac_plugin.coders.columns.parameters import Parameters
from pcac_plugin.coders.columns.quick import predictor
from pcac_plugin.coders.columns.quick.ans import AnsCoder, close_coder, open_coder
from pcac_plugin.coders.columns.quick.digits import Bands, bands_of, index_of
from pcac_plugin.coders.columns.quick.predictor import QuickPrediction, new_predictor
from pcac_plugin.coders.columns.quick.residuals import MATCH, MAX_SHIFT, PRIOR, QuickBins, read_values, write_values
from pcac_plugin.coders.columns.regression import Regressions
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.vectors import copy16, difference
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import compact_kernel, inline
from pcac_plugin.numerics.simd import LANES, floor, load16, maximum, minimum, store, where_less

_GRADE_OF_ONE, _FINE_GRADES = 4, 6  # a grade is half an octave of the scale; the fine ones are for bins of one code
_REPEATS = 2 << MAX_REFERENCES  # the values that `QuickPrediction.repeats` takes


def code_numbers(stream: Parameters, values: np.ndarray, settings: PredictorSettings, context: FieldContext) -> None:
    """Write int64 `values`, at most LIMIT in size, or read into them."""
    coder, bins = open_coder(stream, len(values)), QuickBins.zeros()
    _code(
        coder,
        new_frequencies(PRIOR),
        bins,
        bands_of(settings.digits),
        *new_predictor(settings),
        context.neighbors(settings.template).slots,
        start_histories(values, settings, context),
        values,
        context.interleaving.first_rows,
    )
    close_coder(stream, coder, int(bins.raw_position))


@compact_kernel
def _code(
    coder: AnsCoder,
    model: Frequencies,
    bins: QuickBins,
    bands: Bands,
    state: QuickPrediction,
    models: Regressions,
    slots: np.ndarray,
    histories: Histories,
    values: np.ndarray,
    first_rows: np.ndarray,
) -> None:
    (own, references, guide), lane_count = histories, len(first_rows)
    for step in range((len(values) + lane_count - 1) // lane_count):
        start = step * lane_count
        active = min(lane_count, len(values) - start)
        predictor.read_neighbors(state, own.values, own.residuals, slots, start)
        if len(guide):
            scale_by_guide(state.neighbors, state.other_here, state.other_near[0], guide, slots, start)
        predictor.set_reference_inputs(state, models, 0, references[0].values, references[0].residuals, slots, start)
        predictor.set_reference_inputs(state, models, 1, references[1].values, references[1].residuals, slots, start)
        predictor.predict(state, models, step)
        _choose_bins_and_context(bins, model, state, bands, active)

        if coder.is_writing:
            for lane in range(active):
                bins.value[lane] = values[row_at(values, first_rows, lane, step)]
            write_values(coder, model, bins, bands, state.match, start, active)
        else:
            read_values(coder, model, bins, bands, state.match, start, active)
            for lane in range(active):
                values[row_at(values, first_rows, lane, step)] = bins.value[lane]

        for lane in range(LANES):
            state.value[lane] = bins.value[lane]
        copy16(own.values, start, state.value)
        copy16(own.symbols, start, model.symbol)
        if step:
            learns = where_less(load16(model.symbol, 0), MATCH, 1.0, 0.0)
            store(own.residuals, start, predictor.learn(state, models, learns, step))


@inline
def _choose_bins_and_context(
    bins: QuickBins, model: Frequencies, state: QuickPrediction, bands: Bands, active: int
) -> None:
    base, rounded = state.neighbors[0], state.value
    for lane in range(LANES):
        nearest = np.floor(base[lane] + np.float64(state.offset[lane]) + 0.5)
        bins.center[lane] = rounded[lane] = min(max(nearest, state.low[lane]), state.high[lane])
    for lane in range(active if bands.has_gaps else 0):
        bins.center[lane], state.unit[lane] = index_of(bands, bins.center[lane])

    half_octaves = floor((load16(state.log_scale, 0) - simd.rough_log2(load16(state.unit, 0))) * 2.0)
    half_octaves = minimum(maximum(half_octaves, -_GRADE_OF_ONE), 2.0 * MAX_SHIFT)
    shift = maximum(floor(half_octaves * 0.5), 0.0)
    store(bins.shift, 0, shift)
    grade = where_less(0.0, shift, half_octaves - shift * 2.0 + _FINE_GRADES, half_octaves + _GRADE_OF_ONE)
    was_rounded_up = where_less(load16(state.offset, 0), difference(rounded, base), 1.0, 0.0)
    side = where_less(0.0, shift, 0.0, was_rounded_up)
    to_match = minimum(maximum(difference(state.match, rounded), -1.0), 1.0) + 1.0
    store(model.chosen, 0, ((grade * _REPEATS + load16(state.repeats, 0)) * 2.0 + side) * 3.0 + to_match)
