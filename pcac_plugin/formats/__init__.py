"""Other point cloud formats, to and from `Cloud`. A format's module and its library load when it is first used.

Each module has `read(source) -> Iterator[Cloud]` and, unless it is input only, `write(file, job)`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats import ros
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import Columns, SourceFile
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import ColorCensus
from pcac_plugin.model.errors import UnsupportedError, naming
from pcac_plugin.model.options import COLOR_RANGES
from pcac_plugin.runtime.lazy import load

Path = str | bytes | os.PathLike
File = Path | BinaryIO  # an open file must be seekable and have a descriptor

_MODULES = {
    ".ply": "ply",
    ".compressed.ply": "ply",
    ".pcd": "pcd",
    ".las": "las",
    ".laz": "las",
    ".copc.laz": "las",
    ".xyz": "text",
    ".xyzn": "text",
    ".xyzrgb": "text",
    ".pts": "text",
    ".csv": "text",
    ".txt": "text",
    ".pcd.bin": "sweep",
    ".bin": "sweep",
    ".npy": "arrays",
    ".npz": "arrays",
    ".e57": "e57",
    ".ptx": "ptx",
    ".spz": "splats",
    ".sog": "splats",
    ".splat": "splats",
}
_EXTRAS = {"las": "las-pcd", "pcd": "las-pcd"}  # for the platforms on which their libraries do not come with pcac
READABLE = tuple(_MODULES)
WRITABLE = tuple(suffix for suffix in READABLE if suffix not in (".ptx", ".sog", ".splat"))

_SIGNATURE_BYTES = 1 << 16
_SIGNATURES = {
    ".ply": rb"(?i)(\xef\xbb\xbf)?ply\s",
    ".pcd": rb"(\xef\xbb\xbf)?(#.*\n|\r?\n)*(VERSION.*\n)?(FIELDS|COLUMNS) ",
    ".laz": rb"(?s)LASF.{100}[\x80-\xff]",  # the point format's top bit
    ".las": rb"LASF",
    ".e57": rb"ASTM-E57",
    ".npy": rb"\x93NUMPY",
    ".spz": rb"NGSP",
    ".sog": rb"(?s)PK\x03\x04.{26}(\w+\.webp|meta\.json)",
    ".npz": rb"PK\x03\x04",
}


def suffix_of(path: Path) -> str:
    """The lower-case suffix that names a path's format, such as ".ply" or ".pcd.bin"; "" if it has none."""
    name = os.path.basename(os.fsdecode(path)).lower()
    last = name[name.rindex(".") :] if "." in name else ""
    return next((double for double in (".pcd.bin", ".copc.laz", ".compressed.ply") if name.endswith(double)), last)


def suffix_of_content(start: bytes) -> str:
    """The suffix of the format that a file's first few thousand bytes show; "" for text and sweeps, which show none."""
    return next((suffix for suffix, pattern in _SIGNATURES.items() if re.match(pattern, start)), "")


def read(file: File, columns: Columns = None, format: str | None = None) -> Cloud:
    """Read a whole file, given by its path or open.

    columns: counts or names the columns of a sweep, a plain array or text.
    format: a suffix such as "xyz", in place of the file's own. Where neither is known, the content decides.
    """
    [cloud] = read_batches(file, None, columns, format)
    return cloud


def read_batches(
    file: File, batch_points: int | None, columns: Columns = None, format: str | None = None
) -> Iterator[Cloud]:
    """Read at least one batch, each with the file's metadata. Some formats come in one batch, whatever its size."""
    if batch_points is not None and batch_points < 1:
        raise ValueError(f"batch_points must be at least 1, not {batch_points}")
    batches = functools.partial(_batches, file, format, batch_points, columns)
    rest = batches()
    first = next(rest)
    color_range = first.color_range
    colors = first.attributes.get("colors")
    if len(first) == batch_points and color_range is None and colors is not None and colors.dtype != np.uint8:
        if _shows_16_bits(colors):
            color_range = COLOR_RANGES[-1]
        else:
            color_range = _color_range(itertools.chain([first], rest))
            rest = batches()
            first = next(rest)
    for batch in itertools.chain([first], rest):
        batch.color_range = color_range
        yield batch


def count_points(file: File, format: str | None = None) -> int | None:
    """The count that a file's header states, or None if only reading the points would tell."""
    with _opened(file, format) as source:
        module = _module(source.suffix, READABLE, "read")
        return module.count_points(source) if hasattr(module, "count_points") else None


def write(file: BinaryIO, suffix: str, cloud: Cloud, drop: Iterable[str] = ()) -> None:
    """Write to an open, seekable file. What the format cannot hold raises DataLossError unless `drop` names it."""
    write_batches(file, suffix, [cloud], len(cloud), drop)


def write_batches(
    file: BinaryIO, suffix: str, batches: Iterable[Cloud], count: int | None, drop: Iterable[str] = ()
) -> int:
    """Write batches that have the same attributes, and return the number of points.

    The first batch's metadata is used. Without their `count`, the batches wait in a temporary file to be counted.
    """
    module = _module(suffix, WRITABLE, "write")
    with contextlib.closing(WriteJob(suffix, batches, count, drop)) as job:
        module.write(file, job)
    return job.count


def _module(suffix: str, known: tuple[str, ...], verb: str) -> ModuleType:
    if suffix in ros.SUFFIXES:
        raise UnsupportedError("a ROS recording holds frames; pcac.convert writes one from a .pcac file")
    if suffix not in known:
        advice = "; if it is one of these, pass format=" if verb == "read" else ""
        raise UnsupportedError(f"cannot {verb} {suffix or 'nameless'} files, only .pcac, {', '.join(known)}{advice}")
    return load(f"{__name__}.{_MODULES[suffix]}", extra=_EXTRAS.get(_MODULES[suffix]))


def _batches(file: File, format: str | None, batch_points: int | None, columns: Columns) -> Iterator[Cloud]:
    with _opened(file, format, batch_points, columns) as source:
        for batch in _module(source.suffix, READABLE, "read").read(source):
            if not source.suffix.endswith(".ply"):  # the key tells where the cloud came from
                batch.metadata.setdefault(_MODULES[source.suffix], {})
            yield batch


@contextlib.contextmanager
def _opened(
    file: File, format: str | None, batch_points: int | None = None, columns: Columns = None
) -> Iterator[SourceFile]:
    """The file, open at its start. Errors about its content are given its name."""
    is_path = isinstance(file, Path)
    path = file if is_path else getattr(file, "name", None)
    name = os.fsdecode(path) if isinstance(path, Path) else None
    suffix = f".{format.lower().removeprefix('.')}" if format else suffix_of(name or "")
    # An open file gets a second object, which a reader may close.
    with naming(name), open(file if isinstance(file, Path) else file.fileno(), "rb", closefd=is_path) as stream:
        if suffix not in READABLE and not format:
            stream.seek(0)
            suffix = suffix_of_content(stream.read(_SIGNATURE_BYTES)) or suffix
        stream.seek(0)
        yield SourceFile(stream, suffix, batch_points, columns)


def _color_range(batches: Iterator[Cloud]) -> int:
    """The range of a whole file's colours. It may start with dark ones, so it is read until they show 16 bits."""
    census = ColorCensus()
    for batch in batches:
        if _shows_16_bits(batch.attributes["colors"]):
            return COLOR_RANGES[-1]
        census.add(batch.attributes["colors"])
    return census.color_range()


def _shows_16_bits(colors: np.ndarray) -> bool:
    """Whether too many colours need the widest range to be strays: more than one in a hundred."""
    return 100 * int(np.count_nonzero(colors > COLOR_RANGES[-2])) > max(colors.size, 1000)
