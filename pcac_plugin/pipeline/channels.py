"""Find the scanners whose points take turns in a cloud, such as the two eyes of one LiDAR.

Each follows its own line, so a row says little about the next if another scanner took that. In a chunk of its own, a
scanner's points are a smooth line again.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.container import limits
from pcac_plugin.container.header import Header
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.efforts import Effort
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline import chunking

_LEAST_POINTS = 8192  # fewer do not repay a second chunk
_SAMPLE_RUNS, _RUN_POINTS = 4, 1024
_LEAST_TURNS = 0.05  # the share of rows that another scanner took than the row before
_LEAST_OCTAVES = 3.0  # by which, at those rows, the scanner's own last point is nearer than the row before
_LABEL_BITS = 1.0  # a point, for each doubling of the channels: the most that saying whose it is can cost


def by_channel(group: Cloud, header: Header, most: int, effort: Effort) -> list[np.ndarray] | None:
    """The ascending indices of each chunk, of about `most` points, if an attribute names such scanners."""
    if len(group) < _LEAST_POINTS:
        return None
    starts = (np.arange(_SAMPLE_RUNS) + 0.5) * (len(group) - _RUN_POINTS) // _SAMPLE_RUNS
    sample = rows(group, (starts.astype(np.intp)[:, None] + np.arange(_RUN_POINTS)).ravel())
    octaves = {name: _octaves_nearer(sample, values) for name, values in sample.attributes.items()}
    name = max(octaves, key=octaves.__getitem__, default=None)
    if name is None or octaves[name] < _LEAST_OCTAVES or not _pays(sample, name, header, effort):
        return None
    chunks: list[np.ndarray] = []
    for channel in _channels(group.attributes[name]):
        count = max(round(len(channel) / most), 1)
        if count > 1 and chunking.runs_overlap(group.positions[channel], count):  # it follows no line
            return None
        chunks += (channel[run] for run in chunking.runs(len(channel), count))
    return chunks if 1 < len(chunks) <= limits.MAX_GROUP_CHUNKS else None


def _channels(values: np.ndarray) -> list[np.ndarray]:
    """The indices of each value's rows. There are none if a group could not have a chunk for each value."""
    distinct = np.unique(values)
    return (
        [np.flatnonzero(values.ravel() == each) for each in distinct]
        if len(distinct) <= limits.MAX_GROUP_CHUNKS
        else []
    )


def _octaves_nearer(sample: Cloud, values: np.ndarray) -> float:
    """Where the value changes: how much nearer the last row with that value usually is than the row before."""
    if values.dtype.kind not in "biu" or values.size != len(sample):
        return 0.0
    values = values.ravel()
    if np.count_nonzero(values[1:] != values[:-1]) < _LEAST_TURNS * len(values) or not (found := _channels(values)):
        return 0.0
    turns = [(each[1:][np.diff(each) > 1], each[:-1][np.diff(each) > 1]) for each in found]
    here, own_last = (np.concatenate(side) for side in zip(*turns, strict=True))
    points = as_float64(sample.positions)
    with np.errstate(all="ignore"):
        far, near = (np.abs(points[here] - points[other]).sum(axis=1) for other in (here - 1, own_last))
        octaves = np.log2(far / near)
    octaves = octaves[np.isfinite(octaves)]
    return float(np.median(octaves)) if len(octaves) else 0.0


def _pays(sample: Cloud, name: str, header: Header, effort: Effort) -> bool:
    """Only coding tells: scanners that take turns in a fixed pattern are predicted well as they are."""

    def size_bytes(cloud: Cloud) -> int:
        cloud.color_range = header.color_range
        streams = ChunkEncoder(cloud, header, Options(effort=effort.estimator)).encode(None).streams
        return sum(len(stream.data) for stream in streams)

    channels = _channels(sample.attributes[name])
    label_bytes = len(sample) * _LABEL_BITS * np.log2(len(channels)) / 8
    return bool(size_bytes(rows(sample, np.concatenate(channels))) + label_bytes < size_bytes(sample))
