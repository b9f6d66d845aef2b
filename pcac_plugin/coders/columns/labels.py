"""Codes a column of small labels, from its neighbours' labels and its references' symbols (spec/columns.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.mixer import TABLE_ROWS, Mixer, choose, code_symbol, new_mixer, prepare
from pcac_plugin.coders.columns.neighbors import NEIGHBORS, gather_neighbor
from pcac_plugin.coders.columns.parameters import Parameters
from pcac_plugin.coders.columns.symbols import SYMBOLS
from pcac_plugin.coders.columns.vectors import is_zero
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import compact_kernel
from pcac_plugin.numerics.simd import LANES, fill16, load16

_FIRST_RATE = 0.75
_UNUSED_LOGIT = -20.0


def code_labels(
    stream: Parameters, labels: np.ndarray, size: int, template: Template, context: FieldContext, is_lean: bool
) -> None:
    """Write int8 `labels` from 0 to `size`, or read into them."""
    mixer, interleaving = new_mixer(_FIRST_RATE), context.interleaving
    mixer.is_narrow = is_lean
    mixer.logits[:TABLE_ROWS, size + 1 :] = _UNUSED_LOGIT
    by_slot, slots = interleaving.zeros(np.int8), context.neighbors(template).slots
    near, references = np.zeros((NEIGHBORS, LANES), np.int8), context.reference_symbols(template)
    _code(stream.coder, mixer, near, slots, by_slot, *references, labels, interleaving.first_rows)
    context.output = context.output._replace(symbols=by_slot)


@compact_kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    near: np.ndarray,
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
        for neighbor in range(NEIGHBORS):
            gather_neighbor(near[neighbor], by_slot, neighbor_slots, neighbor, start)
        nearest, agreement = load16(near, 0), fill16(0.0)
        for neighbor in range(1, NEIGHBORS):
            agreement = agreement * 2.0 + is_zero(load16(near, neighbor) - nearest)
        choose(mixer, 0, nearest * SYMBOLS + agreement)
        choose(mixer, 1, load16(near, 1) * SYMBOLS + load16(near, 2))
        choose(mixer, 2, load16(first_reference, start) * SYMBOLS + nearest)
        choose(mixer, 3, load16(first_reference, start) * SYMBOLS + load16(second_reference, start))
        active = min(lane_count, len(labels) - start)
        prepare(mixer, active)
        for lane in range(active):
            row = np.uint64(first_rows[lane] + step)
            by_slot[np.uint64(start + lane)] = labels[row] = code_symbol(coder, mixer, lane, int(labels[row]))
