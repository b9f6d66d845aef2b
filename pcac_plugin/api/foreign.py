"""A file in another format, read with the keywords and the methods that a .pcac file has."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Self

from pcac_plugin.api.streams import on_disk
from pcac_plugin.container.layout import MAGIC
from pcac_plugin.container.source import File, is_local, name_of
from pcac_plugin.container.summary import Info
from pcac_plugin.model.bounds import as_box, bounds_of, union
from pcac_plugin.model.cloud import Cloud, as_names
from pcac_plugin.model.errors import naming
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.codec import fields_of
from pcac_plugin.pipeline.reader import Batches, chosen_attributes
from pcac_plugin.pipeline.sampling import sample
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.properties import cached_property

BATCH_POINTS = 250_000  # read at a time


class ForeignReader:
    """Like a `Reader`, but with no index: `info` and `metadata` cost one pass over the points, and so does any box."""

    overview_points = 0

    def __init__(self, file: File, columns: Any = None, format: str | None = None) -> None:
        self._file, self._columns, self._suffix = file, columns, format and as_suffix(format)

    @property
    def info(self) -> Info:
        """With no chunks, streams or lossy settings."""
        return self._survey[0]

    @property
    def metadata(self) -> dict[str, Any]:
        return self._survey[1]

    def read(
        self, *, bounds: Any = None, attributes: Iterable[str] | None = None, max_points: int | None = None
    ) -> Cloud:
        batch_points = None if max_points is None else BATCH_POINTS
        with contextlib.closing(self._batches(batch_points, bounds, attributes)) as batches:
            return next(batches) if max_points is None else sample(batches, max_points)

    def batches(self, *, bounds: Any = None, attributes: Iterable[str] | None = None) -> Batches:
        """What `read` gives, as one or more clouds in order."""
        return self._batches(BATCH_POINTS, bounds, attributes)

    def __len__(self) -> int:
        return self.info.count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The file is open only while it is read."""

    def _batches(self, batch_points: int | None, bounds: Any, attributes: Iterable[str] | None) -> Batches:
        names = None if attributes is None else as_names(attributes)
        with on_disk(self._file) as file:
            for cloud in formats().read_batches(file, batch_points, self._columns, self._suffix):
                if batch_points and bounds is not None and indexed_elements(cloud.metadata):  # faces need all points
                    yield select(formats().read(file, self._columns, self._suffix), bounds, names, name_of(file))
                    return
                yield select(cloud, bounds, names, name_of(file))

    @cached_property
    def _survey(self) -> tuple[Info, dict[str, Any]]:
        count, box = 0, None
        for batch in self.batches():
            count, box = count + len(batch), union([box, bounds_of(batch.positions)])
        file: Any = self._file
        info = Info(
            count=count,
            fields=tuple(fields_of(batch)),
            bounds=box,
            color_range=batch.full_color(),
            keep_order=True,
            model=b"",
            chunks=0,
            size_bytes=file.seek(0, os.SEEK_END) if hasattr(file, "seek") else os.path.getsize(file),
            metadata_bytes=0,
            streams=(),
            precision=None,
            steps={},
        )
        return info, batch.metadata


def is_foreign(file: Any, format: str | None = None) -> bool:
    """Whether one file is not .pcac by `format`, its name or its first bytes. A nameless file and a URL are .pcac."""
    if format is not None:
        return as_suffix(format) != ".pcac"
    name = name_of(file)
    if name is None or name.lower().endswith(".pcac"):
        return False
    if hasattr(file, "read"):
        file.seek(0)
        return bool(file.read(len(MAGIC)) != MAGIC)
    if not os.path.isfile(file):
        return is_local(file)
    with open(file, "rb") as stream:
        return stream.read(len(MAGIC)) != MAGIC


def as_suffix(format: str) -> str:
    """A format's name as its suffix: "PLY" and ".ply" are both ".ply"."""
    name = format.lower().removeprefix(".")
    return ".copc.laz" if name == "copc" else f".{name}"


def select(cloud: Cloud, bounds: Any, attributes: Iterable[str] | None, name: str | None) -> Cloud:
    """Apply `read`'s keywords to a cloud from another format."""
    names = chosen_attributes(list(cloud.attributes), attributes, name)
    cloud.attributes = {key: values for key, values in cloud.attributes.items() if key in names}
    with naming(name):
        return cloud if bounds is None else cloud.take(as_box(bounds).indices_inside(cloud.positions))


def formats() -> ModuleType:
    """A program that uses only .pcac does not load the other formats."""
    return lazy.load("pcac_plugin.formats")
