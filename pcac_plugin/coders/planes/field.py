"""One array as one stream: how its floats become integers, then its columns (spec/planes.md, "A field")."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.integers.grids import Grid, Quantizer
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.tables import (
    IntegerTable,
    from_integers,
    from_words,
    table_shape,
    to_integers,
    to_words,
    word_type,
)
from pcac_plugin.coders.planes.columns import MAX_REFERENCES, Clues, Reference, read_column, write_column
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.model.errors import CorruptError

_SINGLE, _ORDINAL, _FIRST_REAL, _GRID_FLAGS = 1, 2, 4, 31  # a grid's flags; the last three say which reals follow
_MOST_SIGNIFICANT = 12
_USUAL_REALS = Grid()[:3]

_UNIT_SAMPLE = 32
_UNIT_TOLERANCE = 1e-3  # of a squared length: it admits normals that were printed with four decimals
_MOSTLY_UNIT = 0.75


def encode_array(values: np.ndarray, hints: Sequence[Sequence[Grid]], clues: Clues) -> bytes:
    """Any numeric array, exactly. `hints` are likely grids, for each column."""
    out = ItemWriter()
    if values.size:
        words = to_words(values)
        with np.errstate(all="ignore"):
            integers = _write_floats(out, words, hints, clues) if words.dtype.kind == "f" else list(words.T)
        references: list[Reference | None] = []
        for column in integers:
            references = [write_column(out, column, clues, references), *references][:MAX_REFERENCES]
    return bytes(out.data)


def decode_array(data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    source, word = ItemReader(data), word_type(dtype)
    rows, width = table_shape(shape, dtype)
    table, count, negative = IntegerTable(rows, word.itemsize, []), rows, None
    if word.kind == "f":
        count = _read_holes(source, table, width)
        table.grids = _read_grids(source, width, word)
        table.corrections = [read_column(source, count)[0] if source.flag() else None for _ in range(width)]
        negative = read_column(source, count)[0] != 0 if width == 3 and source.flag() else None
    references: list[Reference | None] = []
    for _ in range(width):
        column, reference = read_column(source, count, references)
        table.integers.append(column)
        references = [reference, *references][:MAX_REFERENCES]
    if negative is not None and count:
        table.integers[2] = np.add(table.integers[2], _unit_sizes(table, word), dtype=np.int64)
        table.integers[2] *= 1 - 2 * negative.view(np.int8)
    return from_words(from_integers(table, word), shape, dtype)


def _write_floats(
    out: ItemWriter, words: np.ndarray, hints: Sequence[Sequence[Grid]], clues: Clues
) -> list[np.ndarray]:
    """Write all that floats need beside their columns of integers, and return those."""
    table = to_integers(words, hints, quick=True)
    out.number(table.present is not None)
    if table.present is not None:
        for column in (table.present.view(np.uint8), *table.holes):
            write_column(out, column, clues)
    _write_grids(out, table.grids)
    for corrections in table.corrections:
        out.number(corrections is not None)
        if corrections is not None:
            write_column(out, corrections, Clues(clues.stride))
    if len(table.integers) != 3:
        return table.integers
    x, y, z = table.integers
    is_unit = len(z) > 0 and _are_unit_vectors(words)
    out.number(is_unit)
    if is_unit:
        write_column(out, (z < 0).view(np.uint8), Clues(clues.stride))
        z = np.abs(z, dtype=np.int64) - _unit_sizes(table, words.dtype)
    return [x, y, z]


def _read_holes(source: ItemReader, table: IntegerTable, width: int) -> int:
    """Put any holes in the table, and return the number of rows that are present."""
    if not source.flag():
        return table.rows
    table.present = read_column(source, table.rows)[0] != 0
    count = int(np.count_nonzero(table.present))
    table.holes = [read_column(source, table.rows - count)[0] for _ in range(width)]
    return count


def _write_grids(out: ItemWriter, grids: Sequence[Grid]) -> None:
    for grid, previous in zip(grids, (Grid(), *grids), strict=False):
        out.number(grid != previous)
        if grid != previous:
            unusual = [at for at, usual in enumerate(_USUAL_REALS) if grid[at] != usual]
            out.number(_SINGLE * grid.single + _ORDINAL * grid.ordinal + sum(_FIRST_REAL << at for at in unusual))
            out.number(grid.significant)
            for at in unusual:
                out.real(grid[at])


def _read_grids(source: ItemReader, width: int, word: np.dtype) -> list[Grid]:
    grids = [Grid()]
    for _ in range(width):
        grids.append(_read_grid(source, word) if source.flag() else grids[-1])
    return grids[1:]


def _read_grid(source: ItemReader, word: np.dtype) -> Grid:
    flags = source.number("a grid's flags", _GRID_FLAGS)
    significant = source.number("a grid's significant digits", _MOST_SIGNIFICANT)
    factor, divisor, offset = (
        source.real() if flags & _FIRST_REAL << at else usual for at, usual in enumerate(_USUAL_REALS)
    )
    if flags & _SINGLE and word.itemsize != 8:
        raise CorruptError(f"a grid widens float32 to {word}")
    return Grid(factor, divisor, offset, bool(flags & _SINGLE), bool(flags & _ORDINAL), significant).checked()


def _are_unit_vectors(words: np.ndarray) -> bool:
    sample = sample_of(words, _UNIT_SAMPLE).astype(np.float64)
    errors = np.abs((sample * sample).sum(axis=1) - 1)
    return bool(np.count_nonzero(errors < _UNIT_TOLERANCE) > _MOSTLY_UNIT * np.count_nonzero(errors >= 0))


def _unit_sizes(table: IntegerTable, word: np.dtype) -> np.ndarray:
    """For each row, the integer at which the third column would give it a length of 1."""
    with np.errstate(all="ignore"):
        x, y = (np.square(table.grids[at].floats(table.integers[at], word), dtype=np.float64) for at in (0, 1))
        x += y
        sizes = np.sqrt(np.fmax(np.subtract(1, x, out=x), 0, out=x), out=x)
        grid = table.grids[2]
        return Quantizer(grid).integers(sizes.astype(grid.narrow(word), copy=False))[0]
