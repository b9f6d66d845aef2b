"""Codes a column of small labels quickly, each in a single context (spec/paces.md, "Labels")."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.frequencies import CONTEXTS, Frequencies, new_frequencies
from pcac_plugin.coders.columns.neighbors import gather_neighbor
from pcac_plugin.coders.columns.parameters import Parameters
from pcac_plugin.coders.columns.quick.ans import AnsCoder, close_coder, code_symbols, open_coder
from pcac_plugin.coders.columns.symbols import SYMBOLS
from pcac_plugin.coders.columns.vectors import copy16
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import floor, load16, store

_PRIOR_COUNT = 0.125
CONTEXT_RADIX = 6  # contexts are numbers in this base, so they only collide where labels are larger


def code_labels(stream: Parameters, labels: np.ndarray, size: int, template: Template, context: FieldContext) -> None:
    """Write int8 `labels` from 0 to `size`, or read into them."""
    coder, model = open_coder(stream, len(labels)), new_frequencies((np.arange(SYMBOLS) <= size) * _PRIOR_COUNT)
    by_slot, slots = context.interleaving.zeros(np.int8), context.neighbors(template).slots
    _code(coder, model, slots, by_slot, *context.reference_symbols(template), labels, context.interleaving.first_rows)
    close_coder(stream, coder)
    context.output = context.output._replace(symbols=by_slot)


@kernel
def _code(
    coder: AnsCoder,
    model: Frequencies,
    neighbor_slots: np.ndarray,
    by_slot: np.ndarray,
    first_reference: np.ndarray,
    second_reference: np.ndarray,
    labels: np.ndarray,
    first_rows: np.ndarray,
) -> None:
    lane_count = len(first_rows)
    for step in range((len(labels) + lane_count - 1) // lane_count):
        start = step * lane_count
        active = min(lane_count, len(labels) - start)
        context = load16(second_reference, start) * CONTEXT_RADIX + load16(first_reference, start)
        for neighbor in (1, 0):
            gather_neighbor(model.symbol, by_slot, neighbor_slots, neighbor, start)
            context = context * CONTEXT_RADIX + load16(model.symbol, 0)
        store(model.chosen, 0, context - floor(context * (1 / CONTEXTS)) * CONTEXTS)
        for lane in range(active if coder.is_writing else 0):
            model.symbol[lane] = labels[np.uint64(first_rows[lane] + step)]
        code_symbols(coder, model, start, active)
        for lane in range(0 if coder.is_writing else active):
            labels[np.uint64(first_rows[lane] + step)] = model.symbol[lane]
        copy16(by_slot, start, model.symbol)
