"""multiscale.md, "Levels" and "A level": nodes in blocks, and the guess of their colours."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from reference_decoder import graph, steering
from reference_decoder.entropy import Array, F, RangeDecoder, join, ordered_sum, total
from reference_decoder.graph import affinity, ring

MAX_SLOTS = 12
QUIET = 5


def build_levels(positions: Array, mass: Array, passes: int) -> list["Level"]:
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
