"""Where coders leave their networks' inputs and targets for training. Outside training it has no room."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import Vector, store


class Samples(NamedTuple):
    inputs: np.ndarray  # [sample, input] int16
    values: np.ndarray  # [sample] float32: which network, the sample's weight, then what its loss needs
    cursor: np.ndarray  # float64: samples so far, sampling rate, and the fraction of a sample that each network is owed
    counts: np.ndarray  # of the symbols coded


def new_samples(capacity: int = 0, inputs: int = 0, values: int = 0, counts: tuple[int, ...] = (0, 0, 0, 0)) -> Samples:
    rows = np.empty((capacity, inputs), np.int16), np.empty((capacity, 2 + values), np.float32)
    return Samples(*rows, np.zeros(16), np.zeros(counts, np.int64))


@inline
def record(samples: Samples, kind: int, interest: float, rows: np.ndarray, row: int, values: Vector) -> None:
    """Keep a share of the samples that grows with their `interest`, weighted to make up for it."""
    at, chance = int(samples.cursor[0]), min(samples.cursor[1] * min(interest, 1.0), 1.0)
    samples.cursor[2 + kind] += chance
    if samples.cursor[2 + kind] >= 1 and at < len(samples.inputs):
        samples.cursor[0] += 1
        samples.cursor[2 + kind] -= 1
        for column in range(min(samples.inputs.shape[1], rows.shape[1])):
            samples.inputs[at, column] = rows[row, column]
        samples.values[at, 0], samples.values[at, 1] = kind, samples.cursor[1] / chance
        store(samples.values, (at, 2), values)
