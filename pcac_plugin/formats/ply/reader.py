"""PLY to Cloud: the vertices are the points, and the other elements go into the metadata."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, notes, numbers, stand_ins
from pcac_plugin.formats.ascii_floats import NamedColumns, NarrowedRows
from pcac_plugin.formats.ply import elements
from pcac_plugin.formats.ply.compatibility import COMPRESSED_SPLATS, STYLE, readable_types
from pcac_plugin.formats.ply.elements import Values
from pcac_plugin.formats.ply.header import BYTE_ORDERS, DEFAULT_ENCODING, PlyElement, PlyHeader, parse
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.store import BatchStore
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import LimitError, UnsupportedError
from pcac_plugin.runtime import lazy

_MAX_PADDING = 64  # times the numbers that ragged vertex lists really hold


def count_points(source: SourceFile) -> int:
    return _vertex_of(parse(source)).rows


def read(source: SourceFile) -> Iterator[Cloud]:
    header = parse(source)
    vertex = _vertex_of(header)
    if not vertex.properties:
        raise UnsupportedError("the vertex element has no properties")
    if any(one.name == "packed_position" for one in vertex.properties):
        yield from lazy.load(COMPRESSED_SPLATS).read(source, header)
        return
    header_notes = notes.from_comments([line.removeprefix("comment ") for line in header.comments])
    header_facts = _facts(header, vertex)
    with source.new_store() as store:
        if header.encoding == "ascii":
            others, rows = _read_ascii(source, header, vertex, store)
            batches = rows.batches(source.batch_sizes(vertex.rows))
            header_facts |= {"declared_float32": rows.wide} if rows.wide else {}
        else:
            others, batches = _read_binary(source, header, vertex)
        for columns in batches:
            cloud = _cloud(columns, header_notes, header_facts)
            cloud.metadata |= {"elements": others} if others else {}
            yield cloud


def _cloud(columns: NamedColumns, header_notes: dict[str, Any], header_facts: dict[str, Any]) -> Cloud:
    cloud, facts = fields.assemble(columns, STYLE)
    notes.apply(header_notes, cloud)
    stored = stand_ins.stored_types(cloud, readable_types, stand_ins.restore(cloud))
    # The key also tells where a cloud came from. One of positions, colours and normals can do without.
    if header_facts or facts or stored or any(values.ndim == 1 for values in cloud.attributes.values()):
        cloud.metadata["ply"] = header_facts | facts | {stand_ins.AS_STORED: stored}
    return cloud


def _vertex_of(header: PlyHeader) -> PlyElement:
    for element in header.elements:
        if element.name == "vertex":
            return element
    raise UnsupportedError("there is no vertex element")


def _read_ascii(
    source: SourceFile, header: PlyHeader, vertex: PlyElement, store: BatchStore
) -> tuple[dict, NarrowedRows]:
    floats = {one.name for one in vertex.properties if one.dtype == np.float32}
    widened = [one._replace(dtype=np.dtype(np.float64)) if one.name in floats else one for one in vertex.properties]
    at = header.elements.index(vertex)
    with io.TextIOWrapper(source.file, "utf-8", "replace") as lines:
        found = {element.name: elements.read_ascii(lines, element) for element in header.elements[:at]}
        blocks: Iterable[list[Values]]
        if vertex.has_lists:  # which are padded to the longest
            blocks = [elements.read_ascii(lines, vertex._replace(properties=widened))]
        else:
            blocks = numbers.column_blocks(lines, vertex.rows, [one.dtype for one in widened], vertex.name)
        rows = NarrowedRows((_vertex_columns(vertex, values) for values in blocks), floats, store)
        found |= {element.name: elements.read_ascii(lines, element) for element in header.elements[at + 1 :]}
        numbers.check_ended(lines)
    return _others(header, found), rows


def _read_binary(source: SourceFile, header: PlyHeader, vertex: PlyElement) -> tuple[dict, Iterator[NamedColumns]]:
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
    source.check_ended("rows", record.itemsize)
    if vertex.name in found:
        return _others(header, found), iter([_vertex_columns(vertex, found[vertex.name])])
    source.file.seek(start)
    batches = (source.records(record, size, "the vertex rows") for size in source.batch_sizes(vertex.rows))
    return _others(header, found), (_vertex_columns(vertex, fields.split(records)) for records in batches)


def _others(header: PlyHeader, found: dict[str, list[Values]]) -> dict[str, dict[str, Values]]:
    return {
        element.name: {one.name: values for one, values in zip(element.properties, found[element.name], strict=True)}
        for element in header.elements
        if element.name != "vertex"
    }


def _vertex_columns(vertex: PlyElement, values: list[Values]) -> NamedColumns:
    """A list of several lengths is padded with zeros, and its lengths go beside it as NAME__length."""
    columns = []
    for one, column in zip(vertex.properties, values, strict=True):
        if isinstance(column, dict):
            counts = column["counts"]
            longest = int(counts.max())
            if len(counts) * longest > _MAX_PADDING * (len(counts) + len(column["values"])):
                raise LimitError(f"the lists in {one.name!r} differ too much in length to become an attribute")
            padded = np.zeros((len(counts), longest), column["values"].dtype)
            padded[np.arange(longest) < counts[:, None]] = column["values"]
            columns += [(one.name, padded), (f"{one.name}__length", counts)]
        else:
            columns.append((one.name, column.view(np.uint8) != 0 if one.dtype == bool else column))
    fields.check_distinct(name for name, _ in columns)
    return dict(columns)


def _facts(header: PlyHeader, vertex: PlyElement) -> dict[str, Any]:
    """Only what differs from the writer's defaults, so that a plain file has none."""
    facts = {
        "encoding": header.encoding if header.encoding != DEFAULT_ENCODING else None,
        "comments": [line for line in header.comments if not notes.is_note(line.removeprefix("comment "))],
        "type_words": header.type_words,
        "says_ushort": "uint16" not in header.type_words and any(one.dtype == np.uint16 for one in vertex.properties),
        "vertex_at": header.elements.index(vertex),
        "lists": {
            f"{element.name} {one.name}": one.count_type.str[1:]
            for element in header.elements
            for one in element.properties
            if one.count_type is not None and (element is vertex or one.count_type != np.uint8)
        },
    }
    return {key: value for key, value in facts.items() if value}
