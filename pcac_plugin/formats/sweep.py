"""LiDAR sweeps: rows of little-endian float32 with no header, as KITTI (.bin) and nuScenes (.pcd.bin) have them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats import fields, notes
from pcac_plugin.formats.job import Job
from pcac_plugin.formats.source import Source
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError

_USUAL = {".bin": ["x", "y", "z", "intensity"], ".pcd.bin": ["x", "y", "z", "intensity", "ring"]}
_VALUE = np.dtype("<f4")
_WIDTHS = range(3, 17)
_SAMPLE_VALUES = 1 << 14


def read(source: Source) -> Iterator[Cloud]:
    names = _names(source)
    size_bytes = source.remaining_bytes()
    values = source.records(_VALUE, size_bytes // _VALUE.itemsize, "the sweep")
    width = len(names) if isinstance(source.column_names(), list) else _evident_width(values, len(names))
    if width != len(names):
        raise CorruptError(
            f"the values repeat in rows of {width}, not {len(names)}; pass columns={width} (--columns), "
            "or name each column to read it as you say"
        )
    if size_bytes % (width * _VALUE.itemsize):
        raise CorruptError(
            f"{size_bytes:,} bytes are not whole rows of {width} floats: the file is cut short, or needs columns="
        )
    cloud, _ = fields.assemble(dict(zip(names, values.reshape(-1, width).T, strict=True)), fields.Style())
    if names != _USUAL[source.suffix]:
        cloud.metadata["sweep"] = {"suffix": source.suffix, "fields": names}
    yield cloud


def write(file: BinaryIO, job: Job) -> None:
    """A column that the cloud lacks is written as zeros, since readers count on it."""
    facts = job.facts("sweep")
    names = facts["fields"] if facts.get("suffix") == job.suffix else _USUAL[job.suffix]
    layout = {field.name: field for field in fields.lay_out(job.first, {"fields": names}, fields.Style())}
    for field in layout.values():
        if field.name not in names:
            job.lose(str(field.attribute), repr(field.attribute))
    notes.refuse(job)
    for batch in job.batches():
        zeros = np.zeros(len(batch), _VALUE)
        columns = [layout[name]._replace(dtype=_VALUE).cast(batch, job) if name in layout else zeros for name in names]
        job.settle()
        file.write(fields.interleave(columns))


def _names(source: Source) -> list[str]:
    usual = _USUAL[source.suffix]
    names = source.column_names() or usual
    if not isinstance(names, list):
        names = [usual[at] if at < len(usual) else f"column_{at + 1}" for at in range(names)]
    fields.check_distinct(names)
    return names


def _evident_width(values: np.ndarray, width: int) -> int:
    """`width`, unless the values show another.

    A size often divides by several widths. But x, z and intensity have sizes of their own, and only the true width
    and its multiples keep them in separate columns; any other mixes them.
    """
    sample = np.abs(values[:_SAMPLE_VALUES])
    ranks = np.searchsorted(np.sort(sample), sample).astype(np.float64)
    if len(ranks) < 8 * width or not ranks.std():
        return width
    own = _separation(ranks, width)
    for other in _WIDTHS:
        if other % width and len(values) % other == 0:
            separation, chance = _separation(ranks, other), 0.05 + 8 * other / len(ranks)
            if separation > chance + 2 * own or (width % other == 0 and separation > max(chance, 0.95 * own)):
                return other
    return width


def _separation(ranks: np.ndarray, width: int) -> float:
    """The share of the variance that lies between columns."""
    return float(ranks[: len(ranks) // width * width].reshape(-1, width).mean(axis=0).var() / ranks.var())
