"""PCD to Cloud."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import lzf
import numpy as np
from pypcd4.pypcd4 import PCD_TYPE_TO_NUMPY_TYPE, MetaData

from pcac_plugin.formats import fields, notes, numbers, stand_ins, viewpoint
from pcac_plugin.formats.pcd import conventions
from pcac_plugin.formats.pcd.conventions import BANNER, COMPRESSED_SIZES, PADDING
from pcac_plugin.formats.source import Source, check_field_count, parse_count
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_KEYWORDS = ("version", "fields", "size", "type", "count", "width", "height", "viewpoint", "points", "data")
_MAX_LZF_RATIO = 88  # three bytes copy at most 264


def read(source: Source) -> Iterator[Cloud]:
    header, comments = _read_header(source)
    declared = [np.dtype(PCD_TYPE_TO_NUMPY_TYPE[kind]) for kind in zip(header.type, header.size, strict=True)]
    floats = _ascii_floats(header, declared)
    dtypes = [np.dtype("f8") if name in floats else dtype for name, dtype in zip(header.fields, declared, strict=True)]
    found = list(zip(header.fields, _read_columns(source, header, dtypes), strict=True))
    named, packing = conventions.unpack_colors([(name, values) for name, values in found if name != PADDING])
    fields.check_distinct(name for name, _ in named)
    columns = dict(named)
    wide = numbers.narrow_floats(columns, floats)
    cloud, facts = fields.assemble(columns, conventions.STYLE)
    notes.apply(notes.from_comments([comment[2:] for comment in comments]), cloud)
    padding = [[at, one.dtype.str[1:], header.count[at]] for at, (name, one) in enumerate(found) if name == PADDING]
    for key, value, default in [
        ("version", header.version, "0.7"),
        ("encoding", header.data.value, "binary"),
        ("was_ascii", header.data.value == "ascii", False),
        ("declared_float32", wide, []),
        ("comments", [comment for comment in comments if not notes.is_note(comment[2:])], BANNER),
        ("vectors", [name for name, values in columns.items() if values.ndim > 1], []),
        ("padding", padding, []),
        ("packing", packing, conventions.usual_packing(cloud) if "colors" in cloud.attributes else None),
    ]:
        if value != default:
            facts[key] = value
    stored = stand_ins.stored_types(cloud, conventions.readable_types, stand_ins.restore(cloud))
    cloud.metadata["pcd"] = facts | {stand_ins.AS_STORED: stored}
    if header.height > 1 and header.width * header.height == header.points:
        cloud.metadata["grid"] = [header.width, header.height]
    if header.viewpoint != viewpoint.DEFAULT:
        cloud.metadata.setdefault("viewpoint", list(header.viewpoint))
    yield cloud


def _ascii_floats(header: MetaData, dtypes: list[np.dtype]) -> set[str]:
    """The fields that are read as doubles, until it is known how many digits they have."""
    if header.data.value != "ascii":
        return set()
    floats = [name for name, dtype in zip(header.fields, dtypes, strict=True) if dtype == np.float32]
    return {name for name in floats if name.lower() not in ("rgb", "rgba", PADDING)}


def _read_header(source: Source) -> tuple[MetaData, list[str]]:
    comments: list[str] = []
    entries: dict[str, list[str]] = {}
    for line in filter(None, map(str.strip, source.header_lines("DATA"))):
        keyword, *words = line.split()
        if keyword.startswith("#"):
            comments.append(line)
            continue
        keyword = keyword.lower().replace("columns", "fields")
        if keyword not in _KEYWORDS or keyword in entries or not words:
            raise CorruptError(f"the header line {line[:80]!r} is not PCD")
        entries[keyword] = words
        if keyword == "data":
            break
    return _checked(entries), comments


def _checked(entries: dict[str, list[str]]) -> MetaData:
    field_count = len(entries.get("fields", ()))
    given: dict[str, Any] = {"size": [4] * field_count, "type": ["F"] * field_count, "count": [1] * field_count}
    given |= entries | {
        key: parse_count(entries[key][0], key.upper()) for key in {"width", "height", "points"} & {*entries}
    }
    given |= {"version": ".7" if entries.get("version") == [".7"] else "0.7", "data": entries["data"][0].lower()}
    given.setdefault("points", given.get("width", 0) * given.get("height", 1))
    given.setdefault("width", given["points"])
    try:
        header = MetaData(**given)
    except ValueError as error:
        raise CorruptError(f"the header is wrong: {' '.join(str(error).splitlines()[1:3])[:200]}") from None
    if not field_count == len(header.size) == len(header.type) == len(header.count):
        raise CorruptError("FIELDS, SIZE, TYPE and COUNT differ in length")
    if unknown := set(zip(header.type, header.size, strict=True)) - PCD_TYPE_TO_NUMPY_TYPE.keys():
        raise UnsupportedError("unknown TYPE {} of SIZE {}".format(*unknown.pop()))
    check_field_count(sum(header.count))
    return header


def _read_columns(source: Source, header: MetaData, dtypes: list[np.dtype]) -> list[np.ndarray]:
    """As many rows as POINTS says, which the data must bear out. Some programs leave WIDTH and HEIGHT wrong."""
    shapes = [(count,) if count > 1 else () for count in header.count]
    record = fields.record_type(zip(dtypes, shapes, strict=True))
    if header.data.value == "ascii":
        flat_types = [dtype for dtype, count in zip(dtypes, header.count, strict=True) for _ in range(count)]
        with io.TextIOWrapper(source.file, "utf-8", "replace") as lines:
            flat = iter(numbers.read_columns(lines, header.points, flat_types, "point"))
            numbers.check_ended(lines)
        return [np.column_stack([next(flat) for _ in range(*shape)]) if shape else next(flat) for shape in shapes]
    if header.data.value == "binary" or not header.points:
        records = source.records(record, header.points, f"{header.points:,} points")
        source.check_ended(f"{header.points:,} points")
        return fields.split(records)
    data = _decompress(source, header.points * record.itemsize)
    source.check_ended(f"{header.points:,} points")
    return [np.frombuffer(data, dtype, header.points, at * header.points) for dtype, at, *_ in record.fields.values()]  # type: ignore[union-attr]


def _decompress(source: Source, size_bytes: int) -> bytes:
    stored_bytes, stated_bytes = COMPRESSED_SIZES.unpack(
        source.take(COMPRESSED_SIZES.size, "the sizes of the compressed data")
    )
    if stated_bytes != size_bytes or size_bytes > stored_bytes * _MAX_LZF_RATIO:
        raise CorruptError(f"the points take {size_bytes:,} bytes, which the compressed data does not hold")
    try:
        data = lzf.decompress(source.take(stored_bytes, "the compressed data"), size_bytes)
    except ValueError:
        data = None
    if data is None or len(data) != size_bytes:
        raise CorruptError("the compressed data is damaged")
    return data
