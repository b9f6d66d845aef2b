"""What a reader accepts (spec/container.md, "Limits")."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable

from pcac_plugin.container.header import Field
from pcac_plugin.model.errors import LimitError

MAX_CHUNK_POINTS = 1 << 19
MAX_CHUNK_BYTES = 1 << 26
MAX_GROUP_CHUNKS = 8
MAX_REFERENCE_POINTS = 1 << 24  # of a frame that the next is predicted from: each chunk of that looks at them all
MAX_FIELDS = 1 << 14
MAX_RANK = 31
MAX_NESTING = 100
INDEX_BYTES = 8  # of memory, for each point whose faces are renumbered

_BASE_BYTES, _EXPANSION = 1 << 30, 1000
_FIELD_BYTES = 1024  # starting on a field of a chunk is about as much work as decoding this many


def point_bytes(fields: Iterable[Field]) -> int:
    return sum([field.size_bytes for field in fields])


def check_fields(fields: tuple[Field, ...]) -> None:
    if len(fields) > MAX_FIELDS:
        raise LimitError(f"{len(fields):,} fields are past the format's limit of {MAX_FIELDS:,}")
    for field in fields:
        if len(field.shape) > MAX_RANK or math.prod(max(side, 1) for side in field.shape) > MAX_CHUNK_BYTES:
            raise LimitError(f"the shape {field.shape} of {field.name!r} is past the format's limit")
    if point_bytes(fields) > MAX_CHUNK_BYTES:
        raise LimitError(f"a point of {point_bytes(fields):,} bytes is past the format's limit of {MAX_CHUNK_BYTES:,}")


def allowed_bytes(file_bytes: int, max_bytes: float | None = None) -> float:
    """How much a file may expand to: `max_bytes`, or else PCAC_MAX_BYTES, or else 1 GiB and 1,000 times its size."""
    setting = os.environ.get("PCAC_MAX_BYTES") if max_bytes is None else max_bytes
    if setting in (None, ""):
        return _BASE_BYTES + _EXPANSION * file_bytes
    try:
        if float(setting) >= 0:  # type: ignore[arg-type]
            return float(setting)  # type: ignore[arg-type]
    except ValueError:
        pass
    raise ValueError(f"max_bytes and PCAC_MAX_BYTES must be a number of bytes, not {setting!r}")


def least_file_bytes(fields: tuple[Field, ...], points: int, chunks: int, metadata_bytes: int) -> int:
    """The size from which a file of this content is within the default limit."""
    needs = points * max(point_bytes(fields), INDEX_BYTES), _FIELD_BYTES * chunks * len(fields), metadata_bytes
    return -((_BASE_BYTES - max(needs)) // _EXPANSION)


def check_chunks(chunks: int, fields: int, allowed: float) -> None:
    """Fields that hold nothing still take time."""
    check_size(f"the {fields:,} fields of its {chunks:,} chunks", _FIELD_BYTES * chunks * fields, allowed)


def check_size(what: str, size_bytes: int, allowed: float) -> None:
    if size_bytes > allowed:
        raise LimitError(
            f"{what} would take {size_bytes:,} bytes, past the limit of {allowed:,.0f}; "
            "if you trust the file, raise it with max_bytes= or PCAC_MAX_BYTES"
        )
