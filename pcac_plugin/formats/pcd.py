"""PCD: ASCII, binary and binary_compressed, with packed colour, organised grids and the viewpoint.

pypcd4 checks and composes the header. The rows are handled here, because its own code rounds ASCII to ten decimals,
accepts short files, and lays out compressed fields of several numbers unlike PCL.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import lzf
import numpy as np
from pypcd4.pypcd4 import DEFAULT_VIEWPOINT, PCD_TYPE_TO_NUMPY_TYPE, MetaData

from pcac_plugin.formats import colors, fields, names, notes, numbers
from pcac_plugin.formats.job import ROUNDING, Job
from pcac_plugin.formats.source import Source, check_field_count, parse_count
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_STYLE = fields.Style(fields.Style().unsafe + "|^_$", ("normal_x", "normal_y", "normal_z"))
_BANNER = ["# .PCD v0.7 - Point Cloud Data file format"]
_KEYWORDS = ("version", "fields", "size", "type", "count", "width", "height", "viewpoint", "points", "data")
_PADDING = "_"
_PACKED_BYTES = ("blue", "green", "red", "alpha")  # lowest first
_SIZES = struct.Struct("<II")
_MAX_LZF_RATIO = 88  # three bytes copy at most 264

Column = tuple[str, np.ndarray]


def read(source: Source) -> Iterator[Cloud]:
    header, comments = _read_header(source)
    found = list(zip(header.fields, _read_columns(source, header), strict=True))
    columns, packing = _unpack_colors([(name, values) for name, values in found if name != _PADDING])
    fields.check_distinct(name for name, _ in columns)
    cloud, facts = fields.assemble(dict(columns), _STYLE)
    notes.apply(notes.from_comments([comment[2:] for comment in comments]), cloud)
    padding = [[at, one.dtype.str[1:], header.count[at]] for at, (name, one) in enumerate(found) if name == _PADDING]
    for key, value, default in [
        ("version", header.version, "0.7"),
        ("encoding", header.data.value, "binary"),
        ("comments", [comment for comment in comments if not notes.is_note(comment[2:])], _BANNER),
        (
            "vectors",
            [
                name
                for name, one in columns
                if one.ndim > 1 and name in cloud.attributes and fields.has_usual_names(cloud, name)
            ],
            [],
        ),
        ("padding", padding, []),
        ("packing", packing, _usual_packing(cloud) if "colors" in cloud.attributes else None),
    ]:
        if value != default:
            facts[key] = value
    if facts:
        cloud.metadata["pcd"] = facts
    if header.height > 1:
        cloud.metadata["grid"] = [header.width, header.height]
    if header.viewpoint != DEFAULT_VIEWPOINT:
        cloud.metadata["viewpoint"] = list(header.viewpoint)
    yield cloud


def write(file: BinaryIO, job: Job) -> None:
    facts = job.facts("pcd")
    packing = _packing(job)
    first = colors.with_levels(job.first, 255, job) if packing else job.first
    vectors = [name for name, values in first.attributes.items() if _is_vector(name, values, first, facts)]
    layout = fields.lay_out(first, facts, _STYLE, vectors)
    layout = [field._replace(dtype=fields.standard_type(field.dtype)) for field in layout]

    def columns_of(batch: Cloud) -> list[Column]:
        batch = colors.with_levels(batch, 255, job) if packing else batch
        columns = [(field.name, field.cast(batch, job)) for field in layout]
        columns = _pack_colors(columns, packing) if packing else columns
        for at, dtype, count in facts.get("padding", ()):
            columns.insert(at, (_PADDING, np.zeros((len(batch), count), dtype)))
        return columns

    first_columns = columns_of(job.first)
    header = _header(job, first_columns)
    comments = [f"#{line.removeprefix('#')}" for one in facts.get("comments", _BANNER) for line in one.splitlines()]
    held = ["viewpoint", "grid"] if notes.grid_of(job) else ["viewpoint"]
    comments += [f"# {line}" for line in notes.to_comments(notes.to_json(job, held, first))]
    job.settle()
    file.write("\n".join([*comments, header.compose_header()]).encode(errors="surrogateescape"))
    batches = (first_columns if batch is job.first else columns_of(batch) for batch in job.batches())
    _write_columns(file, ([values for _, values in columns] for columns in batches), header.data.value)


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
    if header.width * header.height != header.points:
        raise CorruptError(f"WIDTH {header.width} by HEIGHT {header.height} is not POINTS {header.points}")
    if unknown := set(zip(header.type, header.size, strict=True)) - PCD_TYPE_TO_NUMPY_TYPE.keys():
        raise UnsupportedError("unknown TYPE {} of SIZE {}".format(*unknown.pop()))
    check_field_count(sum(header.count))
    return header


def _read_columns(source: Source, header: MetaData) -> list[np.ndarray]:
    dtypes = [np.dtype(PCD_TYPE_TO_NUMPY_TYPE[kind]) for kind in zip(header.type, header.size, strict=True)]
    shapes = [(count,) if count > 1 else () for count in header.count]
    record = fields.record_type(zip(dtypes, shapes, strict=True))
    if header.data.value == "ascii":
        flat_types = [dtype for dtype, count in zip(dtypes, header.count, strict=True) for _ in range(count)]
        with io.TextIOWrapper(source.file, "utf-8", "replace") as lines:
            flat = iter(numbers.read_columns(lines, header.points, flat_types, "point"))
            numbers.check_ended(lines)
        return [np.column_stack([next(flat) for _ in range(*shape)]) if shape else next(flat) for shape in shapes]
    if header.data.value == "binary" or not header.points:
        return fields.split(source.records(record, header.points, f"{header.points:,} points"))
    data = _decompress(source, header.points * record.itemsize)
    return [np.frombuffer(data, dtype, header.points, at * header.points) for dtype, at, *_ in record.fields.values()]  # type: ignore[union-attr]


def _decompress(source: Source, size_bytes: int) -> bytes:
    stored_bytes, stated_bytes = _SIZES.unpack(source.take(_SIZES.size, "the sizes of the compressed data"))
    if stated_bytes != size_bytes or size_bytes > stored_bytes * _MAX_LZF_RATIO:
        raise CorruptError(f"the points take {size_bytes:,} bytes, which the compressed data does not hold")
    try:
        data = lzf.decompress(source.take(stored_bytes, "the compressed data"), size_bytes)
    except ValueError:
        data = None
    if data is None or len(data) != size_bytes:
        raise CorruptError("the compressed data is damaged")
    return data


def _unpack_colors(columns: list[Column]) -> tuple[list[Column], list | None]:
    """Split rgb or rgba into bytes. The packing is its name, its type and its top byte, or None if that is alpha."""
    taken = {name for name, _ in columns}
    for at, (name, values) in enumerate(columns):
        if name.lower() in ("rgb", "rgba") and values.itemsize == 4 and values.ndim == 1:
            channels = dict(zip(_PACKED_BYTES, values[:, None].view(np.uint8).T, strict=True))
            top = channels["alpha"]
            is_alpha = name.lower() == "rgba" or (top != top[:1]).any()
            unpacked = [(one, channels[one]) for one in ["red", "green", "blue", "alpha"][: 4 if is_alpha else 3]]
            if taken.isdisjoint(dict(unpacked)):
                packing = [name, values.dtype.str[1:], None if is_alpha else int(top.max(initial=0))]
                return [*columns[:at], *unpacked, *columns[at + 1 :]], packing
    return columns, None


def _usual_packing(cloud: Cloud) -> list:
    alpha = cloud.attributes.get("alpha")
    has_alpha = alpha is not None and alpha.dtype == np.uint8 and alpha.shape[1:] in ((), (1,))
    return ["rgba", "u4", None] if has_alpha else ["rgb", "f4", 0]


def _packing(job: Job) -> list | None:
    """How to pack the colours, or None to give each channel a field, as finer than 8-bit ones need."""
    usual = _usual_packing(job.first)
    packing = job.facts("pcd").get("packing", usual)
    if not packing or not colors.has_rgb(job.first) or not (colors.fits_8_bits(job) or ROUNDING in job.drop):
        return None
    name, dtype, top = usual if packing[2] is None and usual[2] is not None else packing
    if name in job.first.attributes:
        return None
    may_be_nan = top is None or top & 0x7F == 0x7F
    return [name, "u4" if dtype == "f4" and may_be_nan and job.facts("pcd").get("encoding") == "ascii" else dtype, top]


def _pack_colors(columns: list[Column], packing: list) -> list[Column]:
    name, dtype, top = packing
    by_name = dict(columns)
    [rgb] = [list(found.places) for found in names.group(list(by_name)) if found.attribute == "colors"]
    channels = [by_name.pop(one).astype(np.uint8) for one in reversed(rgb)]
    channels.append(by_name.pop("alpha") if top is None else np.full_like(channels[0], top))
    packed = np.frombuffer(fields.interleave(channels), dtype)
    return [
        (name, packed) if one == rgb[0] else (one, values) for one, values in columns if one in by_name or one == rgb[0]
    ]


def _is_vector(name: str, values: np.ndarray, cloud: Cloud, facts: dict[str, Any]) -> bool:
    """Whether an attribute becomes one field with a COUNT above 1."""
    if values.ndim != 2 or values.shape[1] < 2:
        return False
    return name in facts.get("vectors", ()) or not fields.has_usual_names(cloud, name)


def _header(job: Job, columns: list[Column]) -> MetaData:
    facts = job.facts("pcd")
    width, height = notes.grid_of(job) or (job.count, 1)
    encoding = facts.get("encoding", "binary")
    if encoding == "binary_compressed" and job.count * sum(values[:1].nbytes for _, values in columns) >= 1 << 31:
        encoding = "binary"  # its sizes have 32 bits
    viewpoint = job.first.metadata.get("viewpoint", DEFAULT_VIEWPOINT)
    if np.shape(viewpoint) != (7,):
        job.lose("viewpoint", "a 'viewpoint' that is not a position and a quaternion")
        viewpoint = DEFAULT_VIEWPOINT
    entries: dict[str, Any] = dict(
        version=facts.get("version", "0.7"),
        fields=tuple(name for name, _ in columns),
        size=tuple(values.itemsize for _, values in columns),
        type=tuple(values.dtype.kind.upper() for _, values in columns),
        count=tuple(values.shape[1] if values.ndim > 1 else 1 for _, values in columns),
        width=width,
        height=height,
        viewpoint=tuple(map(float, viewpoint)),
        points=job.count,
        data=encoding,
    )
    return MetaData(**entries)


def _write_columns(file: BinaryIO, batches: Iterator[list[np.ndarray]], encoding: str) -> None:
    if encoding == "binary_compressed":
        data = b"".join(part.tobytes() for column in zip(*batches, strict=True) for part in column)
        compressed = lzf.compress(data, len(data) + len(data) // 16 + 64) if data else b""
        file.write(_SIZES.pack(len(compressed), len(data)) + compressed)
        return
    for columns in batches:
        if encoding == "ascii":
            numbers.write_rows(file, columns)
        else:
            file.write(fields.interleave(columns))
