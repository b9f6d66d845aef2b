"""A model of symbols that is cheaper than the mixer: counts in one context (spec/paces.md, "Frequencies").

A symbol costs only a count. A context's intervals are worked out again from time to time, less often as it matures.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.symbols import ENDS_WIDTH, SYMBOLS, running_sums, set_ends
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES, load16, store

CONTEXTS = 1024

_LONGEST_PERIOD = 256  # symbols between refreshes
_FADING = 15 / 16  # at each refresh, so a mature context remembers about four thousand symbols
_FLOOR = 2.0**-10  # keeps fading counts away from the slow subnormal numbers


class Frequencies(WorkingState):
    words_read = array(np.int64)  # by a quick node's entropy coder
    chosen = per_lane(np.int32)  # each lane's context
    symbol = per_lane(np.int8)
    prior = array(np.float32, SYMBOLS)  # added to every context's counts
    period = array(np.int32, CONTEXTS)  # symbols from the last refresh to the next
    wait = array(np.int32, CONTEXTS)  # what is left of them
    counts = array(np.float32, CONTEXTS, SYMBOLS)
    ends = array(np.int32, CONTEXTS, ENDS_WIDTH)


def new_frequencies(prior: np.ndarray) -> Frequencies:
    model = Frequencies.zeros()
    model.prior[:] = prior
    return model


@inline
def enter(model: Frequencies, context: np.uint64) -> None:
    """Have the context's intervals ready for one more symbol."""
    if not model.wait[context]:
        _refresh(model, context)
    model.wait[context] -= 1


@inline
def count(model: Frequencies, context: np.uint64, symbol: int) -> None:
    model.counts[context, np.uint64(symbol)] += np.float32(1)


@inner
def _refresh(model: Frequencies, context: np.uint64) -> None:
    low, high = load16(model.counts, context), load16(model.counts, (context, LANES))
    low_sums, high_sums = running_sums(low + load16(model.prior, 0)), running_sums(high + load16(model.prior, LANES))
    set_ends(model.ends, context, low_sums, high_sums)
    store(model.counts, context, low * _FADING + _FLOOR)
    store(model.counts, (context, LANES), high * _FADING + _FLOOR)
    model.period[context] = model.wait[context] = min(model.period[context] * 3 // 2 + 1, _LONGEST_PERIOD)
