"""Codes a column of small labels, from its neighbours' labels and its references' symbols (spec/columns.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.mixer import SYMBOLS, TABLE_ROWS, Mixer, choose, code_symbol, new_mixer, prepare
from pcac_plugin.coders.columns.neighbors import NEIGHBORS
from pcac_plugin.coders.columns.vectors import gather, is_zero
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import LANES, fill16, load16

MAX_LABELS = SYMBOLS - 1  # in a table; one more symbol stands for all other values

_FIRST_RATE = 0.75
_UNUSED_LOGIT = -20.0


def code_labels(coder: RangeCoder, labels: np.ndarray, size: int, template: Template, context: FieldContext) -> None:
    """Write int8 `labels` from 0 to `size`, or read into them."""
    interleaving, mixer = context.interleaving, new_mixer(_FIRST_RATE)
    mixer.logits[:TABLE_ROWS, size + 1 :] = _UNUSED_LOGIT
    by_slot, zeros = interleaving.zeros(np.int8), interleaving.zeros(np.int8)
    first, second, *_ = *(reference.symbols for reference in context.references(template)), zeros, zeros
    slots, near = context.neighbors(template).slots, np.zeros((NEIGHBORS, LANES), np.int8)
    _code(coder, mixer, labels, interleaving.rows, interleaving.lane_count, slots, by_slot, first, second, near)
    context.output = context.output._replace(symbols=by_slot)


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    labels: np.ndarray,
    rows: np.ndarray,
    lane_count: int,
    neighbor_slots: np.ndarray,
    by_slot: np.ndarray,
    first_reference: np.ndarray,
    second_reference: np.ndarray,
    near: np.ndarray,
) -> None:
    for start in range(0, len(rows), lane_count):
        for neighbor in range(NEIGHBORS):
            gather(near[neighbor], by_slot, neighbor_slots, (neighbor, start))
        nearest, agreement = load16(near, 0), fill16(0.0)
        for neighbor in range(1, NEIGHBORS):
            agreement = agreement * 2.0 + is_zero(load16(near, neighbor) - nearest)
        choose(mixer, 0, nearest * SYMBOLS + agreement)
        choose(mixer, 1, load16(near, 1) * SYMBOLS + load16(near, 2))
        choose(mixer, 2, load16(first_reference, start) * SYMBOLS + nearest)
        choose(mixer, 3, load16(first_reference, start) * SYMBOLS + load16(second_reference, start))
        active = min(lane_count, len(rows) - start)
        prepare(mixer, active)
        for lane in range(active):
            slot = np.uint64(start + lane)
            row = np.uint64(rows[slot])
            by_slot[slot] = labels[row] = code_symbol(coder, mixer, lane, int(labels[row]))
