"""Splats whose harmonics repeat an earlier one's, as all do that came from a palette (spec/splats.md, "Repeats")."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.splats.residuals import code_decision, new_chances
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, code_bits, is_writing
from pcac_plugin.numerics.jit import kernel

_WIDTH_BITS = 5


def code_repeats(coder: RangeCoder, kinds: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """For each splat, 0 or 1 more than the index of the first with its harmonics.

    kinds: the writer's numbers from 0, equal where harmonics are to be shared. contexts: from 0, one for each splat.
    """
    sources = np.zeros(len(kinds), np.int64)
    chances = new_chances(2, 1, max(int(contexts.max()) + 1, 1 << _WIDTH_BITS))
    _code_distances(coder, kinds, contexts, np.zeros(int(kinds.max()) + 1, np.int64), chances, sources)
    return sources


def shared_steps(steps: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A splat that others repeat needs a step that is fine enough for them all."""
    firsts = np.where(sources, sources - 1, np.arange(len(steps)))
    weights = np.bincount(firsts, 1 / (steps * steps), len(steps))  # which adds in order
    return 1 / np.sqrt(weights[firsts])


@kernel
def _code_distances(
    coder: RangeCoder,
    kinds: np.ndarray,
    contexts: np.ndarray,
    latest: np.ndarray,
    chances: np.ndarray,
    sources: np.ndarray,
) -> None:
    for i in range(len(sources)):
        distance = i + 1 - latest[kinds[i]] if is_writing(coder) and latest[kinds[i]] else 0
        latest[kinds[i]] = i + 1
        if i and code_decision(coder, chances, (0, 0, contexts[i]), distance > 0):
            width, node = 0, 1
            while distance >> width > 1:
                width += 1
            for place in range(_WIDTH_BITS - 1, -1, -1):
                node = 2 * node + code_decision(coder, chances, (1, 0, node), width >> place & 1)
            width = node - (1 << _WIDTH_BITS)
            earlier = max(i - (1 << width) - code_bits(coder, width, distance), 0)
            sources[i] = sources[earlier] if sources[earlier] else earlier + 1
