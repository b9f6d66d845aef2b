"""Text as people and programs save it, to columns of numbers."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pcac_plugin.formats import names, numbers
from pcac_plugin.formats.job import exactly
from pcac_plugin.formats.source import MAX_HEADER_BYTES, check_field_count
from pcac_plugin.model.errors import CorruptError, LimitError, UnsupportedError

SKIP = "_"
SEPARATORS = (";", "|", ",", "\t", " ")
_COMMENT = re.compile(r"\s*(?!#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!))(?:#|//)+\s*")  # not a spreadsheet's error
_NUMBER = re.compile(r"[-+\u2212]?(?:\.?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE)
_WORDS = dict.fromkeys(["", "na", "n/a", "#n/a", "null", "none", "-nan(ind)"], "nan") | {"true": "1", "false": "0"}
_NOT_THOUSANDS = re.compile(r",(?![0-9]{3}(?![0-9eE]))|[0-9]{4},|(?<![0-9])0,")


@dataclass
class Head:
    """All that comes before the rows."""

    titles: list[str] = field(default_factory=list)
    names: list[str] | None = None
    names_prefix: str = ""  # such as "//"
    separator: str = " "
    stated_count: int | None = None
    first_row: str | None = None
    line_count: int = 0


def cells_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in line.rstrip(",; ").split()]
    try:
        cells = (
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if '"' in line
            else line.split(separator)
        )
    except csv.Error as error:
        raise CorruptError(f"{error}: {line[:100]!r}") from None
    return [cell.strip() for cell in cells]


def read_head(lines: Iterator[str]) -> Head:
    """Read up to and including the first row of numbers."""
    head, room = Head(), MAX_HEADER_BYTES // 16
    for line in lines:
        if (room := room - len(line)) < 0:
            raise LimitError(f"there is no row of numbers in the first {MAX_HEADER_BYTES // 16:,} characters")
        text = line.strip(" \t\r\n,;|\0\x1a")
        if text and (separator := _row_separator(line, after_names=head.names is not None)):
            head.separator, head.first_row = separator, line
            break
        head.line_count += 1
        if _is_count(text):
            head.stated_count = int(text)
        elif (found := _names_in(line)) is not None:
            head.names_prefix, head.separator, head.names = found
        elif text:
            head.titles.append(line.rstrip("\r\n"))
    return head


def is_title(line: str) -> bool:
    """Whether a line above the rows would be taken for nothing but words."""
    return read_head(iter([line])).titles == [line]


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 20


def _row_separator(line: str, after_names: bool) -> str | None:
    """The separator, if the line is a row. A damaged row counts too, so that it is refused and not skipped."""
    if _COMMENT.match(line):
        return None
    best, best_share = None, 0.0
    for separator in SEPARATORS:
        cells = [cell for cell in cells_of(line.rstrip("\r\n"), separator) if cell]
        are_numbers = [_NUMBER.fullmatch(cell) is not None for cell in cells]
        found = sum(are_numbers)
        is_row = len(cells) > 1 and (
            found > 0 if after_names else found > 1 and (are_numbers[0] or 2 * found > len(cells))
        )
        if is_row and (share := found / len(cells) + (len(cells) > 2)) > best_share:
            best, best_share = separator, share
    return best if after_names or best is None or _names_in(line) is None else None


def _names_in(line: str) -> tuple[str, str, list[str]] | None:
    """The comment mark, separator and names of a line that names x, y and z."""
    prefix = mark[0] if (mark := _COMMENT.match(line)) else ""
    for separator in SEPARATORS:
        cells = cells_of(line[len(prefix) :].rstrip("\r\n"), separator)
        if any(found.attribute is None for found in names.group(cells)):
            return prefix, separator, cells
    return None


class Rows:
    """Parses the rows, a block at a time: whole blocks while they are clean, else cell by cell."""

    def __init__(self, head: Head, labels: list[str | None], has_sections: bool) -> None:
        """A label is None for a column that must be empty. With `has_sections`, count lines may come between rows."""
        check_field_count(len(labels))
        self.separator, self.stated_count = head.separator, head.stated_count
        self.width, self.has_sections = len(labels), has_sections
        self.used = [at for at, label in enumerate(labels) if label not in (None, SKIP)]
        self._empty = [at for at, label in enumerate(labels) if label is None]
        self._line = head.line_count + 1
        self._comma_line: str | None = None
        self._commas_are_decimal = self._has_points = False

    def read(self, lines: Iterable[str]) -> list[np.ndarray]:
        """One array for each used cell: float64, or 64-bit integers where float64 would round them."""
        parts: list[list[np.ndarray]] = [[np.empty(0)] for _ in self.used]
        rest = iter(lines)
        while block := list(itertools.islice(rest, numbers.BLOCK_ROWS)):
            rows, table = self._parse_clean(block) or self._parse_cells(block)
            for at, part in enumerate(parts):
                part.append(numbers.with_long_integers(table[:, at], numbers.column_words(rows, at)))
            self._line += len(block)
        if self._comma_line and (self._has_points or not self._commas_are_decimal):
            raise UnsupportedError(
                f"{self._comma_line} may have a decimal comma or a thousands separator; "
                "save the numbers with a decimal point and no grouping"
            )
        return [np.concatenate(of_one_type(part)) for part in parts]

    def _parse_clean(self, block: list[str]) -> tuple[list[str], np.ndarray] | None:
        text = "".join(block)
        if len(self.used) != self.width:
            return None
        if self.separator not in " \t":
            if text.count(self.separator) != len(block) * (self.width - 1):
                return None
            block = text.replace(self.separator, " ").removesuffix("\n").split("\n")
        table = numbers.try_parse(block) if any(map(str.strip, block)) else None
        if table is None or table.shape != (len(block), self.width):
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
        cells = cells_of(line.rstrip("\n\0\x1a"), self.separator)
        if not any(cells) or _COMMENT.match(line):
            return ""
        if self.has_sections and _is_count(cells[0]) and not any(cells[1:]):
            self.stated_count = (self.stated_count or 0) + int(cells[0])
            return ""
        if (
            len(cells) <= self.used[-1]
            or any(cells[self.width :])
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
        cells = cells_of(line.rstrip("\n"), self.separator)
        for at in self.used if len(cells) > self.used[-1] else ():
            if numbers.parse_or_locate([_plain(cells[at]).replace(",", ".")], 1)[0] is None:
                return CorruptError(
                    f"line {number:,}, column {at + 1} is not a plain number: {cells[at][:60]!r}. "
                    f"To skip a column of text, name it {SKIP} as in columns='x,y,z,{SKIP}' (--columns)"
                )
        return CorruptError(f"line {number:,} does not have the first row's columns: {line.strip()[:100]!r}")


def _plain(cell: str) -> str:
    return _WORDS.get(cell.lower(), cell).replace("\u2212", "-")


def of_one_type(parts: list[np.ndarray]) -> list[np.ndarray]:
    """If some parts are long integers, all as such, where that is exact."""
    for dtype in sorted({part.dtype.name for part in parts if part.dtype.kind != "f"}):
        exact = [converted for part in parts if (converted := exactly(part, np.dtype(dtype))) is not None]
        if len(exact) == len(parts):
            return exact
    return parts
