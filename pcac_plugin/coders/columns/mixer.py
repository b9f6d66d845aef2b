"""An adaptive model of symbols (spec/columns.md, "The mixer").

Each of four contexts picks a row of logits from its own table. The rows' sum gives the symbols' probabilities, and
the rows learn by gradient descent. A step prepares all its lanes before it codes any, so their work overlaps.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.symbols import ENDS_WIDTH, SYMBOLS, code_by_ends, running_sums, set_ends
from pcac_plugin.coders.columns.vectors import clamp
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES, Vector, load16, store

TABLES = 4
TABLE_ROWS = 1024

_LOGIT_LIMIT = 60.0
_SLOWING = np.float32(3 / 64)  # how fast a row's learning rate falls with each surprise
_LEAST_RATE = np.float32(1 / 64)
_ONE_HOT = np.eye(SYMBOLS, dtype=np.float32)


class Mixer(WorkingState):
    is_narrow = array(np.bool_)  # the upper half of the symbols has no odds, which halves the work
    chosen = per_lane(np.int32, TABLES)  # each lane's row of each table, counted through all the tables
    probabilities = array(np.float32, LANES, SYMBOLS)
    sums = array(np.float32, LANES, SYMBOLS)  # running sums of odds, within each vector
    ends = array(np.int32, LANES, ENDS_WIDTH)
    rates = array(np.float32, TABLES * TABLE_ROWS)  # how fast each row still learns
    logits = array(np.float32, TABLES * TABLE_ROWS, SYMBOLS)


def new_mixer(first_rate: float) -> Mixer:
    mixer = Mixer.zeros()
    mixer.rates[:] = first_rate
    return mixer


@inline
def choose(mixer: Mixer, table: int, rows: Vector) -> None:
    """Pick a row of one table for each lane."""
    store(mixer.chosen, table, rows + table * TABLE_ROWS)


@inner
def prepare(mixer: Mixer, lane_count: int) -> None:
    """Turn the chosen rows into probabilities and intervals. Short loops let the processor overlap more lanes."""
    logits, odds, sums = mixer.logits, mixer.probabilities, mixer.sums
    for first in range(0, LANES if mixer.is_narrow else SYMBOLS, LANES):
        for lane in range(lane_count):
            total = simd.fill16(0.0)
            for table in range(TABLES):
                total = total + load16(logits, (np.uint64(mixer.chosen[table, lane]), first))
            store(odds, (lane, first), simd.rough_exp2(clamp(total, _LOGIT_LIMIT)))
        for lane in range(lane_count):
            store(sums, (lane, first), running_sums(load16(odds, (lane, first))))
    for lane in range(lane_count):
        share = set_ends(mixer.ends, lane, load16(sums, lane), load16(sums, (lane, LANES)))
        store(mixer.probabilities, lane, load16(odds, lane) * share)
        store(mixer.probabilities, (lane, LANES), load16(odds, (lane, LANES)) * share)


@inline
def code_symbol(coder: RangeCoder, mixer: Mixer, lane: int, symbol: int) -> int:
    """Write or read a lane's symbol, and move the lane's rows towards it."""
    symbol = code_by_ends(coder, mixer.ends[lane], symbol)
    low = load16(_ONE_HOT, symbol) - load16(mixer.probabilities, lane)
    high = load16(_ONE_HOT, (symbol, LANES)) - load16(mixer.probabilities, (lane, LANES))
    is_narrow = mixer.is_narrow
    slowing = (np.float32(1) - mixer.probabilities[lane, np.uint64(symbol)]) * _SLOWING
    for table in range(TABLES):
        row = np.uint64(mixer.chosen[table, lane])
        rate = mixer.rates[row]
        mixer.rates[row] = max(rate - rate * rate * slowing, _LEAST_RATE)
        store(mixer.logits, row, load16(mixer.logits, row) + low * rate)
        if not is_narrow:
            store(mixer.logits, (row, LANES), load16(mixer.logits, (row, LANES)) + high * rate)
    return symbol
