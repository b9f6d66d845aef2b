"""A child's odds, refined by a forecast: other voxels that resemble those being coded (spec/octree.md).

A small network, which starts untrained, looks at the 27 cells around the child: where the forecast has voxels, and
whether the children that are known so far agree. Cells are bits of a window of 4 x 4 x 4 around a node's children.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.octree.inputs import AXIS_BITS, CHILDREN, END_KEYS
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.memory import aligned_copy
from pcac_plugin.numerics.networks.activations import sigmoid
from pcac_plugin.numerics.simd import LANES, fill4, fill16, load16, maximum, store, total, where_less

SURE_ODDS = 8  # beyond these log odds, a child costs too little to be worth refining

_HIDDEN = 2 * LANES
_WINDOW_CELLS = 64
_CUBE = sum(1 << 16 * x + 4 * y + z for x, y, z in itertools.product(range(3), repeat=3))  # the cells around child 0
_CENTRE = 21  # of that cube
_BIAS_ROW, _ODDS_ROW = 4 * _WINDOW_CELLS, 4 * _WINDOW_CELLS + 1  # after a row for each kind of cell in each place
_ODDS_SCALE = np.float32(0.25)  # brings log odds to the size of the other inputs
_FIRST_RATE, _LAST_RATE = np.float32(2**-5), np.float32(2**-10)
_EARLY_BOOST, _EARLY_SAMPLES = np.float32(4), np.float32(16384)  # the rates start five times higher, and settle
_PRIME = 67  # powers of two up to 2^65 all leave different remainders
_EXPONENT_OF = np.zeros(_PRIME, np.int64)
_EXPONENT_OF[[(1 << bit) % _PRIME for bit in range(_WINDOW_CELLS)]] = np.arange(_WINDOW_CELLS)


class ForecastLevel(NamedTuple):
    """The forecast's nodes at one level. There are none without a forecast."""

    keys: np.ndarray  # ascending, then END_KEYS
    masks: np.ndarray
    cursors: np.ndarray  # [0 for these nodes or 1 for those being coded, run along z] where its search last ended
    window_bits: np.ndarray  # [place of a neighbouring node, its mask] the bits that its children have in the window


class Refiner(NamedTuple):
    """What the network has learned in one stream, and its working arrays."""

    first_layer: np.ndarray  # [input row, hidden]
    last_layer: np.ndarray  # [whether the forecast has the child, hidden]
    samples: np.ndarray  # one float32: how many it has seen
    hidden: np.ndarray
    rows: np.ndarray  # the inputs that are true for the child in hand


class Window(NamedTuple):
    """A bit for each cell around a node's children."""

    forecast: int
    occupied: int
    unknown: int


def _window_bits() -> np.ndarray:
    corners = np.array(list(itertools.product((0, 1), repeat=3)))
    cells = 2 * np.array(list(itertools.product((-1, 0, 1), repeat=3)))[:, None] + corners + 1  # [place, child, axis]
    inside = ((cells >= 0) & (cells < 4)).all(axis=2)
    return (inside << (cells @ [16, 4, 1]) * inside) @ (np.arange(256) >> np.arange(CHILDREN)[:, None] & 1)


_WINDOW_BITS = _window_bits()
_SCRAMBLED = np.arange((_ODDS_ROW + 1) * _HIDDEN).reshape(-1, _HIDDEN) ** 2 * 2654435761  # bit 31 looks random
_FIRST_WEIGHTS = np.where(_SCRAMBLED >> 31 & 1, np.float32(-1 / 32), np.float32(1 / 32))
_LAST_WEIGHTS = np.resize(np.array([0.25, -0.25], np.float32), (2, _HIDDEN))


def forecast_level(keys: np.ndarray, masks: np.ndarray) -> ForecastLevel:
    return ForecastLevel(np.append(keys, END_KEYS), masks, np.zeros((2, 9), np.int64), _WINDOW_BITS)


NO_FORECAST = forecast_level(np.empty(0, np.int64), np.empty(0, np.uint8))


def new_refiner() -> Refiner:
    return Refiner(
        first_layer=aligned_copy(_FIRST_WEIGHTS),
        last_layer=aligned_copy(_LAST_WEIGHTS),
        samples=np.zeros(1, np.float32),
        hidden=np.zeros(_HIDDEN, np.float32),
        rows=np.zeros(27, np.int64),
    )


@inner
def window_around(keys: np.ndarray, masks: np.ndarray, node: int, forecast: ForecastLevel) -> Window:
    """Before any child of the node is known. Nodes come in order."""
    in_forecast, _ = _children_around(keys[node], forecast.keys, forecast.masks, len(forecast.masks), forecast, 0)
    occupied, unknown = _children_around(keys[node], keys, masks, node, forecast, 1)
    return Window(in_forecast, occupied, unknown)


@inline
def _children_around(
    key: int, keys: np.ndarray, masks: np.ndarray, known: int, forecast: ForecastLevel, which: int
) -> tuple[int, int]:
    """The occupied children of the first `known` nodes, and all children of the later ones."""
    occupied = unknown = 0
    for run in range(9):
        start, at = key + (run // 3 - 1 << 2 * AXIS_BITS) + (run % 3 - 1 << AXIS_BITS) - 1, forecast.cursors[which, run]
        while keys[at] < start:
            at += 1
        forecast.cursors[which, run] = at
        while keys[at] < start + 3:
            if at < known:
                occupied |= forecast.window_bits[3 * run + keys[at] - start, masks[at]]
            else:
                unknown |= forecast.window_bits[3 * run + keys[at] - start, 255]
            at += 1
    return occupied, unknown


@inline
def with_child(window: Window, child: int, bit: int) -> Window:
    place = _CENTRE + _shift_of(child)
    return Window(window.forecast, window.occupied | bit << place, window.unknown & ~(1 << place))


@inline
def refine(refiner: Refiner, window: Window, child: int, odds: np.float32) -> tuple[np.float32, int]:
    """The chance that the child is occupied, and the number of inputs that are true."""
    shift, count, weights = _shift_of(child), 0, refiner.first_layer
    forecast, occupied, unknown = window.forecast >> shift, window.occupied >> shift, window.unknown >> shift
    cells = (forecast | occupied) & _CUBE
    while cells:
        place = _EXPONENT_OF[np.uint64(cells & -cells) % np.uint64(_PRIME)]
        kind = (forecast >> place & 1) * (1 + (occupied >> place & 1) + 2 * (unknown >> place & 1))
        refiner.rows[count] = kind * _WINDOW_CELLS + place
        cells, count = cells & cells - 1, count + 1
    terms = fill16(0)
    for column in range(0, _HIDDEN, LANES):
        sums = load16(weights, (_BIAS_ROW, column)) + load16(weights, (_ODDS_ROW, column)) * (odds * _ODDS_SCALE)
        for entry in range(count):
            sums = sums + load16(weights, (refiner.rows[entry], column))
        store(refiner.hidden, column, maximum(sums, 0))
        terms = terms + maximum(sums, 0) * load16(refiner.last_layer, (forecast >> _CENTRE & 1, column))
    return sigmoid(fill4(total(terms) + odds))[0], count


@inline
def learn(refiner: Refiner, window: Window, child: int, odds: np.float32, count: int, error: np.float32) -> None:
    """One step of gradient descent on the child that `refine` last saw."""
    weights, in_forecast = refiner.first_layer, window.forecast >> _CENTRE + _shift_of(child) & 1
    step = error * (np.float32(1) + _EARLY_BOOST * _EARLY_SAMPLES / (_EARLY_SAMPLES + refiner.samples[0]))
    refiner.samples[0] += np.float32(1)
    for column in range(0, _HIDDEN, LANES):
        hidden, last = load16(refiner.hidden, column), load16(refiner.last_layer, (in_forecast, column))
        store(refiner.last_layer, (in_forecast, column), last + hidden * (step * _LAST_RATE))
        change = where_less(0, hidden, last * (step * _FIRST_RATE), 0)
        store(weights, (_BIAS_ROW, column), load16(weights, (_BIAS_ROW, column)) + change)
        store(weights, (_ODDS_ROW, column), load16(weights, (_ODDS_ROW, column)) + change * (odds * _ODDS_SCALE))
        for entry in range(count):
            store(weights, (refiner.rows[entry], column), load16(weights, (refiner.rows[entry], column)) + change)


@inline
def _shift_of(child: int) -> int:
    return 16 * (child >> 2) + 4 * (child >> 1 & 1) + (child & 1)
