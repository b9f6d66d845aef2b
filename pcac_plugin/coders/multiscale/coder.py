"""The closed loop from coarse to fine that the encoder and the decoder share (spec/multiscale.md, "Stream")."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale.bases import find_bases, new_queues
from pcac_plugin.coders.multiscale.coefficients import CoefficientModel, code_blocks
from pcac_plugin.coders.multiscale.colors import (
    LevelColors,
    hand_down,
    neighbors_of,
    relax,
    set_pulls,
    start_from_parents,
)
from pcac_plugin.coders.multiscale.filters import apply_filter
from pcac_plugin.coders.multiscale.hierarchy import Level
from pcac_plugin.coders.multiscale.model import CHANNELS, MultiscaleModel
from pcac_plugin.coders.multiscale.quiet import QUIET, find_quiet_blocks, settle
from pcac_plugin.coders.multiscale.steering import NO_DIRECTIONS, steer
from pcac_plugin.coders.multiscale.tiles import new_tile
from pcac_plugin.numerics.entropy.plain import code_number
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.graph.partition import BLOCK, NO_PASS
from pcac_plugin.numerics.memory import aligned_copy, aligned_empty, aligned_zeros
from pcac_plugin.numerics.networks import tuning
from pcac_plugin.numerics.networks.samples import TrainingSamples
from pcac_plugin.numerics.simd import LANES

_COARSER_BIT_COST = 0.93  # an error at a coarser level also misleads the finer ones' predictions
_LAST_DISTINCT_DEPTH = 3  # coarser levels have too few nodes to be told apart
_FIRST_ACTIVITY = 8  # steps: nothing is known above the coarsest level, so large residuals are expected
_MEAN_BOUND = 512  # twice the largest colour, so that the mean's field has room to spare
_FEW_WAITING = 16  # steering is not worth its time for fewer than one block in so many
_NO_QUADS = np.empty((0, 4), np.float32)


class Aim(NamedTuple):
    """The colours that an encoder wants a level's nodes to have."""

    coded: np.ndarray  # after the passes
    filtered: np.ndarray  # after the filters


_NO_AIM = Aim(_NO_QUADS, _NO_QUADS)


class CodedLevel(NamedTuple):
    finer_parents: np.ndarray  # the colour and activity of each point, or of each block of the finer level
    weights: np.ndarray  # of the edges, as steering left them
    corrections: np.ndarray  # [node] what the filters added; empty in a decoder


class LevelCoder:
    """Writes or reads the levels of one stream, and holds what lasts from one to the next."""

    def __init__(
        self, coder: RangeCoder, q: float, model: MultiscaleModel, samples: TrainingSamples, bit_cost: float = 0.0
    ) -> None:
        self.coder, self.q, self.model, self.samples, self.bit_cost = coder, q, model, samples, bit_cost
        networks = tuple(map(tuning.start_tuning, model.networks))
        self.tuned = CoefficientModel(networks, model.tables, model.code_lengths)
        self.tile, self.queues = new_tile([network.packed for network in networks]), new_queues()
        self.smoothed = aligned_zeros((BLOCK, 4))

    def code(self, levels: list[Level], count: int, aims: list[Aim] | None = None) -> list[CodedLevel]:
        """From the finest level to the mean of all points. An encoder gives what each of them is to be."""
        aims = aims or [_NO_AIM] * (len(levels) + 1)
        mean = _code_mean(self.coder, aims[-1].coded, count, self.q)
        coded = [CodedLevel(np.array([[*mean, 0, *[_FIRST_ACTIVITY] * 4]], np.float32), _NO_QUADS, _NO_QUADS)]
        for depth in reversed(range(len(levels))):
            coded.insert(0, self._code_level(levels[depth], depth, coded[0].finer_parents, aims[depth]))
        return coded

    def _code_level(self, level: Level, depth: int, parents: np.ndarray, aim: Aim) -> CodedLevel:
        settings, count, depth = self.model.settings, len(level.source), min(depth, _LAST_DISTINCT_DEPTH)
        current, first_guess, pulls = aligned_zeros((3, count, 4))
        q, coarseness, outcomes = np.float32(self.q), np.float32(1 << depth), aligned_empty((count, LANES))
        colors = LevelColors(q, coarseness, parents, current, first_guess, pulls, outcomes, NO_DIRECTIONS, aim.coded)
        level = level._replace(pass_of=level.pass_of.copy())  # in which quiet blocks are marked
        start_from_parents(level, colors)
        self._relax(level, colors, level.pass_of != NO_PASS, 1)
        first_guess[:] = current
        bit_cost = self.bit_cost * _COARSER_BIT_COST**depth
        for number in range(1, settings.passes + 1):
            level, colors = self._guess(level, colors, number)
            if number == 1 and settings.quiet_threshold:
                threshold = np.float32(settings.quiet_threshold / 256) / coarseness
                find_quiet_blocks(self.coder, level, colors, threshold, bit_cost)
            self._code_pass(level, colors, number, bit_cost)
        self._relax(level, colors, level.pass_of == QUIET, settings.sweeps)
        settle(level, colors, np.flatnonzero(level.pass_of == QUIET))
        colors = colors._replace(targets=aim.filtered)
        corrections = self._filter(level, colors, settings.filters - (0 if depth else settings.coarse_filters))
        finer_parents = aligned_empty((count, 8))
        hand_down(level, colors, finer_parents)
        return CodedLevel(finer_parents, level.weights, corrections)

    def _guess(self, level: Level, colors: LevelColors, number: int) -> tuple[Level, LevelColors]:
        """Improve the guesses before a pass. Steering gives a level and colours with new weights and directions."""
        settings, waiting = self.model.settings, (level.pass_of >= number) & (level.pass_of != QUIET)
        if settings.steered_passes >> number & 1 and np.count_nonzero(waiting) * _FEW_WAITING > len(waiting):
            level, directions = steer(level, colors.current, settings.direction_sweeps, colors.directions)
            colors = colors._replace(directions=directions)
        self._relax(level, colors, waiting, settings.first_sweeps if number == 1 else settings.sweeps)
        return level, colors

    def _code_pass(self, level: Level, colors: LevelColors, number: int, bit_cost: float) -> None:
        blocks = np.flatnonzero(level.pass_of == number)
        if self.model.settings.far_signals:
            set_pulls(level, colors, neighbors_of(level, blocks))
        else:
            colors = colors._replace(pulls=_NO_QUADS)
        find_bases(level, colors, blocks, self.queues)
        code_blocks(self.coder, level, colors, blocks, self.tuned, self.tile, bit_cost, self.samples)

    def _filter(self, level: Level, colors: LevelColors, count: int) -> np.ndarray:
        """Apply the first filters. Returns, to an encoder, what they added."""
        written = colors.current[: len(colors.targets)]
        before, guarded = aligned_copy(written), bool(self.model.settings.guards_filters)
        for number, network in enumerate(self.model.filters[:count], len(CHANNELS)):
            apply_filter(self.coder, level, colors, network, number, self.samples, guarded)
        return np.subtract(written, before, out=before)

    def _relax(self, level: Level, colors: LevelColors, chosen: np.ndarray, sweeps: int) -> None:
        relax(level, colors, np.flatnonzero(chosen), sweeps, self.smoothed)


def _code_mean(coder: RangeCoder, aim: np.ndarray, count: int, q: float) -> list[float]:
    """The mean of all points, to half a step of its coefficient."""
    resolution = 2 * math.isqrt(count)
    middle = 1 << int(_MEAN_BOUND * resolution / float(np.float32(q))).bit_length()
    wanted = np.clip(np.rint(aim[0, :3] * np.float64(resolution)), -middle, middle - 1) if len(aim) else np.zeros(3)
    return [(code_number(coder, middle.bit_length(), int(value) + middle) - middle) / resolution for value in wanted]
