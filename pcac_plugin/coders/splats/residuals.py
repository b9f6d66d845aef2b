"""Signed integers whose expected size is learned, as they go by, from eight clues (spec/splats.md, "Residuals")."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bit, code_bits, is_writing
from pcac_plugin.numerics.jit import inline, inner, kernel
from pcac_plugin.numerics.simd import Vector, fill4, join, load8, maximum, minimum, rough_exp2, store, total

LARGEST = 1 << 30  # of a residual that the encoder writes

_GRADES = 64  # thirds of a doubling of the expected size, from 2^-8 up
_PLAIN_GRADE = 27  # from here the expected size is 2 or more, and low bits are not modelled
_RUN = 16  # decisions before the escape
_WIDTH_BITS = 5
_MEMORY = 400.0  # decisions that a probability remembers
_LEARNING_RATE = 1 / 512
# The error, in squared steps, that a bit is worth at fine steps is ln(2) / 6. Half of it moves a threshold.
_THRESHOLD_A_BIT = 0.06


class ResidualModel(NamedTuple):
    weights: np.ndarray  # float32 (columns, 8): of the clues, for log2 of the expected size
    chances: np.ndarray  # that a magnitude goes on, by kind, grade and decision


def new_model(columns: int, kinds: int) -> ResidualModel:
    """Columns of one kind share their probabilities."""
    weights = np.zeros((columns, 8), np.float32)
    weights[:, 1:4] = 0.5, 0.25, 0.5
    return ResidualModel(weights, new_chances(kinds, _GRADES, _RUN))


def new_chances(*shape: int) -> np.ndarray:
    """For `code_decision`: at each place, an even chance and the count behind it."""
    return np.tile((0.5, 2.0), (*shape, 1))


@inline
def code_residual(
    coder: RangeCoder, model: ResidualModel, column: int, kind: int, clues: Vector, wanted: float
) -> tuple[int, float]:
    """Write the integer that serves best for `wanted`, or read one. Returns it, and the size that was expected."""
    weights = load8(model.weights, column)
    power = minimum(maximum(fill4(total(weights * clues)), -8), 13)
    expected, grade = np.float64(rough_exp2(power)[0]), int((power * 3 + 24)[0])
    magnitude = 0
    if is_writing(coder):
        size = min(abs(wanted), LARGEST)
        next_bits = 1.0 + max(0.5 - np.float64(power[0]), 0.0) if size < 1 else 1.0 / (expected + 0.5)
        magnitude = int(size + 0.5 - min(_THRESHOLD_A_BIT * next_bits, 0.4))
    magnitude = _code_magnitude(coder, model.chances, kind, grade, magnitude)
    is_negative = code_bit(coder, ONE // 2, wanted < 0) if magnitude else 0
    surprise = min((magnitude - expected) / (expected + 1.0), 4.0)
    store(model.weights, column, weights + clues * (surprise * _LEARNING_RATE))
    return -magnitude if is_negative else magnitude, expected


def code_integers(coder: RangeCoder, integers: np.ndarray) -> np.ndarray:
    """Write or read an array of int64 with no clues."""
    coded = integers.flatten()
    _code_run(coder, new_model(1, 1), coded)
    return coded.reshape(integers.shape)


@kernel
def _code_run(coder: RangeCoder, model: ResidualModel, integers: np.ndarray) -> None:
    for i in range(len(integers)):
        integers[i] = code_residual(coder, model, 0, 0, join(4, 0, 0, 0, 0, 0, 0, 0), np.float64(integers[i]))[0]


@inline
def code_decision(coder: RangeCoder, chances: np.ndarray, at: tuple[int, int, int], bit: int) -> int:
    """One bit with a probability that adapts, quickly at first."""
    chance, count = chances[at[0], at[1], at[2], 0], chances[at[0], at[1], at[2], 1]
    bit = code_bit(coder, int(chance * (ONE - 32)) + 16, bit)
    chances[at[0], at[1], at[2], 0] = chance + (bit - chance) / count
    chances[at[0], at[1], at[2], 1] = min(count + 1.0, _MEMORY)
    return bit


@inline
def _code_magnitude(coder: RangeCoder, chances: np.ndarray, kind: int, grade: int, magnitude: int) -> int:
    if not code_decision(coder, chances, (kind, grade, 0), magnitude > 0):
        return 0
    shift = max(grade - _PLAIN_GRADE + 3, 0) // 3
    wanted, high = (magnitude - 1) >> shift, 0
    while high < _RUN - 1 and code_decision(coder, chances, (kind, grade, high + 1), wanted > high):
        high += 1
    if high == _RUN - 1:
        high += _code_escape(coder, wanted - high)
    return 1 + (high << shift) + (code_bits(coder, shift, magnitude - 1) if shift else 0)


@inner
def _code_escape(coder: RangeCoder, number: int) -> int:
    width = 0
    while is_writing(coder) and number >> width:
        width += 1
    return code_bits(coder, code_bits(coder, _WIDTH_BITS, width), number)
