"""Raw DEFLATE (RFC 1951), for what is not a point's value."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

from pcac_plugin.model.errors import CorruptError

_RAW = -15
_SMALL_BYTES = 1 << 12


def deflate(pieces: Iterable[bytes]) -> bytes:
    """One stream for all pieces. A large piece gets code tables of its own."""
    packer = zlib.compressobj(6, wbits=_RAW)
    packed = []
    for piece in pieces:
        if len(piece) > _SMALL_BYTES:
            packed.append(packer.flush(zlib.Z_BLOCK))
        packed.append(packer.compress(piece))
    return b"".join((*packed, packer.flush()))


def inflate(packed: bytes, size_bytes: int, what: str) -> bytes:
    unpacker = zlib.decompressobj(_RAW)
    try:
        data = unpacker.decompress(packed, size_bytes + 1)
    except (zlib.error, OverflowError) as error:
        raise CorruptError(f"{what} is malformed: {error}") from None
    if len(data) != size_bytes or not unpacker.eof or unpacker.unused_data:
        raise CorruptError(f"{what} does not unpack to its stated {size_bytes:,} bytes")
    return data
