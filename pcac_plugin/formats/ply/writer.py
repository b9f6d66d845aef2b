"""Cloud to PLY: binary little-endian, unless the cloud came from a PLY file of another kind."""

from __future__ import annotations

import functools
import re
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats import fields, names, notes, stand_ins, viewpoint
from pcac_plugin.formats.fields import FileField
from pcac_plugin.formats.job import WriteJob, exactly
from pcac_plugin.formats.ply import elements
from pcac_plugin.formats.ply.compatibility import COMPRESSED_SPLATS, STYLE, readable_types
from pcac_plugin.formats.ply.elements import Values
from pcac_plugin.formats.ply.header import (
    BYTE_ORDERS,
    COMMENT_KEYWORDS,
    DEFAULT_ENCODING,
    PlyElement,
    PlyHeader,
    PlyProperty,
)
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.selection import POINT_INDICES
from pcac_plugin.model.splats import are_splats
from pcac_plugin.runtime import lazy


def write(file: BinaryIO, job: WriteJob) -> None:
    if job.suffix == ".compressed.ply" and are_splats(job.first.attributes):
        lazy.load(COMPRESSED_SPLATS).write(file, job)
        return
    job.suffix, facts = ".ply", job.facts("ply")
    substitution = stand_ins.Substitution(job, facts, functools.partial(_stand_in_types, job))
    first = substitution.apply(job.first)
    comments = _comments(job, first)
    header = PlyHeader(facts.get("encoding", DEFAULT_ENCODING), comments, [], facts.get("type_words", []))
    if header.encoding not in BYTE_ORDERS:
        raise ValueError(f"the PLY encoding must be one of {list(BYTE_ORDERS)}, not {header.encoding!r}")
    byte_order = BYTE_ORDERS[header.encoding]
    vertex = _Vertices(job, first, header, substitution.facts(facts))
    others = _other_elements(job, header)
    at = facts.get("vertex_at", 0)
    header.elements = [element for element, _ in others]
    header.elements.insert(at, PlyElement("vertex", job.count, vertex.properties))

    file.write(header.compose())
    for element, values in others[:at]:
        elements.write(file, element.properties, values, byte_order)
    for batch in job.batches():
        values = vertex.values(first if batch is job.first else substitution.apply(batch))
        job.settle()
        elements.write(file, vertex.properties, values, byte_order)
    for element, values in others[at:]:
        elements.write(file, element.properties, values, byte_order)


class _Vertices:
    """The vertex properties. Those that were lists in the source are lists again."""

    def __init__(self, job: WriteJob, first: Cloud, header: PlyHeader, facts: dict[str, Any]) -> None:
        self.job = job
        declared_float32 = facts.get("declared_float32", ()) if header.encoding == "ascii" else ()
        shapes = {name: values.shape[1:] for name, values in first.attributes.items()}
        self.lists = [name for name in shapes if f"vertex {name}" in facts.get("lists", {}) and len(shapes[name]) == 1]
        lengths = {f"{name}__length" for name in self.lists}
        self.fields: list[FileField] = []
        self.properties = []
        for field in _alpha_last(fields.lay_out(first, facts, STYLE, self.lists), facts):
            if field.attribute not in lengths:
                values = field.values(first)
                field = field._replace(dtype=_held_type(field.dtype, None, header))
                count_type = _count_type(f"vertex {field.attribute}", values, facts) if values.ndim > 1 else None
                self.fields.append(field)
                is_narrowed = field.name in declared_float32 and field.dtype == np.float64
                self.properties.append(
                    PlyProperty(field.name, np.dtype("f4") if is_narrowed else field.dtype, count_type)
                )
        short = [field for field in self.fields if field.dtype == np.uint16]
        if short and not stand_ins.is_from_release_1(job) and not facts.get("says_ushort"):
            header.type_words = [*header.type_words, "uint16"]  # Open3D's tensor reader skips "ushort"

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


def _stand_in_types(job: WriteJob, cloud: Cloud, attribute: str | None) -> tuple[str, ...]:
    """No PLY type holds integers that a double cannot, so a further field would not keep them either."""
    types, dtype = readable_types(cloud, attribute), fields.array_of(cloud, attribute).dtype
    is_long = dtype.kind in "iu" and dtype.itemsize == 8
    return () if is_long and not stand_ins.holds(job, attribute, "f8") else types


def _alpha_last(layout: list[FileField], facts: dict[str, Any]) -> list[FileField]:
    """PCL merges alpha into the colour that it has just read. A file that had them otherwise stays so."""
    attributes = [field.attribute for field in layout]
    if facts.keys() - {"encoding", "dtypes"} or not {"alpha", "colors"} <= set(attributes):
        return layout
    is_early = attributes.index("alpha") < attributes.index("colors")
    return sorted(layout, key=lambda field: is_early and field.attribute == "alpha")


def _comments(job: WriteJob, first: Cloud) -> list[str]:
    """Every line starts with a keyword, whatever a comment holds."""
    lines = [line for comment in job.facts("ply").get("comments", ()) for line in re.split("[\r\n]", comment)]
    lines += [f"comment {line}" for line in notes.for_header(job, ["elements"], first)]
    return [line if "".join(line.split()[:1]).lower() in COMMENT_KEYWORDS else f"comment {line}" for line in lines]


def _other_elements(job: WriteJob, header: PlyHeader) -> list[tuple[PlyElement, list[Values]]]:
    others = []
    for name, properties in job.facts("elements").items():
        if name in job.drop:
            continue
        if any((elements.flat(properties[key]) >= job.count).any() for key in POINT_INDICES if key in properties):
            job.lose(name, f"the element {name!r}, which refers to points that the cloud no longer has")
        else:
            properties = viewpoint.for_count(properties, job.count) if name == "camera" else properties
            others.append(_element(name, properties, job, header))
    return others


def _element(name: str, given: dict[str, Values], job: WriteJob, header: PlyHeader) -> tuple[PlyElement, list[Values]]:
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
        properties.append(PlyProperty(names.escape(key, STYLE.unsafe), array.dtype, count_type))
        columns.append(column)
    return PlyElement(names.escape(name, STYLE.unsafe), max(rows, default=0), properties), columns


def _count_type(key: str, values: Values, facts: dict[str, Any]) -> np.dtype:
    dtype = np.dtype(facts.get("lists", {}).get(key, "u1"))
    return dtype if elements.counts_of(values).max(initial=0) <= np.iinfo(dtype).max else np.dtype(np.uint32)


def _held_type(dtype: np.dtype, values: np.ndarray | None, header: PlyHeader) -> np.dtype:
    """The PLY type for `dtype`. 64-bit integers take 32 bits if all `values` are known to fit, else a double."""
    if dtype in header.words():
        return dtype
    if dtype.kind in "iu" and dtype.itemsize == 8:
        narrow = [np.dtype(np.int32), np.dtype(np.uint32)] if values is not None else []
        return next((one for one in narrow if exactly(np.asarray(values), one) is not None), np.dtype(np.float64))
    return fields.standard_type(dtype)
