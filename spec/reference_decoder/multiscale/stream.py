"""multiscale.md: reading a level's passes, coefficients and filters from the stream."""

import itertools
from typing import NamedTuple

import numpy as np

from reference_decoder.entropy import (
    Array,
    F,
    RangeDecoder,
    clamp,
    join,
    ordered_sum,
    rough_exp2,
    signal_input,
    size_input,
    total,
)
from reference_decoder.graph import ring
from reference_decoder.models import Model, Network
from reference_decoder.multiscale.level import QUIET, Level
from reference_decoder.multiscale.tile import Statistics, Tile

TILE_BLOCKS = 64
NEXT = ((0, 2), (5, 7), (1, 3), (6, 4), (2, 0), (4, 6), (3, 1), (7, 5))


class Settings(NamedTuple):
    passes: int
    first_sweeps: int
    sweeps: int
    far_signals: int
    filters: int
    coarse_filters: int = 0
    steered_passes: int = 0
    direction_sweeps: int = 0
    quiet_threshold: int = 0
    guards_filters: int = 0
    has_seams: int = 0


def _shift(table: int) -> int:
    return max(table - 38, 0) // 6


def _scale_gradient(tables: list[list[int]], table: int, magnitude: int) -> F:
    def f(k: int) -> F:
        s = min(magnitude >> _shift(k), 23)
        return F(tables[k][s + 1] - tables[k][s]) / 2 ** _shift(k)

    narrower, wider = f(max(table - 1, 0)), f(min(table + 1, 89))
    return 2 * (wider - narrower) / (wider + narrower)


class Decoder:
    """The model, and the state that lasts for the stream."""

    def __init__(self, stream: RangeDecoder, q: F, model: Model) -> None:
        self.stream, self.q = stream, q
        self.settings = Settings(*model["multiscale.settings"].tolist())
        self.networks = [Network(model, f"multiscale.{channel}") for channel in "yuv"]
        self.filters = [Network(model, f"multiscale.filter{number}") for number in range(self.settings.filters)]
        self.tables = model["multiscale.tables"].tolist()
        self.state = 0
        self.statistics = Statistics(*np.zeros((7, 4), F))

    def decode_level(self, level: Level, depth: int, mean: Array, activity: Array) -> tuple[Array, Array]:
        """From each block's colour and activity to each item's."""
        level.start(depth, mean, activity)
        settings = self.settings
        for number in range(1, settings.passes + 1):
            waiting = (level.pass_of >= number) & (level.pass_of != QUIET)
            if settings.steered_passes >> number & 1 and 16 * waiting.sum() > len(waiting):
                level.steer(settings.direction_sweeps)
            level.relax(waiting, settings.first_sweeps if number == 1 else settings.sweeps)
            if number == 1:
                level.find_quiet_blocks(self.stream, settings.quiet_threshold)
            if settings.far_signals:
                level.set_pulls()
            blocks = [
                (slots, level.basis(slots)) for slots in itertools.compress(level.blocks, level.pass_of == number)
            ]
            for start in range(0, len(blocks), TILE_BLOCKS):
                self._decode_tile(Tile(level, blocks[start : start + TILE_BLOCKS], self.q))
        level.settle_quiet_blocks(settings.sweeps)
        for network in self.filters[: settings.filters - (0 if depth else settings.coarse_filters)]:
            self._filter(level, network)
        node_of = np.argsort(level.items)
        return level.color[node_of], (level.outcome.residual_size * 0.7 + level.outcome.mean_scale * 0.3)[node_of]

    def _decode_tile(self, tile: Tile) -> None:
        for rank, c in itertools.product(range(1, tile.sizes.max()), range(3)):
            active = tile.sizes > rank
            signals = tile.signals(rank, c, self.statistics)
            activations = self.networks[c].activations(tile.inputs(rank, signals, self.statistics)[active])
            out, signals = activations[-1], signals[active]
            bound = np.minimum(total(abs(signals)) * 2, 2**24)
            tables = clamp(((out[:, 16] + 3072) * 6 + 256) // 512, 0, 89)
            tile.prediction[active, rank, c] = clamp(total(out[:, :16].astype(F) * signals) * (1 / 512), -bound, bound)
            tile.scale[active, rank, c] = rough_exp2(tables.astype(F) * (1 / 6) - 6)
            for row, (block, table) in enumerate(zip(np.flatnonzero(active), tables.tolist(), strict=True)):
                odd = self.state & 1
                magnitude, residual = self._residual(c, table)
                tile.residual[block, rank, c], scale = residual, tile.scale[block, rank, c]
                if magnitude or table >= 14:
                    by_mean = residual / (scale * (abs(residual) + scale * 2) + 0.25)
                    by_scale = _scale_gradient(self.tables[c][odd], table, magnitude)
                    gradients = join(signals[row] * by_mean, by_scale, np.zeros(out.shape[1] - 17, F))
                    self.networks[c].add_sample([x[row] for x in activations], gradients)
        tile.set_colors()
        self.statistics = tile.updated(self.statistics)

    def _residual(self, c: int, table: int) -> tuple[int, F]:
        """The magnitude and the residual."""
        stream, odd, shift = self.stream, self.state & 1, _shift(table)
        s = stream.symbol(self.tables[c][odd][table])
        if s == 23:
            width = 0
            while width < 24 and stream.bits(1):
                width += 1
            s = 22 + 2**width + stream.bits(width)
        magnitude = (s << shift) + stream.bits(shift)
        self.state = NEXT[self.state][magnitude & 1]
        if magnitude == 0:
            return 0, F(0)
        return magnitude, F(2 * magnitude - odd) * (-0.625 if stream.bits(1) else 0.625)

    def _filter(self, level: Level, network: Network) -> None:
        level.set_pulls()
        pulls, root_mass = level.pulls, level.root_mass
        weighted, variance, with_y, _, bilateral_pull = level.variation(level.nodes)
        outside = level.block_of[level.neighbors] != level.block_of[:, None]
        own, near = level.outcome, level.around(level.nodes)
        block_pull = level.block_sums(pulls * level.share)[level.block_of]
        a = (
            join(pulls, level.smooth(pulls, level.nodes), bilateral_pull, ring(weighted * outside[..., None]))
            * root_mass
        )
        pull_by_luma = with_y * (pulls[:, :1] / (variance[:, :1] + 1e-3))
        b = join(block_pull, own.innovation, near.innovation, pull_by_luma) * root_mass
        signs = np.tile(np.where(pulls < 0, F(-1), F(1)), 4)
        sizes = join(
            join(np.sqrt(variance[:, :3]) * root_mass, root_mass, own.residual_size[:, :3], self.q),
            join(near.residual_size[:, :3], level.coarseness),
            join(own.mean_scale[:, :3], level.pass_of[level.block_of, None]),
        )
        inputs = np.hstack([signal_input(a * signs), signal_input(b * signs), size_input(sizes)])
        out = network.activations(inputs)[-1].astype(F)
        t = out[:, 0:16] * a + out[:, 16:32] * b
        correction = clamp(((t[:, 0:4] + t[:, 8:12]) + (t[:, 4:8] + t[:, 12:16])) * (1 / 512), -1, 1) / root_mass
        if self.settings.guards_filters:
            sums = ordered_sum((join(correction[:, :3], 1) * level.mass)[np.concatenate(level.blocks)])
            correction = correction - sums / sums[3]
        strength = join(1, 1, 1)
        if len(level.nodes) >= (32 if self.settings.guards_filters else 4096) and self.stream.bits(1):
            strength = join(*(self.stream.bits(2) / 2 for _ in "YUV"))
        level.color[:, :3] += correction[:, :3] * strength
