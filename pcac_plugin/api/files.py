"""The calls that most users need: encode and decode for memory, read and write for files (docs/api.md)."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from types import ModuleType
from typing import Any, Literal, overload

from pcac_plugin.api.streams import on_disk, seekable
from pcac_plugin.api.tiles import Tiles, is_many
from pcac_plugin.container.layout import MAGIC
from pcac_plugin.container.source import File, created, is_local, name_of
from pcac_plugin.container.summary import Info
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.bounds import as_box
from pcac_plugin.model.cloud import Cloud, as_names, check_droppable, without
from pcac_plugin.model.errors import naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.encoder import prepare, write_cloud
from pcac_plugin.pipeline.frames.reader import FrameKey, FrameReader
from pcac_plugin.pipeline.frames.writer import FrameWriter
from pcac_plugin.pipeline.reader import Batches, Reader, chosen_attributes
from pcac_plugin.pipeline.sampling import sample
from pcac_plugin.pipeline.writer import Writer
from pcac_plugin.runtime import lazy

BATCH_POINTS = 250_000  # read at a time from another format


def encode(cloud: CloudLike, **options: Any) -> bytes:
    """The bytes of a .pcac file. They hold every bit of the cloud unless `options` (see Options) allow a loss."""
    settings, file = Options(**options), io.BytesIO()
    write_cloud(file, prepare(cloud, settings), settings)
    return file.getvalue()


def decode(
    data: bytes | bytearray | memoryview,
    *,
    bounds: Any = None,
    attributes: Iterable[str] | None = None,
    frame: FrameKey | None = None,
    max_points: int | None = None,
    threads: int | None = None,
    max_bytes: float | None = None,
) -> Cloud:
    """The cloud in the bytes of a .pcac file. The keywords are those of `read`."""
    selection: dict[str, Any] = {"bounds": bounds, "attributes": attributes, "frame": frame, "max_points": max_points}
    return read(io.BytesIO(data), threads=threads, max_bytes=max_bytes, **selection)


def read(
    file: File | Sequence[File],
    *,
    bounds: Any = None,
    attributes: Iterable[str] | None = None,
    columns: Any = None,
    format: str | None = None,
    frame: FrameKey | None = None,
    max_points: int | None = None,
    threads: int | None = None,
    max_bytes: float | None = None,
) -> Cloud:
    """Read a path, a named pipe or a binary file in any supported format, or a .pcac URL.

    A folder or a list of .pcac files is read as one cloud.

    bounds: (low, high), to read only the points in that box, faces included.
    attributes: the names of those to read, if not all.
    columns: what the columns of a text file or a raw sweep mean.
    format: a suffix such as "xyz" or "pcac", where neither the name nor the first bytes tell the format.
    frame: the index or the name of the one to read, in a file of frames.
    max_points: to read no more than so many of the points, evenly spread.
    max_bytes: how much a .pcac file may decode to, if the default limit is too low.
    """
    with seekable(file) as source:
        if reads_as_pcac(source, format):
            with open_reader(source, frame, threads=threads, max_bytes=max_bytes) as reader:
                return reader.read(bounds=bounds, attributes=attributes, max_points=max_points)
        if frame is not None:
            raise ValueError(f"{name_of(file)}: frame applies only to a .pcac file of frames")
        with on_disk(source) as source:
            batch_points, suffix = None if max_points is None else BATCH_POINTS, format and as_suffix(format)
            batches = foreign_batches(source, batch_points, columns, suffix, bounds, attributes)
            with contextlib.closing(batches):
                return next(batches) if max_points is None else sample(batches, max_points)


def write(file: File, cloud: CloudLike, *, drop: Collection[str] = (), **options: Any) -> None:
    """Write a path in the format that its suffix names, or .pcac to a binary file. A failure leaves the old file.

    drop: the names of what may be left out, where the format would otherwise refuse to lose it.
    """
    settings, suffix = Options(**options), foreign_suffix(file, options)
    cloud, drop = as_cloud(cloud), as_names(drop)
    check_drop(cloud, drop)
    with naming(name_of(file)), created(file) as output:
        if suffix is None:
            write_cloud(output, without(prepare(cloud, settings), drop), settings)
        else:
            _formats().write(output, suffix, prepare(cloud, settings), drop=drop)


def info(file: File, *, frame: FrameKey | None = None) -> Info:
    """The facts of a .pcac file, from its header and index alone, or those of one frame."""
    with open_reader(file, frame) as reader:
        return reader.info


@overload
def open(file: File, mode: Literal["r", "rb"] = "r", **options: Any) -> Reader: ...
@overload
def open(file: File, mode: Literal["w", "wb"], **options: Any) -> Writer: ...
def open(file: File, mode: str = "r", **options: Any) -> Reader | Writer:
    """Open a .pcac file to read it chunk by chunk ("r") or to write it batch by batch ("w")."""
    if mode in ("r", "rb"):
        return open_reader(file, **options)
    if mode not in ("w", "wb"):
        raise ValueError(f"mode must be 'r' or 'w', not {mode!r}")
    _refuse_foreign_name(file, "open")
    return Writer(file, **options)


@overload
def open_frames(file: File, mode: Literal["r"] = "r", **options: Any) -> FrameReader: ...
@overload
def open_frames(file: File, mode: Literal["w", "a"], **options: Any) -> FrameWriter: ...
def open_frames(file: File, mode: str = "r", **options: Any) -> FrameReader | FrameWriter:
    """Open a file of frames to read it ("r"), to begin it ("w"), or to add to it or begin it ("a") (docs/frames.md).

    Writing takes the options of `write`. "w" refuses a file that exists, unless `overwrite=True`.
    """
    if mode == "r":
        return FrameReader(file, **options)
    if mode not in ("w", "a"):
        raise ValueError(f"mode must be 'r', 'w' or 'a', not {mode!r}")
    _refuse_foreign_name(file, "open_frames")
    return FrameWriter(file, append=mode == "a", **options)


def open_reader(file: Any, frame: FrameKey | None = None, executor: Executor | None = None, **options: Any) -> Any:
    """A Reader of a .pcac file's cloud or of one of its frames, or Tiles for a folder or a list."""
    if frame is None:
        return (Tiles if is_many(file) else Reader)(file, executor=executor, **options)
    with FrameReader(file, **options) as frames:
        return frames.open(frame)


def foreign_batches(
    file: File,
    batch_points: int | None,
    columns: Any,
    suffix: str | None,
    bounds: Any,
    attributes: Iterable[str] | None,
) -> Batches:
    """What `read` gives of a file in another format, as one or more clouds in order."""
    names = None if attributes is None else as_names(attributes)
    for cloud in _formats().read_batches(file, batch_points, columns, suffix):
        if batch_points and bounds is not None and indexed_elements(cloud.metadata):  # faces need every point's index
            yield select(_formats().read(file, columns, suffix), bounds, names, name_of(file))
            return
        yield select(cloud, bounds, names, name_of(file))


def select(cloud: Cloud, bounds: Any, attributes: Iterable[str] | None, name: str | None) -> Cloud:
    """Apply `read`'s keywords to a cloud from another format."""
    names = chosen_attributes(list(cloud.attributes), attributes, name)
    cloud.attributes = {key: values for key, values in cloud.attributes.items() if key in names}
    with naming(name):
        return cloud if bounds is None else cloud.take(as_box(bounds).indices_inside(cloud.positions))


def check_drop(cloud: Cloud, names: Collection[str]) -> None:
    """Raise ValueError for a name in a user's `drop` that means nothing for this cloud."""
    if names:
        check_droppable(cloud, names, also=lazy.load("pcac_plugin.formats.job").DROP_NAMES)


def unknown_drops(cloud: Cloud, names: Iterable[str]) -> list[str]:
    """The names that `check_drop` refuses."""
    unknown = []
    for name in names:
        try:
            check_drop(cloud, [name])
        except ValueError:
            unknown.append(name)
    return unknown


def as_suffix(format: str) -> str:
    """A format's name as its suffix: "PLY" and ".ply" are both ".ply"."""
    name = format.lower().removeprefix(".")
    return ".copc.laz" if name == "copc" else f".{name}"


def reads_as_pcac(file: Any, format: str | None = None) -> bool:
    """Whether the file is .pcac by `format`, its name or its first bytes. Tiles are, and so is a nameless file."""
    if format is not None:
        return as_suffix(format) == ".pcac"
    if is_many(file):
        return True
    name = name_of(file)
    if name is None or name.lower().endswith(".pcac"):
        return True
    if hasattr(file, "read"):
        file.seek(0)
        return bool(file.read(len(MAGIC)) == MAGIC)
    if not os.path.isfile(file):
        return not is_local(file)
    with builtins.open(file, "rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def foreign_suffix(target: File, options: Mapping[str, Any], to: str | None = None) -> str | None:
    """The suffix of the format to write, or None for .pcac, which alone takes the codec's options.

    to: the format, in place of the one that the target's name tells.
    """
    if as_suffix(to) == ".pcac" if to else _named_pcac(target):
        return None
    given = [name for name, value in options.items() if value != getattr(Options, name)]
    if unused := [name for name in given if name not in ("threads", "color_range")]:
        raise ValueError(f"{name_of(target) or to}: {unused[0]} applies only when writing .pcac")
    return as_suffix(to) if to else str(_formats().suffix_of(name_of(target)))


def _refuse_foreign_name(file: File, call: str) -> None:
    if not _named_pcac(file) and foreign_suffix(file, {}) in _formats().READABLE:
        raise ValueError(f"{name_of(file)}: {call} writes only .pcac files; use write or convert for other formats")


def _named_pcac(file: File) -> bool:
    return not is_local(file) or str(name_of(file)).lower().endswith(".pcac")


def _formats() -> ModuleType:
    """A program that uses only .pcac does not load the other formats."""
    return lazy.load("pcac_plugin.formats")
