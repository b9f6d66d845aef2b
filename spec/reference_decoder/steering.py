"""steering.md: edge weights that follow the lines in luma."""

import numpy as np

from reference_decoder.entropy import Array, F, join, ordered_sum
from reference_decoder.graph import across, affinity, ring, tensor_of, trace


def directions(positions: Array, luma: Array, root_mass: Array, neighbors: Array, sweeps: int) -> Array:
    offset, change = positions[neighbors] - positions[:, None], luma[neighbors] - luma[:, None]
    spread = ring(offset * offset)
    tensor = tensor_of(ring(change * offset) * (root_mass * 2 / (trace(spread) + 2**-7)))
    for _ in range(sweeps):
        near = tensor[neighbors]
        tensor = (ordered_sum(near[:, 0::2], axis=1) + ordered_sum(near[:, 1::2], axis=1)) * (1 / 12)
    return join(tensor / (trace(tensor) + 0.002), trace(tensor))


def stretched(offset: Array, direction: Array, stretch: int) -> Array:
    return trace(offset * offset) + across(offset, direction) * stretch


def weights(positions: Array, root_mass: Array, neighbors: Array, direction: Array) -> Array:
    offset, is_missing = positions[neighbors] - positions[:, None], neighbors == np.arange(len(neighbors))[:, None]
    pull = np.where(is_missing[..., None], F(2**-16), root_mass[neighbors])
    a = affinity(stretched(offset, direction[:, None], 6)) * pull
    means = (ordered_sum(a * join(offset, trace(offset * offset)), axis=1) / ordered_sum(a, axis=1))[:, None]
    center, lean = means[..., :3], 2.5 / (means[..., 3:] + 2**-7)
    b = a * np.maximum(1 - trace((offset - center) * center) * lean, 0.125)
    return b * (1 / ordered_sum(b, axis=1))[:, None]


def coherence(direction: Array) -> Array:
    squares = direction * direction
    return np.maximum(2 * trace(squares) + 4 * trace(squares[3:]) - trace(direction) * trace(direction), 0)
