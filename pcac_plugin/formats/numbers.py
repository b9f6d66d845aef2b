"""Rows of decimal numbers, for every format that is text. Numbers are written so that they read back exactly."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats.job import exactly
from pcac_plugin.model.errors import CorruptError

BLOCK_ROWS = 1 << 15
EXACT_INTEGERS = 2.0**53  # float64 holds every whole number below this
_MAX_DECIMALS = 18
_POWERS = 10 ** np.arange(_MAX_DECIMALS + 1, dtype=np.uint64)
_OTHER_SPELLINGS = {  # as Windows and some languages print them
    "nan": re.compile(r"(?<!\S)[-+]?(nan\(\w*\)|1\.#(ind|[qs]nan)0*(e\+0+)?)(?!\S)", re.IGNORECASE),
    "inf": re.compile(r"(?<![^\s+-])1\.#inf0*(e\+0+)?(?!\S)", re.IGNORECASE),
    "1": re.compile(r"(?<!\S)true(?!\S)", re.IGNORECASE),
    "0": re.compile(r"(?<!\S)false(?!\S)", re.IGNORECASE),
}


def blocks(lines: Iterable[str], count: int, what: str) -> Iterator[tuple[int, list[str]]]:
    """The next `count` lines that are not blank, in blocks, each with the number of its first row."""
    rows = filter(str.strip, lines)
    for start in range(0, count, BLOCK_ROWS):
        block = list(itertools.islice(rows, min(BLOCK_ROWS, count - start)))
        if len(block) < min(BLOCK_ROWS, count - start):
            raise CorruptError(f"the file is cut short: it has {start + len(block):,} of {count:,} {what} rows")
        yield start + 1, block


def check_ended(lines: Iterable[str]) -> None:
    for line in lines:
        if rest := line.strip(" \t\n\0\x1a"):
            raise CorruptError(f"there are more rows than the header says, from {rest[:60]!r}")


def read_columns(lines: Iterable[str], count: int, dtypes: Sequence[np.dtype], what: str) -> list[np.ndarray]:
    """The columns of the next `count` rows."""
    return list(map(np.concatenate, zip(*column_blocks(lines, count, dtypes, what), strict=True)))


def column_blocks(
    lines: Iterable[str], count: int, dtypes: Sequence[np.dtype], what: str
) -> Iterator[list[np.ndarray]]:
    """The same, some rows at a time. The first block is empty, so that there always is one."""
    yield [np.empty(0, dtype) for dtype in dtypes]
    for first_row, block in blocks(lines, count, what):
        table = parse(block, len(dtypes), what, first_row)
        yield [
            typed(table[:, at], column_words(block, at), dtype, f"{what} column {at + 1}")
            for at, dtype in enumerate(dtypes)
        ]


def parse(rows: list[str], width: int, what: str, first_row: int) -> np.ndarray:
    """Rows of `width` numbers between white space, as float64."""
    table, bad = parse_or_locate(rows, width)
    if table is None:
        raise CorruptError(f"{what} row {first_row + bad:,} is not {width} numbers: {rows[bad].strip()[:100]!r}")
    return table


def parse_or_locate(rows: list[str], width: int) -> tuple[np.ndarray | None, int]:
    """The table, or else None and the index of the first bad row."""
    if (table := try_parse(rows) if rows else np.empty((0, width))) is not None and table.shape == (len(rows), width):
        return table, 0
    low, high = 0, len(rows)
    while high - low > 1:  # halve the block down to its first bad row
        middle = (low + high) // 2
        table = try_parse(rows[low:middle])
        low, high = (middle, high) if table is not None and table.shape == (middle - low, width) else (low, middle)
    return None, low


def try_parse(rows: list[str]) -> np.ndarray | None:
    try:
        return np.loadtxt(rows, np.float64, comments=None, ndmin=2)
    except ValueError:
        text = plain = "\n".join(map(str.strip, rows))
        for word, spelling in _OTHER_SPELLINGS.items():
            plain = spelling.sub(word, plain)
        return try_parse(plain.split("\n")) if plain != text else None


def column_words(rows: list[str], column: int) -> Iterator[str]:
    return (row.split(maxsplit=column + 1)[column] for row in rows)


def long_integers(values: np.ndarray, words: Iterable[str]) -> np.ndarray | None:
    """The words read again, if they are integers too long for float64, such as times in nanoseconds. NaN becomes 0."""
    if not (np.abs(values) >= EXACT_INTEGERS).any():
        return None
    try:
        integers = [0 if is_gap else int(word) for word, is_gap in zip(words, np.isnan(values).tolist(), strict=True)]
        return np.array(integers, np.int64 if max(integers) < 2**63 else np.uint64)
    except (ValueError, OverflowError):
        return None


def typed(values: np.ndarray, words: Iterable[str], dtype: np.dtype, what: str) -> np.ndarray:
    """Parsed numbers in the type that a header gives them."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    integers = None if np.isnan(values).any() else long_integers(values, words)
    if (exact := exactly(values if integers is None else integers, dtype)) is None:
        raise CorruptError(f"{what} has a value that is not {dtype.name}")
    return exact


def write_rows(file: BinaryIO, columns: Sequence[np.ndarray], separator: str = " ", newline: str = "\n") -> None:
    """Write one row a point. A column of shape (N, k) gives k numbers, and a masked value "nan"."""
    flat = [part for column in columns for part in ([column] if column.ndim == 1 else column.T)]
    ends = [np.frombuffer(end.encode(), np.uint8) for end in [separator] * (len(flat) - 1) + [newline]]
    step = max(4 * BLOCK_ROWS // len(flat), 1024)
    for start in range(0, len(flat[0]), step):
        pieces = []
        for column, end in zip(flat, ends, strict=True):
            cells = spell(column[start : start + step])
            pieces += [cells, np.broadcast_to(end[:, None], (len(end), cells.shape[1]))]
        file.write(join(np.vstack(pieces)))


def join(characters: np.ndarray) -> bytes:
    return characters.T.tobytes().translate(None, b"\0")


def spell(values: np.ndarray) -> np.ndarray:
    """Numbers as characters, of shape (width, N), in which zero bytes are padding."""
    if hasattr(values, "mask"):
        gaps = np.ma.getmaskarray(values)
        return np.vstack([spell(np.ma.getdata(values)) * ~gaps, *(_mark(gaps, letter) for letter in "nan")])
    if values.dtype.kind != "f":
        magnitudes = values.astype(np.uint64)
        return np.vstack([_mark(values < 0, "-"), _whole_digits(np.where(values < 0, -magnitudes, magnitudes))])
    digits, decimals = _shortest_decimals(values)
    short = decimals >= 0
    decimals = np.maximum(decimals, 1)
    places = int(decimals.max(initial=1))
    whole, fraction = np.divmod(digits, _POWERS[decimals])
    fraction_digits = _digits(fraction * _POWERS[places - decimals], places) * (np.arange(places)[:, None] < decimals)
    cells = [_mark(np.signbit(values), "-"), _whole_digits(whole), _mark(short, "."), fraction_digits]
    if short.all():
        return np.vstack(cells)
    texts = np.zeros(len(values), "S24")
    rest = values[~short].tolist()
    texts[~short] = list(map(repr if values.dtype == np.float64 else "{:.9g}".format, rest))
    others = texts.view(np.uint8).reshape(-1, 24).T
    return np.vstack([np.vstack(cells) * short, others]) if short.any() else others


def _shortest_decimals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each |value|, digits / 10**decimals that reads back as it, with decimals >= 1; -1 if it takes 16 digits."""
    digits, decimals = np.zeros(len(values), np.uint64), np.full(len(values), -1)
    pending = np.flatnonzero(np.isfinite(values))
    targets = np.abs(values[pending])
    for count in range(1, _MAX_DECIMALS + 1):
        if not len(pending):
            break
        with np.errstate(over="ignore"):
            scaled = np.rint(targets * np.float64(10**count))
            in_range = scaled < EXACT_INTEGERS
            found = in_range & ((scaled / 10**count).astype(values.dtype) == targets)
        if found.any() or not in_range.all():
            hits, misses = np.flatnonzero(found), np.flatnonzero(in_range & ~found)
            digits[pending[hits]], decimals[pending[hits]] = scaled[hits], count
            pending, targets = pending[misses], targets[misses]
    return digits, decimals


def _whole_digits(magnitudes: np.ndarray) -> np.ndarray:
    places = len(str(magnitudes.max(initial=0)))
    digits = _digits(magnitudes, places)
    for place in range(places - 1):
        digits[place] *= magnitudes >= 10 ** (places - 1 - place)
    return digits


def _digits(magnitudes: np.ndarray, places: int) -> np.ndarray:
    digits = np.empty((places, len(magnitudes)), np.uint8)
    rest = magnitudes.astype(np.uint32) if places <= 9 else magnitudes
    for place in reversed(range(places)):
        tens = rest // 10
        digits[place] = rest - tens * 10
        rest = tens
    return digits + np.uint8(ord("0"))


def _mark(where: np.ndarray, character: str) -> np.ndarray:
    return (where * np.uint8(ord(character)))[None]
