"""Codes a column of labels 0 to 31, from the labels of neighbours and the tokens of siblings (spec/columns.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.columns.lanes import Layout, Neighbors
from pcac_plugin.compute.jit import kernel
from pcac_plugin.entropy.mixer import SYMBOLS, Mixer, P, choose, code_symbol, new_mixer, weigh
from pcac_plugin.entropy.range_coder import RangeCoder

_UNUSED_LOGIT = -20.0


def code_labels(
    coder: RangeCoder, labels: np.ndarray, kinds: int, layout: Layout, neighbors: Neighbors, siblings: list[np.ndarray]
) -> np.ndarray:
    """Write uint8 `labels`, which are below `kinds`, or read into them. Return them by slot."""
    mixer = new_mixer(P[3])
    mixer.logits[:SYMBOLS, kinds:] = _UNUSED_LOGIT
    tokens = np.zeros(layout.count, np.uint8)
    first, second = (siblings + [np.zeros_like(tokens)] * 2)[:2]
    _code(coder, mixer, labels, tokens, layout.rows, layout.lanes, neighbors.slots, first, second)
    return tokens


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    labels: np.ndarray,
    tokens: np.ndarray,
    rows: np.ndarray,
    lanes: int,
    near: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    for start in range(0, len(rows), lanes):
        active = min(lanes, len(rows) - start)
        for lane in range(active):
            slot = np.uint64(start + lane)
            a, b, c = np.int64(tokens[near[slot, 0]]), np.int64(tokens[near[slot, 1]]), np.int64(tokens[near[slot, 2]])
            agreement = np.int64(a == b) + 2 * np.int64(a == c)
            for neighbor in range(3, 6):
                agreement = 2 * agreement + np.int64(tokens[near[slot, neighbor]] == a)
            one, two = np.int64(first[slot]), np.int64(second[slot])
            choose(mixer, lane, 0, a)
            choose(mixer, lane, 1, a * SYMBOLS + agreement)
            choose(mixer, lane, 2, b * SYMBOLS + c)
            choose(mixer, lane, 3, one * SYMBOLS + a)
            choose(mixer, lane, 4, one * SYMBOLS + two)
        weigh(mixer, active)
        for lane in range(active):
            slot = np.uint64(start + lane)
            tokens[slot] = labels[rows[slot]] = code_symbol(coder, mixer, lane, np.int64(labels[rows[slot]]))
