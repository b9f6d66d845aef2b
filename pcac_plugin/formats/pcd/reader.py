"""PCD to Cloud."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lzf
import numpy as np
from pypcd4.pypcd4 import PCD_TYPE_TO_NUMPY_TYPE, MetaData

from pcac_plugin.formats import fields, notes, numbers, stand_ins, viewpoint
from pcac_plugin.formats.ascii_floats import NamedColumns, NarrowedRows
from pcac_plugin.formats.pcd import conventions
from pcac_plugin.formats.pcd.conventions import BANNER, COMPRESSED_SIZES, PADDING
from pcac_plugin.formats.source import SourceFile, check_field_count, parse_count
from pcac_plugin.formats.store import BatchStore
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_KEYWORDS = ("version", "fields", "size", "type", "count", "width", "height", "viewpoint", "points", "data")
_MAX_LZF_RATIO = 88  # three bytes copy at most 264

Batches = Callable[[], Iterator[NamedColumns]]  # each call goes through the rows anew


def count_points(source: SourceFile) -> int:
    return _read_header(source)[0].points


def read(source: SourceFile) -> Iterator[Cloud]:
    header, comments = _read_header(source)
    fields.check_distinct(name for name in header.fields if name != PADDING)
    header_notes = notes.from_comments([comment[2:] for comment in comments])
    is_organised = header.height > 1 and header.width * header.height == header.points
    if is_organised:  # an image's rows belong together
        source.batch_points = None
    with source.new_store() as store:
        batches, wide = _read_rows(source, header, store)
        packing = conventions.find_packing(batches())
        for columns in batches():
            columns = conventions.unpack_colors(columns, packing) if packing else columns
            cloud, facts = fields.assemble(columns, conventions.STYLE)
            notes.apply(header_notes, cloud)
            facts |= _facts(header, comments, wide)
            if packing != (conventions.usual_packing(cloud) if "colors" in cloud.attributes else None):
                facts["packing"] = packing
            stored = stand_ins.stored_types(cloud, conventions.readable_types, stand_ins.restore(cloud))
            cloud.metadata["pcd"] = facts | {stand_ins.AS_STORED: stored}
            if is_organised:
                cloud.metadata["grid"] = [header.width, header.height]
            if header.viewpoint != viewpoint.DEFAULT:
                cloud.metadata.setdefault("viewpoint", list(header.viewpoint))
            yield cloud


def _facts(header: MetaData, comments: list[str], wide: list[str]) -> dict[str, Any]:
    """Only what differs from the writer's defaults."""
    layout = list(zip(header.fields, _types(header), header.count, strict=True))
    facts = [
        ("version", header.version, "0.7"),
        ("encoding", header.data.value, "binary"),
        ("was_ascii", header.data.value == "ascii", False),
        ("declared_float32", wide, []),
        ("comments", [comment for comment in comments if not notes.is_note(comment[2:])], BANNER),
        ("vectors", [name for name, _, count in layout if count > 1 and name != PADDING], []),
        ("padding", [[at, one.str[1:], count] for at, (name, one, count) in enumerate(layout) if name == PADDING], []),
    ]
    return {key: value for key, value, default in facts if value != default}


def _read_header(source: SourceFile) -> tuple[MetaData, list[str]]:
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
    if set(header.fields) <= {PADDING}:
        raise UnsupportedError("there are no fields but padding")
    check_field_count(sum(header.count))
    return header


def _types(header: MetaData) -> list[np.dtype]:
    return [np.dtype(PCD_TYPE_TO_NUMPY_TYPE[kind]) for kind in zip(header.type, header.size, strict=True)]


def _named(header: MetaData, columns: Iterable[np.ndarray]) -> NamedColumns:
    return {name: values for name, values in zip(header.fields, columns, strict=True) if name != PADDING}


def _read_rows(source: SourceFile, header: MetaData, store: BatchStore) -> tuple[Batches, list[str]]:
    """As many rows as POINTS says, since some programs leave WIDTH wrong, and the float32 fields that need doubles."""
    if header.data.value == "ascii":
        rows = _read_ascii(source, header, store)
        batches, wide = lambda: rows.batches(source.batch_sizes(header.points)), rows.wide
    else:
        batches, wide = _read_binary(source, header), []
    if source.batch_points and source.batch_points < header.points:
        return batches, wide
    only_batch = list(batches())
    return lambda: iter(only_batch), wide


def _read_ascii(source: SourceFile, header: MetaData, store: BatchStore) -> NarrowedRows:
    layout = list(zip(header.fields, _types(header), header.count, strict=True))
    floats = {name for name, dtype, _ in layout if dtype == np.float32 and name.lower() not in ("rgb", "rgba", PADDING)}
    dtypes = [np.dtype("f8") if name in floats else dtype for name, dtype, count in layout for _ in range(count)]

    def joined(flat: Iterator[np.ndarray]) -> NamedColumns:
        parts = (list(itertools.islice(flat, count)) for count in header.count)
        return _named(header, (np.column_stack(part) if part[1:] else part[0] for part in parts))

    with io.TextIOWrapper(source.file, "utf-8", "replace") as lines:
        blocks = numbers.column_blocks(lines, header.points, dtypes, "point")
        rows = NarrowedRows(map(joined, map(iter, blocks)), floats, store)
        numbers.check_ended(lines)
    return rows


def _read_binary(source: SourceFile, header: MetaData) -> Batches:
    count, what = header.points, f"{header.points:,} points"
    record = fields.record_type(zip(_types(header), [(n,) if n > 1 else () for n in header.count], strict=True))
    if header.data.value != "binary" and count:
        data = _decompress(source, count * record.itemsize)
        source.check_ended(what)
        places = (record.fields or {}).values()
        columns = _named(header, (np.frombuffer(data, dtype, count, at * count) for dtype, at, *_ in places))
        return lambda: iter([columns])
    source.require(count * record.itemsize, what)
    start = source.file.tell()
    source.file.seek(start + count * record.itemsize)
    source.check_ended(what)

    def batches() -> Iterator[NamedColumns]:
        source.file.seek(start)
        for size in source.batch_sizes(count):
            yield _named(header, fields.split(source.records(record, size, what)))

    return batches


def _decompress(source: SourceFile, size_bytes: int) -> bytes:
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
