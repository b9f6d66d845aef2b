"""Where coders leave their networks' inputs and targets for training. Outside training it has no room."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import Vector, store

NETWORK, WEIGHT, LOSS_TERMS = 0, 1, 2  # the columns of a sample's values; the last runs to the end
_MOST_NETWORKS = 8  # in one coder


class TrainingSamples(NamedTuple):
    inputs: np.ndarray  # [sample, input] int16
    values: np.ndarray  # [sample] float32: its NETWORK, its WEIGHT and its LOSS_TERMS
    rate: float  # the share of the most interesting evaluations that is kept
    taken: np.ndarray  # one number: the samples so far
    owed: np.ndarray  # [network] the fraction of a sample that is due
    symbol_counts: np.ndarray  # for a coder with probability tables


def new_samples(
    capacity: int = 0, inputs: int = 0, loss_terms: int = 0, rate: float = 0.0, tables: tuple[int, ...] = (0, 0, 0, 0)
) -> TrainingSamples:
    return TrainingSamples(
        inputs=np.empty((capacity, inputs), np.int16),
        values=np.empty((capacity, LOSS_TERMS + loss_terms), np.float32),
        rate=rate,
        taken=np.zeros(1, np.int64),
        owed=np.zeros(_MOST_NETWORKS),
        symbol_counts=np.zeros(tables, np.int64),
    )


NO_SAMPLES = new_samples()


@inline
def record(samples: TrainingSamples, network: int, interest: float, rows: np.ndarray, row: int, terms: Vector) -> None:
    """Keep a share of the evaluations that grows with their `interest`, weighted to make up for it."""
    at, chance = samples.taken[0], min(samples.rate * min(interest, 1.0), 1.0)
    samples.owed[network] += chance
    if samples.owed[network] >= 1 and at < len(samples.inputs):
        samples.taken[0] += 1
        samples.owed[network] -= 1
        for column in range(min(samples.inputs.shape[1], rows.shape[1])):
            samples.inputs[at, column] = rows[row, column]
        samples.values[at, NETWORK], samples.values[at, WEIGHT] = network, samples.rate / chance
        store(samples.values, (at, LOSS_TERMS), terms)
