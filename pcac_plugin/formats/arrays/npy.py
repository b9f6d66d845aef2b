"""One array: plain, with a column for each field, or structured."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as array_format

from pcac_plugin.formats import colors, fields, guess, notes
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import MAX_HEADER_BYTES, SourceFile, check_field_count
from pcac_plugin.model.arrays import as_cloud
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_STYLE = fields.NameStyle(r"[^\x20-\x7e]")  # other letters would need a header that older NumPy cannot read
NUMERIC = "biufc"
MAX_ARRAY_HEADER_BYTES = MAX_HEADER_BYTES // 8  # it is parsed as Python literals, which is slow
_SAMPLE_ROWS = 1 << 16
_MAX_COLUMNS_OF_3_POINTS = 64


def read(source: SourceFile) -> Iterator[Cloud]:
    shape, is_fortran, dtype = read_header(source.file)
    rows, row_shape = split_shape(shape, dtype)
    count, row = math.prod(rows), np.dtype((dtype, row_shape))
    start = source.file.tell()
    source.require(count * row.itemsize, f"{count:,} points")
    source.file.seek(start + count * row.itemsize)
    source.check_ended(f"{count:,} points", row.itemsize)

    def take(first: int, size: int) -> np.ndarray:
        source.file.seek(start + first * row.itemsize)
        values = source.records(dtype, size * math.prod(row_shape), "the points")
        return (values.reshape(shape, order="F") if is_fortran else values).reshape(size, *row_shape)

    labels, done = None, 0
    if row_shape:
        labels = column_names_of(take(0, count if is_fortran else min(count, _SAMPLE_ROWS)), source)
    for size in [count] if is_fortran else source.batch_sizes(count):
        cloud = to_cloud(take(done, size), labels)
        if len(rows) == 2:
            cloud.metadata["grid"] = [rows[1], rows[0]]
        done += size
        yield cloud


def write(file: BinaryIO, job: WriteJob) -> None:
    """Positions alone, and the columns of a plain source, make a plain array. All else makes a structured one."""
    facts = job.facts("arrays")
    as_fractions = not job.is_range_evident()

    def converted(batch: Cloud) -> Cloud:
        return colors.with_fractions(batch, job) if as_fractions else batch

    first = converted(job.first)
    layout = fields.lay_out(first, facts, _STYLE, facts.get("vectors", ()))
    row = np.dtype([(one.name, one.dtype.newbyteorder("<"), one.values(first).shape[1:]) for one in layout])
    shape: tuple[int, ...] = (job.count,)
    is_as_source = [field.name for field in layout] == facts.get("fields")
    if (facts.get("plain") if is_as_source else not first.attributes) and len({one.dtype for one in layout}) == 1:
        row, shape = row[0], (job.count, len(layout))
    if grid := notes.grid_of(job):
        shape = (grid[1], grid[0], *shape[1:])
    notes.refuse(job, held=["grid"] if grid else [])
    job.settle()
    write_header(file, row, shape)
    for batch in map(converted, job.batches()):
        file.write(fields.interleave([field.cast(batch, job) for field in layout]))


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An array's shape, whether it is in Fortran order, and its type."""
    version = array_format.read_magic(file)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise UnsupportedError(f"unknown .npy version {version}")
    parse = array_format.read_array_header_1_0 if version == (1, 0) else array_format.read_array_header_2_0
    shape, is_fortran, dtype = parse(file, max_header_size=MAX_ARRAY_HEADER_BYTES)
    if dtype.hasobject:
        raise UnsupportedError("it holds pickled Python objects, which could run code; save plain arrays")
    if min(shape, default=0) < 0 or not dtype.itemsize:
        raise CorruptError(f"no array has the shape {shape} and the type {dtype}")
    if version == (3, 0) and dtype.names:  # which differs from 2.0 only in being UTF-8
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    return shape, is_fortran, dtype


def write_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    header = {"descr": array_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    is_short = len(repr(header)) < 0xFF00  # version 1.0 has 16 bits for its length
    (array_format.write_array_header_1_0 if is_short else array_format.write_array_header_2_0)(file, header)


def split_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes that count points (two for an image of points), and that of one point's columns."""
    rows, row_shape = (shape, ()) if dtype.names else (shape[:-1], shape[-1:])
    if len(rows) not in (1, 2) or (row_shape and (row_shape[0] < 3 or dtype.kind not in "iuf")):
        raise UnsupportedError(f"an array of shape {shape} and type {dtype} is not rows of three or more numbers")
    if row_shape and shape[0] == 3 and row_shape[0] > _MAX_COLUMNS_OF_3_POINTS:
        raise UnsupportedError(f"an array of shape {shape} seems to have a column a point; save its transpose")
    check_field_count(math.prod(row_shape))
    return rows, row_shape


def column_names_of(table: np.ndarray, source: SourceFile) -> list[str]:
    given, width = source.column_names(), table.shape[1]
    if given is not None and (len(given) if isinstance(given, list) else given) != width:
        raise CorruptError(f"the array has {width} columns, not those of columns={source.columns!r}")
    return given if isinstance(given, list) else guess.column_names(list(table[:_SAMPLE_ROWS].T))


def to_cloud(array: np.ndarray, column_names: list[str] | None) -> Cloud:
    """A cloud from a plain array with these columns, or from a structured one."""
    if column_names is not None:
        cloud = fields.from_table(array, column_names)
        cloud.metadata["arrays"] = {"fields": [name for name in column_names if name != fields.SKIP], "plain": True}
        return cloud
    columns = {name: array[name] for name in array.dtype.names or ()}
    if text := [name for name, values in columns.items() if values.dtype.kind not in NUMERIC]:
        raise UnsupportedError(f"the field {text[0]!r} is not numbers")
    with contextlib.suppress(UnsupportedError):
        cloud, facts = fields.assemble(columns, _STYLE)
        vectors = [name for name, values in columns.items() if values.ndim > 1]
        cloud.metadata["arrays"] = facts | {"fields": list(columns), "vectors": vectors}
        return cloud
    return as_cloud({name: np.ascontiguousarray(values) for name, values in columns.items()})
