"""The closed loop from coarse to fine that the encoder and the decoder share."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.attributes.multiscale import blocks, restoration
from pcac_plugin.attributes.multiscale.fields import Fields, blur, inherit, relax
from pcac_plugin.attributes.multiscale.hierarchy import Level
from pcac_plugin.attributes.multiscale.quantizer import code_lengths
from pcac_plugin.compute.jit import kernel
from pcac_plugin.compute.simd import LANES, aligned_zeros, fill4, load4, store
from pcac_plugin.entropy.range_coder import RangeCoder, code_bits
from pcac_plugin.networks.inference import pack, rows_for
from pcac_plugin.networks.models import Model, layers
from pcac_plugin.networks.samples import Samples

NETWORKS = ("y", "u", "v", "filter0", "filter1", "filter2")
_TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]], np.float32)
_TO_RGB = np.array([[1, 0, 1.5748], [1, -0.187324, -0.468124], [1, 1.8556, 0]], np.float32)  # BT.709
_SIGNALLED_FROM = 512  # nodes in a level whose corrections' strength is in the stream


class Settings(NamedTuple):
    predictor: blocks.Predictor
    filters: tuple[np.ndarray, ...]
    passes: int
    first_sweeps: int
    sweeps: int
    tune: np.ndarray


def settings_of(model: Model) -> Settings:
    passes, first_sweeps, sweeps, stages = model["multiscale.settings"].tolist()
    tables = model["multiscale.tables"].astype(np.int32)
    networks = [pack(layers(model, f"multiscale.{name}")) for name in NETWORKS[: 3 + stages]]
    predictor = blocks.Predictor(tuple(networks[:3]), tables, code_lengths(tables))
    return Settings(predictor, tuple(networks[3:]), passes, first_sweeps, sweeps, model["multiscale.tune"])


def code(
    coder: RangeCoder, levels: list[Level], count: int, q: float, rgb: np.ndarray, settings: Settings, samples: Samples
) -> np.ndarray:
    """Write `rgb`, or read if it is empty. Returns the decoded colours."""
    steps = np.float32(q) * np.array([1, settings.tune[6], settings.tune[6]], np.float32)
    truths, truth = [], np.empty((len(rgb), 4), np.float32)
    _recolor(np.ascontiguousarray(rgb, np.float32), _padded(_TO_YUV.T / steps), truth)
    for level in levels:
        truths.append(truth.take(level.source, axis=0) if len(truth) else truth)
        if len(truth):
            truth = np.empty((len(level.starts) - 1, 4), np.float32)
            _block_means(level, truths[-1], truth)
    parent = np.full((1, 8), 8, np.float32)
    parent[0, :4] = _code_mean(coder, truth, count, q)
    tile = blocks.new_tile(settings.predictor)
    for depth in reversed(range(len(levels))):
        level, facts = levels[depth], np.array([q, 1 << min(depth, 3)], np.float32)
        nodes = len(level.source)
        quads, wide = aligned_zeros((3, nodes, 4)), aligned_zeros((2, nodes, LANES))
        fields = Fields(parent, *quads, *wide, truths.pop())
        tune = settings.tune
        inherit(level, fields)
        relax(level, fields, level.passes[0], 1, tune[1])
        fields.rough_guess[:] = fields.colors
        relax(level, fields, level.passes[0], settings.first_sweeps, tune[1])
        fields.first_guess[:] = fields.colors
        for turn in range(settings.passes):
            if level.passes[turn] < level.passes[turn + 1]:
                relax(level, fields, level.passes[turn], settings.sweeps if turn else 0, tune[1])
                blur(level, fields)
                bit_costs = (
                    np.array([1, tune[3], tune[3]]) * tune[2] * tune[4] ** min(depth, 3) * tune[5] ** (turn - 1.5)
                )
                blocks.code_pass(coder, level, fields, turn, facts, settings.predictor, tile, bit_costs, samples)
        for stage, network in enumerate(settings.filters):
            _restore(coder, level, fields, facts, network, 3 + stage, samples)
        parent = np.empty((nodes, 8), np.float32)
        restoration.hand_down(level, fields, parent)
    decoded = np.empty((count + 1, 3), np.float32)
    _recolor(parent, _padded(_TO_RGB.T * steps[:, None]), decoded)
    return decoded[:count]


def _padded(matrix: np.ndarray) -> np.ndarray:
    padded = np.zeros((3, 4), np.float32)
    padded[:, :3] = matrix
    return padded


@kernel
def _recolor(colors: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    """Multiply each colour by a matrix. A result of three columns needs a spare row for the spare lane."""
    for i in range(len(colors)):
        first, second = load4(matrix, 0) * colors[i, 0], load4(matrix, 1) * colors[i, 1]
        store(result, i, first + second + load4(matrix, 2) * colors[i, 2])


def _restore(
    coder: RangeCoder, level: Level, fields: Fields, facts: np.ndarray, network: np.ndarray, kind: int, samples: Samples
) -> None:
    pulls, corrections = np.empty((2, *fields.colors.shape), np.float32)
    rows, signals = rows_for([network], restoration.TILE), aligned_zeros((restoration.TILE, 3, LANES))
    restoration.prepare(level, fields, pulls)
    restoration.correct(level, fields, pulls, facts, network, rows, signals, corrections, kind, samples)
    strength = np.ones(4, np.float32)
    if len(pulls) >= _SIGNALLED_FROM:
        thirds = np.zeros(3, np.int64)
        if len(fields.truth):
            sums = np.zeros((2, 4), np.float32)
            restoration.best_strength(level, fields, corrections, sums)
            thirds[:] = np.clip(np.rint(2 * sums[0, :3] / (sums[1, :3] + 1e-9)), 0, 3)
        _code_numbers(coder, thirds, 2)
        strength[:3] = thirds / 2
    restoration.apply(fields, corrections, strength)


def _code_mean(coder: RangeCoder, truth: np.ndarray, count: int, q: float) -> np.ndarray:
    """The mean of all points, to half a step of its coefficient."""
    resolution = np.float32(2 * math.sqrt(count))
    width = int(1024 * float(resolution) / q).bit_length() + 1
    numbers = np.zeros(3, np.int64)
    if len(truth):
        numbers[:] = np.clip(np.rint(truth[0, :3] * resolution) + (1 << width - 1), 0, (1 << width) - 1)
    _code_numbers(coder, numbers, width)
    return np.append((numbers - (1 << width - 1)).astype(np.float32) / resolution, 0)


@kernel
def _code_numbers(coder: RangeCoder, numbers: np.ndarray, width: int) -> None:
    for i in range(len(numbers)):
        numbers[i] = code_bits(coder, width, numbers[i])


@kernel
def _block_means(level: Level, values: np.ndarray, means: np.ndarray) -> None:
    for block in range(len(means)):
        mean = fill4(0)
        for node in range(level.starts[block], level.starts[block + 1]):
            mean = mean + load4(values, node) * level.share[node]
        store(means, block, mean)
