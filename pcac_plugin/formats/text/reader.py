"""A table to a Cloud: which cell is which field, and what type each has."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from pcac_plugin.formats import fields, names
from pcac_plugin.formats.job import exactly
from pcac_plugin.formats.source import Source
from pcac_plugin.formats.text import guess
from pcac_plugin.formats.text.table import SKIP, Head, Rows, cells_of, of_one_type, read_head
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_COMMON = ("intensity", "alpha", "classification", "gps_time", "return_number", "number_of_returns", "label", "ring")
_COMMON_BY_KEY = {names.key(name): name for name in _COMMON}
_INTEGER = re.compile(r"[-+\u2212]?[0-9]+")


def read(source: Source) -> Iterator[Cloud]:
    try:
        with io.TextIOWrapper(source.file, "utf-8-sig") as lines:
            head = read_head(lines)
            first_cells = cells_of(head.first_row.rstrip("\n"), head.separator) if head.first_row else []
            labels = _labels(head, first_cells, source)
            rows = Rows(head, labels, has_sections=source.suffix == ".pts")
            columns = rows.read(itertools.chain([head.first_row] if head.first_row else [], lines))
            newline = lines.newlines
    except UnicodeDecodeError as error:
        raise CorruptError(f"the file is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    if rows.stated_count not in (None, len(columns[0])):
        raise CorruptError(f"the file states {rows.stated_count:,} points, but has {len(columns[0]):,}")
    spellings = [labels[at] or f"column_{at + 1}" for at in rows.used]
    if not any(labels[at] for at in rows.used):
        spellings = guess.column_names(columns, source.suffix)
    is_integer = [at < len(first_cells) and bool(_INTEGER.fullmatch(first_cells[at])) for at in rows.used]
    cloud, field_names = _cloud(spellings, columns, is_integer, source.suffix)
    facts = {
        "suffix": source.suffix,
        "fields": field_names,
        "header": head.names is not None,
        "header_prefix": head.names_prefix,
        "spellings": {name: old for name, old in zip(field_names, spellings, strict=True) if name != old},
        "titles": head.titles,
        "separator": head.separator,
        "has_count": rows.stated_count is not None,
        "color_range": cloud.full_color() if "colors" in cloud.attributes else None,
        "crlf": newline == "\r\n",
    }
    cloud.metadata["text"] = {key: value for key, value in facts.items() if value}
    yield cloud


def _labels(head: Head, first_cells: list[str], source: Source) -> list[str | None]:
    """For each cell of a row: its name, "" if it has none, or None if its column is empty."""
    given = source.column_names()
    if not first_cells:
        if head.titles and head.names is None:
            raise CorruptError(f"there is no row of three or more numbers; the file starts {head.titles[0][:100]!r}")
        if head.names is None and head.stated_count is None and not source.suffix.startswith(".xyz"):
            raise CorruptError("the file is empty")  # but that is how Open3D writes an XYZ file of no points
        first_cells = head.names or ["0"] * 3
    stated = given if isinstance(given, list) else head.names
    filled = [at for at, cell in enumerate(first_cells) if cell]
    labels: list[str | None] = ["" if cell else None for cell in first_cells]
    if stated is not None and len(stated) == len(filled) != len(first_cells) and all(stated):
        for at, name in zip(filled, stated, strict=True):
            labels[at] = name
    elif stated is not None:
        if filled[-1] >= len(stated) or any(stated[len(first_cells) :]):
            raise CorruptError(f"there are {len(stated)} column names, but the first row has {len(filled)} values")
        labels = [name or label for name, label in itertools.zip_longest(stated[: len(labels)], labels)]
    elif head.titles and _looks_like_names(head.titles[-1], head.separator, len(filled)):
        raise UnsupportedError(
            f"the header {head.titles[-1][:100]!r} names no x, y and z; "
            "name the columns, as in columns='x,y,z,intensity' (--columns)"
        )
    count = sum(label not in (None, SKIP) for label in labels)
    if count < 3 or (isinstance(given, int) and given != count):
        raise CorruptError(f"the first row has {count} numbers, not {given if isinstance(given, int) else '3 or more'}")
    return labels


def _looks_like_names(title: str, separator: str, width: int) -> bool:
    return not title.lstrip().startswith(("#", "//")) and sum(map(bool, cells_of(title, separator))) == width


def _cloud(
    spellings: list[str], columns: list[np.ndarray], is_integer: list[bool], suffix: str
) -> tuple[Cloud, list[str]]:
    fields.check_distinct(spellings)
    common = [_COMMON_BY_KEY.get(names.key(name), name) for name in spellings]
    field_names = common if len(set(common)) == len(common) else spellings
    by_name, groups = dict(zip(field_names, columns, strict=True)), names.group(field_names)
    for _, _, places in groups:
        by_name |= zip(places, of_one_type([by_name[name] for name in places]), strict=True)
    cloud, _ = fields.assemble(by_name, fields.Style())
    integers = set(itertools.compress(field_names, is_integer))
    for attribute, _, places in groups:
        if attribute not in (None, "normals") and integers.issuperset(places):
            cloud.attributes[attribute] = _narrowed(attribute, cloud.attributes[attribute], suffix)
    return cloud, field_names


def _narrowed(attribute: str, values: np.ndarray, suffix: str) -> np.ndarray:
    """Whole numbers that were written without a decimal point are integers."""
    if attribute == "colors" and suffix == ".xyzrgb" and (values <= 1).all():
        return values
    for code in ("u1", "u2", "i4", "i8") if attribute in ("colors", "alpha") else ("i4", "i8"):
        if (exact := exactly(values, np.dtype(code))) is not None:
            return exact
    return values
