"""Codes a column of integers by predicting each from its neighbours and reference columns (spec/numbers.md).

The `predictor` gives each value and the scale of its residual. The mixer learns what is left: the shape of the
residuals' distribution, and when values repeat.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns import predictor
from pcac_plugin.coders.columns.context import CoderOutput, FieldContext
from pcac_plugin.coders.columns.mixer import SYMBOLS, Mixer, choose, prepare
from pcac_plugin.coders.columns.neighbors import Neighbors
from pcac_plugin.coders.columns.predictor import History, Prediction, Regressions, new_predictor
from pcac_plugin.coders.columns.residuals import (
    AT_HIGH,
    AT_LOW,
    ESCAPE,
    FINE_GRADES,
    GRADE_OF_ONE,
    PHASES,
    Bins,
    code_value,
    new_residual_mixer,
)
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.vectors import clamp, difference, gather
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import LANES, Vector, floor, load16, maximum, minimum, store, where_less

_MAX_SHIFT = 50
_UNIT_MARGIN = 4.0  # the unit suits a value this many expected residuals above the prediction
_NO_HISTORY = History(np.empty(0), np.empty(0, np.float32), np.empty(0, np.int8))


def code_numbers(coder: RangeCoder, values: np.ndarray, settings: PredictorSettings, context: FieldContext) -> None:
    """Write int64 `values`, at most LIMIT in size, or read into them."""
    interleaving, columns = context.interleaving, context.references(settings.template)
    own = History(*(interleaving.zeros(dtype) for dtype in (np.float64, np.float32, np.int8)))
    own.values[: interleaving.lane_count] = settings.low  # in the first step, a row is its own neighbour
    references = [History(column.values_by_slot, column.residuals, column.symbols) for column in columns]
    bins = Bins.zeros()
    bins.radix, bins.least_full, bins.unit[:] = settings.digits.radix, settings.digits.least, 1
    _code(
        coder,
        new_residual_mixer(),
        bins,
        *new_predictor(settings),
        context.neighbors(settings.template),
        own,
        (*references, _NO_HISTORY, _NO_HISTORY)[:2],
        settings.guide.values([reference.values for reference in references], settings.radius),
        values,
        interleaving.rows,
        interleaving.lane_count,
    )
    context.output = CoderOutput(own.residuals, own.symbols, values, own.values)


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    bins: Bins,
    state: Prediction,
    models: Regressions,
    neighbors: Neighbors,
    own: History,
    references: tuple[History, ...],
    guide: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    lane_count: int,
) -> None:
    slots, is_guided = neighbors.slots, len(guide) > 0
    for step in range((len(rows) + lane_count - 1) // lane_count):
        start = step * lane_count
        active = min(lane_count, len(rows) - start)
        predictor.read_neighbors(state, own.values, own.residuals, slots, start)
        if is_guided:
            predictor.scale_by_guide(state, guide, slots, start)
        predictor.set_own_inputs(state, models, neighbors.distances, is_guided, start)
        for index in range(state.reference_count):
            predictor.set_reference_inputs(state, models, index, references[index], slots, start)
        predictor.predict(state, models, step)

        if is_guided or bins.least_full < LIMIT:
            _split_base(bins, state, active)
        else:
            for lane in range(LANES):
                bins.whole_base[lane] = state.neighbors[0, lane]
        for neighbor in range(2):
            gather(bins.neighbor_symbols[neighbor], own.symbols, slots, (neighbor, start))
        reference_symbols = load16(references[0].symbols, start) if state.reference_count else simd.fill16(0.0)
        _choose_bins_and_contexts(bins, mixer, state, reference_symbols)
        prepare(mixer, active)

        for lane in range(active):
            slot = np.uint64(start + lane)
            row = np.uint64(rows[slot])
            value, symbol = code_value(coder, mixer, bins, state.matches, lane, values[row])
            values[row], own.symbols[slot], state.learns[lane] = value, symbol, symbol <= ESCAPE
            own.values[slot] = state.value[lane] = value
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
def _choose_bins_and_contexts(bins: Bins, mixer: Mixer, state: Prediction, reference_symbols: Vector) -> None:
    offset, unit, base = load16(state.offset, 0), load16(state.unit, 0), state.neighbors[0]
    in_units = clamp(offset / unit + load16(bins.fraction, 0), 2.0 * LIMIT)
    rounded = floor(in_units + 0.5)
    quarter_octaves = floor((load16(state.log_scale, 0) - simd.rough_log2(unit)) * 4.0)
    quarter_octaves = minimum(maximum(quarter_octaves, -GRADE_OF_ONE), 4.0 * _MAX_SHIFT)
    shift = maximum(floor(quarter_octaves * 0.25), 0.0)
    store(bins.offset, 0, rounded)
    store(bins.shift, 0, shift)

    grade = where_less(0.0, shift, quarter_octaves - shift * 4.0 + FINE_GRADES, quarter_octaves + GRADE_OF_ONE)
    phase = where_less(0.0, shift, 0.0, minimum(maximum(floor((in_units - rounded) * 8.0) + 4.0, 0.0), 7.0))
    phase = where_less(offset - difference(state.low, base), 0.5, AT_LOW, phase)
    phase = where_less(difference(state.high, base) - offset, 0.5, AT_HIGH, phase)
    choose(mixer, 0, grade * PHASES + phase)

    choose(mixer, 1, load16(bins.neighbor_symbols, 0) * SYMBOLS + load16(bins.neighbor_symbols, 1))

    half_octaves = floor((quarter_octaves + GRADE_OF_ONE) * 0.5)
    choose(mixer, 2, reference_symbols * SYMBOLS + half_octaves - floor(half_octaves * (1 / SYMBOLS)) * SYMBOLS)

    bins_to_match = (difference(state.matches[0], base) - offset) / (unit * simd.rough_exp2(shift))
    match_distance = minimum(floor(simd.rough_log2(abs(bins_to_match) + 1.0) * 2.0), SYMBOLS // 2 - 1)
    match_distance = where_less(bins_to_match, 0.0, match_distance + SYMBOLS // 2, match_distance)
    choose(mixer, 3, load16(state.repeats, 0) * SYMBOLS + match_distance)
