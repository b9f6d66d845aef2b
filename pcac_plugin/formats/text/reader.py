"""A table to a Cloud: which cell is which field, and what type each has."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, guess, names, numbers
from pcac_plugin.formats.fields import SKIP
from pcac_plugin.formats.source import SourceFile, batch_sizes
from pcac_plugin.formats.text import colmap
from pcac_plugin.formats.text.extra_columns import CONSTANTS, GAPS
from pcac_plugin.formats.text.preamble import Preamble, cells_of, is_comment, read_preamble, without_remark
from pcac_plugin.formats.text.rows import RowParser
from pcac_plugin.formats.text.table import NumberTable
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import ColorCensus
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_COMMON = ("intensity", "alpha", "classification", "gps_time", "return_number", "number_of_returns", "label", "ring")
_COMMON_BY_KEY = {names.key(name): name for name in _COMMON}
_INTEGER = re.compile(r"[-+\u2212]?[0-9]+")

Outputs = dict[str, tuple[int, np.dtype]]  # for each field, its column and type


def read(source: SourceFile) -> Iterator[Cloud]:
    try:
        with (
            io.TextIOWrapper(source.file, "utf-8-sig") as text,
            source.new_store() as store,
        ):
            preamble, lines = _start(text)
            if colmap.is_start(preamble) and source.columns is None:
                yield colmap.read(lines)
                return
            first_cells = cells_of(without_remark(preamble.first_row or ""), preamble.separator)
            labels = _labels(preamble, first_cells if preamble.first_row else [], source)
            parser = RowParser(preamble, labels, has_sections=source.suffix == ".pts")
            table = NumberTable(len(parser.used), store)
            for rows in parser.blocks(lines):
                table.add(rows)
            if parser.stated_count not in (None, table.count):
                raise CorruptError(f"the file states {parser.stated_count:,} points, but has {table.count:,}")
            spellings = [labels[at] or f"column_{at + 1}" for at in parser.used]
            if not any(labels[at] for at in parser.used):
                spellings = guess.column_names(table.sample(), source.suffix)
            is_integer = [at < len(first_cells) and bool(_INTEGER.fullmatch(first_cells[at])) for at in parser.used]
            facts = _style(preamble) | {"has_count": parser.stated_count is not None, "crlf": text.newlines == "\r\n"}
            yield from _clouds(table, spellings, is_integer, facts, source)
    except UnicodeDecodeError as error:
        raise CorruptError(f"the file is not UTF-8 text ({error.reason}); save it as UTF-8") from None


def _start(text: Iterator[str]) -> tuple[Preamble, Iterator[str]]:
    """The preamble and the rows. pandas heads unnamed columns "0,1,2", which is no point above rows of decimals."""
    preamble = read_preamble(text)
    rows = [preamble.first_row, *itertools.islice(text, 1)] if preamble.first_row else []
    if len(rows) == 2 and preamble.names is None and preamble.stated_count is None:
        heads, cells = (cells_of(row, preamble.separator) for row in rows)
        has_index = heads[0] == ""
        is_numbering = heads[has_index:] == list(map(str, range(len(heads) - has_index))) and len(heads) == len(cells)
        if is_numbering and preamble.separator != " " and all("." in cell for cell in cells[has_index:][:3]):
            preamble.first_row, preamble.line_count, rows = rows[1], preamble.line_count + 1, rows[1:]
    return preamble, itertools.chain(rows, text)


def _style(preamble: Preamble) -> dict[str, Any]:
    return {
        "header": preamble.names is not None and not preamble.names_follow_row,
        "names_follow_row": preamble.names_follow_row,
        "header_prefix": preamble.names_prefix,
        "titles": preamble.titles,
        "separator": preamble.separator,
    }


def _labels(preamble: Preamble, first_cells: list[str], source: SourceFile) -> list[str | None]:
    """For each cell of a row: its name, "" if it has none, or None if its column is empty."""
    given = source.column_names()
    if not first_cells:
        if preamble.titles and preamble.names is None:
            raise CorruptError(
                f"there is no row of three or more numbers; the file starts {preamble.titles[0][:100]!r}"
            )
        if preamble.names is None and preamble.stated_count is None and not source.suffix.startswith(".xyz"):
            raise CorruptError("the file is empty")  # but that is how Open3D writes an XYZ file of no points
        first_cells = preamble.names or ["0"] * 3
    stated = given if isinstance(given, list) else preamble.names
    filled = [at for at, cell in enumerate(first_cells) if cell]
    labels: list[str | None] = ["" if cell else None for cell in first_cells]
    if stated is not None and len(stated) == len(filled) != len(first_cells) and all(stated):
        for at, name in zip(filled, stated, strict=True):
            labels[at] = name
    elif stated is not None:
        if filled[-1] >= len(stated) or any(stated[len(first_cells) :]):
            raise CorruptError(f"there are {len(stated)} column names, but the first row has {len(filled)} values")
        labels = [name or label for name, label in itertools.zip_longest(stated[: len(labels)], labels)]
    elif preamble.titles and _looks_like_names(preamble.titles[-1], preamble.separator, len(filled)):
        raise UnsupportedError(
            f"the header {preamble.titles[-1][:100]!r} names no x, y and z; "
            f"pass columns= with a name for each of its {len(filled)} columns, x, y and z among them"
        )
    count = sum(label not in (None, SKIP) for label in labels)
    if count < 3 or (isinstance(given, int) and given != count):
        raise CorruptError(f"the first row has {count} numbers, not {given if isinstance(given, int) else '3 or more'}")
    return labels


def _looks_like_names(title: str, separator: str, width: int) -> bool:
    return not is_comment(title) and sum(map(bool, cells_of(title, separator))) == width


def _clouds(
    table: NumberTable, spellings: list[str], is_integer: list[bool], style: dict[str, Any], source: SourceFile
) -> Iterator[Cloud]:
    fields.check_distinct(spellings)
    common = [_COMMON_BY_KEY.get(names.key(name), name) for name in spellings]
    field_names = common if len(set(common)) == len(common) else spellings
    constants = _constants(table, field_names)
    columns = {name: at for at, name in enumerate(field_names) if name not in constants}
    outputs = _outputs(table, columns, is_integer, source.suffix)
    stated_range = constants.pop("color_range", None)
    color_range = stated_range or _color_range(table, outputs)
    facts = style | {
        "suffix": source.suffix,
        "count": table.count,
        "fields": [name for name in field_names if name in outputs],
        "spellings": {name: old for name, old in zip(field_names, spellings, strict=True) if name != old},
        "color_range": None if stated_range else color_range,
    }
    metadata = constants | {"text": {key: value for key, value in facts.items() if value}}
    for arrays in table.batches(source.batch_sizes(table.count), list(outputs.values())):
        cloud, _ = fields.assemble(dict(zip(outputs, arrays, strict=True)), fields.NameStyle())
        if (stated_range or 0) > 255 and cloud.attributes["colors"].dtype == np.uint8:
            cloud.attributes["colors"] = cloud.attributes["colors"].astype(np.uint16)
        cloud.metadata |= metadata
        cloud.color_range = color_range if source.batch_points else stated_range
        yield cloud


def _constants(table: NumberTable, field_names: list[str]) -> dict[str, Any]:
    """The facts that constant columns state."""
    attributes = {found.attribute for found in names.group(field_names)}
    facts = {}
    for at, name in enumerate(field_names):
        attribute, meanings = CONSTANTS.get(name, ("", {}))
        if attribute in attributes and table.lows[at] == table.highs[at] in meanings and not table.has_gaps[at]:
            facts[name] = meanings[table.lows[at]]
    return facts


def _outputs(table: NumberTable, columns: dict[str, int], is_integer: list[bool], suffix: str) -> Outputs:
    """Whole numbers that were written without a decimal point are integers, except in positions and normals."""
    outputs: Outputs = {}
    for attribute, _, places in names.group(list(columns)):
        group = [columns[name] for name in places]
        has_gaps, codes = table.has_gaps[group].any(), []
        if any(map(table.has_long_integers, group)):
            codes = ["i8", "u8"] if len(group) == 1 or not has_gaps else []
        elif attribute not in (None, "normals") and not has_gaps and all(is_integer[at] for at in group):
            codes = ["u1", "u2", "i4", "i8"] if attribute in ("colors", "alpha") else ["i4", "i8"]
        if attribute == "colors" and suffix == ".xyzrgb" and all(table.highs[at] <= 1 for at in group):
            codes = []
        integer = table.integer_type(group, codes)
        outputs |= {name: (columns[name], np.dtype(np.float64) if integer is None else integer) for name in places}
        if integer is not None and has_gaps:
            outputs |= {name + GAPS: (columns[name], np.dtype(bool)) for name in places}
    return outputs


def _color_range(table: NumberTable, outputs: Outputs) -> int | None:
    """The range that all the colours suggest."""
    channels = [
        outputs[name] for found in names.group(list(outputs)) if found.attribute == "colors" for name in found.places
    ]
    if not channels or channels[0][1] == np.uint8:
        return 255 if channels else None
    census = ColorCensus()
    for arrays in table.batches(batch_sizes(table.count, numbers.BLOCK_ROWS), channels):
        census.add(np.column_stack(arrays))
    return census.color_range()
