"""The settings of the predictive coder, as a stream holds them (spec/numbers.md, "Settings")."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.parameters import ParameterReader, ParameterWriter, within
from pcac_plugin.coders.integers.digits import LIMIT, Digits
from pcac_plugin.model.errors import CorruptError

LEAST_GAIN, GREATEST_GAIN = -63, 31

_MOST_DIGITS = {2: 53, 10: 15}  # that a float64 holds, by radix


class Guide(IntEnum):
    """A quantity that a column's values are in proportion to, from one point to its neighbours."""

    NONE = 0
    REFERENCE = 1  # the first reference column: depth, for a camera's x and y
    NORM = 2  # the length of the two references' vector: range on the ground, for a LiDAR's z
    SPHERE = 3  # what the two references leave of a fixed length: for a normal's last component

    @property
    def references_needed(self) -> int:
        return min(self.value, 2)

    def values(self, references: list[np.ndarray], radius: float) -> np.ndarray:
        """The quantity, from float64 values of the reference columns. Empty for NONE."""
        if self in (Guide.NONE, Guide.REFERENCE):
            return references[0] if self else np.empty(0)
        squares = references[0] * references[0] + references[1] * references[1]
        return np.sqrt(squares if self == Guide.NORM else np.maximum(radius * radius - squares, 0))


class PredictorSettings(NamedTuple):
    template: Template
    low: int  # the least value
    high: int  # the greatest
    log_scale: int  # log2 of the residuals to expect at first
    local_memory: int  # the local regression forgets 2^-local_memory of its past in each step; 0 for no such regression
    extrapolates: bool  # whether the first predictions carry on the neighbours' trend
    gains: tuple[int, ...]  # for each reference, log2 of the factor that makes its changes about as large as ours
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0  # for Guide.SPHERE

    def write(self, out: ParameterWriter) -> None:
        self.template.write(out)
        out.signed(self.low)
        out.number(self.high - self.low)
        out.bits(6, self.log_scale)
        out.bits(3, self.local_memory)
        out.flag(self.extrapolates)
        for gain in self.gains:
            out.signed(gain)
        out.flag(self.digits.radix == 10)
        out.number(self.digits.count)
        out.bits(2, self.guide)
        if self.guide == Guide.SPHERE:
            out.real(self.radius)

    @classmethod
    def read(cls, source: ParameterReader, context: FieldContext) -> PredictorSettings:
        template = Template.read(source, context)
        low = within("the least value", source.signed(), -LIMIT, LIMIT)
        high = within("the greatest value", low + source.number(), low, LIMIT)
        log_scale, local_memory, extrapolates = source.bits(6), source.bits(3), source.flag()
        gains = tuple(within("a gain", source.signed(), LEAST_GAIN, GREATEST_GAIN) for _ in template.references)
        radix = 10 if source.flag() else 2
        digits = Digits(radix, within("the number of digits", source.number(), 0, _MOST_DIGITS[radix]))
        guide = Guide(source.bits(2))
        radius = source.real() if guide == Guide.SPHERE else 0.0
        if len(gains) < guide.references_needed or not 0 <= radius <= 2 * LIMIT:
            raise CorruptError("a column's guide lacks its reference columns or a sound radius")
        return cls(template, low, high, log_scale, local_memory, extrapolates, gains, digits, guide, radius)
