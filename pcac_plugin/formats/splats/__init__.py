"""The formats that hold only Gaussian splats: SPZ, SOG and .splat here, and compressed PLY through the PLY module."""

from __future__ import annotations

from collections.abc import Iterator

from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.splats import records, sog, spz
from pcac_plugin.formats.splats.spz import write
from pcac_plugin.model.cloud import Cloud

__all__ = ["count_points", "read", "write"]

_READERS = {".spz": spz, ".sog": sog, ".splat": records}


def count_points(source: SourceFile) -> int:
    return _READERS[source.suffix].count_points(source)


def read(source: SourceFile) -> Iterator[Cloud]:
    return _READERS[source.suffix].read(source)
