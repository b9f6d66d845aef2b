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

_WINDOW_BYTES, _DIGIT_BYTES = 7, 3  # the coder works on a window of the stream, and moves it on by a digit at a time
_DIGIT_BITS = 8 * _DIGIT_BYTES
_DIGIT_MASK = (1 << _DIGIT_BITS) - 1
_FULL = 1 << 8 * _WINDOW_BYTES
_LEAST_RANGE_BITS = 8 * _WINDOW_BYTES - _DIGIT_BITS
_LEAST_RANGE = 1 << _LEAST_RANGE_BITS
_LOW, _RANGE, _POSITION, _WRITING = range(4)


class RangeCoder(NamedTuple):
    state: np.ndarray  # int64: low (for a reader, the code value less low), range, digits passed, whether it writes
    digits: np.ndarray  # uint32, and a spare one at the end. A writer leaves each carry in the digit that caused it.


def writer(capacity_bytes: int) -> RangeCoder:
    """A coder that writes at most `capacity_bytes`. Unused capacity is never touched, so be generous."""
    return RangeCoder(np.array([0, _FULL, 0, 1], np.int64), np.empty(capacity_bytes // _DIGIT_BYTES + 2, np.uint32))


def reader(data: bytes) -> RangeCoder:
    """A coder that reads `data`, followed by endless zero bytes."""
    padded = bytes(data) + bytes(2 * _WINDOW_BYTES)
    overlapping = np.ndarray(len(data) // _DIGIT_BYTES + 1, ">u4", padded, _WINDOW_BYTES, (_DIGIT_BYTES,))
    code = int.from_bytes(padded[:_WINDOW_BYTES], "big")
    return RangeCoder(np.array([code, _FULL, 0, 0], np.int64), overlapping.astype(np.uint32) >> 8)


def finish(coder: RangeCoder) -> bytes:
    """The shortest bytes that read back as everything written."""
    low, width, position = coder.state[:_WRITING].tolist()
    if position >= len(coder.digits):
        raise OverflowError(f"a stream of {position * _DIGIT_BYTES} bytes outgrew its buffer")
    unit = 1 << width.bit_length() - 1
    carry, window = divmod(-(-low // unit) * unit, _FULL)
    written = _as_bytes(coder.digits[:position], carry) if position else b""
    return (written + window.to_bytes(_WINDOW_BYTES, "big")).rstrip(b"\0")


def _as_bytes(digits: np.ndarray, last_carry: int) -> bytes:
    settled = digits & _DIGIT_MASK
    settled[:-1] += digits[1:] >> _DIGIT_BITS
    settled[-1] += last_carry
    for at in np.flatnonzero(settled > _DIGIT_MASK).tolist():  # a carry very seldom causes another
        while settled[at] > _DIGIT_MASK:
            settled[at] &= _DIGIT_MASK
            at -= 1
            settled[at] += 1
    result = np.empty((len(digits), _DIGIT_BYTES), np.uint8)
    for byte in range(_DIGIT_BYTES):
        result[:, ~byte] = settled >> 8 * byte
    return result.tobytes()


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
    # Both are scaled up, as the compiler would branch, unpredictably, to a shorter division for small numbers.
    low, unit = np.uint64(coder.state[_LOW] << 7), np.uint64(coder.state[_RANGE] >> PROBABILITY_BITS << 7)
    return min(np.int64(low // unit), ONE - 1)  # type: ignore[return-value]


@inline
def code_interval(coder: RangeCoder, start: int, end: int) -> None:
    """The symbol that owns start..end-1 of 0..ONE-1. A reader finds it with `peek` first."""
    unit = coder.state[_RANGE] >> PROBABILITY_BITS
    _narrow(coder, unit * start, coder.state[_RANGE] - unit * start if end == ONE else unit * (end - start))


@inline
def code_few_bits(coder: RangeCoder, count: int, value: int) -> int:
    """The low `count` (0 to 16) bits of `value`, all equally likely."""
    spare = PROBABILITY_BITS - count
    group = value & ((1 << count) - 1) if is_writing(coder) else peek(coder) >> spare
    code_interval(coder, group << spare, (group + 1) << spare)
    return group


@inner
def code_bits(coder: RangeCoder, count: int, value: int) -> int:
    """The low `count` (0 to 64) bits of `value`, all equally likely, highest first in groups of 16."""
    result = np.int64(0)
    while count > 0:
        width = min(count, PROBABILITY_BITS)
        count -= width
        result = (result << width) | code_few_bits(coder, width, value >> count)
    return result  # type: ignore[return-value]


@inline
def _narrow(coder: RangeCoder, offset: int, width: int) -> None:
    """Keep `width` of the range, from `offset`. Whether the window must move is unpredictable, so nothing branches."""
    state, digits = coder
    moves = (width - _LEAST_RANGE) >> 63  # all ones if it must
    shift, position = moves & _DIGIT_BITS, state[_POSITION]
    at = np.uint64(min(position, len(digits) - 1))
    if is_writing(coder):
        low = state[_LOW] + offset
        digits[at] = low >> _LEAST_RANGE_BITS  # overwritten later, unless the window moves
        state[_LOW] = (low & ~(moves << _LEAST_RANGE_BITS)) << shift
    else:
        state[_LOW] = (state[_LOW] - offset) << shift | np.int64(digits[at]) & moves
    state[_RANGE], state[_POSITION] = width << shift, position - moves
