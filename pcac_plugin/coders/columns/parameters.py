"""A stream of columns: a string of bits for the coders' parameters, then their range-coded values (spec/columns.md)."""

from __future__ import annotations

import struct

import numpy as np

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.range_coder import ONE, PROBABILITY_BITS, RangeCoder, code_bits, code_interval
from pcac_plugin.numerics.jit import inner, kernel
from pcac_plugin.runtime.properties import cached_property

_LENGTH_BITS = 6


class ParameterWriter:
    """Zeros, and False, at the end of the parameters take no bytes."""

    def __init__(self, capacity_bytes: int) -> None:
        self.coder = range_coder.writer(capacity_bytes)
        self._parameters = self._position = 0

    def bits(self, width: int, value: int) -> None:
        self._parameters |= (int(value) & (1 << width) - 1) << self._position
        self._position += width

    def array(self, width: int, values: np.ndarray) -> None:
        """The low `width` bits of each int64, through the range coder."""
        _code_array(self.coder, width, values)

    def flag(self, value: object) -> None:
        self.bits(1, bool(value))

    def number(self, value: int) -> None:
        """0 to 2^64-1: a flag for nonzero, the position of the highest bit, and the bits below it."""
        value = int(value)
        self.flag(value)
        if value:
            self.bits(_LENGTH_BITS, value.bit_length() - 1)
            self.bits(value.bit_length() - 1, value)

    def signed(self, value: int) -> None:
        self.number(2 * value if value >= 0 else -2 * value - 1)

    def real(self, value: float) -> None:
        """A double with its bytes reversed, so that round values are short numbers."""
        self.number(int.from_bytes(struct.pack(">d", value), "little"))

    def finish(self) -> bytes:
        size_bytes, coded = (self._parameters.bit_length() + 7) // 8, range_coder.finish(self.coder)
        if not size_bytes and not coded:
            return b""
        size = b"\xff" * (size_bytes // 255) + bytes([size_bytes % 255])
        return size + self._parameters.to_bytes(size_bytes, "little") + coded


class ParameterReader:
    """Reads what `ParameterWriter` wrote."""

    def __init__(self, data: bytes) -> None:
        data = bytes(data) or b"\0"
        start = len(data) - len(data.lstrip(b"\xff")) + 1
        end = within("the end of the parameters", start + sum(data[:start]), 0, len(data))
        self._parameters, self._coded, self._position = data[start:end], data[end:], 0

    @cached_property
    def coder(self) -> RangeCoder:
        return range_coder.reader(self._coded)

    def bits(self, width: int) -> int:
        start, skipped = divmod(self._position, 8)
        self._position += width
        return int.from_bytes(self._parameters[start : start + 9], "little") >> skipped & (1 << width) - 1

    def array(self, width: int, count: int) -> np.ndarray:
        values = np.zeros(count, np.int64)
        _code_array(self.coder, width, values)
        return values

    def flag(self) -> bool:
        return bool(self.bits(1))

    def number(self) -> int:
        if not self.flag():
            return 0
        width = self.bits(_LENGTH_BITS)
        return 1 << width | self.bits(width)

    def signed(self) -> int:
        value = self.number()
        return ~(value >> 1) if value & 1 else value >> 1

    def real(self) -> float:
        return float(struct.unpack(">d", self.number().to_bytes(8, "little"))[0])


def within(name: str, value: int, low: int, high: int) -> int:
    """A value read from a stream, which must lie in low..high."""
    if not low <= value <= high:
        raise CorruptError(f"{name} is {value}, outside {low} to {high}")
    return value


@inner
def code_choice(coder: RangeCoder, choices: int, value: int) -> int:
    """One of up to ONE equally likely values."""
    if not range_coder.is_writing(coder):
        value = ((range_coder.peek(coder) + 1) * choices - 1) >> PROBABILITY_BITS
    code_interval(coder, value * ONE // choices, (value + 1) * ONE // choices)
    return value


@kernel
def _code_array(coder: RangeCoder, width: int, values: np.ndarray) -> None:
    for index in range(len(values) if width else 0):
        value = code_bits(coder, width, values[index])
        if not range_coder.is_writing(coder):
            values[index] = value
