"""Range reads of checked parts, from a path, a URL, a file object or bytes."""

from __future__ import annotations

import contextlib
import copy
import io
import os
import re
import threading
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import construct as cs

from pcac_plugin.container import layout
from pcac_plugin.container.remote import RemoteFile
from pcac_plugin.model.errors import CorruptError, UnsupportedError, naming
from pcac_plugin.runtime.atomic import FilePath, copying_to, replacing

File = FilePath | BinaryIO

_URL = re.compile(r"([a-z][\w+.-]+::)*[a-z][\w+.-]+://")


class Part(NamedTuple):
    tag: bytes
    payload: bytes
    offset: int
    end: int


class Source:
    """A whole file, read by offset. A file object is read from its beginning and left open."""

    def __init__(self, file: File) -> None:
        self.name, self.bytes_read, self._lock = name_of(file), 0, threading.Lock()
        self.start = 0  # of a window, in the file
        self._remote: RemoteFile | None = None
        file = io.BytesIO(cast(bytes, file)) if _is_content(file) else file
        if isinstance(file, str) and not is_local(file):
            self._remote = RemoteFile(file)
            self.size_bytes, self.close = self._remote.size_bytes, self._remote.close
            return
        with contextlib.ExitStack() as resources:
            if hasattr(file, "read"):
                self._file = cast(BinaryIO, file)
            else:
                self._file = resources.enter_context(open(os.fspath(file), "rb", buffering=0))
            if not self._file.seekable():
                self._file = io.BytesIO(self._file.read())
            self._file.seek(0, os.SEEK_END)
            self.size_bytes = self._file.tell()
            self.close = resources.pop_all().close

    def window(self, start: int, end: int) -> Source:
        """These bytes as a file of their own, for as long as this one is open."""
        part = copy.copy(self)
        part.start, part.size_bytes = self.start + start, end - start
        return part

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes, or fewer at the end of the file."""
        size = min(size, self.size_bytes - offset)
        self.bytes_read += size
        pieces = []
        while size > 0 and (piece := self._read_some(self.start + offset, size)):
            pieces.append(piece)
            offset, size = offset + len(piece), size - len(piece)
        return b"".join(pieces)

    def _read_some(self, offset: int, size: int) -> bytes:
        """Safe from several threads and, for a local file, from forked processes, which share its position."""
        if self._remote is not None:
            return self._remote.read(offset, size)
        if isinstance(self._file, io.FileIO) and hasattr(os, "pread"):
            return os.pread(self._file.fileno(), size, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def check_signature(self) -> None:
        signature = self.read(0, len(layout.SIGNATURE))
        if signature == layout.SIGNATURE:
            return
        if layout.SIGNATURE.startswith(signature):
            raise CorruptError("the file is cut short" if signature else "the file is empty")
        if not signature.startswith(layout.MAGIC):
            raise CorruptError(f"not a .pcac file: it starts with {signature!r}")
        raise UnsupportedError(f"the file has format version {signature[-1]}; this release reads {layout.VERSION}")

    def part(self, offset: int, what: str, size_bytes: int | None = None) -> Part:
        """The part at `offset`, with its checksum checked. Knowing its size saves a read."""
        data = self.read(offset, size_bytes or layout.PART_START_BYTES)
        stream = io.BytesIO(data)
        try:
            start = layout.PartStart._parse(stream, None, what)
        except cs.ConstructError:
            raise CorruptError(f"{what} is damaged or cut short") from None
        checked_bytes = stream.tell() + start.payload_bytes
        end = offset + checked_bytes + layout.CHECKSUM_BYTES
        if end > self.size_bytes or size_bytes not in (None, end - offset):
            raise CorruptError(f"{what} is damaged or cut short")
        if size_bytes is None:
            data = self.read(offset, end - offset)
        if layout.build(layout.Checksum, zlib.crc32(memoryview(data)[:checked_bytes])) != data[checked_bytes:]:
            raise CorruptError(f"{what} is damaged: its checksum does not match")
        return Part(start.tag, data[stream.tell() : checked_bytes], offset, end)

    def payload(self, tag: bytes, offset: int, size_bytes: int, what: str) -> bytes:
        """The payload of a part that an index lists."""
        part = self.part(offset, what, size_bytes)
        if part.tag != tag:
            raise CorruptError(f"{what} is not where the index says")
        return part.payload


@contextlib.contextmanager
def opened(file: File) -> Iterator[Source]:
    """A source whose errors name the file."""
    with contextlib.closing(Source(file)) as source, naming(source.name):
        yield source


def created(file: File) -> contextlib.AbstractContextManager[BinaryIO]:
    """A seekable file that reaches the path or file object only if the block ends without an error."""
    if is_local(file):
        return replacing(cast(FilePath, file))
    if not hasattr(file, "write"):
        raise ValueError(f"cannot write to {file!r}: give a path or a binary file, such as one from fsspec.open")
    return copying_to(cast(BinaryIO, file))


def is_local(file: object) -> bool:
    """Whether this is a path, and not a URL, a file object or a file's content."""
    if isinstance(file, str):
        return not _URL.match(file)
    return isinstance(file, FilePath) and not hasattr(file, "read") and not _is_content(file)


def name_of(file: object) -> str | None:
    name = file if isinstance(file, str) or is_local(file) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, FilePath) else None


def _is_content(file: object) -> bool:
    """Every .pcac file has a zero byte, and no path does."""
    return isinstance(file, bytearray | memoryview) or (isinstance(file, bytes) and b"\0" in file)
