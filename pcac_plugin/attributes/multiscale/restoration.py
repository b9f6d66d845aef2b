"""A learned correction of each finished level, which the next level builds on."""

from __future__ import annotations

import numpy as np

from pcac_plugin.attributes.multiscale.fields import (
    Fields,
    quad0,
    quad1,
    quad2,
    quad3,
    signal_input,
    size_input,
    smooth4,
    smooth16,
    three,
)
from pcac_plugin.attributes.multiscale.hierarchy import Level
from pcac_plugin.compute.jit import inline, inner, kernel
from pcac_plugin.compute.simd import Vector, fill4, fill16, join, load4, load16, sqrt, store, where_less
from pcac_plugin.graph.neighbors import NEIGHBORS
from pcac_plugin.networks.inference import UNIT, evaluate
from pcac_plugin.networks.samples import Samples, record

TILE = 64  # nodes
INPUTS = 64


@kernel
def prepare(level: Level, fields: Fields, pulls: np.ndarray) -> None:
    """Smoothings that the corrections smooth again."""
    for node in range(len(fields.colors)):
        color = load4(fields.colors, node)
        store(pulls, node, smooth4(level, fields.colors, node) - color)
    for node in range(len(fields.colors)):
        color, pull = load4(fields.colors, node), load4(pulls, node)
        variance = np.float32(0)
        for k in range(NEIGHBORS):
            step = fields.colors[level.neighbors[node, k], 0] - color[0]
            variance += step * step * level.weights[node, k]
        similar = fill4(0)
        tolerance = variance * np.float32(0.5) + np.float32(1e-4)
        for k in range(NEIGHBORS):
            step = load4(fields.colors, level.neighbors[node, k]) - color
            similar = similar + step * (level.weights[node, k] * tolerance / (tolerance + step[0] * step[0]))
        activity = load4(fields.trace, (node, 4)) * 0.7 + load4(fields.trace, (node, 8)) * 0.3
        store(
            fields.blurred,
            node,
            join(smooth4(level, pulls, node), similar, load4(fields.trace, node), three(activity), np.sqrt(variance)),
        )


@kernel
def correct(
    level: Level,
    fields: Fields,
    pulls: np.ndarray,
    facts: np.ndarray,
    network: np.ndarray,
    rows: np.ndarray,
    signals: np.ndarray,
    corrections: np.ndarray,
    kind: int,
    samples: Samples,
) -> None:
    block, block_pull = -1, fill4(0)
    for first in range(0, len(fields.colors), TILE):
        count = min(TILE, len(fields.colors) - first)
        for item in range(count):
            node = first + item
            if node == level.starts[block + 1]:
                block, block_pull = block + 1, fill4(0)
                for member in range(node, level.starts[block + 1]):
                    block_pull = block_pull + load4(pulls, member) * level.share[member]
            color, own, near = (
                load4(fields.colors, node),
                load16(fields.blurred, node),
                smooth16(level, fields.blurred, node),
            )
            outside, variance, skew = fill4(0), fill4(0), fill4(0)
            for k in range(NEIGHBORS):
                other = level.neighbors[node, k]
                step = join(three(load4(fields.colors, other) - color), 1)
                weighted = step * level.weights[node, k]
                outside = outside + weighted * np.float32(
                    (other < level.starts[block]) | (other >= level.starts[block + 1])
                )
                variance, skew = variance + weighted * step, skew + weighted * step[0]
            root = level.root[node]
            slope = skew / (skew[0] + np.float32(1e-3))
            a = join(load4(pulls, node), quad0(own), quad0(near), quad1(own)) * root
            b = join(load4(fields.first_guess, node) - color, outside, block_pull, quad1(near)) * root
            c = join(quad2(own), quad2(near), slope * pulls[node, 0], slope * own[0]) * root
            sign = where_less(quad0(a), 0, -1, 1)
            signs = join(sign, sign, sign, sign)
            store(rows, item, signal_input(a * signs))
            store(rows, (item, 16), signal_input(b * signs))
            store(rows, (item, 32), signal_input(c * signs))
            store(
                rows,
                (item, 48),
                size_input(
                    join(
                        three(sqrt(variance) * root),
                        root,
                        three(quad3(own)),
                        facts[0],
                        three(quad3(near)),
                        near[15] * root,
                        three(load4(fields.trace, (node, 8))),
                        facts[1],
                    )
                ),
            )
            store(signals, (item, 0), a)
            store(signals, (item, 1), b)
            store(signals, (item, 2), c)
            if len(samples.inputs):
                error = (load4(fields.truth, node) - color) * root
                record(samples, kind, own[12] + np.float32(0.05), rows, item, join(a, b, c, error))
        output = evaluate(network, rows, count)
        for item in range(count):
            terms = fill16(0)
            for part in range(3):
                terms = terms + load16(rows, (item, output + 16 * part)) * load16(signals, (item, part))
            correction = (quad0(terms) + quad2(terms)) + (quad1(terms) + quad3(terms))
            store(corrections, first + item, join(three(correction / (level.root[first + item] * UNIT)), 0))


@kernel
def best_strength(level: Level, fields: Fields, corrections: np.ndarray, sums: np.ndarray) -> None:
    """The sums from which an encoder fits the corrections' strength."""
    both = fill4(0), fill4(0)
    for node in range(len(corrections)):
        weighted = load4(corrections, node) * (level.root[node] * level.root[node])
        error = load4(fields.truth, node) - load4(fields.colors, node)
        both = both[0] + weighted * error, both[1] + weighted * load4(corrections, node)
    store(sums, 0, join(both[0], both[1]))


@kernel
def apply(fields: Fields, corrections: np.ndarray, strength: np.ndarray) -> None:
    for node in range(len(corrections)):
        store(fields.colors, node, load4(fields.colors, node) + load4(corrections, node) * load4(strength, 0))


@kernel
def hand_down(level: Level, fields: Fields, finer: np.ndarray) -> None:
    """Give each node's colour and activity to the block, or point, that it stands for."""
    for node in range(len(fields.colors)):
        activity = load4(fields.trace, (node, 4)) * 0.7 + load4(fields.trace, (node, 8)) * 0.3
        store(finer, level.source[node], join(load4(fields.colors, node), activity))
