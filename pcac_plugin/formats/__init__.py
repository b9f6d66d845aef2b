"""Other point cloud formats, to and from `Cloud`. A format's module and its library load when it is first used.

Each module has `read(source) -> Iterator[Cloud]` and, unless it is input only, `write(file, job)`.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import BinaryIO

from pcac_plugin.cloud import Cloud
from pcac_plugin.errors import PcacError, UnsupportedError
from pcac_plugin.formats.job import Job
from pcac_plugin.formats.source import Columns, Source

_MODULES = {
    ".ply": "ply",
    ".pcd": "pcd",
    ".las": "las",
    ".laz": "las",
    ".xyz": "text",
    ".xyzn": "text",
    ".xyzrgb": "text",
    ".pts": "text",
    ".csv": "text",
    ".txt": "text",
    ".pcd.bin": "sweep",
    ".bin": "sweep",
    ".e57": "e57",
    ".ptx": "ptx",
}
READABLE = tuple(_MODULES)
WRITABLE = tuple(suffix for suffix in READABLE if suffix not in (".e57", ".ptx"))


def suffix_of(path: str | bytes | os.PathLike) -> str:
    """The lower-case suffix that names a path's format, such as ".ply" or ".pcd.bin"; "" if it has none."""
    name = os.path.basename(os.fsdecode(path)).lower()
    return ".pcd.bin" if name.endswith(".pcd.bin") else name[name.rindex(".") :] if "." in name else ""


def read(path: str | bytes | os.PathLike, columns: Columns = None) -> Cloud:
    """Read a whole file. `columns` counts or names the columns of a sweep or of text."""
    [cloud] = read_batches(path, None, columns)
    return cloud


def read_batches(path: str | bytes | os.PathLike, batch_points: int | None, columns: Columns = None) -> Iterator[Cloud]:
    """Read at least one batch, each with the file's metadata. Only LAS, LAZ and binary PLY come in several."""
    if batch_points is not None and batch_points < 1:
        raise ValueError(f"batch_points must be at least 1, not {batch_points}")
    suffix = suffix_of(path)
    try:
        with open(path, "rb") as file:
            yield from _module(suffix, READABLE, "read").read(Source(file, suffix, batch_points, columns))
    except PcacError as error:
        error.args = (f"{os.fsdecode(path)}: {error}",)
        raise


def write(file: BinaryIO, suffix: str, cloud: Cloud, drop: Iterable[str] = ()) -> None:
    """Write to an open, seekable file. What the format cannot hold raises DataLossError unless `drop` names it."""
    write_batches(file, suffix, [cloud], len(cloud), drop)


def write_batches(file: BinaryIO, suffix: str, batches: Iterable[Cloud], count: int, drop: Iterable[str] = ()) -> None:
    """Write `count` points that come in batches with the same attributes. The first one's metadata is used."""
    _module(suffix, WRITABLE, "write").write(file, Job(suffix, batches, count, drop))


def _module(suffix: str, known: tuple[str, ...], verb: str) -> ModuleType:
    if suffix not in known:
        raise UnsupportedError(f"cannot {verb} {suffix or 'nameless'} files, only .pcac, {', '.join(known)}")
    return importlib.import_module(f"{__name__}.{_MODULES[suffix]}")
