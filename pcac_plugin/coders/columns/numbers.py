"""Codes a column of integers by predicting each from its neighbours and reference columns (spec/numbers.md).

The `predictor` gives each value and the scale of its residual. The mixer learns what is left: the shape of the
residuals' distribution, and when values repeat.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns import predictor
from pcac_plugin.coders.columns.context import FieldContext
from pcac_plugin.coders.columns.frequencies import Frequencies
from pcac_plugin.coders.columns.history import Histories, start_histories
from pcac_plugin.coders.columns.interleaving import row_at
from pcac_plugin.coders.columns.mixer import Mixer, choose, prepare
from pcac_plugin.coders.columns.neighbors import Neighbors, gather_neighbor, scale_by_guide
from pcac_plugin.coders.columns.parameters import Parameters
from pcac_plugin.coders.columns.predictor import Prediction, new_predictor
from pcac_plugin.coders.columns.regression import Regressions
from pcac_plugin.coders.columns.residuals import (
    AT_HIGH,
    AT_LOW,
    ESCAPE,
    FINE_GRADES,
    GRADE_OF_ONE,
    PHASES,
    Bins,
    code_values,
    new_models,
)
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.symbols import SYMBOLS
from pcac_plugin.coders.columns.vectors import clamp, copy16, difference
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, is_writing
from pcac_plugin.numerics.jit import compact_kernel, inline
from pcac_plugin.numerics.simd import LANES, Vector, floor, load16, maximum, minimum, store, where_less

_MAX_SHIFT = 50
_UNIT_MARGIN = 4.0  # the unit suits a value this many expected residuals above the prediction


def code_numbers(
    stream: Parameters, values: np.ndarray, settings: PredictorSettings, context: FieldContext, is_lean: bool
) -> None:
    """Write int64 `values`, at most LIMIT in size, or read into them."""
    bins = Bins.zeros()
    bins.radix, bins.least_full, bins.unit[:] = settings.digits.radix, settings.digits.least, 1
    bins.is_lean = is_lean
    _code(
        stream.coder,
        *new_models(is_lean),
        bins,
        *new_predictor(settings, is_lean),
        context.neighbors(settings.template),
        start_histories(values, settings, context),
        values,
        context.interleaving.first_rows,
    )


@compact_kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    frequencies: Frequencies,
    bins: Bins,
    state: Prediction,
    models: Regressions,
    neighbors: Neighbors,
    histories: Histories,
    values: np.ndarray,
    first_rows: np.ndarray,
) -> None:
    own, references, guide = histories
    slots, is_guided, lane_count = neighbors.slots, len(guide) > 0, len(first_rows)
    for step in range((len(values) + lane_count - 1) // lane_count):
        start = step * lane_count
        active = min(lane_count, len(values) - start)
        predictor.read_neighbors(state, own.values, own.residuals, slots, start)
        if is_guided:
            scale_by_guide(state.neighbors, state.other_here, state.other_near[0], guide, slots, start)
        predictor.set_own_inputs(state, models, neighbors.distances, is_guided, start)
        for index in range(state.reference_count):
            predictor.set_reference_inputs(state, models, index, references[index], slots, start)
        predictor.predict(state, models, step)

        if is_guided or bins.least_full < LIMIT:
            _split_base(bins, state, active)
        else:
            for lane in range(LANES):
                bins.whole_base[lane] = state.neighbors[0, lane]
        shape, quarter_octaves = _choose_bins(bins, state)
        if bins.is_lean:
            store(frequencies.chosen, 0, shape)
        else:
            for neighbor in range(2):
                gather_neighbor(bins.neighbor_symbols[neighbor], own.symbols, slots, neighbor, start)
            reference_symbols = load16(references[0].symbols, start) if state.reference_count else simd.fill16(0.0)
            choose(mixer, 0, shape)
            _choose_other_contexts(bins, mixer, state, quarter_octaves, reference_symbols)
            prepare(mixer, active)

        for lane in range(active if is_writing(coder) else 0):
            bins.value[lane] = values[row_at(values, first_rows, lane, step)]
        code_values(coder, mixer, frequencies, bins, state.matches, active)
        for lane in range(0 if is_writing(coder) else active):
            values[row_at(values, first_rows, lane, step)] = bins.value[lane]

        for lane in range(LANES):
            state.value[lane], state.learns[lane] = bins.value[lane], bins.symbol[lane] <= ESCAPE
        copy16(own.values, start, state.value)
        copy16(own.symbols, start, bins.symbol)
        store(own.residuals, start, predictor.learn(state, models, step) if step else simd.fill16(0.0))


@inline
def _split_base(bins: Bins, state: Prediction, active: int) -> None:
    """Find the unit of the values to be expected, and split the base into whole units and a fraction."""
    margin, radix, least = simd.rough_exp2(load16(state.log_scale, 0)) * _UNIT_MARGIN, bins.radix, bins.least_full
    for lane in range(active):
        base = min(max(state.neighbors[0, lane], -2.0 * LIMIT), 2.0 * LIMIT)
        size = abs(base + np.float64(state.offset[lane])) + np.float64(margin[lane])
        size, unit = min(size, max(-state.low[lane], state.high[lane])), bins.unit[lane]
        while unit > 1 and size < np.float64(least) * unit:
            unit //= radix
        while size >= np.float64(least) * unit * radix:  # in floats, as 10^19 is no int64
            unit *= radix
        whole = np.floor(base / unit)
        bins.whole_base[lane], bins.fraction[lane] = whole, base / unit - whole
        bins.unit[lane] = state.unit[lane] = unit


@inline
def _choose_bins(bins: Bins, state: Prediction) -> tuple[Vector, Vector]:
    """Return the context that says what shape of residuals to expect, and their scale in quarter octaves of units."""
    offset, unit, base = load16(state.offset, 0), load16(state.unit, 0), state.neighbors[0]
    in_units = clamp(offset / unit + load16(bins.fraction, 0), 2.0 * LIMIT)
    rounded = floor(in_units + 0.5)
    quarter_octaves = floor((load16(state.log_scale, 0) - simd.rough_log2(unit)) * 4.0)
    quarter_octaves = minimum(maximum(quarter_octaves, -GRADE_OF_ONE), 4.0 * _MAX_SHIFT)
    shift = maximum(floor(quarter_octaves * 0.25), 0.0)
    store(bins.shift, 0, shift)
    store(bins.center, 0, rounded)
    for lane in range(LANES):
        bins.center[lane] += bins.whole_base[lane]

    grade = where_less(0.0, shift, quarter_octaves - shift * 4.0 + FINE_GRADES, quarter_octaves + GRADE_OF_ONE)
    phase = where_less(0.0, shift, 0.0, minimum(maximum(floor((in_units - rounded) * 8.0) + 4.0, 0.0), 7.0))
    phase = where_less(offset - difference(state.low, base), 0.5, AT_LOW, phase)
    phase = where_less(difference(state.high, base) - offset, 0.5, AT_HIGH, phase)
    return grade * PHASES + phase, quarter_octaves


@inline
def _choose_other_contexts(
    bins: Bins, mixer: Mixer, state: Prediction, quarter_octaves: Vector, reference_symbols: Vector
) -> None:
    choose(mixer, 1, load16(bins.neighbor_symbols, 0) * SYMBOLS + load16(bins.neighbor_symbols, 1))

    half_octaves = floor((quarter_octaves + GRADE_OF_ONE) * 0.5)
    choose(mixer, 2, reference_symbols * SYMBOLS + half_octaves - floor(half_octaves * (1 / SYMBOLS)) * SYMBOLS)

    bin_width = load16(state.unit, 0) * simd.rough_exp2(maximum(floor(quarter_octaves * 0.25), 0.0))
    bins_to_match = (difference(state.matches[0], state.neighbors[0]) - load16(state.offset, 0)) / bin_width
    match_distance = minimum(floor(simd.rough_log2(abs(bins_to_match) + 1.0) * 2.0), SYMBOLS // 2 - 1)
    match_distance = where_less(bins_to_match, 0.0, match_distance + SYMBOLS // 2, match_distance)
    choose(mixer, 3, load16(state.repeats, 0) * SYMBOLS + match_distance)
