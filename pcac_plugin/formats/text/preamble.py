"""The lines above a table's rows (titles, names, units and a count), and what tells a row from them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pcac_plugin.formats import names
from pcac_plugin.formats.source import MAX_HEADER_BYTES
from pcac_plugin.model.errors import CorruptError, LimitError

SEPARATORS = (";", "|", ",", "\t", " ")
WORDS = dict.fromkeys(["", "na", "n/a", "#n/a", "null", "none"], "nan") | {"true": "1", "false": "0"}

_MAX_CHARACTERS = MAX_HEADER_BYTES // 16
_MARK = re.compile(r"\s*(?:#|//)+\s*")
# A row can start with a spreadsheet's error, or with the hashes that it shows in a column too narrow.
_BAD_CELL = re.compile(r"\s*(#[A-Z/0]+[!?]|#N/A|#NV\b|#{2,}\s*[,;|\t].*[^\s,;|]|#{2,}(\s+[-+.\d#][-+.,\deE#]*){2})")
_REMARK = re.compile(r"\s#\s")
_NUMBER = re.compile(r"[-+\u2212]?(\.?[0-9][0-9.,]*(e[-+]?[0-9]+)?|nan(\(\w*\))?|inf|infinity|1\.#\w+)", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-=_:+]+|[\u00b5ucmk]?m|(us|int)?[ -]?ft(us)?|feet|foot|in|inch(es)?|(milli|centi|kilo)?met(er|re)s?"
    r"|\u00b0|deg(rees?)?|dd|rad|px|(float|double|u?int)[0-9]*",
    re.IGNORECASE,
)


@dataclass
class Preamble:
    """All that comes before the rows."""

    titles: list[str] = field(default_factory=list)
    names: list[str] | None = None
    names_prefix: str = ""  # such as "//"
    names_follow_row: bool = False  # as a remark at the end of the first row
    separator: str = " "
    stated_count: int | None = None
    first_row: str | None = None
    line_count: int = 0


def read_preamble(lines: Iterator[str]) -> Preamble:
    """Read up to and including the first row of numbers."""
    found, room = Preamble(), _MAX_CHARACTERS
    for line in lines:
        if (room := room - len(line)) < 0:
            raise LimitError(f"there is no row of numbers in the first {_MAX_CHARACTERS:,} characters")
        text = line.strip(" \t\r\n,;|\0\x1a")
        if text and (separator := _row_separator(without_remark(line), found)):
            found.separator, found.first_row = separator, line
            if found.names is None and (named := _names_in(line[len(without_remark(line)) :])):
                found.names, found.names_follow_row = named[2], True
            break
        found.line_count += 1
        if is_count(text):
            found.stated_count = int(text)
        elif named := _names_in(line):
            found.names_prefix, found.separator, found.names = named
        elif text:
            found.titles.append(line.rstrip("\r\n"))
    return found


def cells_of(line: str, separator: str) -> list[str]:
    line = line.rstrip("\r\n\0\x1a")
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


def without_remark(line: str) -> str:
    """A row without the "# ..." at its end."""
    return line[: remark.start()] if "#" in line and '"' not in line and (remark := _REMARK.search(line)) else line


def is_comment(line: str) -> bool:
    return _MARK.match(line) is not None and _BAD_CELL.match(line) is None


def is_count(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 20


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in WORDS


def is_title(line: str) -> bool:
    """Whether a line above the rows would be taken for nothing but words."""
    return read_preamble(iter([line])).titles == [line]


def _row_separator(line: str, above: Preamble) -> str | None:
    """The separator, if the line is a row. A damaged row counts too, so that it is refused and not skipped."""
    if is_comment(line) or _names_in(line):
        return None
    best, best_share = None, 0.0
    for separator in SEPARATORS:
        cells = [cell for cell in cells_of(line, separator) if cell]
        are_numbers = list(map(is_number, cells))
        found = sum(are_numbers)
        if above.names is not None:
            is_row = found > 0 and len(cells_of(line, separator)) > 1
        else:
            is_row = found > 1 and (are_numbers[0] or 2 * found > len(cells) or (found > 2 and separator != " "))
        if is_row and (share := found / len(cells) + (len(cells) > 2)) > best_share:
            best, best_share = separator, share
    return best or _damaged_row_separator(line, above)


def _damaged_row_separator(line: str, above: Preamble) -> str | None:
    """A line with no number is a row if it stands where one must, or repeats one word. Units are no row."""
    for separator in SEPARATORS if above.names is None else [above.separator]:
        cells = [cell for cell in cells_of(line, separator) if cell]
        if len(cells) > 1 and sum(_UNIT.fullmatch(cell) is not None for cell in cells) < 2:
            is_repeated = len(cells) > 2 and len(set(cells)) == 1 and re.search(r"\w|##", cells[0]) is not None
            if is_repeated or (above.names is not None and len(cells) == sum(map(bool, above.names))):
                return separator
    return None


def _names_in(line: str) -> tuple[str, str, list[str]] | None:
    """The comment mark, separator and names of a line that names x, y and z."""
    prefix = mark[0] if (mark := _MARK.match(line)) else ""
    for separator in SEPARATORS:
        cells = cells_of(line[len(prefix) :], separator)
        if separator == " ":  # a unit in brackets belongs to the name before it
            cells = [name.strip('"') for name in re.findall(r'"[^"]*"|\S+(?: [(\[]\S*[)\]])?', line[len(prefix) :])]
        if any(found.attribute is None for found in names.group(cells)):
            return prefix, separator, cells
    return None
