"""Which coder codes what in a chunk (spec/chunk.md)."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Sequence

import numpy as np

from pcac_plugin.cloud import Cloud
from pcac_plugin.errors import CorruptError
from pcac_plugin.header import Coder, Header, Stream
from pcac_plugin.options import Options


def encode_chunk(cloud: Cloud, header: Header, options: Options) -> tuple[list[Stream], np.ndarray | None]:
    """The chunk's streams, and None or the indices `order` such that they decode to `cloud[order]`."""
    streams = []
    for index, field in enumerate(header.fields):
        values = cloud.attributes[field.name] if index else cloud.positions
        if index and field.name == "colors" and header.lossy:
            from pcac_plugin.attributes import lossy

            streams += lossy.encode_colors(cloud.positions, values, header)
        else:
            streams.append(Stream(index, Coder.COLUMNS, zlib.compress(values.tobytes(), 1)))
    return streams, None


def decode_chunk(
    streams: Sequence[Stream], count: int, header: Header, wanted: Collection[str] | None = None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The positions, and the attributes named in `wanted` (all if None)."""
    positions = _decode_field(streams, 0, count, header)
    attributes = {}
    for index, field in enumerate(header.fields):
        if index and (wanted is None or field.name in wanted):
            if field.name == "colors" and header.lossy:
                from pcac_plugin.attributes import lossy

                attributes[field.name] = lossy.decode_colors([s for s in streams if s.field == index], positions, header)
            else:
                attributes[field.name] = _decode_field(streams, index, count, header)
    return positions, attributes


def _decode_field(streams: Sequence[Stream], index: int, count: int, header: Header) -> np.ndarray:
    field = header.fields[index]
    size = count * math.prod(field.shape) * np.dtype(field.dtype).itemsize
    try:
        data = zlib.decompressobj().decompress(next(s.data for s in streams if s.field == index), size + 1)
        return np.frombuffer(bytearray(data), field.dtype).reshape(count, *field.shape)
    except (zlib.error, ValueError, StopIteration) as error:
        raise CorruptError(f"the stream of {field.name!r} is damaged") from error
