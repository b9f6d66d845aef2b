"""multiscale.md: lossy colours of known points, coarse to fine.

Quads and other vectors lie along the last axis, and a number that belongs to a node or a block keeps a last axis
of 1.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from reference_decoder import graph, steering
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
from reference_decoder.graph import affinity, ring
from reference_decoder.models import Model, Network

MAX_SLOTS = 12
TILE_BLOCKS = 64
QUIET = 5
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


def decode(data: bytes, points: Array, q: float, r: float, model: Model) -> Array:
    decoder = Decoder(RangeDecoder(data), F(q), model)
    positions = graph.on_grid(points, float(F(r)) / 2)
    mass = np.ones((len(points), 1), F)
    if decoder.settings.has_seams and decoder.stream.bits(1):
        faces, seam_mass = decoder.stream.bits(6), 1 + decoder.stream.bits(7)
        is_near = np.hstack([positions < 1, positions > positions.max(axis=0) - 1])
        mass[is_near[:, faces >> np.arange(6) & 1 == 1].any(axis=1)] = seam_mass
    levels = _levels(positions, mass, decoder.settings.passes)
    resolution = 2 * math.isqrt(len(points))
    w = int(512 * resolution / float(decoder.q)).bit_length()
    color = join(*((decoder.stream.bits(w + 1) - 2**w) / resolution for _ in "YUV"), 0)[None]
    activity = np.full((1, 4), 8, F)
    for depth in reversed(range(len(levels))):
        color, activity = decoder.decode_level(levels[depth], depth, color, activity)
    steps = decoder.q * join(1, 1.0625, 1.0625)
    y, u, v = color.T[:3, :, None]
    return (
        y * (join(1, 1, 1) * steps[0])
        + u * (join(0, -0.187324, 1.8556) * steps[1])
        + v * (join(1.5748, -0.468124, 0) * steps[2])
    )


# Levels


def _levels(positions: Array, mass: Array, passes: int) -> list["Level"]:
    levels = []
    while len(positions) > 1:
        nodes = graph.nearest(positions)
        blocks = _blocks(nodes)
        loosening = F(1)
        if len(blocks) < len(positions):
            d = int(np.minimum(nodes.distances[:, 11], 2048).sum()) / (256 * len(positions))
            loosening = F(math.sqrt(3 / min(max(d, 1), 3)))
            levels.append(level := Level(nodes, mass[nodes.items], blocks, passes))
            positions, mass = level.block_sums(nodes.positions * level.share), level.block_mass
        positions = positions * (1 / 2.4) * loosening
    return levels


def _blocks(nodes: graph.Nodes) -> list[Array]:
    is_reference = np.zeros(len(nodes.items), bool)
    for node, neighbors in enumerate(nodes.neighbors):
        is_reference[node] = not is_reference[neighbors[nodes.distances[node] <= 1024]].any()
    groups: dict[int, list[int]] = {reference: [] for reference in np.flatnonzero(is_reference)}
    for node, neighbors in enumerate(nodes.neighbors):
        groups[node if is_reference[node] else neighbors[is_reference[neighbors]][0]].append(node)
    blocks = []
    for group in groups.values():
        m, p = len(group), math.ceil(len(group) / MAX_SLOTS)
        blocks += [np.array(group[m * i // p : m * (i + 1) // p]) for i in range(p)]
    return blocks


class Variation(NamedTuple):
    """How the colours vary about some nodes."""

    weighted: Array
    variance: Array
    with_y: Array
    with_u: Array
    bilateral_pull: Array


class Outcome(NamedTuple):
    """What decoding showed at some nodes."""

    innovation: Array
    residual_size: Array
    mean_scale: Array
    activity: Array

    @property
    def decoded(self) -> Array:
        return self.residual_size[..., 3:]


class Statistics(NamedTuple):
    """Fading sums over a stream's coefficients."""

    residual_sum: Array
    scale_sum: Array
    guess_sum: Array
    value_by_guess: Array
    guess_squared: Array
    residual_by_y: Array
    residual_by_u: Array


class Level:
    """The nodes and blocks of one level, and what is known of them so far."""

    def __init__(self, nodes: graph.Nodes, mass: Array, blocks: list[Array], passes: int) -> None:
        self.items, self.positions, self.neighbors, distances = nodes
        self.blocks = blocks
        self.block_of = np.empty(len(mass), int)
        for block, slots in enumerate(blocks):
            self.block_of[slots] = block
        self.pass_of = self._assign_passes(passes)
        self.block_mass = self.block_sums(mass)
        self.mass = mass
        self.root_mass = np.sqrt(mass)
        self.share = mass / self.block_mass[self.block_of]
        a = affinity(distances.astype(F) * (1 / 256)) * self.root_mass[self.neighbors, 0]
        self.w = (a / total(join(a, 0, 0, 0, 0))[:, None])[..., None]

    def _assign_passes(self, passes: int) -> Array:
        pass_of = np.zeros(len(self.blocks), int)  # contact with pass 0 does not count, so 0 also means none yet
        for block, slots in enumerate(self.blocks):
            if len(slots) > 1:
                contact = np.zeros(passes + 1, int)
                np.add.at(contact, pass_of[self.block_of[self.neighbors[slots]]], np.arange(12, 0, -1)[None])
                pass_of[block] = 1 + contact[1:].argmin()
        return pass_of

    def block_sums(self, v: Array) -> Array:
        return np.array([ordered_sum(v[slots]) for slots in self.blocks])

    def smooth(self, v: Array, nodes: Array) -> Array:
        return ring(v[self.neighbors[nodes]] * self.w[nodes])

    def around(self, nodes: Array) -> Outcome:
        """The neighbours' mean outcome."""
        terms = (v[self.neighbors[nodes]] * self.w[nodes] for v in self.outcome)
        return Outcome(*(ordered_sum(t[:, 0::2], axis=1) + ordered_sum(t[:, 1::2], axis=1) for t in terms))

    def variation(self, nodes: Array) -> Variation:
        difference = self.color[self.neighbors[nodes]] - self.color[nodes, None]
        y, u = difference[..., 0:1], difference[..., 1:2]
        weighted = difference * self.w[nodes]
        variance = ring(weighted * difference)
        tolerance = variance[:, None, 0:1] * 0.5 + 1e-4
        bilateral_pull = ring(weighted * (tolerance / (y * y + tolerance)))
        return Variation(weighted, variance, ring(weighted * y), ring(weighted * u), bilateral_pull)

    def start(self, depth: int, mean: Array, activity: Array) -> None:
        """Take each block's colour and activity from the level above."""
        self.coarseness = 2 ** min(depth, 3)
        self.nodes = np.arange(len(self.items))
        self.mean, activity = mean[self.block_of], activity[self.block_of]
        self.color, self.pulls = self.mean.copy(), np.zeros_like(self.mean)
        size = np.where(self.pass_of[self.block_of, None] == 0, join(activity[:, :3], 1), 0)
        self.outcome = Outcome(np.zeros_like(self.color), size, size.copy(), activity)
        self.activity, self.direction = activity.copy(), np.zeros((len(self.nodes), 7), F)
        self.relax(self.pass_of >= 1, 1)
        self.first_guess = self.color.copy()

    def relax(self, chosen: Array, sweeps: int) -> None:
        for slots in list(itertools.compress(self.blocks, chosen)) * sweeps:
            y = self.smooth(self.color, slots) * 0.75 + self.color[slots] * 0.25
            drift = ordered_sum(np.vstack([self.mean[slots[0]], -(y * self.share[slots])]))
            self.color[slots] = y + drift

    def steer(self, sweeps: int) -> None:
        self.direction = steering.directions(self.positions, self.color[:, :1], self.root_mass, self.neighbors, sweeps)
        self.w = steering.weights(self.positions, self.root_mass, self.neighbors, self.direction)

    def direction_of(self, slots: Array) -> Array:
        return ordered_sum(self.direction[slots] * self.share[slots])

    def find_quiet_blocks(self, stream: RangeDecoder, threshold: int) -> None:
        flags, woken = 256, 1
        for block, slots in enumerate(self.blocks):
            liveliness = self.activity[slots[0], :3].max() + np.sqrt(self.direction_of(slots)[6]) * 0.5
            if self.pass_of[block] and liveliness < F(threshold / 256) / self.coarseness:
                if stream.bit(max(woken * 65536 // flags, 1)):
                    self.activity[slots] = np.maximum(self.activity[slots], 1)
                    woken += 1
                else:
                    self.pass_of[block] = QUIET
                flags += 1

    def settle_quiet_blocks(self, sweeps: int) -> None:
        self.relax(self.pass_of == QUIET, sweeps)
        nodes = self.pass_of[self.block_of] == QUIET
        self.outcome.residual_size[nodes] = 0, 0, 0, 1
        self.outcome.mean_scale[nodes] = self.activity[nodes] * 0.25

    def set_pulls(self) -> None:
        self.pulls = join((self.smooth(self.color, self.nodes) - self.color)[:, :3], self.outcome.decoded)

    def basis(self, slots: Array) -> tuple[Array, Array]:
        i, j = np.tril_indices(len(slots), -1)
        offset = self.positions[slots[i]] - self.positions[slots[j]]
        e = self.color[slots[i], 0] - self.color[slots[j], 0]
        root_mass, share = self.root_mass[slots, 0], self.share[slots, 0]
        g = affinity(steering.stretched(offset, self.direction_of(slots), 3))[:, 0]
        tolerance = (ordered_sum(g * (e * e)) / ordered_sum(g) + 0.02 / (root_mass[0] * root_mass[0])) * 3
        W = np.zeros((len(slots), len(slots)), F)
        W[i, j] = W[j, i] = g * (tolerance / (tolerance + e * e))
        D = ordered_sum(W * root_mass, axis=1) / root_mass
        return graph.diagonalize(np.diag(D) - W - np.sqrt(np.outer(share, share)) * D.max())


# A tile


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


# The stream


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
