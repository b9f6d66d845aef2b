"""The range coder under every stream (spec/entropy.md).

One `RangeCoder` either writes or reads. Each `code_*` function takes the value to write, which a reader ignores,
and returns the value written or read, so a stream's encoder and decoder are the same loop.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, inner

PROBABILITY_BITS = 16
ONE = 1 << PROBABILITY_BITS

_WINDOW_BYTES, _SHIFT_BYTES = 7, 3
_FULL = 1 << 8 * _WINDOW_BYTES
_REFILL_BELOW = _FULL >> 8 * _SHIFT_BYTES
_LOW, _RANGE, _POSITION, _WRITING = range(4)


class RangeCoder(NamedTuple):
    state: np.ndarray  # int64: low (for a reader, the code value less low), range, byte position, writing
    data: np.ndarray  # uint8


def writer(capacity_bytes: int) -> RangeCoder:
    """A coder that writes at most `capacity_bytes`. Unused capacity is never touched, so be generous."""
    return RangeCoder(np.array([0, _FULL, 0, 1], np.int64), np.empty(capacity_bytes + _WINDOW_BYTES, np.uint8))


def reader(data: bytes) -> RangeCoder:
    """A coder that reads `data`, followed by endless zero bytes."""
    code = int.from_bytes(bytes(data[:_WINDOW_BYTES]).ljust(_WINDOW_BYTES, b"\0"), "big")
    return RangeCoder(np.array([code, _FULL, _WINDOW_BYTES, 0], np.int64), np.frombuffer(bytearray(data), np.uint8))


def finish(coder: RangeCoder) -> bytes:
    """The shortest bytes that read back as everything written."""
    low, width, position = coder.state[:_WRITING].tolist()
    if position + _WINDOW_BYTES > len(coder.data):
        raise OverflowError(f"a stream of {position} bytes outgrew its buffer")
    unit = 1 << width.bit_length() - 1
    written = coder.data[:position].tobytes()
    settled = written.rstrip(b"\xff")[:-1]  # what no carry can reach
    rest = (int.from_bytes(written[len(settled) :], "big") << 8 * _WINDOW_BYTES) + -(-low // unit) * unit
    return (settled + rest.to_bytes(position - len(settled) + _WINDOW_BYTES, "big")).rstrip(b"\0")


@inline
def is_writing(coder: RangeCoder) -> bool:
    return coder.state[_WRITING] != 0


@inline
def code_bit(coder: RangeCoder, probability: int, bit: int) -> int:
    """One bit, whose chance of being 1 is `probability` / ONE, with 0 < probability < ONE."""
    state = coder.state
    split = (state[_RANGE] >> PROBABILITY_BITS) * (ONE - probability)
    coded = np.int64(bit != 0 if is_writing(coder) else state[_LOW] >= split)
    _narrow(coder, split * coded, state[_RANGE] - split if coded else split)
    return coded  # type: ignore[return-value]


@inline
def peek(coder: RangeCoder) -> int:
    """For a reader: a point in 0..ONE-1 that lies in the next symbol's interval."""
    return min(coder.state[_LOW] // (coder.state[_RANGE] >> PROBABILITY_BITS), ONE - 1)


@inline
def code_interval(coder: RangeCoder, start: int, end: int) -> None:
    """The symbol that owns start..end-1 of 0..ONE-1. A reader finds it with `peek` first."""
    unit = coder.state[_RANGE] >> PROBABILITY_BITS
    _narrow(coder, unit * start, coder.state[_RANGE] - unit * start if end == ONE else unit * (end - start))


@inner
def code_bits(coder: RangeCoder, count: int, value: int) -> int:
    """The low `count` (0 to 64) bits of `value`, all equally likely, highest first in groups of 16."""
    result = np.int64(0)
    while count > 0:
        width = min(count, PROBABILITY_BITS)
        count -= width
        spare = PROBABILITY_BITS - width
        group = (value >> count) & ((1 << width) - 1) if is_writing(coder) else peek(coder) >> spare
        code_interval(coder, group << spare, (group + 1) << spare)
        result = (result << width) | group
    return result  # type: ignore[return-value]


@inline
def _narrow(coder: RangeCoder, offset: int, width: int) -> None:
    state = coder.state
    state[_LOW] += offset if is_writing(coder) else -offset
    state[_RANGE] = width
    if width < _REFILL_BELOW:
        _shift(coder)


@inner
def _shift(coder: RangeCoder) -> None:
    state, data = coder
    low, position = state[_LOW], state[_POSITION]
    if not is_writing(coder):
        for at in range(position, position + _SHIFT_BYTES):
            low = (low << 8) | (np.int64(data[at]) if at < len(data) else 0)
    else:
        digits = low // _REFILL_BELOW  # the bytes that leave the window, and above them any carry
        at = position + _SHIFT_BYTES - 1
        while at < len(data) and (at >= position or digits):
            digits += np.int64(data[at]) if at < position else 0
            data[at] = digits & 255
            digits >>= 8
            at -= 1
        low = (low % _REFILL_BELOW) << 8 * _SHIFT_BYTES
    state[_LOW], state[_POSITION] = low, position + _SHIFT_BYTES
    state[_RANGE] <<= 8 * _SHIFT_BYTES
