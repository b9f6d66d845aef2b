"""Other point cloud formats, to and from `Cloud`. A format's module and its library load when it is first used.

Each module has `read(source) -> Iterator[Cloud]` and, unless it is input only, `write(file, job)`.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats.job import Job
from pcac_plugin.formats.source import Columns, Source
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError, UnsupportedError
from pcac_plugin.model.options import COLOR_RANGES

Path = str | bytes | os.PathLike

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


def suffix_of(path: Path) -> str:
    """The lower-case suffix that names a path's format, such as ".ply" or ".pcd.bin"; "" if it has none."""
    name = os.path.basename(os.fsdecode(path)).lower()
    return ".pcd.bin" if name.endswith(".pcd.bin") else name[name.rindex(".") :] if "." in name else ""


def read(path: Path, columns: Columns = None) -> Cloud:
    """Read a whole file. `columns` counts or names the columns of a sweep or of text."""
    [cloud] = read_batches(path, None, columns)
    return cloud


def read_batches(path: Path, batch_points: int | None, columns: Columns = None) -> Iterator[Cloud]:
    """Read at least one batch, each with the file's metadata. Only LAS, LAZ and binary PLY come in several."""
    if batch_points is not None and batch_points < 1:
        raise ValueError(f"batch_points must be at least 1, not {batch_points}")
    batches = _batches(path, batch_points, columns)
    first = next(batches)
    color_range = first.color_range
    colors = first.attributes.get("colors")
    if len(first) == batch_points and color_range is None and colors is not None and colors.dtype != np.uint8:
        color_range = _color_range(first, _batches(path, batch_points, columns))
    for batch in itertools.chain([first], batches):
        batch.color_range = color_range
        yield batch


def count_points(path: Path) -> int | None:
    """The count that the header of a LAS, LAZ or PLY file states. None for the other formats."""
    if _MODULES.get(suffix_of(path)) not in ("las", "ply"):
        return None
    with _opened(path, None, None) as (module, source):
        return module.count_points(source)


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


def _batches(path: Path, batch_points: int | None, columns: Columns) -> Iterator[Cloud]:
    with _opened(path, batch_points, columns) as (module, source):
        for batch in module.read(source):
            # The key tells where the cloud came from. A PLY of positions, colours and normals can do without.
            if source.suffix != ".ply" or any(values.ndim == 1 for values in batch.attributes.values()):
                batch.metadata.setdefault(_MODULES[source.suffix], {})
            yield batch


@contextlib.contextmanager
def _opened(path: Path, batch_points: int | None, columns: Columns) -> Iterator[tuple[ModuleType, Source]]:
    """The format's module and the open file. Errors about its content are given its name."""
    suffix = suffix_of(path)
    try:
        with open(path, "rb") as file:
            yield _module(suffix, READABLE, "read"), Source(file, suffix, batch_points, columns)
    except PcacError as error:
        error.args = (f"{os.fsdecode(path)}: {error}",)
        raise


def _color_range(first: Cloud, batches: Iterator[Cloud]) -> int:
    """The range of the whole file's colours. It may start with dark ones, so it is read up to a 16-bit one."""
    full = first.full_color()
    while full < max(COLOR_RANGES) and (batch := next(batches, None)) is not None:
        full = max(full, batch.full_color())
    return full
