"""LiDAR sweeps: rows of little-endian float32 with no header, as KITTI (.bin) and nuScenes (.pcd.bin) have them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats import fields, guess, notes
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError

_USUAL = {".bin": ["x", "y", "z", "intensity"], ".pcd.bin": ["x", "y", "z", "intensity", "ring"]}
_VALUE = np.dtype("<f4")
_WIDTHS = range(3, 17)
_SAMPLE_VALUES = 1 << 13
_NORMAL_ROWS = 256
_CLEAR_GAIN = 0.15  # in separation, for a multiple of a width that fits: alternating returns or rings give less


def read(source: SourceFile) -> Iterator[Cloud]:
    given, usual = source.column_names(), _USUAL[source.suffix]
    width = len(given) if isinstance(given, list) else given or len(usual)
    size_bytes = source.remaining_bytes()
    values = source.records(_VALUE, size_bytes // _VALUE.itemsize, "the sweep")
    if not isinstance(given, list) and (evident := _evident_width(values, width)) != width:
        names = _names(values, evident, usual)
        advice = evident if names == _names(values[:0], evident, usual) else ",".join(names)
        raise CorruptError(
            f"the values repeat in rows of {evident}, not {width}; pass columns={advice!r}, "
            "or name each column to read it as you say"
        )
    if size_bytes % (width * _VALUE.itemsize):
        raise CorruptError(
            f"{size_bytes:,} bytes are not whole rows of {width} floats: the file is cut short, or needs columns="
        )
    names = given if isinstance(given, list) else _names(values, width, usual)
    cloud = fields.from_table(values.reshape(-1, width), names)
    if names != usual:
        cloud.metadata["sweep"] = {"suffix": source.suffix, "fields": names}
    yield cloud


def write(file: BinaryIO, job: WriteJob) -> None:
    """A column that the cloud lacks is written as zeros, since readers count on it."""
    facts = job.facts("sweep")
    names = facts["fields"] if facts.get("suffix") == job.suffix else _USUAL[job.suffix]
    used = [name for name in names if name != fields.SKIP]
    layout = {field.name: field for field in fields.lay_out(job.first, {"fields": used}, fields.NameStyle())}
    for field in layout.values():
        if field.name not in names:
            job.lose(str(field.attribute), repr(field.attribute))
    notes.refuse(job)
    for batch in job.batches():
        zeros = np.zeros(len(batch), _VALUE)
        columns = [layout[name]._replace(dtype=_VALUE).cast(batch, job) if name in layout else zeros for name in names]
        job.settle()
        file.write(fields.interleave(columns))


def _names(values: np.ndarray, width: int, usual: list[str]) -> list[str]:
    return usual[:width] if width <= len(usual) else guess.sweep_names(_sample_columns(values, width), usual)


def _sample_columns(values: np.ndarray, width: int) -> list[np.ndarray]:
    rows = values.reshape(-1, width)
    return list(rows[:: values.size // _SAMPLE_VALUES + 1].T)


def _evident_width(values: np.ndarray, width: int) -> int:
    """`width`, unless the values show another.

    A size often divides by several widths. But x, z and intensity have sizes of their own, and only the true width
    and its multiples keep them in separate columns; any other mixes them. Normals show it by their unit length.
    """
    sample = values[:_SAMPLE_VALUES]
    if len(sample) < 8 * width:
        return width
    widths = [other for other in _WIDTHS if len(values) % other == 0]
    starts = (sample[: _NORMAL_ROWS * other].reshape(-1, other) for other in widths)
    with_normals = (rows.shape[1] for rows in starts if guess.has_normals(list(rows.T)))
    return next(with_normals, None) or _by_separation(sample, width, widths)


def _by_separation(sample: np.ndarray, width: int, widths: list[int]) -> int:
    rankings = [np.searchsorted(np.sort(values), values).astype(np.float64) for values in (sample, np.abs(sample))]
    separations = {other: max(_separation(ranks, other) for ranks in rankings) for other in {width, *widths}}
    chances = {other: 0.05 + 8 * other / len(sample) for other in widths}
    own, found = separations[width], width
    for other in widths:
        separation, chance = separations[other], chances[other]
        is_part = width % other == 0 and separation > max(chance, 0.95 * own)
        if other % width and (separation > chance + 2 * own or is_part):
            found = other
            break
    for other in widths:  # x, y, z and a colour also repeat in threes, but far less plainly than in sixes
        if other % found == 0 and separations[other] > separations[found] + max(chances[other], _CLEAR_GAIN):
            found = other
    return found


def _separation(ranks: np.ndarray, width: int) -> float:
    """The share of the variance that lies between columns."""
    return float(ranks[: len(ranks) // width * width].reshape(-1, width).mean(axis=0).var() / (ranks.var() or 1))
