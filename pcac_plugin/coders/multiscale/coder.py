"""The closed loop from coarse to fine that the encoder and the decoder share."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import blocks, restoration, targets
from pcac_plugin.coders.multiscale.bases import find_bases, new_workspace
from pcac_plugin.coders.multiscale.fields import (
    Fields,
    find_pulls,
    hand_down,
    inherit,
    relax,
)
from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.coders.multiscale.quantizer import code_lengths
from pcac_plugin.coders.multiscale.tiles import new_tile
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, writer
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks.inference import pack
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.samples import Samples
from pcac_plugin.numerics.networks.tuning import Tunable, new_tuner, tunable
from pcac_plugin.numerics.simd import LANES, aligned_zeros, load4, store

CHANNELS = ("y", "u", "v")
_TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.114572, -0.385428, 0.5], [0.5, -0.454153, -0.045847]], np.float32)
_TO_RGB = np.array([[1, 0, 1.5748], [1, -0.187324, -0.468124], [1, 1.8556, 0]], np.float32)  # BT.709
_CHROMA_STEP = 1.0625
_BIT_COST = 0.112  # the squared error, in steps, that the encoder gives for one bit
_COARSER_BIT_COST = 0.93  # an error at a coarser level also misleads the finer ones' predictions
_NO_QUADS = np.empty((0, 4), np.float32)


class Settings(NamedTuple):
    """One effort's trained parts and the work that it does."""

    networks: tuple[Tunable, ...]  # for each channel, as are the next two
    tables: np.ndarray
    lengths: np.ndarray
    filters: tuple[np.ndarray, ...]
    passes: int
    first_sweeps: int  # after the one that gives the first guess
    sweeps: int  # before each later pass
    far_signals: int  # whether predictions see past a node's own neighbours


def settings_of(model: Model) -> Settings:
    *work, filters = model["multiscale.settings"].tolist()
    tables = model["multiscale.tables"].astype(np.int32)
    networks = tuple(tunable(model, f"multiscale.{channel}", blocks.INPUTS) for channel in CHANNELS)
    stages = tuple(pack(restoration.INPUTS, layers(model, f"multiscale.filter{stage}")) for stage in range(filters))
    return Settings(networks, tables, code_lengths(tables), stages, *work)


def code(
    coder: RangeCoder,
    levels: list[Level],
    count: int,
    q: float,
    rgb: np.ndarray,
    settings: Settings,
    samples: Samples,
    rehearse: bool = False,
) -> np.ndarray:
    """Write `rgb`, or read if it is empty. Returns the decoded colours. To `rehearse` is to learn from a first try."""
    steps = np.float32(q) * np.array([1, _CHROMA_STEP, _CHROMA_STEP], np.float32)
    wanted = [_NO_QUADS] * (len(levels) + 1)
    if len(rgb):
        colors = np.empty((count, 4), np.float32)
        _recolor(np.ascontiguousarray(rgb, np.float32), _padded(_TO_YUV.T / steps), colors)
        wanted = targets.of(levels, colors)
        if rehearse and len(levels) > 1:
            rehearsal = _Walk(writer(0), q, settings, samples).code_levels(levels, count, wanted)
            wanted = targets.leaning(levels, wanted, rehearsal)
    finest = _Walk(coder, q, settings, samples).code_levels(levels, count, wanted)[0]
    decoded = np.empty((count + 1, 3), np.float32)
    _recolor(finest, _padded(_TO_RGB.T * steps[:, None]), decoded)
    return decoded[:count]


class _Walk:
    """One stream's way through the levels."""

    def __init__(self, coder: RangeCoder, q: float, settings: Settings, samples: Samples) -> None:
        self.coder, self.q, self.settings, self.samples = coder, q, settings, samples
        self.predictor = blocks.Predictor(tuple(map(new_tuner, settings.networks)), settings.tables, settings.lengths)
        self.tile, self.workspace = new_tile([start.network for start in settings.networks]), new_workspace()

    def code_levels(self, levels: list[Level], count: int, wanted: list[np.ndarray]) -> list[np.ndarray]:
        """The colour and activity of the points, and then of each level's blocks."""
        decoded = [np.array([[*_code_mean(self.coder, wanted[-1], count, self.q), 0, 8, 8, 8, 8]], np.float32)]
        for depth in reversed(range(len(levels))):
            decoded.insert(0, self.code_level(levels[depth], depth, decoded[0], wanted[depth]))
        return decoded

    def code_level(self, level: Level, depth: int, parent: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The colour and activity of each of the finer level's blocks, from the same for this level's."""
        settings, count, scratch = self.settings, len(level.source), self.tile.signals
        facts = np.array([self.q, 1 << min(depth, 3)], np.float32)
        bit_cost = _BIT_COST * _COARSER_BIT_COST ** min(depth, 3)
        colors, first_guess, pulls = aligned_zeros((3, count, 4))
        fields = Fields(parent, colors, first_guess, pulls, aligned_zeros((count, LANES)), truth)
        seen = fields if settings.far_signals else fields._replace(pulls=_NO_QUADS)
        inherit(level, fields)
        relax(level, fields, np.flatnonzero(level.turns), 1, scratch)
        fields.first_guess[:] = fields.colors
        for turn in range(1, settings.passes + 1):
            sweeps = settings.first_sweeps if turn == 1 else settings.sweeps
            relax(level, fields, np.flatnonzero(level.turns >= turn), sweeps, scratch)
            if settings.far_signals:
                find_pulls(level, fields)
            queue = np.flatnonzero(level.turns == turn)
            find_bases(level, fields.colors, queue, self.workspace)
            blocks.code_pass(self.coder, level, seen, queue, facts, self.predictor, self.tile, bit_cost, self.samples)
        for stage, network in enumerate(settings.filters):
            restoration.restore(self.coder, level, fields, facts, network, len(CHANNELS) + stage, self.samples)
        finer = np.empty((count, 8), np.float32)
        hand_down(level, fields, finer)
        return finer


def _code_mean(coder: RangeCoder, truth: np.ndarray, count: int, q: float) -> list[float]:
    """The mean of all points, to half a step of its coefficient."""
    resolution = 2 * math.isqrt(count)
    middle = 1 << int(512 * resolution / float(np.float32(q))).bit_length()
    wanted = np.clip(np.rint(truth[0, :3] * np.float64(resolution)), -middle, middle - 1) if len(truth) else np.zeros(3)
    return [(code_number(coder, middle.bit_length(), int(value) + middle) - middle) / resolution for value in wanted]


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
