"""Cloud to PCD: binary, unless the cloud came from a PCD file of another kind."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import lzf
import numpy as np
from pypcd4.pypcd4 import MetaData

from pcac_plugin.formats import colors, fields, names, notes, numbers, stand_ins, viewpoint
from pcac_plugin.formats.job import ROUNDING, WriteJob
from pcac_plugin.formats.pcd import conventions
from pcac_plugin.formats.pcd.conventions import BANNER, COMPRESSED_SIZES, PADDING, Column
from pcac_plugin.model.cloud import Cloud

# Open3D keeps only the first number of a field with a COUNT, so only PCL's descriptors get one, and arrays with
# too many numbers for Open3D's header lines.
_DESCRIPTORS = ("fpfh", "histogram", "descriptor", "rf")
_MAX_NUMBERS_TO_SPLIT = 32

# Float32 is too coarse for points far from the origin: where it moves them by more than a millimetre, or by what
# matters among degrees of longitude.
_METRES = 1e-3, 1e-6  # the errors that are harmless: in the cloud's units, and as a share of its size
_DEGREES = 1e-6, 1e-4  # likewise, for x and y


def write(file: BinaryIO, job: WriteJob) -> None:
    facts = job.facts("pcd")
    encoding = facts.get("encoding", "binary")
    if facts.get("was_ascii") and encoding != "ascii":  # Open3D reads doubles only as text
        facts = facts | {stand_ins.AS_STORED: {}, "declared_float32": []}
    shift = 0.0 if stand_ins.is_as_stored(job, facts, None) else _harmful_shift(job)
    if shift:
        job.lose(
            ROUNDING,
            f"positions so far from the origin, which Open3D and PCL would read as float32, up to {shift:.2g} off "
            "(.ply and .laz hold them)",
        )
        job.settle()
    substitution = stand_ins.Substitution(job, facts, conventions.readable_types, [None] if shift else [])
    first = substitution.apply(job.first)
    packing = _packing(first, facts)
    vectors = [name for name in first.attributes if _is_vector(name, first, job)]
    layout = fields.lay_out(first, substitution.facts(facts), conventions.STYLE, vectors)
    layout = [field._replace(dtype=fields.standard_type(field.dtype)) for field in layout]

    def columns_of(batch: Cloud) -> list[Column]:
        columns = [(field.name, field.cast(batch, job)) for field in layout]
        columns = conventions.pack_colors(columns, packing) if packing else columns
        for at, dtype, count in facts.get("padding", ()):
            columns.insert(at, (PADDING, np.zeros((len(batch), count), dtype)))
        return columns

    first_columns = columns_of(first)
    header = _header(job, facts, first_columns)
    comments = _comments(job, first)
    job.settle()
    file.write("\n".join([*comments, header.compose_header()]).encode(errors="surrogateescape"))
    batches = (first_columns if one is job.first else columns_of(substitution.apply(one)) for one in job.batches())
    _write_columns(file, ([values for _, values in columns] for columns in batches), header.data.value)


def _harmful_shift(job: WriteJob) -> float:
    """How far float32 would move a point, or 0 if that is harmless."""
    if np.can_cast(job.first.positions.dtype, np.float32):
        return 0.0
    errors, low, high = np.zeros(3), np.full(3, np.inf), np.full(3, -np.inf)
    with np.errstate(all="ignore"):
        for batch in job.preview():
            for axis, column in enumerate(batch.positions.T):
                values = column[np.isfinite(column)].astype(np.float64)
                errors[axis] = np.abs(values.astype(np.float32) - values).max(initial=errors[axis])
                low[axis], high[axis] = values.min(initial=low[axis]), values.max(initial=high[axis])
        sizes = high - low
    is_harmful = errors.max() > max(_METRES[0], _METRES[1] * sizes.max()) or np.isinf(errors).any()
    may_be_degrees = max(*-low[:2], *high[:2]) <= 360 and sizes[:2].max() > 0
    is_harmful |= may_be_degrees and errors[:2].max() > max(_DEGREES[0], _DEGREES[1] * sizes[:2].max())
    return float(errors.max()) if is_harmful else 0.0


def _packing(first: Cloud, facts: dict[str, Any]) -> list | None:
    """How to pack the colours, or None to give each channel a field, as the source did."""
    usual = conventions.usual_packing(first)
    packing = facts.get("packing", usual)
    if not packing or not colors.has_rgb(first) or first.attributes["colors"].dtype != np.uint8:
        return None
    name, dtype, top = usual if packing[2] is None and usual[2] is not None else packing
    if name in first.attributes:
        return None
    may_be_nan = top is None or top & 0x7F == 0x7F
    return [name, "u4" if dtype == "f4" and may_be_nan and facts.get("encoding") == "ascii" else dtype, top]


def _is_vector(name: str, cloud: Cloud, job: WriteJob) -> bool:
    """Whether an attribute becomes one field with a COUNT above 1."""
    shape = cloud.attributes[name].shape[1:]
    if len(shape) != 1 or shape[0] < 2:
        return False
    if names.escape(name, conventions.STYLE.unsafe) in job.facts("pcd").get("vectors", ()):
        return True
    is_descriptor = name in _DESCRIPTORS or shape[0] > _MAX_NUMBERS_TO_SPLIT
    return (is_descriptor or stand_ins.is_from_release_1(job)) and not fields.has_usual_names(cloud, name)


def _comments(job: WriteJob, first: Cloud) -> list[str]:
    own = [line for comment in job.facts("pcd").get("comments", BANNER) for line in comment.splitlines()]
    held = ["grid"] if notes.grid_of(job) else []
    pose = job.first.metadata.get("viewpoint", ())
    held += ["viewpoint"] if viewpoint.of(pose) and np.ndim(pose) == 1 else []
    return [f"#{line.removeprefix('#')}" for line in own] + [f"# {line}" for line in notes.for_header(job, held, first)]


def _header(job: WriteJob, facts: dict[str, Any], columns: list[Column]) -> MetaData:
    declared_float32 = facts.get("declared_float32", ())
    width, height = notes.grid_of(job) or (job.count, 1)
    encoding = facts.get("encoding", "binary")
    if encoding == "binary_compressed" and job.count * sum(values[:1].nbytes for _, values in columns) >= 1 << 31:
        encoding = "binary"  # its sizes have 32 bits
    entries: dict[str, Any] = dict(
        version=facts.get("version", "0.7"),
        fields=tuple(name for name, _ in columns),
        size=tuple(4 if name in declared_float32 and one.dtype == "f8" else one.itemsize for name, one in columns),
        type=tuple(values.dtype.kind.upper() for _, values in columns),
        count=tuple(values.shape[1] if values.ndim > 1 else 1 for _, values in columns),
        width=width,
        height=height,
        viewpoint=tuple(viewpoint.of(job.first.metadata.get("viewpoint")) or viewpoint.DEFAULT),
        points=job.count,
        data=encoding,
    )
    return MetaData(**entries)


def _write_columns(file: BinaryIO, batches: Iterator[list[np.ndarray]], encoding: str) -> None:
    if encoding == "binary_compressed":
        data = b"".join(part.tobytes() for column in zip(*batches, strict=True) for part in column)
        compressed = lzf.compress(data, len(data) + len(data) // 16 + 64) if data else b""
        file.write(COMPRESSED_SIZES.pack(len(compressed), len(data)) + compressed)
        return
    for columns in batches:
        if encoding == "ascii":
            numbers.write_rows(file, columns)
        else:
            file.write(fields.interleave(columns))
