"""multiscale.md, "A tile": what the networks see of some blocks, and the colours that their coefficients give."""

from typing import NamedTuple

import numpy as np

from reference_decoder import steering
from reference_decoder.entropy import Array, F, clamp, join, ordered_sum, signal_input, size_input
from reference_decoder.graph import ring
from reference_decoder.multiscale.level import MAX_SLOTS, Level, Outcome


class Statistics(NamedTuple):
    """Fading sums over a stream's coefficients."""

    residual_sum: Array
    scale_sum: Array
    guess_sum: Array
    value_by_guess: Array
    guess_squared: Array
    residual_by_y: Array
    residual_by_u: Array


class Tile:
    """Up to 64 blocks, as arrays by block and then by rank. Ranks that a block lacks stay 0."""

    def __init__(self, level: Level, blocks: list[tuple[Array, tuple[Array, Array]]], q: F) -> None:
        def zeros(*shape: int) -> Array:
            return np.zeros((len(blocks), *shape), F)

        self.level, self.blocks = level, blocks
        self.sizes = np.array([len(slots) for slots, _ in blocks])
        self.context = np.zeros((len(blocks), 32), int)
        self.slope_on_y, self.slope_on_u = zeros(4), zeros(4)
        self.spectrum, self.exposure, self.frequency = zeros(MAX_SLOTS, 12, 4), zeros(MAX_SLOTS, 1), zeros(MAX_SLOTS, 1)
        self.prediction, self.residual, self.scale = zeros(MAX_SLOTS, 4), zeros(MAX_SLOTS, 4), zeros(MAX_SLOTS, 4)
        for block, (slots, (frequency, basis)) in enumerate(blocks):
            self.frequency[block, 1 : len(slots), 0] = frequency[1:]
            self._describe(block, slots, basis, q)

    def _describe(self, block: int, slots: Array, basis: Array, q: F) -> None:
        level, m = self.level, len(slots)
        root_mass, color = level.root_mass[slots], level.color[slots]
        mean, activity = level.mean[slots[0]], level.activity[slots[0]]
        weighted, variance, with_y, with_u, bilateral_pull = level.variation(slots)
        near, pull = level.around(slots), ring(weighted)
        pulls = level.pulls[level.neighbors[slots]]  # all 0 without far_signals
        far_pull, far_decoded_pull = ring(pulls * level.w[slots]), ring(pulls * level.w[slots] * pulls[..., 3:])
        detail, refinement = color - mean, level.first_guess[slots] - color
        edge = abs(detail[:, :1]) / np.sqrt(variance[:, :1] + 1e-4)
        quads = [detail, refinement, pull, near.innovation]
        quads += [bilateral_pull, far_pull, far_decoded_pull, bilateral_pull * near.decoded]
        quads += [detail * near.decoded, near.innovation * near.decoded, detail * edge, pull * edge]
        signal = np.stack(quads, axis=1) * root_mass[..., None]

        mass = ordered_sum(root_mass * root_mass)
        border = Outcome(*(ordered_sum(v) / m for v in near))
        where_decoded = Outcome(*(v / (border.decoded + 0.02) for v in border))
        detail_size, refinement_size, pull_size, innovation_size, *_ = ordered_sum(abs(signal)) / m
        variance, with_y, with_u = (ordered_sum(v) * (mass / (m * m)) for v in (variance, with_y, with_u))
        context = [np.sqrt(variance[:3]), mass, border.activity[:3], m]
        context += [activity[:3], q, where_decoded.residual_size[:3], border.decoded]
        context += [where_decoded.mean_scale[:3], mean[0] * q, innovation_size[:3], level.coarseness]
        context += [pull_size[:3], refinement_size[0], detail_size[:3], steering.coherence(level.direction_of(slots))]
        self.context[block] = size_input(join(*context))
        self.slope_on_y[block], self.slope_on_u[block] = with_y / (variance[0] + 0.01), with_u / (variance[1] + 0.01)
        self.spectrum[block, 1:m] = ordered_sum(signal * basis[1:, :, None, None], axis=1)
        self.exposure[block, 1:m] = ordered_sum(near.decoded * basis[1:, :, None] * basis[1:, :, None], axis=1)

    def signals(self, rank: int, c: int, sums: Statistics) -> Array:
        usual_on_y = clamp(sums.residual_by_y / (sums.residual_by_y[0] + 1), -2, 2)
        usual_on_u = clamp(sums.residual_by_u[2] / (sums.residual_by_u[1] + 1), -2, 2) if c == 2 else 0
        y, u = self.residual[:, rank, 0:1], self.residual[:, rank, 1:2]
        slope_on_y, slope_on_u = self.slope_on_y[:, c, None], self.slope_on_u[:, c, None]
        return join(
            self.spectrum[:, rank, :, c],
            y * slope_on_y,
            u * slope_on_u,
            (self.prediction[:, rank, 0:1] + y) * slope_on_y,
            y * usual_on_y[c] + (u - y * usual_on_y[1]) * usual_on_u,
        )

    def inputs(self, rank: int, signals: Array, sums: Statistics) -> Array:
        value, residual, scale, frequency = self.prediction + self.residual, self.residual, self.scale, self.frequency
        previous, lowest = rank - 1, min(rank - 1, 1)
        earlier = ordered_sum(abs(residual[:, :rank]), axis=1) / max(rank - 1, 1)
        own = join(value[:, rank], residual[:, rank], scale[:, rank], scale[:, previous])
        usual = join(
            join(sums.residual_sum[:3] / (sums.residual_sum[3] + 1), rank),
            (sums.residual_sum + 1) / (sums.scale_sum + 1),
            (sums.guess_sum + 1) / (sums.residual_sum + 1),
            np.maximum((sums.value_by_guess + 1) / (sums.guess_squared + 1), 0),
        )
        lower = join(
            join(earlier[:, :3], frequency[:, rank], residual[:, previous, :3], self.exposure[:, rank]),
            join(value[:, previous, :3], frequency[:, previous], value[:, lowest, :3], residual[:, lowest, :1]),
        )
        signed = signal_input(np.where(signals[:, :1] < 0, -signals, signals))
        return np.hstack([signed, size_input(own), self.context, size_input(join(usual, lower))])

    def set_colors(self) -> None:
        level, value = self.level, self.prediction + self.residual
        for block, (slots, (_, basis)) in enumerate(self.blocks):
            m = len(slots)
            detail = ordered_sum(value[block, 1:m, None] * basis[1:, :, None])
            new = clamp(level.mean[slots] + detail / level.root_mass[slots], -(2**24), 2**24)
            level.outcome.innovation[slots] = new - level.color[slots]
            level.color[slots] = new
            level.outcome.activity[slots] = level.activity[slots]
            level.outcome.residual_size[slots] = join(ordered_sum(abs(self.residual[block, 1:m, :3])) / (m - 1), 1)
            level.outcome.mean_scale[slots] = ordered_sum(self.scale[block, 1:m]) / (m - 1)

    def updated(self, sums: Statistics) -> Statistics:
        ranks = np.arange(MAX_SLOTS)
        coded = (ranks > 0) & (ranks < self.sizes[:, None])
        residual, guess = self.residual[coded], join(self.spectrum[coded][:, 0, :3], 0)
        value = self.prediction[coded] + residual
        terms = [join(abs(residual[:, :3]), 1), self.scale[coded], abs(guess), value * guess, guess * guess]
        terms += [residual * residual[:, 0:1], residual * residual[:, 1:2]]
        fade = 1024 / F(1024 + len(residual))
        return Statistics(*(old * fade + ordered_sum(new) for old, new in zip(sums, terms, strict=True)))
