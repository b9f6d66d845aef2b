"""The items that a planes stream is made of: numbers, reals and Zstandard frames (spec/planes.md, "Items")."""

from __future__ import annotations

import struct
import sys
import threading

import numpy as np

from pcac_plugin.model.errors import CorruptError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_REAL = struct.Struct("<d")
_WINDOW_LOG = 20  # the format's limit on a frame's window, and so on the memory that reading it takes
_LEAST_WORTH_A_FRAME = 32  # bytes
_WORTH_A_FRAME = 0.97  # of the stored size: stored bytes are read without a copy

# Chance matches in noisy bytes cost more than the Huffman codes that they replace, so only long ones are looked for.
_TO_WRITE: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.window_log: _WINDOW_LOG,
    zstd.CompressionParameter.min_match: 7,
    zstd.CompressionParameter.hash_log: 12,
}
_TO_READ: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _WINDOW_LOG}


class _Compressor(threading.local):
    """Each thread keeps its own state, since making one takes longer than compressing a small plane."""

    def __init__(self) -> None:
        self._state = zstd.ZstdCompressor(options=_TO_WRITE)

    def frame(self, data: np.ndarray) -> bytes:
        return self._state.compress(data.data, zstd.ZstdCompressor.FLUSH_FRAME)


_compressor = _Compressor()


class ItemWriter:
    """Gathers a stream in `data`."""

    def __init__(self) -> None:
        self.data = bytearray()

    def number(self, value: int) -> None:
        while value > 127:
            self.data.append(value & 127 | 128)
            value >>= 7
        self.data.append(value)

    def signed(self, value: int) -> None:
        self.number(2 * value if value >= 0 else -2 * value - 1)

    def real(self, value: float) -> None:
        self.data += _REAL.pack(value)

    def plane(self, data: np.ndarray, may_shrink: bool = True) -> bool:
        """Write a contiguous array of bytes, compressed if that pays, and tell whether it did."""
        frame = _compressor.frame(data) if may_shrink and len(data) >= _LEAST_WORTH_A_FRAME else b""
        shrinks = 0 < len(frame) <= _WORTH_A_FRAME * len(data)
        self.number(len(frame) if shrinks else 0)
        self.data += frame if shrinks else data.data
        return shrinks


class ItemReader:
    """Reads a stream from its start. An item that is out of range or cut short raises CorruptError."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = memoryview(data), 0

    def number(self, what: str, most: int = 2**64 - 1, least: int = 0) -> int:
        value = shift = 0
        try:
            while (byte := self._data[self._at]) > 127 and shift < 63:
                value |= (byte & 127) << shift
                shift += 7
                self._at += 1
        except IndexError:
            raise CorruptError(f"a stream ends at {what}") from None
        self._at += 1
        value |= byte << shift
        if not least <= value <= most:
            raise CorruptError(f"{what} is {value}, not {least} to {most}")
        return value

    def flag(self) -> bool:
        return bool(self.number("a flag", 1))

    def signed(self, dtype: np.dtype) -> int:
        folded = self.number("a signed number", (1 << 8 * dtype.itemsize) - 1)
        return (folded >> 1) ^ -(folded & 1)

    def real(self) -> float:
        return float(_REAL.unpack(self._take(_REAL.size))[0])

    def plane(self, count: int) -> np.ndarray:
        """`count` bytes, as a read-only array."""
        size_bytes = self.number("the size of a frame")
        return np.frombuffer(_decompress(self._take(size_bytes), count) if size_bytes else self._take(count), np.uint8)

    def _take(self, size_bytes: int) -> memoryview:
        start, self._at = self._at, self._at + size_bytes
        if self._at > len(self._data):
            raise CorruptError(f"a stream of {len(self._data):,} bytes lacks {size_bytes:,} from byte {start:,}")
        return self._data[start : self._at]


def _decompress(frame: memoryview, count: int) -> bytes:
    decompressor = zstd.ZstdDecompressor(options=_TO_READ)
    try:
        data = decompressor.decompress(frame, count + 1)
    except zstd.ZstdError as error:
        raise CorruptError(f"a Zstandard frame is damaged: {error}") from error
    if len(data) != count or not decompressor.eof or decompressor.unused_data:
        raise CorruptError(f"a plane is not one Zstandard frame of {count:,} bytes")
    return data
