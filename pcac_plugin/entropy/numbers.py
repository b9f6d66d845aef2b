"""Plain fields in a range-coded stream: the parameters that stand between its modelled parts (spec/columns.md)."""

from __future__ import annotations

import struct

import numpy as np

from pcac_plugin.compute.jit import inner, kernel
from pcac_plugin.entropy import range_coder
from pcac_plugin.entropy.range_coder import ONE, PROBABILITY_BITS, RangeCoder, code_bits, code_interval
from pcac_plugin.errors import CorruptError

_LENGTH_BITS = 6


class Writer:
    """Writes fields. Zeros, and False, at the end of a stream take no bytes."""

    def __init__(self, capacity_bytes: int) -> None:
        self.coder = range_coder.writer(capacity_bytes)

    def bits(self, width: int, value: int) -> None:
        self.array(width, np.array([value], np.uint64).view(np.int64))

    def array(self, width: int, values: np.ndarray) -> None:
        """The low `width` bits of each int64."""
        _code_array(self.coder, width, values)

    def flag(self, value: object) -> None:
        self.bits(1, bool(value))

    def number(self, value: int) -> None:
        """0 to 2^64-1: a flag for nonzero, the position of the highest bit, and the bits below it."""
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
        return range_coder.finish(self.coder)


class Reader:
    """Reads what `Writer` wrote."""

    def __init__(self, data: bytes) -> None:
        self.coder = range_coder.reader(data)

    def bits(self, width: int) -> int:
        return int(self.array(width, 1).view(np.uint64)[0])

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
