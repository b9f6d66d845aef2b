"""Cloud to PLY: binary little-endian, unless the cloud came from a PLY file of another kind."""

from __future__ import annotations

import re
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats import colors, fields, names, notes
from pcac_plugin.formats.fields import Field
from pcac_plugin.formats.job import Job, exactly
from pcac_plugin.formats.ply import elements
from pcac_plugin.formats.ply.elements import Values
from pcac_plugin.formats.ply.header import BYTE_ORDERS, COMMENT_KEYWORDS, DEFAULT_ENCODING, Element, Header, Property
from pcac_plugin.model.cloud import Cloud

_POINT_INDICES = ("vertex_indices", "vertex_index", "vertex1", "vertex2")
_STYLE = fields.Style()


def write(file: BinaryIO, job: Job) -> None:
    facts = job.facts("ply")
    to_8_bits = not fields.keeps_color_type(facts) and colors.fits_8_bits(job)

    def converted(batch: Cloud) -> Cloud:
        return colors.with_levels(batch, 255, job) if to_8_bits else batch

    first = converted(job.first)
    header = Header(facts.get("encoding", DEFAULT_ENCODING), _comments(job, first), [], facts.get("type_words", []))
    if header.encoding not in BYTE_ORDERS:
        raise ValueError(f"the PLY encoding must be one of {list(BYTE_ORDERS)}, not {header.encoding!r}")
    byte_order = BYTE_ORDERS[header.encoding]
    vertex = _Vertices(job, first, header)
    others = _other_elements(job, header)
    at = facts.get("vertex_at", 0)
    header.elements = [element for element, _ in others]
    header.elements.insert(at, Element("vertex", job.count, vertex.properties))

    file.write(header.compose())
    for element, values in others[:at]:
        elements.write(file, element.properties, values, byte_order)
    for batch in job.batches():
        values = vertex.values(first if batch is job.first else converted(batch))
        job.settle()
        elements.write(file, vertex.properties, values, byte_order)
    for element, values in others[at:]:
        elements.write(file, element.properties, values, byte_order)


class _Vertices:
    """The vertex properties. Those that were lists in the source are lists again."""

    def __init__(self, job: Job, first: Cloud, header: Header) -> None:
        self.job = job
        facts = job.facts("ply")
        shapes = {name: values.shape[1:] for name, values in first.attributes.items()}
        self.lists = [name for name in shapes if f"vertex {name}" in facts.get("lists", {}) and len(shapes[name]) == 1]
        lengths = {f"{name}__length" for name in self.lists}
        self.fields: list[Field] = []
        self.properties = []
        for field in fields.lay_out(first, facts, _STYLE, self.lists):
            if field.attribute not in lengths:
                values = field.values(first)
                field = field._replace(dtype=_held_type(field.dtype, values if job.is_whole else None, header))
                count_type = _count_type(f"vertex {field.attribute}", values, facts) if values.ndim > 1 else None
                self.fields.append(field)
                self.properties.append(Property(field.name, field.dtype, count_type))

    def values(self, batch: Cloud) -> list[Values]:
        columns: list[Values] = []
        for field in self.fields:
            values = field.cast(batch, self.job)
            if values.ndim > 1 and (lengths := batch.attributes.get(f"{field.attribute}__length")) is not None:
                used = np.arange(values.shape[1]) < lengths[:, None]
                columns.append({"counts": used.sum(axis=1), "values": values[used]})
            else:
                columns.append(values)
        return columns


def _comments(job: Job, first: Cloud) -> list[str]:
    """Every line starts with a keyword, whatever a comment holds."""
    lines = [line for comment in job.facts("ply").get("comments", ()) for line in re.split("[\r\n]", comment)]
    lines += notes.to_comments(notes.to_json(job, ["elements"], first))
    return [line if "".join(line.split()[:1]).lower() in COMMENT_KEYWORDS else f"comment {line}" for line in lines]


def _other_elements(job: Job, header: Header) -> list[tuple[Element, list[Values]]]:
    others = []
    for name, properties in job.facts("elements").items():
        if name in job.drop:
            continue
        if any((elements.flat(properties[key]) >= job.count).any() for key in _POINT_INDICES if key in properties):
            job.lose(name, f"the element {name!r}, which refers to points that the cloud no longer has")
        else:
            others.append(_element(name, properties, job, header))
    return others


def _element(name: str, given: dict[str, Values], job: Job, header: Header) -> tuple[Element, list[Values]]:
    properties, columns, rows = [], [], set()
    for key, values in given.items():
        is_ragged = isinstance(values, dict)
        array = np.asarray(values["values"] if is_ragged else values)
        array = job.cast(array, _held_type(array.dtype, array, header), f"{name} {key}")
        column = values | {"values": array} if is_ragged else array
        counts = elements.counts_of(column)
        rows.add(len(counts))
        if name == "vertex" or len(rows) > 1 or counts.sum() != array.size:
            raise ValueError(f"the properties of the element {name!r} do not make up rows, from {key!r} on")
        count_type = _count_type(f"{name} {key}", column, job.facts("ply")) if is_ragged or array.ndim > 1 else None
        properties.append(Property(names.escape(key, _STYLE.unsafe), array.dtype, count_type))
        columns.append(column)
    return Element(names.escape(name, _STYLE.unsafe), max(rows, default=0), properties), columns


def _count_type(key: str, values: Values, facts: dict[str, Any]) -> np.dtype:
    dtype = np.dtype(facts.get("lists", {}).get(key, "u1"))
    return dtype if elements.counts_of(values).max(initial=0) <= np.iinfo(dtype).max else np.dtype(np.uint32)


def _held_type(dtype: np.dtype, values: np.ndarray | None, header: Header) -> np.dtype:
    """The PLY type for `dtype`. 64-bit integers take 32 bits if all `values` are known to fit, else a double."""
    if dtype in header.words():
        return dtype
    if dtype.kind in "iu" and dtype.itemsize == 8:
        narrow = [np.dtype(np.int32), np.dtype(np.uint32)] if values is not None else []
        return next((one for one in narrow if exactly(np.asarray(values), one) is not None), np.dtype(np.float64))
    return fields.standard_type(dtype)
