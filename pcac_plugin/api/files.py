"""The calls that most users need: encode and decode for memory, read and write for files (docs/api.md)."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, overload

from pcac_plugin.api.foreign import ForeignReader, as_suffix, formats, is_foreign
from pcac_plugin.api.recordings import MessageReader, recording_suffix
from pcac_plugin.api.streams import seekable
from pcac_plugin.api.tiles import Tiles, is_many
from pcac_plugin.container.source import File, created, is_local, name_of
from pcac_plugin.container.summary import Info
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.cloud import Cloud, as_names, check_droppable, without
from pcac_plugin.model.errors import naming
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline.encoder import prepare, write_cloud
from pcac_plugin.pipeline.frames.reader import FrameKey, FrameReader
from pcac_plugin.pipeline.frames.writer import FrameWriter
from pcac_plugin.pipeline.reader import Reader
from pcac_plugin.pipeline.writer import Writer
from pcac_plugin.runtime import lazy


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
    topic: str | None = None,
    max_points: int | None = None,
    threads: int | None = None,
    max_bytes: float | None = None,
) -> Cloud:
    """Read a path, a named pipe or a binary file in any supported format, or a .pcac URL.

    A folder or a list of files is read as one cloud.

    bounds: (low, high), to read only the points in that box, faces included.
    attributes: the names of those to read, if not all.
    columns: what the columns of a text file or a raw sweep mean.
    format: a suffix such as "xyz" or "pcac", where neither the name nor the first bytes tell the format.
    frame: the index or the name of the one to read, in a file of frames or a ROS recording.
    topic: that of a recording, if it has clouds in several.
    max_points: to read no more than so many of the points, evenly spread.
    max_bytes: how much a .pcac file may decode to, if the default limit is too low.
    """
    with (
        seekable(file) as source,
        open_any(source, frame, columns, format, topic, threads=threads, max_bytes=max_bytes) as reader,
    ):
        return reader.read(bounds=bounds, attributes=attributes, max_points=max_points)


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
            formats().write(output, suffix, prepare(cloud, settings), drop=drop)


def info(
    file: File | Sequence[File], *, frame: FrameKey | None = None, columns: Any = None, format: str | None = None
) -> Info:
    """The facts of what `read` would read. A .pcac file's index tells them; other formats are read through."""
    with seekable(file) as source, open_any(source, frame, columns, format) as reader:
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
    With `key_interval=N` only every Nth frame must stand alone, and the others may use the frame before.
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


def open_any(
    file: Any,
    frame: FrameKey | None = None,
    columns: Any = None,
    format: str | None = None,
    topic: str | None = None,
    **options: Any,
) -> Any:
    """`open_reader` for files in any format."""
    if not is_many(file) and not is_foreign(file, format):
        return open_reader(file, frame, **options)
    if (suffix := recording_suffix(file, format)) is not None:
        return MessageReader(file, suffix, topic, frame)
    if frame is not None:
        raise ValueError(f"{name_of(file) or 'the list'}: frame applies only to a file of frames or a ROS recording")
    if is_many(file):
        return Tiles(file, columns=columns, format=format, **options)
    return ForeignReader(file, columns, format)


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


def reads_as_pcac(file: Any, format: str | None = None) -> bool:
    """Whether the file is .pcac by `format`, its name or its first bytes. Tiles in any format are read as if so."""
    return is_many(file) or not is_foreign(file, format)


def foreign_suffix(target: File, options: Mapping[str, Any], to: str | None = None) -> str | None:
    """The suffix of the format to write, or None for .pcac, which alone takes the codec's options.

    to: the format, in place of the one that the target's name tells.
    """
    if as_suffix(to) == ".pcac" if to else _named_pcac(target):
        return None
    given = [name for name, value in options.items() if value != getattr(Options, name)]
    if unused := [name for name in given if name not in ("threads", "color_range")]:
        raise ValueError(f"{name_of(target) or to}: {unused[0]} applies only when writing .pcac")
    return as_suffix(to) if to else str(formats().suffix_of(name_of(target)))


def _refuse_foreign_name(file: File, call: str) -> None:
    if not _named_pcac(file) and foreign_suffix(file, {}) in formats().READABLE:
        raise ValueError(f"{name_of(file)}: {call} writes only .pcac files; use write or convert for other formats")


def _named_pcac(file: File) -> bool:
    return not is_local(file) or str(name_of(file)).lower().endswith(".pcac")
