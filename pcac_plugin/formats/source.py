"""What a reader is given: an open file that checks every claimed size before memory is set aside for it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats.store import BatchStore
from pcac_plugin.model.errors import CorruptError, LimitError

Columns = int | str | Sequence[str] | None

MAX_HEADER_BYTES = 1 << 22
MAX_FIELDS = 1 << 14

_PADDING = b"\0\x1a \t\r\n"


@dataclass
class SourceFile:
    file: BinaryIO
    suffix: str
    batch_points: int | None
    columns: Columns

    def remaining_bytes(self) -> int:
        return os.fstat(self.file.fileno()).st_size - self.file.tell()

    def require(self, size_bytes: int, what: str) -> None:
        if size_bytes > (left := self.remaining_bytes()):
            raise CorruptError(f"the file is cut short: {size_bytes:,} bytes are needed for {what}, {left:,} are left")

    def records(self, dtype: np.dtype, count: int, what: str) -> np.ndarray:
        self.require(count * dtype.itemsize, what)
        return np.fromfile(self.file, np.uint8, count * dtype.itemsize).view(dtype)

    def take(self, size_bytes: int, what: str) -> bytes:
        self.require(size_bytes, what)
        return self.file.read(size_bytes)

    def check_ended(self, what: str, row_bytes: int = 0) -> None:
        """Raise if more than padding follows `what`. Zeros that fill whole rows of `row_bytes` are none."""
        left = self.remaining_bytes()
        padding = _PADDING.replace(b"\0", b"") if row_bytes and left % row_bytes == 0 else _PADDING
        while block := self.file.read(1 << 20):
            if block.strip(padding):
                raise CorruptError(
                    f"{left:,} bytes follow the {what} that the header states: its count is too low, "
                    "or its rows are too narrow"
                )

    def batch_sizes(self, count: int) -> Iterator[int]:
        """The number of points in each batch. An empty cloud has one batch too."""
        return batch_sizes(count, self.batch_points or max(count, 1))

    def new_store(self) -> BatchStore:
        """A store for parsed rows. If the file is wanted whole, they may as well stay in memory."""
        return BatchStore() if self.batch_points else BatchStore(math.inf)

    def header_lines(self, last: str) -> Iterator[str]:
        """Lines of a text header without their ends. The caller stops at `last`, so running out is an error."""
        room = MAX_HEADER_BYTES
        while line := self.file.readline(room):
            if not (room := room - len(line)):
                raise LimitError(f"no {last} line in the first {MAX_HEADER_BYTES:,} bytes")
            if b"\r" + last.encode() in line:
                raise CorruptError("the header's lines end in CR alone; they must end in LF or CR LF")
            yield line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
        raise CorruptError(f"the file ends before the header's {last} line")

    def column_names(self) -> list[str] | int | None:
        """`columns=` as names or as a count, however it was spelled: 5, "5", "x,y,z,ring" or a list."""
        given = self.columns
        if isinstance(given, str):
            given = int(given) if given.isdecimal() else given.replace(",", " ").split()
        if given is None:
            return None
        if not 3 <= (len(given) if isinstance(given, Sequence) else given) <= MAX_FIELDS:
            raise ValueError(f"columns must count or name 3 to {MAX_FIELDS:,} columns, not {self.columns!r}")
        return list(given) if isinstance(given, Sequence) else int(given)


def batch_sizes(count: int, step: int) -> Iterator[int]:
    return (min(step, count - start) for start in range(0, max(count, 1), step))


def check_field_count(count: int) -> None:
    if count > MAX_FIELDS:
        raise LimitError(f"{count:,} fields are past the limit of {MAX_FIELDS:,}")


def parse_count(word: str, what: str) -> int:
    if not (word.isascii() and word.isdecimal() and len(word) <= 20):
        raise CorruptError(f"{what} must be a whole number, not {word[:40]!r}")
    return int(word)
