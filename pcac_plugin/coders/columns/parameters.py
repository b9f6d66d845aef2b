"""A stream of columns: a string of bits for the coders' parameters, then their range-coded values (spec/columns.md).

In a paced stream each coder states its `Pace`, and the quick ones' blocks of bytes lie between the two (spec/paces.md).
"""

from __future__ import annotations

import struct
from enum import IntEnum

import numpy as np

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.entropy.range_coder import ONE, PROBABILITY_BITS, RangeCoder, code_bits, code_interval
from pcac_plugin.numerics.jit import compact_kernel, inner
from pcac_plugin.runtime.properties import cached_property

_LENGTH_BITS, _PACE_BITS = 6, 2


class Pace(IntEnum):
    """How much work a coder spends on each value."""

    THOROUGH = 0
    LEAN = 1  # the thorough predictions, learned from fewer rows, and counts in place of the mixer
    QUICK = 2  # plainer predictions and a faster entropy coder too


class ParameterWriter:
    """Zeros, and False, at the end of the parameters take no bytes."""

    def __init__(self, capacity_bytes: int, pace: Pace = Pace.THOROUGH) -> None:
        """`pace` is the fastest that its coders may take. The stream is paced unless that is THOROUGH."""
        self.coder, self.pace = range_coder.writer(capacity_bytes), pace
        self._parameters = self._position = 0
        self._blocks: list[bytes] = []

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

    def state_pace(self, pace: Pace) -> Pace:
        if self.pace:
            self.bits(_PACE_BITS, pace)
        return pace

    def block(self, data: bytes) -> None:
        """Bytes that another entropy coder has made."""
        self.number(len(data))
        self._blocks.append(data)

    def finish(self) -> bytes:
        blocks = b"".join(self._blocks)
        if self.pace:  # the length of the blocks comes before all other parameters
            others, self._parameters, self._position = self._parameters, 0, 0
            self.number(len(blocks))
            self._parameters |= others << self._position
        size_bytes, coded = (self._parameters.bit_length() + 7) // 8, range_coder.finish(self.coder)
        if not size_bytes and not coded:
            return b""
        size = b"\xff" * (size_bytes // 255) + bytes([size_bytes % 255])
        return size + self._parameters.to_bytes(size_bytes, "little") + blocks + coded


class ParameterReader:
    """Reads what `ParameterWriter` wrote."""

    def __init__(self, data: bytes, is_paced: bool = False) -> None:
        self._is_paced = is_paced
        data = bytes(data) or b"\0"
        start = len(data) - len(data.lstrip(b"\xff")) + 1
        end = within("the end of the parameters", start + sum(data[:start]), 0, len(data))
        self._parameters, self._position = data[start:end], 0
        blocks_end = within("the end of the blocks", end + self.number(), 0, len(data)) if is_paced else end
        self._blocks, self._coded = memoryview(data)[end:blocks_end], data[blocks_end:]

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

    def stated_pace(self) -> Pace:
        return Pace(within("a pace", self.bits(_PACE_BITS), 0, max(Pace))) if self._is_paced else Pace.THOROUGH

    def block(self) -> bytes:
        size_bytes = within("the length of a block", self.number(), 0, len(self._blocks))
        block, self._blocks = self._blocks[:size_bytes], self._blocks[size_bytes:]
        return bytes(block)


Parameters = ParameterWriter | ParameterReader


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


@compact_kernel
def _code_array(coder: RangeCoder, width: int, values: np.ndarray) -> None:
    for index in range(len(values) if width else 0):
        value = code_bits(coder, width, values[index])
        if not range_coder.is_writing(coder):
            values[index] = value
