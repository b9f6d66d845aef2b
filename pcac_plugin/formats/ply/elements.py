"""The rows of one PLY element, in either encoding.

A property's values are an array: (N,) for a number, (N, k) for lists of one length. Lists of several lengths are
{"counts": (N,), "values": flat}.
"""

from __future__ import annotations

import mmap
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats import fields, numbers
from pcac_plugin.formats.fields import ByteOrder
from pcac_plugin.formats.ply.header import PlyElement, PlyProperty
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.errors import CorruptError

Values = Any
Fetch = Callable[[np.ndarray, np.dtype], np.ndarray]


def row_type(element: PlyElement, byte_order: ByteOrder) -> np.dtype:
    """The record of an element that has no lists."""
    return fields.record_type(one.dtype.newbyteorder(byte_order) for one in element.properties)


def read_binary(source: SourceFile, element: PlyElement, byte_order: ByteOrder) -> list[Values]:
    what = f"{element.rows:,} {element.name} rows"
    if not element.rows:
        return _joined([], element)
    if not element.has_lists:
        return list(map(_native, fields.split(source.records(row_type(element, byte_order), element.rows, what))))
    source.require(element.rows * sum((one.count_type or one.dtype).itemsize for one in element.properties), what)
    data, at, parts = memoryview(mmap.mmap(source.file.fileno(), 0, access=mmap.ACCESS_READ)), source.file.tell(), []
    for start in range(0, element.rows, numbers.BLOCK_ROWS):
        block = element._replace(rows=min(numbers.BLOCK_ROWS, element.rows - start))
        values, size_bytes = _read_uniform(data[at:], block, byte_order) or _read_ragged(data[at:], block, byte_order)
        parts.append(values)
        at += size_bytes
    source.file.seek(at)
    return _joined(parts, element)


def read_ascii(lines: Iterable[str], element: PlyElement) -> list[Values]:
    if not element.has_lists:
        return numbers.read_columns(lines, element.rows, [one.dtype for one in element.properties], element.name)
    blocks = numbers.blocks(lines, element.rows, element.name)
    return _joined([_parse_lists(block, element, first_row) for first_row, block in blocks], element)


def write(file: BinaryIO, properties: Sequence[PlyProperty], values: Sequence[Values], byte_order: ByteOrder) -> None:
    """Write rows; a byte order of "=" means ASCII."""
    columns: list[Values] = []
    for one, column in zip(properties, values, strict=True):
        if one.count_type is not None:
            columns.append(counts_of(column).astype(one.count_type))
        columns.append(column)
    if any(isinstance(column, dict) for column in columns):
        _write_ragged(file, columns, byte_order)
    elif columns and byte_order == "=":
        numbers.write_rows(file, columns)
    elif columns:
        file.write(fields.interleave(columns, byte_order))


def counts_of(values: Values) -> np.ndarray:
    """How many numbers each row has."""
    if isinstance(values, dict):
        return np.asarray(values["counts"], np.int64)
    return np.full(len(values), values.shape[1] if values.ndim > 1 else 1)


def flat(values: Values) -> np.ndarray:
    return np.ravel(values["values"] if isinstance(values, dict) else values)


def _native(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="))


def _read_uniform(data: memoryview, element: PlyElement, byte_order: ByteOrder) -> tuple[list[Values], int] | None:
    """Binary rows and their size, if all have the first one's lengths, as triangles have."""
    row_bytes = int(_row_bounds(data, element._replace(rows=1), byte_order)[-1])
    if row_bytes * element.rows > len(data):
        return None
    rows = np.frombuffer(data, np.uint8, row_bytes * element.rows).reshape(element.rows, row_bytes)
    values, at = [], 0

    def take(dtype: np.dtype, count: int) -> np.ndarray:
        nonlocal at
        at += dtype.itemsize * count
        return rows[:, at - dtype.itemsize * count : at].view(dtype.newbyteorder(byte_order))

    for one in element.properties:
        if one.count_type is None:
            values.append(take(one.dtype, 1)[:, 0])
        elif ((counts := take(one.count_type, 1)) == counts[0]).all() and counts.item(0) >= 0:
            values.append(take(one.dtype, counts.item(0)))
        else:
            return None
    return list(map(_native, values)), rows.size


def _read_ragged(data: memoryview, element: PlyElement, byte_order: ByteOrder) -> tuple[list[Values], int]:
    bounds = _row_bounds(data, element, byte_order)

    def fetch(offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
        at_every_byte = np.ndarray(
            max(len(data) - dtype.itemsize + 1, 0), dtype.newbyteorder(byte_order), data, strides=(1,)
        )
        return _native(at_every_byte[offsets])

    return _unpack(fetch, bounds, element, lambda dtype: dtype.itemsize), int(bounds[-1])


def _row_bounds(data: memoryview, element: PlyElement, byte_order: ByteOrder) -> np.ndarray:
    """Where each binary row starts, and where the last ends. Only a walk through the lengths tells."""
    steps, skip = [], 0
    for one in element.properties:
        if one.count_type is None:
            skip += one.dtype.itemsize
        else:
            code = {1: "B", 2: "H", 4: "I", 8: "Q"}[one.count_type.itemsize]
            steps.append(
                (skip, struct.Struct(byte_order + code).unpack_from, one.count_type.itemsize, one.dtype.itemsize)
            )
            skip = 0
    bounds, at = array("q", [0]), 0
    try:
        for _ in range(element.rows):
            for before, read_count, count_bytes, item_bytes in steps:
                at += before + count_bytes + read_count(data, at + before)[0] * item_bytes
            at += skip
            bounds.append(at)
    except (struct.error, OverflowError):
        at = len(data) + 1
    if at > len(data):
        raise CorruptError(f"the file is cut short: it ends inside the {element.name} rows")
    return np.array(bounds)


def _parse_lists(rows: list[str], element: PlyElement, first_row: int) -> list[Values]:
    if (table := numbers.try_parse(rows)) is not None and len(table) == len(rows):
        bounds = np.arange(len(rows) + 1) * table.shape[1]
    else:
        words = [row.split() for row in rows]
        bounds = np.cumsum([0, *map(len, words)])
        if (table := numbers.try_parse([" ".join(map(" ".join, words))])) is None or table.size != bounds[-1]:
            for at, row in enumerate(rows):
                numbers.parse([row], len(words[at]), element.name, first_row + at)
            raise CorruptError(f"the {element.name} rows are not all numbers")
    parsed = table.ravel()

    def words_at(offsets: np.ndarray) -> Iterator[str]:
        yield from map(" ".join(rows).split().__getitem__, offsets)

    def fetch(offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return numbers.typed(parsed[offsets], words_at(offsets), dtype, f"the element {element.name!r}")

    return _unpack(fetch, bounds, element, lambda _: 1)


def _unpack(fetch: Fetch, bounds: np.ndarray, element: PlyElement, size: Callable[[np.dtype], int]) -> list[Values]:
    """Take each property from all rows at once. `bounds` and `size` are in bytes for binary, in numbers for ASCII."""
    cursors, ends = bounds[:-1], bounds[1:]
    mismatch = CorruptError(f"a {element.name} row does not have the numbers that its list lengths call for")

    def take(dtype: np.dtype, counts: np.ndarray) -> np.ndarray:
        nonlocal cursors
        if ((counts < 0) | (counts > (ends - cursors) // size(dtype))).any():
            raise mismatch
        offsets = _ranges(cursors, counts, size(dtype))
        cursors = cursors + counts * size(dtype)
        return fetch(offsets, dtype)

    values: list[Values] = []
    ones = np.ones(len(ends), np.int64)
    for one in element.properties:
        if one.count_type is None:
            values.append(take(one.dtype, ones))
        else:
            counts = take(one.count_type, ones).astype(np.int64)
            values.append({"counts": counts, "values": take(one.dtype, counts)})
    if (cursors != ends).any():
        raise mismatch
    return values


def _ranges(starts: np.ndarray, counts: np.ndarray, step: int) -> np.ndarray:
    """start, start + step, ... for each start, `count` of each, one run after another."""
    return np.repeat(starts - (np.cumsum(counts) - counts) * step, counts) + np.arange(counts.sum()) * step


def _joined(parts: list[list[Values]], element: PlyElement) -> list[Values]:
    """The blocks of an element as one."""
    joined: list[Values] = []
    for at, one in enumerate(element.properties):
        values = np.concatenate([np.empty(0, one.dtype), *(flat(part[at]) for part in parts)])
        if one.count_type is None:
            joined.append(values)
            continue
        counts = np.concatenate(
            [np.empty(0, one.count_type), *(counts_of(p[at]).astype(one.count_type) for p in parts)]
        )
        if (counts == counts[:1]).all():
            joined.append(values.reshape(len(counts), int(counts.max(initial=0))))
        else:
            joined.append({"counts": counts, "values": values})
    return joined


def _write_ragged(file: BinaryIO, columns: list[Values], byte_order: ByteOrder) -> None:
    counts = [counts_of(column) for column in columns]
    flats = list(map(flat, columns))
    taken = [0] * len(columns)
    for start in range(0, len(counts[0]), numbers.BLOCK_ROWS):
        pieces = []
        for at, values in enumerate(flats):
            block_counts = counts[at][start : start + numbers.BLOCK_ROWS]
            block = values[taken[at] : taken[at] + block_counts.sum()]
            taken[at] += len(block)
            cells = _cells(block, byte_order)
            pieces.append((block_counts * cells.shape[1], cells.ravel()))
        row_sizes = np.sum([sizes for sizes, _ in pieces], axis=0)
        ends = np.cumsum(row_sizes)
        rows, cursors = np.empty(ends[-1], np.uint8), ends - row_sizes
        for sizes, content in pieces:
            rows[_ranges(cursors, sizes, 1)] = content
            cursors += sizes
        if byte_order == "=":
            rows[ends - 1] = ord("\n")
        file.write(numbers.join(rows) if byte_order == "=" else rows.data)


def _cells(values: np.ndarray, byte_order: ByteOrder) -> np.ndarray:
    """The bytes of each number, one row each. ASCII ones end in a space."""
    if byte_order == "=":
        return np.vstack([numbers.spell(values), np.full(len(values), ord(" "), np.uint8)]).T
    return values.astype(values.dtype.newbyteorder(byte_order))[:, None].view(np.uint8)
