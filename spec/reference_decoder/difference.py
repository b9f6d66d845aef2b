"""difference.md: a field from the same rows of the previous frame."""

import math

import construct as cs
import numpy as np

from reference_decoder import planes
from reference_decoder.entropy import Array
from reference_decoder.errors import require
from reference_decoder.scalars import Real, Uint, parse

Stream = cs.Struct(
    first_row=Uint,
    grid=cs.Byte,
    factor=cs.If(cs.this.grid > 0, Real),
    divisor=cs.If(cs.this.grid > 0, Real),
    rest=cs.GreedyBytes,
)


class Difference:
    def __init__(self, data: bytes, shape: tuple[int, ...], dtype: np.dtype, previous: Array | None) -> None:
        self.stream = stream = parse(Stream, data, "a stream of differences")
        require(dtype.kind in "iuf" and dtype.itemsize <= 8 and dtype.str[0] != ">", "a type has no differences")
        require(stream.grid <= (2 if dtype.kind == "f" else 0), "differences have an illegal grid")
        require(not stream.grid or all(0 < x < math.inf for x in (stream.factor, stream.divisor)), "a grid is illegal")
        require(previous is not None and stream.first_row + shape[0] <= len(previous), "previous rows are missing")
        self.before = previous[stream.first_row :][: shape[0]]
        require((self.before.dtype, self.before.shape) == (dtype, shape), "the previous field is of another type")
        self.signed = np.dtype(f"<i{dtype.itemsize}")
        self.coded_type = np.dtype("<i4") if stream.grid else self.signed

    def restore(self, differences: Array) -> Array:
        stream, integers = self.stream, self._integers(self.before)
        if stream.grid:
            with np.errstate(all="ignore"):
                steps = np.rint(self.before.astype(float) * stream.divisor / stream.factor)
            steps = np.where(abs(steps) < 2**31, steps, 0).astype(np.int32)
            rest = planes.decode(stream.rest, integers.shape, self.signed)
            differences = self._near(steps + differences) - self._near(steps) + rest
        return self._integers(integers + differences).view(self.before.dtype)

    def _near(self, steps: Array) -> Array:
        with np.errstate(all="ignore"):
            values = steps * self.stream.factor / self.stream.divisor + 0.0
            return self._integers(values.astype("f4" if self.stream.grid == 2 else "f8").astype(self.before.dtype))

    def _integers(self, values: Array) -> Array:
        """For a field of floats, this also turns ordinals back into bits."""
        bits = values.view(self.signed)
        return np.where(bits < 0, bits ^ np.iinfo(self.signed).max, bits) if self.before.dtype.kind == "f" else bits
