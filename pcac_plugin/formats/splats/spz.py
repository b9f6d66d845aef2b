"""Niantic's SPZ. As in their own converters, coordinates and harmonics pass with their axes unchanged."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.splats import library
from pcac_plugin.formats.splats.common import gathered, lose_by_rounding
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError, UnsupportedError
from pcac_plugin.model.splats import SOURCE_FACTS

ANTIALIASED = "splat_antialiased"  # in the metadata: the splats were trained for a renderer that antialiases them

_START = struct.Struct("<4sIIBBB")  # magic, version, count, degree, fractional bits and flags
_ANTIALIASED_FLAG, _LATEST_VERSION = 1, 4
_REACH = 2048 - 2.0**-12  # of 24 bits, 12 of them past the point
_GZIP_START_BYTES = 1 << 16


def count_points(source: SourceFile) -> int:
    return _stated(source)[0]


def read(source: SourceFile) -> Iterator[Cloud]:
    count, fractional_bits, flags = _stated(source)
    metadata = {SOURCE_FACTS: {"grid": {"scale": [2.0**-fractional_bits] * 3, "offset": [0.0] * 3}}}
    return library.read(source, count, metadata | ({ANTIALIASED: True} if flags & _ANTIALIASED_FLAG else {}))


def write(file: BinaryIO, job: WriteJob) -> None:
    lose_by_rounding(job)
    splats = gathered(job, [ANTIALIASED], _REACH)
    if not job.count:
        raise DataLossError(".spz cannot hold a cloud with no splats")
    data = bytearray(library.written(splats, job.suffix))
    data[_START.size - 1] |= _ANTIALIASED_FLAG * bool(job.first.metadata.get(ANTIALIASED))
    file.write(data)


def _stated(source: SourceFile) -> tuple[int, int, int]:
    """The count, the fractional bits of a coordinate, and the flags."""
    start = source.file.read(_GZIP_START_BYTES)
    try:
        start = start if start.startswith(b"NGSP") else zlib.decompressobj(31).decompress(start, _START.size)
        magic, version, count, _, fractional_bits, flags = _START.unpack_from(start)
    except (zlib.error, struct.error):
        magic = b""
    if magic != b"NGSP":
        raise CorruptError("this is not an SPZ file: it does not start with NGSP, plainly or in gzip")
    if not 1 <= version <= _LATEST_VERSION:
        raise UnsupportedError(f"this is SPZ version {version}, and only 1 to {_LATEST_VERSION} are known")
    return count, fractional_bits, flags
