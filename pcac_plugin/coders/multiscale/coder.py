"""The closed loop from coarse to fine that the encoder and the decoder share (spec/multiscale.md, "Stream")."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import coefficients, filters, targets
from pcac_plugin.coders.multiscale.bases import find_bases, new_queues
from pcac_plugin.coders.multiscale.coefficients import CoefficientModel, code_blocks
from pcac_plugin.coders.multiscale.colors import LevelColors, hand_down, relax, set_pulls, start_from_parents
from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.coders.multiscale.quantizer import code_lengths
from pcac_plugin.coders.multiscale.tiles import new_tile
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.graph.partition import BLOCK, NO_PASS
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.inference import pack
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.samples import TrainingSamples
from pcac_plugin.numerics.networks.tuning import ModelNetwork
from pcac_plugin.numerics.simd import LANES, aligned_zeros, load4, store

CHANNELS = ("y", "u", "v")
_TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]], np.float32)
_TO_RGB = np.array([[1, 0, 1.5748], [1, -0.187324, -0.468124], [1, 1.8556, 0]], np.float32)  # BT.709
_CHROMA_STEP = 1.0625  # times q: errors in luma count for more
_BIT_COST = 0.112  # the squared error, in steps, that the encoder gives for one bit
_COARSER_BIT_COST = 0.93  # an error at a coarser level also misleads the finer ones' predictions
_LAST_DISTINCT_DEPTH = 3  # coarser levels have too few nodes to be told apart
_FIRST_ACTIVITY = 8  # steps: nothing is known above the coarsest level, so large residuals are expected
_MEAN_BOUND = 512  # twice the largest colour, so that the mean's field has room to spare
_NO_QUADS = np.empty((0, 4), np.float32)


class MultiscaleModel(NamedTuple):
    """One effort's trained parts and the work that it does."""

    networks: tuple[ModelNetwork, ...]  # for each channel, as are the next two
    tables: np.ndarray
    code_lengths: np.ndarray
    filters: tuple[np.ndarray, ...]
    passes: int
    first_sweeps: int  # after the one that gives the first guess
    sweeps: int  # before each later pass
    far_signals: int  # whether predictions see past a node's own neighbours


def prepare_model(model: Model) -> MultiscaleModel:
    *work, filter_count = model["multiscale.settings"].tolist()
    tables = model["multiscale.tables"].astype(np.int32)
    networks = (tuning.load_network(model, f"multiscale.{channel}", coefficients.INPUTS) for channel in CHANNELS)
    packed = (pack(filters.INPUTS, layers(model, f"multiscale.filter{stage}")) for stage in range(filter_count))
    return MultiscaleModel(tuple(networks), tables, code_lengths(tables), tuple(packed), *work)


def code(
    coder: RangeCoder,
    levels: list[Level],
    count: int,
    q: float,
    rgb: np.ndarray,
    model: MultiscaleModel,
    samples: TrainingSamples,
    rehearse: bool = False,
) -> np.ndarray:
    """Write `rgb`, or read if it is empty. Returns the decoded colours. To `rehearse` is to learn from a first try."""
    steps = np.float32(q) * np.array([1, _CHROMA_STEP, _CHROMA_STEP], np.float32)
    aims = [_NO_QUADS] * (len(levels) + 1)
    if len(rgb):
        colors = np.empty((count, 4), np.float32)
        _transform_colors(np.ascontiguousarray(rgb, np.float32), _as_quads(_TO_YUV.T / steps), colors)
        aims = targets.true_means(levels, colors)
        if rehearse and len(levels) > 1:
            first_try = _LevelCoder(range_coder.writer(0), q, model, samples).code_levels(levels, count, aims)
            aims = targets.corrected_means(levels, aims, first_try)
    finest = _LevelCoder(coder, q, model, samples).code_levels(levels, count, aims)[0]
    decoded = np.empty((count + 1, 3), np.float32)
    _transform_colors(finest, _as_quads(_TO_RGB.T * steps[:, None]), decoded)
    return decoded[:count]


class _LevelCoder:
    """Writes or reads the levels of one stream, and holds what lasts from one to the next."""

    def __init__(self, coder: RangeCoder, q: float, model: MultiscaleModel, samples: TrainingSamples) -> None:
        self.coder, self.q, self.model, self.samples = coder, q, model, samples
        networks = tuple(map(tuning.start_tuning, model.networks))
        self.tuned = CoefficientModel(networks, model.tables, model.code_lengths)
        self.tile, self.queues = new_tile([network.packed for network in networks]), new_queues()

    def code_levels(self, levels: list[Level], count: int, aims: list[np.ndarray]) -> list[np.ndarray]:
        """The colour and activity of the points, and then of each level's blocks."""
        mean = _code_mean(self.coder, aims[-1], count, self.q)
        decoded = [np.array([[*mean, 0, *[_FIRST_ACTIVITY] * 4]], np.float32)]
        for depth in reversed(range(len(levels))):
            decoded.insert(0, self._code_level(levels[depth], depth, decoded[0], aims[depth]))
        return decoded

    def _code_level(self, level: Level, depth: int, parents: np.ndarray, aims: np.ndarray) -> np.ndarray:
        """The colour and activity of each of the finer level's blocks, from the same for this level's."""
        model, count, depth = self.model, len(level.source), min(depth, _LAST_DISTINCT_DEPTH)
        current, first_guess, pulls = aligned_zeros((3, count, 4))
        outcomes, smoothed = aligned_zeros((count, LANES)), aligned_zeros((BLOCK, 4))
        q, coarseness, bit_cost = np.float32(self.q), np.float32(1 << depth), _BIT_COST * _COARSER_BIT_COST**depth
        colors = LevelColors(q, coarseness, parents, current, first_guess, pulls, outcomes, aims)
        visible = colors if model.far_signals else colors._replace(pulls=_NO_QUADS)
        start_from_parents(level, colors)
        relax(level, colors, np.flatnonzero(level.pass_of != NO_PASS), 1, smoothed)
        first_guess[:] = current
        for number in range(1, model.passes + 1):
            sweeps = model.first_sweeps if number == 1 else model.sweeps
            relax(level, colors, np.flatnonzero(level.pass_of >= number), sweeps, smoothed)
            if model.far_signals:
                set_pulls(level, colors)
            blocks = np.flatnonzero(level.pass_of == number)
            find_bases(level, current, blocks, self.queues)
            code_blocks(self.coder, level, visible, blocks, self.tuned, self.tile, bit_cost, self.samples)
        for number, network in enumerate(model.filters, len(CHANNELS)):
            filters.apply_filter(self.coder, level, colors, network, number, self.samples)
        finer_parents = np.empty((count, 8), np.float32)
        hand_down(level, colors, finer_parents)
        return finer_parents


def _code_mean(coder: RangeCoder, aim: np.ndarray, count: int, q: float) -> list[float]:
    """The mean of all points, to half a step of its coefficient."""
    resolution = 2 * math.isqrt(count)
    middle = 1 << int(_MEAN_BOUND * resolution / float(np.float32(q))).bit_length()
    wanted = np.clip(np.rint(aim[0, :3] * np.float64(resolution)), -middle, middle - 1) if len(aim) else np.zeros(3)
    return [(code_number(coder, middle.bit_length(), int(value) + middle) - middle) / resolution for value in wanted]


def _as_quads(matrix: np.ndarray) -> np.ndarray:
    quads = np.zeros((3, 4), np.float32)
    quads[:, :3] = matrix
    return quads


@kernel
def _transform_colors(colors: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    """Multiply each colour by a matrix. A result of three columns needs a spare row for the spare lane."""
    for i in range(len(colors)):
        first, second = load4(matrix, 0) * colors[i, 0], load4(matrix, 1) * colors[i, 1]
        store(result, i, first + second + load4(matrix, 2) * colors[i, 2])
