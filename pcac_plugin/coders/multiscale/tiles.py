"""A tile: up to 64 blocks whose coefficients are coded together (spec/multiscale.md, "A tile").

An item is a block's place in the tile. A run is the items that have a coefficient of one rank, each in a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.quads import SPARE, split_quads, yuv
from pcac_plugin.coders.multiscale.quantizer import Trellis, new_trellis
from pcac_plugin.numerics.graph.partition import BLOCK
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.networks.inference import rows_for
from pcac_plugin.numerics.simd import LANES, Vector, fill4, join, load16

TILE = 64  # blocks: enough for long runs, few enough to stay in the processor's cache
LIMIT = 2.0**24  # of a prediction or a colour, in steps, so that no stream can make one overflow
PREDICTION, RESIDUAL, SCALE, TARGET = 0, 4, 8, 12  # where these quads start in a packed coefficient
SIZES, PRODUCTS = 0, 1  # the rows of the packed statistics


class Tile(NamedTuple):
    """The working arrays of one stream."""

    node_signals: np.ndarray  # [slot, 3] vectors of four quads, for the block in hand
    node_exposures: np.ndarray  # [slot] the share of that node's neighbours that is decoded
    values: np.ndarray  # [rank] a quad: the decoded coefficient of the block in hand
    signals: np.ndarray  # [rank, item, channel] a vector: the signals in the block's basis
    coefficients: np.ndarray  # [rank, item] a packed `Coefficient`
    contexts: np.ndarray  # [item, 2] vectors of network input that describe the block
    slopes_on_y: np.ndarray  # [item] a quad: how each channel changes with Y about the block,
    slopes_on_u: np.ndarray  # [item] and with U
    residual_sums: np.ndarray  # [item] a quad: the sizes of its residuals so far
    run: np.ndarray  # [row] the item
    network_rows: np.ndarray  # [row]
    trellis: Trellis
    statistics: np.ndarray  # packed `Statistics`


class Coefficient(NamedTuple):
    """One rank of one block. Its quads gain a lane as each channel is coded."""

    prediction: Vector
    residual: Vector
    value: Vector  # their sum
    scale: Vector  # the size of residual that the network expected
    frequency: np.float32
    exposure: np.float32  # how much of its basis vector lies beside decoded nodes


class Statistics(NamedTuple):
    """Fading sums over the stream's coefficients so far. A guess is a coefficient's first signal."""

    residual_size: Vector  # its spare lane counts the coefficients
    scale: Vector
    guess_size: Vector
    value_by_guess: Vector
    guess_squared: Vector
    residual_by_y: Vector  # each channel's residual times that of Y,
    residual_by_u: Vector  # and times that of U


def new_tile(networks: Sequence[np.ndarray]) -> Tile:
    return Tile(
        node_signals=aligned_zeros((BLOCK, 3, LANES)),
        node_exposures=aligned_zeros((BLOCK,)),
        values=aligned_zeros((BLOCK, 4)),
        signals=aligned_zeros((BLOCK, TILE, 3, LANES)),
        coefficients=aligned_zeros((BLOCK, TILE, LANES)),
        contexts=aligned_zeros((TILE, 2, LANES)),
        slopes_on_y=aligned_zeros((TILE, 4)),
        slopes_on_u=aligned_zeros((TILE, 4)),
        residual_sums=aligned_zeros((TILE, 4)),
        run=np.zeros(TILE, np.int64),
        network_rows=rows_for(networks, TILE),
        trellis=new_trellis(TILE),
        statistics=aligned_zeros((2, LANES)),
    )


@inline
def pack_new_coefficient(target: Vector, frequency: np.float32, exposure: np.float32) -> Vector:
    """One that is not yet coded. The frequency and the exposure take the spare lanes of the scale and the target."""
    return join(fill4(0), fill4(0), join(0, 0, 0, frequency), join(yuv(target), exposure))


@inline
def coefficient_at(coefficients: np.ndarray, rank: int, item: int) -> Coefficient:
    prediction, residual, scale, target = split_quads(load16(coefficients, (rank, item)))
    value = prediction + residual
    return Coefficient(prediction, residual, value, join(yuv(scale), 0), scale[SPARE], target[SPARE])


@inline
def unpack_statistics(packed: np.ndarray) -> Statistics:
    residual_size, scale, guess_size, _ = split_quads(load16(packed, SIZES))
    return Statistics(residual_size, scale, guess_size, *split_quads(load16(packed, PRODUCTS)))
