"""The rows of f_rest that a whole file shares, as a SOG file's splats do (spec/packed.md, "Rows")."""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.packed.wire import (
    FLOAT,
    RANK,
    as_ranks,
    looked_up,
    read_array,
    read_table,
    write_array,
    write_table,
)
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.splats import PALETTE_FIELD
from pcac_plugin.numerics.rows import equal_rows, first_equal_rows, row_hashes

MOST_VALUES = 1 << 24  # in a block of rows

_FIRST_LOOK_ROWS, _LEAST_REPEATS = 1 << 13, 0.02  # so many rows of a full SOG palette show three times this share
_MOST_ROWS = 1 << 17
_WORTH_IT = 0.8  # of the size without a palette, since the coders do better than the estimate of that


def find_palette(sample: Cloud) -> bytes:
    """The header's palette for these splats, or nothing if too few of their harmonics repeat."""
    values = sample.attributes[PALETTE_FIELD]
    if values.dtype != FLOAT or not values.size:
        return b""
    rows = values.reshape(len(values), -1)
    first = rows[:_FIRST_LOOK_ROWS]
    if np.mean(first_equal_rows(first) != np.arange(len(first))) < _LEAST_REPEATS:
        return b""
    _, firsts, uses = np.unique(row_hashes(rows), return_index=True, return_counts=True)
    if len(firsts) > min(_MOST_ROWS, MOST_VALUES // rows.shape[1]):
        return b""
    palette = rows_as_bytes(rows[np.sort(firsts)])
    label_bytes = np.sum(uses * np.log2(len(rows) / uses)) / 8
    plain_bytes = len(rows_as_bytes(first)) * len(rows) / len(first)
    return palette if len(palette) + label_bytes < _WORTH_IT * plain_bytes else b""


def as_labels(values: np.ndarray, palette: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the palette lacks, and each row's place in the palette with those after it."""
    rows = values.reshape(len(values), -1)
    known, labels = palette_rows(palette, rows.shape[1]), np.empty(len(rows), "<i4")
    hashes = row_hashes(known)
    order = np.argsort(hashes)
    labels[:] = order[np.searchsorted(hashes[order], row_hashes(rows)).clip(0, len(known) - 1)]
    missing = np.flatnonzero(~equal_rows(known[labels], rows))
    firsts, places = np.unique(first_equal_rows(rows[missing]), return_inverse=True)
    labels[missing] = len(known) + places
    return rows[missing[firsts]], labels


@functools.lru_cache(2)  # every chunk of a file needs them
def palette_rows(palette: bytes, width: int) -> np.ndarray:
    return read_rows(ItemReader(palette), width) if palette else np.empty((0, width), FLOAT)


def rows_as_bytes(rows: np.ndarray) -> bytes:
    out = ItemWriter()
    table, ranks = as_ranks(rows) or (np.empty(0, FLOAT), rows)
    out.number(len(rows))
    write_table(out, table)
    write_array(out, ranks)
    return bytes(out.data)


def read_rows(source: ItemReader, width: int) -> np.ndarray:
    shape = source.number("the number of rows", MOST_VALUES // width), width
    table = read_table(source)
    return looked_up(table, read_array(source, shape, RANK)) if len(table) else read_array(source, shape, FLOAT)
