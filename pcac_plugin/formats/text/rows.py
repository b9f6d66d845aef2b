"""Rows as people and programs save them, to blocks of numbers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.formats import guess, names, numbers
from pcac_plugin.formats.fields import SKIP
from pcac_plugin.formats.source import check_field_count
from pcac_plugin.formats.text.preamble import WORDS, Preamble, cells_of, is_comment, is_count, without_remark
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_NOT_THOUSANDS = re.compile(r",(?![0-9]{3}(?![0-9eE]))|[0-9]{4},|(?<![0-9])0,")


class ParsedRows(NamedTuple):
    """Some rows' used cells."""

    table: np.ndarray  # float64, with NaN for an empty cell
    long_integers: dict[int, np.ndarray]  # the columns that float64 rounds, exactly


class RowParser:
    """Parses the rows, a block at a time: whole blocks while they are clean, else cell by cell."""

    def __init__(self, preamble: Preamble, labels: list[str | None], has_sections: bool) -> None:
        """A label is None for a column that must be empty. With `has_sections`, count lines may come between rows."""
        check_field_count(len(labels))
        self.stated_count = preamble.stated_count
        self.used = [at for at, label in enumerate(labels) if label not in (None, SKIP)]
        self._separator, self._labels, self._has_sections = preamble.separator, labels, has_sections
        self._empty = [at for at, label in enumerate(labels) if label is None]
        self._line = self._first_line = preamble.line_count + 1
        self._comma_line: str | None = None
        self._commas_are_decimal = self._has_points = False

    def blocks(self, lines: Iterable[str]) -> Iterator[ParsedRows]:
        rest = iter(lines)
        while block := list(itertools.islice(rest, numbers.BLOCK_ROWS)):
            rows, table = self._parse_clean(block) or self._parse_cells(block)
            exact = (numbers.long_integers(column, numbers.column_words(rows, at)) for at, column in enumerate(table.T))
            yield ParsedRows(table, {at: values for at, values in enumerate(exact) if values is not None})
            self._line += len(block)
        if self._comma_line and (self._has_points or not self._commas_are_decimal):
            raise UnsupportedError(
                f"{self._comma_line} may have a decimal comma or a thousands separator; "
                "save the numbers with a decimal point and no grouping"
            )

    def _parse_clean(self, block: list[str]) -> tuple[list[str], np.ndarray] | None:
        text, width = "".join(block), len(self._labels)
        if len(self.used) != width:
            return None
        if self._separator != " ":
            if text.count(self._separator) != len(block) * (width - 1):
                return None
            block = text.replace(self._separator, " ").removesuffix("\n").split("\n")
        table = numbers.try_parse(block) if any(map(str.strip, block)) else None
        if table is None or table.shape != (len(block), width):
            return None
        self._has_points |= "." in text
        return block, table

    def _parse_cells(self, block: list[str]) -> tuple[list[str], np.ndarray]:
        found = [(number, self._clean(line, number)) for number, line in enumerate(block, self._line)]
        line_numbers, rows = [number for number, row in found if row], [row for _, row in found if row]
        table, bad = numbers.parse_or_locate(rows, len(self.used))
        if table is None:
            raise self._bad_row(block[line_numbers[bad] - self._line], line_numbers[bad])
        return rows, table

    def _clean(self, line: str, number: int) -> str:
        """The used cells as plain numbers between spaces, or "" if the line is no row."""
        cells = cells_of(without_remark(line), self._separator)
        if not any(cells) or is_comment(line):
            return ""
        if self._has_sections and is_count(cells[0]) and not any(cells[1:]):
            self.stated_count = (self.stated_count or 0) + int(cells[0])
            return ""
        if (
            len(cells) <= self.used[-1]
            or any(cells[len(self._labels) :])
            or any(cells[at] for at in self._empty if at < len(cells))
        ):
            raise self._bad_row(line, number)
        row = " ".join([_plain(cells[at]) for at in self.used])
        self._has_points |= "." in row
        if "," in row:
            self._comma_line = self._comma_line or f"line {number:,} ({line.strip()[:100]!r})"
            self._commas_are_decimal = self._commas_are_decimal or bool(_NOT_THOUSANDS.search(row))
        return row.replace(",", ".")

    def _bad_row(self, line: str, number: int) -> CorruptError:
        cells = cells_of(without_remark(line), self._separator)
        bad = [at for at in self.used if len(cells) > self.used[-1] and not _is_plain_number(cells[at])]
        if not bad:
            return CorruptError(f"line {number:,} does not have the first row's columns: {line.strip()[:100]!r}")
        is_text = number == self._first_line and all(re.match(r"[^\W\d]", cells[at]) for at in bad)
        message = f"line {number:,}, column {bad[0] + 1} is not a plain number: {cells[bad[0]][:60]!r}"
        return CorruptError(message + (self._advice(bad) if is_text else ""))

    def _advice(self, text_columns: list[int]) -> str:
        """How to skip columns of text, unless that would break up the positions or a colour."""
        others = [at for at in self.used if at not in text_columns]
        labels = {at: self._labels[at] for at in others}
        if len(others) == 3 and not any(labels.values()):
            labels = dict(zip(others, guess.XYZ, strict=True))
        triples = [found.places for found in names.group([*filter(None, dict.fromkeys(self._labels))]) if found.shape]
        if len(others) < 3 or any(self._labels[at] in places for at in text_columns for places in triples):
            return ""
        if not all(label and re.fullmatch(r"[^,\s]+", label) for label in labels.values()) or len(others) > 20:
            return f". To skip a column of text, pass columns= with a name for each column, and {SKIP} for that one"
        columns = ",".join(labels.get(at) or SKIP for at, label in enumerate(self._labels) if label is not None)
        return f". To skip it, pass columns={columns!r}"


def _plain(cell: str) -> str:
    return WORDS.get(cell.lower(), cell).replace("\u2212", "-")


def _is_plain_number(cell: str) -> bool:
    return numbers.parse_or_locate([_plain(cell).replace(",", ".")], 1)[0] is not None
