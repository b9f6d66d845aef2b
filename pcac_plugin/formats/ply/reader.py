"""PLY to Cloud: the vertices are the points, and the other elements go into the metadata."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, notes, numbers
from pcac_plugin.formats.ply import elements
from pcac_plugin.formats.ply.elements import Values
from pcac_plugin.formats.ply.header import BYTE_ORDERS, DEFAULT_ENCODING, Element, Header, parse
from pcac_plugin.formats.source import Source
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import LimitError, UnsupportedError

_MAX_PADDING = 64  # times the numbers that ragged vertex lists really hold


def count_points(source: Source) -> int:
    return _vertex_of(parse(source)).rows


def read(source: Source) -> Iterator[Cloud]:
    header = parse(source)
    vertex = _vertex_of(header)
    others, batches = (_read_ascii if header.encoding == "ascii" else _read_binary)(source, header, vertex)
    header_notes = notes.from_comments([line.removeprefix("comment ") for line in header.comments])
    header_facts = _facts(header, vertex)
    for values in batches:
        cloud, facts = fields.assemble(_vertex_columns(vertex, values), fields.Style())
        notes.apply(header_notes, cloud)
        cloud.metadata |= {key: value for key, value in [("ply", header_facts | facts), ("elements", others)] if value}
        yield cloud


def _vertex_of(header: Header) -> Element:
    for element in header.elements:
        if element.name == "vertex":
            return element
    raise UnsupportedError("there is no vertex element")


def _read_ascii(source: Source, header: Header, vertex: Element) -> tuple[dict, Iterator[list[Values]]]:
    with io.TextIOWrapper(source.file, "utf-8", "replace") as lines:
        found = {element.name: elements.read_ascii(lines, element) for element in header.elements}
        numbers.check_ended(lines)
    return _others(header, found), iter([found[vertex.name]])


def _read_binary(source: Source, header: Header, vertex: Element) -> tuple[dict, Iterator[list[Values]]]:
    """The other elements are read first, wherever they lie, as every batch carries them."""
    byte_order = BYTE_ORDERS[header.encoding]
    record = elements.row_type(vertex, byte_order)
    found, start = {}, 0
    for element in header.elements:
        if element is vertex and vertex.rows and not vertex.has_lists:
            source.require(vertex.rows * record.itemsize, f"{vertex.rows:,} vertex rows")
            start = source.file.tell()
            source.file.seek(start + vertex.rows * record.itemsize)
        else:
            found[element.name] = elements.read_binary(source, element, byte_order)
    if vertex.name in found:
        return _others(header, found), iter([found[vertex.name]])
    source.file.seek(start)
    sizes = source.batch_sizes(vertex.rows)
    return _others(header, found), (fields.split(source.records(record, size, "the vertex rows")) for size in sizes)


def _others(header: Header, found: dict[str, list[Values]]) -> dict[str, dict[str, Values]]:
    return {
        element.name: {one.name: values for one, values in zip(element.properties, found[element.name], strict=True)}
        for element in header.elements
        if element.name != "vertex"
    }


def _vertex_columns(vertex: Element, values: list[Values]) -> dict[str, np.ndarray]:
    """A list of several lengths is padded with zeros, and its lengths go beside it as NAME__length."""
    columns = []
    for one, column in zip(vertex.properties, values, strict=True):
        if isinstance(column, dict):
            counts = column["counts"]
            longest = int(counts.max())
            if len(counts) * longest > _MAX_PADDING * (len(counts) + len(column["values"])):
                raise LimitError(f"the lists in {one.name!r} differ too much in length to become an attribute")
            padded = np.zeros((len(counts), longest), one.dtype)
            padded[np.arange(longest) < counts[:, None]] = column["values"]
            columns += [(one.name, padded), (f"{one.name}__length", counts)]
        else:
            columns.append((one.name, column))
    fields.check_distinct(name for name, _ in columns)
    return dict(columns)


def _facts(header: Header, vertex: Element) -> dict[str, Any]:
    """Only what differs from the writer's defaults, so that a plain file has none."""
    facts = {
        "encoding": header.encoding if header.encoding != DEFAULT_ENCODING else None,
        "comments": [line for line in header.comments if not notes.is_note(line.removeprefix("comment "))],
        "type_words": header.type_words,
        "vertex_at": header.elements.index(vertex),
        "lists": {
            f"{element.name} {one.name}": one.count_type.str[1:]
            for element in header.elements
            for one in element.properties
            if one.count_type is not None and (element is vertex or one.count_type != np.uint8)
        },
    }
    return {key: value for key, value in facts.items() if value}
