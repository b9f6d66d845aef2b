"""Codes a column of labels 0 to 31, from the labels of neighbours and the tokens of siblings (spec/columns.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.inputs import same
from pcac_plugin.coders.columns.lanes import NEIGHBORS, Layout, Neighbors, padded
from pcac_plugin.numerics.entropy.mixer import ROWS, SYMBOLS, Mixer, choose, code_symbol, new_mixer, weigh
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.gather import gather
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.simd import LANES, fill16, load16

_FIRST_RATE = 0.75
_UNUSED_LOGIT = -20.0


def code_labels(
    coder: RangeCoder, labels: np.ndarray, kinds: int, layout: Layout, neighbors: Neighbors, siblings: list[np.ndarray]
) -> np.ndarray:
    """Write int8 `labels`, which are below `kinds`, or read into them. Return them by slot."""
    mixer, tokens = new_mixer(_FIRST_RATE), padded(layout.count, np.int8)
    mixer.logits[:ROWS, kinds:] = _UNUSED_LOGIT
    first, second = (siblings + [np.zeros_like(tokens)] * 2)[:2]
    scratch = np.zeros((NEIGHBORS, LANES), np.int8)
    _code(coder, mixer, labels, layout.rows, layout.lanes, neighbors.slots, (tokens, first, second), scratch)
    return tokens


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    labels: np.ndarray,
    rows: np.ndarray,
    width: int,
    slots: np.ndarray,
    tokens: tuple[np.ndarray, np.ndarray, np.ndarray],
    near: np.ndarray,
) -> None:
    own, first, second = tokens
    for start in range(0, len(rows), width):
        for neighbor in range(NEIGHBORS):
            gather(near, neighbor, own, slots, (neighbor, start))
        nearest, agreement = load16(near, 0), fill16(0.0)
        for neighbor in range(1, NEIGHBORS):
            agreement = agreement * 2.0 + same(load16(near, neighbor) - nearest)
        choose(mixer, 0, nearest * SYMBOLS + agreement)
        choose(mixer, 1, load16(near, 1) * SYMBOLS + load16(near, 2))
        choose(mixer, 2, load16(first, start) * SYMBOLS + nearest)
        choose(mixer, 3, load16(first, start) * SYMBOLS + load16(second, start))
        active = min(width, len(rows) - start)
        weigh(mixer, active)
        for lane in range(active):
            slot = np.uint64(start + lane)
            own[slot] = labels[rows[slot]] = code_symbol(coder, mixer, lane, int(labels[rows[slot]]))
