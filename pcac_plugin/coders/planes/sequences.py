"""Integers that nothing more can predict, as planes of bytes (spec/planes.md, "Sequences").

Zstandard gives each byte a Huffman code, which works best if one byte stands for a whole value and no byte is very
common. Each method makes such bytes, the tokens, of the usual values, and hands the others on as a shorter sequence.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from pcac_plugin.coders.planes.lookup import distinct, look_up
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.model.errors import CorruptError

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)

_ESCAPE = 255  # the token of a value that is handed on; also the number of other tokens
_MAX_DEPTH = 4  # of sequences within sequences

_SAMPLE = 128  # values that choose the method
_TABLE_SAMPLE = 2048  # values that choose a table's entries
_FEW_VALUES = 300  # so few are not worth a closer look
_MOSTLY_ONE = 0.6  # past this share, a value's Huffman code of one bit is longer than it should be
_IN_A_WINDOW = 0.55  # the share of values that must get a token; for fewer, low bytes are split off first
_WORTH_A_TABLE = 0.12  # the share of a sample that repeats outside the window
_VALUES_FOR_A_TABLE = 8192  # for fewer, making one takes too large a part of the time


class Method(IntEnum):
    CONSTANT = 0  # all values are the same
    WORDS = 1  # each value's bytes side by side, which suits a few values
    SPARSE = 2  # most values are the same: the others and their places are handed on
    WINDOW = 3  # a token says where in a short range a value lies, apart from its low bytes
    TABLE = 4  # a token says which of the commonest values it is


def write_sequence(out: ItemWriter, values: np.ndarray, depth: int = 0, least_low_bytes: int = 0) -> None:
    """Write int32 or int64 values, by the method that a sample of them suggests."""
    if not len(values):
        return
    if len(values) < _FEW_VALUES or depth == _MAX_DEPTH:
        return _write_words(out, values)
    sample = _sorted_sample(values, _SAMPLE)
    median = sample[len(sample) // 2]
    if np.count_nonzero(sample == median) > _MOSTLY_ONE * len(sample):
        others = (values != median).nonzero()[0]
        if len(others) <= len(values) // 2:
            return _write_sparse(out, values, int(median), others, depth)
    low_bytes, start = _choose_window(sample, least_low_bytes)
    if len(values) >= _VALUES_FOR_A_TABLE and (table := _choose_table(values, sample, low_bytes, start)) is not None:
        return _write_table(out, values, table, depth)
    return _write_window(out, values, low_bytes, start, depth)


def read_sequence(source: ItemReader, count: int, dtype: np.dtype, depth: int = 0) -> np.ndarray:
    """A new array of `count` values."""
    if not count:
        return np.empty(0, dtype)
    method = source.number("a sequence's method", Method.WORDS if depth == _MAX_DEPTH else Method.TABLE)
    match method:
        case Method.CONSTANT:
            return np.full(count, source.signed(dtype), dtype)
        case Method.WORDS:
            return _read_words(source, count, dtype)
        case Method.SPARSE:
            return _read_sparse(source, count, dtype, depth)
        case Method.WINDOW:
            return _read_window(source, count, dtype, depth)
        case _:
            return _read_table(source, count, dtype, depth)


def write_steps(out: ItemWriter, values: np.ndarray, depth: int = 0) -> None:
    """Write values that each lie near the last, as the steps between them."""
    out.signed(int(values[0]))
    write_sequence(out, values[1:] - values[:-1], depth)


def read_steps(source: ItemReader, count: int, dtype: np.dtype, depth: int = 0) -> np.ndarray:
    values = np.empty(count, dtype)
    values[0] = source.signed(dtype)
    values[1:] = read_sequence(source, count - 1, dtype, depth)
    return np.add.accumulate(values, out=values)


def _write_words(out: ItemWriter, values: np.ndarray) -> None:
    low = int(values.min())
    spread = int(values.max()) - low
    out.number(Method.WORDS if spread else Method.CONSTANT)
    out.signed(low)
    if spread:
        log_size = ((spread.bit_length() - 1) // 8).bit_length()  # of the 1, 2, 4 or 8 bytes that hold it
        out.number(log_size)
        out.plane((values - low).astype(f"<u{1 << log_size}").view(np.uint8))


def _read_words(source: ItemReader, count: int, dtype: np.dtype) -> np.ndarray:
    low = source.signed(dtype)
    size = 1 << source.number("the logarithm of a word's size", dtype.itemsize.bit_length() - 1)
    values = source.plane(count * size).view(f"<u{size}").astype(dtype)
    values += low
    return values


def _write_sparse(out: ItemWriter, values: np.ndarray, usual: int, others: np.ndarray, depth: int) -> None:
    out.number(Method.SPARSE if len(others) else Method.CONSTANT)
    out.signed(usual)
    if len(others):
        skips = others.astype(INT32)
        skips[1:] -= skips[:-1] + 1
        out.number(len(others))
        write_sequence(out, skips, depth + 1)
        write_sequence(out, values.take(others), depth + 1)


def _read_sparse(source: ItemReader, count: int, dtype: np.dtype, depth: int) -> np.ndarray:
    values = np.full(count, source.signed(dtype), dtype)
    others = source.number("the number of other values", count // 2, 1)
    skips = read_sequence(source, others, INT32, depth + 1)
    places = np.add(skips, 1, dtype=np.int64)
    places[0] -= 1
    np.add.accumulate(places, out=places)
    if skips.min() < 0 or places[-1] >= count:
        raise CorruptError(f"a sparse sequence has values outside its {count:,} places")
    values[places] = read_sequence(source, others, dtype, depth + 1)
    return values


def _choose_window(sample: np.ndarray, least_low_bytes: int) -> tuple[int, int]:
    """How many low bytes to split off, and the window's least value."""
    low, high = int(sample[0]), int(sample[-1])
    if high - low < _ESCAPE:
        low_bytes, center = 0, (low + high + 1) // 2
    else:
        span = int(_IN_A_WINDOW * len(sample))
        widths = _unsigned(sample[span:] - sample[:-span])
        densest = int(widths.argmin())
        low_bytes = max((int(widths[densest]).bit_length() - 1) // 8, least_low_bytes)
        low_bytes = min(low_bytes, sample.itemsize - 1)
        center = int(sample[len(sample) // 2 if low_bytes else densest + span // 2])
    width = _ESCAPE << 8 * low_bytes
    start = center - width // 2
    if low >= 0 > start:  # counts and levels have nothing below 0
        start = 0
    return low_bytes, max(start, -(2 ** (8 * sample.itemsize - 1)))


def _write_window(out: ItemWriter, values: np.ndarray, low_bytes: int, start: int, depth: int) -> None:
    out.number(Method.WINDOW)
    out.signed(start)
    out.number(low_bytes)
    offsets = values - start
    highs = offsets >> 8 * low_bytes if low_bytes else offsets
    escapes = (_unsigned(highs) >= _ESCAPE).nonzero()[0]
    _write_tokens(out, highs.astype(np.uint8), escapes)
    if len(escapes):  # these lie on both sides of the window, so another as narrow would catch few
        write_sequence(out, highs.take(escapes), depth + 1, least_low_bytes=1)
    may_shrink = True
    for byte in reversed(range(low_bytes)):  # below a byte that is noise, all are
        may_shrink = out.plane((offsets >> 8 * byte if byte else offsets).astype(np.uint8), may_shrink)


def _read_window(source: ItemReader, count: int, dtype: np.dtype, depth: int) -> np.ndarray:
    start, low_bytes = source.signed(dtype), source.number("the number of low bytes", dtype.itemsize - 1)
    tokens = source.plane(count)
    values = _with_escapes(source, tokens.astype(dtype), tokens, depth)
    for _ in range(low_bytes):
        values <<= 8
        values |= source.plane(count)
    values += start
    return values


def _choose_table(values: np.ndarray, sample: np.ndarray, low_bytes: int, start: int) -> np.ndarray | None:
    """The commonest values in ascending order, if they cover more than a window would."""
    if int(sample[-1]) - int(sample[0]) < _ESCAPE:
        return None
    outside = sample if low_bytes else sample[_unsigned(sample - start) >= _ESCAPE]
    if np.count_nonzero(outside[1:] == outside[:-1]) < _WORTH_A_TABLE * len(sample):
        return None
    larger = _sorted_sample(values, _TABLE_SAMPLE)
    entries, starts = distinct(larger)
    counts = np.append(starts[1:], len(larger)) - starts
    common = counts.argsort(kind="stable")[-_ESCAPE:]
    common = np.sort(common[counts[common] > 1])
    gain = counts[common].sum() / len(larger) - (1 - len(outside) / len(sample))
    return entries[common] if gain > _WORTH_A_TABLE / 2 else None


def _write_table(out: ItemWriter, values: np.ndarray, table: np.ndarray, depth: int) -> None:
    out.number(Method.TABLE)
    out.number(len(table))
    write_steps(out, table, depth + 1)
    tokens, escapes = look_up(table, values)
    _write_tokens(out, tokens, escapes)
    write_sequence(out, values.take(escapes), depth + 1)


def _read_table(source: ItemReader, count: int, dtype: np.dtype, depth: int) -> np.ndarray:
    size = source.number("the size of a table", min(_ESCAPE, count), 1)
    table = np.zeros(_ESCAPE + 1, dtype)
    table[:size] = read_steps(source, size, dtype, depth + 1)
    tokens = source.plane(count)
    return _with_escapes(source, table.take(tokens), tokens, depth)


def _write_tokens(out: ItemWriter, tokens: np.ndarray, escapes: np.ndarray) -> None:
    tokens[escapes] = _ESCAPE
    out.plane(tokens)


def _with_escapes(source: ItemReader, values: np.ndarray, tokens: np.ndarray, depth: int) -> np.ndarray:
    escapes = (tokens == _ESCAPE).nonzero()[0]
    if len(escapes):
        values[escapes] = read_sequence(source, len(escapes), values.dtype, depth + 1)
    return values


def _sorted_sample(values: np.ndarray, size: int) -> np.ndarray:
    """About `size` values. The step between them is odd, since a scanner's periods are even."""
    sample = values[:: len(values) // size | 1].copy()
    sample.sort()
    return sample


def _unsigned(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint32 if values.itemsize == 4 else np.uint64)
