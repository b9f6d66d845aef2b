"""A tile's blocks into the graph Fourier domain, and back (spec/multiscale.md, "A tile").

What goes in is twelve signals: guesses at a block's detail, each from another view of what surrounds it.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.multiscale.colors import ACTIVITY, MEAN, LevelColors, Outcome, pack_outcome, unpack_outcome
from pcac_plugin.coders.multiscale.hierarchy import Level, nodes_of
from pcac_plugin.coders.multiscale.quads import (
    FLAT_VARIANCE,
    SPARE,
    U,
    V,
    Y,
    all_spare,
    dot,
    neighbors_mean16,
    ring,
    ring_weights,
    split_quads,
    times,
    variation_at,
    yuv,
)
from pcac_plugin.coders.multiscale.steering import block_direction, coherence
from pcac_plugin.coders.multiscale.tiles import LIMIT, PRODUCTS, SIZES, Tile, coefficient_at, pack_new_coefficient
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.networks.activations import size_input
from pcac_plugin.numerics.simd import Vector, fill4, fill16, join, load4, load16, maximum, minimum, picker, sqrt, store

_HALF_LIFE = np.float32(1024)  # a tile of this many coefficients halves the running statistics
_FEW_DECODED = np.float32(0.02)  # added to the share of decoded neighbours, so that a mean over almost none stays small
_SLOPE_DAMPING = np.float32(0.01)  # added to a variance, so that flat colour gives no slope
# One channel of twelve quads. The last four lanes are filled in when the coefficient is predicted.
_y_signals, _u_signals, _v_signals = (picker(*range(channel, 48, 4), 0, 0, 0, 0) for channel in (Y, U, V))


@inner
def analyze(level: Level, colors: LevelColors, blocks: np.ndarray, tile: Tile) -> None:
    """Fill the tile with these blocks."""
    for item in range(len(blocks)):
        _describe_block(level, colors, blocks[item], tile, item)
        _project_block(level, colors, blocks[item], tile, item)


@inline
def _describe_block(level: Level, colors: LevelColors, block: int, tile: Tile, item: int) -> None:
    """Set the signals at each of a block's nodes, and the block's context and slopes."""
    first, end = nodes_of(level, block)
    mean, activity = load4(colors.parents, (block, MEAN)), load4(colors.parents, (block, ACTIVITY))
    outcomes, moments, signal_sizes, mass = fill16(0), fill16(0), fill16(0), np.float32(0)
    for node in range(first, end):
        node_outcomes, node_moments = _set_node_signals(level, colors, node, mean, tile.node_signals, node - first)
        tile.node_exposures[node - first] = unpack_outcome(node_outcomes).decoded
        outcomes, moments = outcomes + node_outcomes, moments + node_moments
        signal_sizes = signal_sizes + abs(load16(tile.node_signals, node - first))
        mass += level.root_mass[node] * level.root_mass[node]

    count = np.float32(end - first)
    variance, with_y, with_u, _ = split_quads(moments * (mass / (count * count)))
    detail_size, refinement_size, pull_size, innovation_size = split_quads(signal_sizes / count)
    around = unpack_outcome(outcomes / count)
    where_decoded = unpack_outcome(outcomes / count / (around.decoded + _FEW_DECODED))
    first_context = join(
        join(yuv(sqrt(variance)), mass),
        join(yuv(around.activity), count),
        join(yuv(activity), colors.q),
        join(yuv(where_decoded.residual_size), around.decoded),
    )
    second_context = join(
        join(yuv(where_decoded.scale), mean[Y] * colors.q),
        join(yuv(innovation_size), colors.coarseness),
        join(yuv(pull_size), refinement_size[Y]),
        join(yuv(detail_size), coherence(block_direction(level, colors.directions, first, end))),
    )
    store(tile.contexts, (item, 0), size_input(first_context))
    store(tile.contexts, (item, 1), size_input(second_context))
    store(tile.slopes_on_y, item, with_y / (variance[Y] + _SLOPE_DAMPING))
    store(tile.slopes_on_u, item, with_u / (variance[U] + _SLOPE_DAMPING))
    store(tile.residual_sums, item, fill4(0))


@inline
def _set_node_signals(
    level: Level, colors: LevelColors, node: int, block_mean: Vector, signals: np.ndarray, slot: int
) -> tuple[Vector, Vector]:
    """Returns the neighbours' mean outcome, packed; and the variance, with its products with Y and with U."""
    _, pull, bilateral, variance, with_y, with_u = variation_at(level, colors.current, node)
    far_pull, far_decoded_pull = fill4(0), fill4(0)
    if len(colors.pulls):
        pulls, weights = ring(level, colors.pulls, node), ring_weights(level, node)
        far_pull, far_decoded_pull = dot(pulls, weights), dot(times(pulls, weights), all_spare(pulls))
    outcomes = neighbors_mean16(level, colors.outcomes, node)
    innovation, _, _, _, decoded = unpack_outcome(outcomes)
    color, root_mass = load4(colors.current, node), level.root_mass[node]
    detail, refinement = color - block_mean, load4(colors.first_guess, node) - color
    edge = abs(detail[Y]) / np.sqrt(variance[Y] + FLAT_VARIANCE)
    store(signals, (slot, 0), join(detail, refinement, pull, innovation) * root_mass)
    store(signals, (slot, 1), join(bilateral, far_pull, far_decoded_pull, bilateral * decoded) * root_mass)
    store(signals, (slot, 2), join(detail * decoded, innovation * decoded, detail * edge, pull * edge) * root_mass)
    return outcomes, join(variance, with_y, with_u, fill4(0))


@inline
def _project_block(level: Level, colors: LevelColors, block: int, tile: Tile, item: int) -> None:
    """Put the block's signals, and in an encoder its targets, into its basis."""
    first, end = nodes_of(level, block)
    for rank in range(1, end - first):
        low, middle, high, target, exposure = fill16(0), fill16(0), fill16(0), fill4(0), np.float32(0)
        for slot in range(end - first):
            weight = level.basis[first + rank, slot]
            low = low + load16(tile.node_signals, (slot, 0)) * weight
            middle = middle + load16(tile.node_signals, (slot, 1)) * weight
            high = high + load16(tile.node_signals, (slot, 2)) * weight
            exposure += tile.node_exposures[slot] * weight * weight
            if len(colors.targets):
                detail = load4(colors.targets, first + slot) - load4(colors.parents, (block, MEAN))
                target = target + detail * (level.root_mass[first + slot] * weight)
        signals = join(low, middle, high)
        store(tile.signals, (rank, item, Y), _y_signals(signals))
        store(tile.signals, (rank, item, U), _u_signals(signals))
        store(tile.signals, (rank, item, V), _v_signals(signals))
        store(tile.coefficients, (rank, item), pack_new_coefficient(target, level.frequency[first + rank], exposure))


@inner
def synthesize(level: Level, colors: LevelColors, blocks: np.ndarray, tile: Tile) -> None:
    """Turn the tile's coefficients back into colours, and add them to the running statistics."""
    sizes, products = fill16(0), fill16(0)  # in the order of `Statistics`
    for item in range(len(blocks)):
        (first, end), residual_size, scale = nodes_of(level, blocks[item]), fill4(0), fill4(0)
        for rank in range(1, end - first):
            own, signals = coefficient_at(tile.coefficients, rank, item), tile.signals
            guess = join(signals[rank, item, Y, 0], signals[rank, item, U, 0], signals[rank, item, V, 0], 0)
            by_y, by_u = own.residual * own.residual[Y], own.residual * own.residual[U]
            sizes = sizes + abs(join(join(yuv(own.residual), 1), own.scale, guess, fill4(0)))
            products = products + join(own.value * guess, guess * guess, by_y, by_u)
            residual_size, scale = residual_size + abs(own.residual), scale + own.scale
            store(tile.values, rank, own.value)
        ranks = end - first - 1
        _set_colors(level, colors, blocks[item], tile.values, residual_size / ranks, scale / ranks)
    fade = _HALF_LIFE / (_HALF_LIFE + sizes[SPARE])
    store(tile.statistics, SIZES, load16(tile.statistics, SIZES) * fade + sizes)
    store(tile.statistics, PRODUCTS, load16(tile.statistics, PRODUCTS) * fade + products)


@inline
def _set_colors(
    level: Level, colors: LevelColors, block: int, values: np.ndarray, residual_size: Vector, scale: Vector
) -> None:
    first, end = nodes_of(level, block)
    mean, activity = load4(colors.parents, (block, MEAN)), load4(colors.parents, (block, ACTIVITY))
    for node in range(first, end):
        detail = fill4(0)
        for rank in range(1, end - first):
            detail = detail + load4(values, rank) * level.basis[first + rank, node - first]
        color = minimum(maximum(mean + detail / level.root_mass[node], -LIMIT), LIMIT)
        innovation = color - load4(colors.current, node)
        store(colors.outcomes, node, pack_outcome(Outcome(innovation, residual_size, scale, activity, np.float32(1))))
        store(colors.current, node, color)
