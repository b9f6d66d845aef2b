"""LAZ points through lazrs. Only its serial coders are used: the parallel ones hang in a forked child."""

from __future__ import annotations

import contextlib
import io
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import lazrs
import numpy as np

from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_STEP_BYTES = 1 << 25  # so that a false count fails before it has claimed much memory
_TABLE_PLACE = struct.Struct("<q")
_TABLE_HEAD = struct.Struct("<II")  # version, chunks
_UNCHUNKED = 1  # the first compressor
_CHUNK_SIZE = slice(12, 16)  # of the LAZ record
_ITEMS_AT = 32
_LAYERS_BY_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # point, RGB, RGB and NIR, wave packet
_EXTRA_BYTES_ITEM = 14  # one layer a byte


def read_records(source: SourceFile, laszip: bytes, count: int, point_bytes: int, end: int) -> Iterator[np.ndarray]:
    """Batches of records, of shape (N, point_bytes), from the file's present place. They lie before `end`."""
    with _as_corrupt():
        if (item_bytes := lazrs.LazVlr(laszip).item_size()) != point_bytes:
            raise CorruptError(f"the header has points of {point_bytes} bytes, but the LAZ record of {item_bytes}")
        if laszip[0] == _UNCHUNKED:
            laszip = _with_chunk_size(laszip, 2**32 - 2)  # lazrs heeds it even so
        else:
            end = _locate_table(source)
        if layer_count := _count_layers(laszip):
            _check_layers(source, layer_count, count, point_bytes, end)
        window = _Window(source.file)
        decompressor = lazrs.LasZipDecompressor(window, laszip)
        window.end = end
    left = count
    for size in source.batch_sizes(count):
        records, left = _decompress(decompressor, size, point_bytes), left - size
        if not left and not layer_count and _has_bytes_left(decompressor):
            raise _too_low(count)
        yield records


def check_empty(source: SourceFile, laszip: bytes, point_bytes: int, end: int) -> None:
    """For a header that counts no points. A chunk starts with a whole record, so anything shorter holds none."""
    start = source.file.tell()
    if end - start >= point_bytes + _TABLE_PLACE.size and laszip[0] != _UNCHUNKED:
        start, end = start + _TABLE_PLACE.size, _locate_table(source)
    if end - start >= point_bytes and any(source.file.read(_TABLE_PLACE.size + point_bytes)[_TABLE_PLACE.size :]):
        raise _too_low(0)


def _decompress(decompressor: lazrs.LasZipDecompressor, count: int, point_bytes: int) -> np.ndarray:
    step, parts = _STEP_BYTES // point_bytes, []
    for start in range(0, count, step):
        parts.append(np.empty((min(step, count - start), point_bytes), np.uint8))
        with _as_corrupt():
            decompressor.decompress_many(parts[-1].ravel())
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _has_bytes_left(decompressor: lazrs.LasZipDecompressor) -> bool:
    """Before point format 6 a chunk does not state its count, so only this shows that further points follow."""
    try:
        decompressor.read_raw_bytes_into(bytearray(1))
    except (lazrs.LazrsError, OSError):
        return False
    return True


def _too_low(count: int) -> CorruptError:
    return CorruptError(f"the file holds more compressed points than the {count:,} that its header counts")


def _with_chunk_size(laszip: bytes, points: int) -> bytes:
    return laszip[: _CHUNK_SIZE.start] + points.to_bytes(4, "little") + laszip[_CHUNK_SIZE.stop :]


def write_records(file: BinaryIO, laszip: lazrs.LazVlr, blocks: Iterable[np.ndarray]) -> None:
    """Compress blocks of records. lazrs hides why a write failed, so the cause is caught on its way."""
    window = _Window(file)
    try:
        compressor = lazrs.LasZipCompressor(window, laszip)
        for block in blocks:
            compressor.compress_many(block.ravel())
        compressor.done()
    except lazrs.LazrsError as error:
        raise window.failure or UnsupportedError(f"the points cannot be compressed: {error}") from None
    file.seek(0, io.SEEK_END)


class ChunkWriter:
    """Writes points in chunks of the caller's choosing, from the file's present place."""

    def __init__(self, file: BinaryIO, laszip: lazrs.LazVlr) -> None:
        self._file, self._laszip, self._start = file, laszip, file.tell()
        self._table: list[tuple[int, int]] = []  # each chunk's points and bytes
        file.write(bytes(_TABLE_PLACE.size))

    def add(self, blocks: Iterable[np.ndarray], count: int) -> tuple[int, int]:
        """Write one chunk. Returns its place and size, which lazrs tells only of a file that has no other."""
        write_records(alone := io.BytesIO(), self._laszip, blocks)
        chunk = alone.getbuffer()[_TABLE_PLACE.size : _TABLE_PLACE.unpack_from(alone.getbuffer())[0]]
        place = self._file.tell()
        self._file.write(chunk)
        self._table.append((count, len(chunk)))
        return place, len(chunk)

    def finish(self) -> None:
        lazrs.write_chunk_table(table := io.BytesIO(), self._table, self._laszip)
        table_at = self._file.tell()
        self._file.seek(self._start)
        self._file.write(_TABLE_PLACE.pack(table_at))
        self._file.seek(table_at)
        self._file.write(table.getvalue())


class _Window(io.RawIOBase):
    """The file up to `end`. Else lazrs would make up the points that a header wrongly claims from what follows."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.failure: BaseException | None = None
        self.end: int | None = None

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer) if self.end is None else min(len(buffer), max(self.end - self.tell(), 0)))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return self._call(self._file.write, bytes(data))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._call(self._file.seek, offset, whence)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except BaseException as error:
            self.failure = self.failure or error
            raise


def _locate_table(source: SourceFile) -> int:
    """Where the chunk table lies, checked so that lazrs is not led to a huge allocation, which would abort."""
    start, size_bytes = source.file.tell(), source.remaining_bytes()
    [table_at] = _TABLE_PLACE.unpack(source.take(_TABLE_PLACE.size, "the points"))
    if table_at == -1:  # a writer that could not seek put it last
        source.file.seek(-_TABLE_PLACE.size, io.SEEK_END)
        [table_at] = _TABLE_PLACE.unpack(source.file.read())
    if not start < table_at <= start + size_bytes - _TABLE_HEAD.size:
        raise CorruptError(f"the file is cut short: its chunk table should be at byte {table_at:,}")
    source.file.seek(table_at)
    if _TABLE_HEAD.unpack(source.file.read(_TABLE_HEAD.size))[1] > size_bytes:
        raise CorruptError("the chunk table is damaged")
    source.file.seek(start)
    return table_at


def _count_layers(laszip: bytes) -> int:
    """From point format 6 on, a chunk keeps each group of fields in a layer of its own."""
    [item_count] = struct.unpack_from("<H", laszip, _ITEMS_AT)
    items = struct.iter_unpack("<3H", laszip[_ITEMS_AT + 2 :][: 6 * item_count])
    return sum(size if kind == _EXTRA_BYTES_ITEM else _LAYERS_BY_ITEM.get(kind, 0) for kind, size, _ in items)


def _check_layers(source: SourceFile, layer_count: int, count: int, point_bytes: int, end: int) -> None:
    """Walk the chunks and add up their counts. lazrs would fill whatever memory a layer claims before it reads."""
    start, head = source.file.tell(), struct.Struct(f"<{point_bytes}x{1 + layer_count}I")
    source.take(_TABLE_PLACE.size, "the points")
    found = 0
    while found < count:
        chunk_points, *sizes = head.unpack(source.take(head.size, "a chunk of points"))
        source.require(sum(sizes), "a chunk of points")
        source.file.seek(sum(sizes), io.SEEK_CUR)
        found += chunk_points
    if found > count or end - source.file.tell() > head.size:
        raise _too_low(count)
    source.file.seek(start)


@contextlib.contextmanager
def _as_corrupt() -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # a Rust panic is no Exception, and its class cannot be imported
        if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
            raise CorruptError(f"the compressed points are damaged or fewer than the header says: {error}") from None
        raise
