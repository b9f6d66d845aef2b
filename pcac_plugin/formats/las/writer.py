"""Cloud to LAS, LAZ or COPC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats import colors
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.las import copc, grid, laz, plan, points
from pcac_plugin.formats.las.draft import Draft
from pcac_plugin.formats.las.plan import Plan
from pcac_plugin.formats.las.summary import RecordSummary
from pcac_plugin.model import crs, geotiff
from pcac_plugin.model.cloud import Cloud, rows

NON_FINITE = "non-finite"


def write(file: BinaryIO, job: WriteJob) -> None:
    first = _converted(job.first, job)
    # The later batches of a LAS file fit where its first does. Any other cloud is looked through before it is written.
    is_settled = job.is_whole or (job.facts("las") and grid.is_known(job))

    def preview() -> Iterable[Cloud]:
        return [first] if is_settled else (first if one is job.first else _converted(one, job) for one in job.preview())

    def positions() -> Iterable[np.ndarray]:
        return [first.positions] if is_settled else (_finite(batch, job).positions for batch in job.preview())

    layout = plan.make(job, preview, prefers_legacy=bool(geotiff.to_tags(crs.of(job.first.metadata))))
    axes = grid.choose(positions, job)
    draft, packer = Draft(job, first, layout, axes), _Packer(job, layout, axes)
    blocks = packer.blocks(first if batch is job.first else _converted(batch, job) for batch in job.batches())
    if job.suffix == ".copc.laz":
        copc.write_points(file, draft, blocks, packer.summary)
    elif job.suffix == ".laz":
        laszip = draft.compressed()
        draft.write_start(file)
        laz.write_records(file, laszip, blocks)
    else:
        draft.write_start(file)
        file.writelines(block.data for block in blocks)
    draft.write_end(file, packer.summary)


class _Packer:
    """Turns batches into point records, and sums them up for the header."""

    def __init__(self, job: WriteJob, layout: Plan, axes: list[grid.AxisGrid]) -> None:
        self._job, self._layout, self._axes = job, layout, axes
        self._channel: int | None = None
        self.summary = RecordSummary(layout.standard, layout.extra, *zip(*axes, strict=True))

    def blocks(self, batches: Iterable[Cloud]) -> Iterator[np.ndarray]:
        """Records of shape (N, bytes), a few thousand at a time."""
        return (self._pack(rows(batch, block)) for batch in batches for block in points.blocks(len(batch)))

    def _pack(self, block: Cloud) -> np.ndarray:
        records = np.zeros((len(block), self._layout.point_bytes), np.uint8)
        for at, axis in enumerate(self._axes):
            self._layout.standard[at].put(records, grid.quantize(block.positions[:, at], axis, self._job))
        for slot in [*self._layout.standard[3:], *self._layout.extra]:
            if (stored := self._stored(slot, block)) is not None:
                slot.put(records, self._one_channel(stored) if slot.name == "scanner_channel" else stored)
        self._job.settle()
        self.summary.add(records)
        return records

    def _one_channel(self, channels: np.ndarray) -> np.ndarray:
        """lazrs garbles waveform fields where the scanner channel changes, so such points cannot go to LAZ."""
        if self._job.suffix != ".laz" or "wavepacket_index" not in self._layout.fields:
            return channels
        self._channel = int(channels[0]) if self._channel is None else self._channel
        if (channels != self._channel).any():
            self._job.lose("scanner_channel", "waveform fields beside a 'scanner_channel' that changes (.las can)")
        return np.full_like(channels, self._channel)

    def _stored(self, slot: points.Slot, block: Cloud) -> np.ndarray | None:
        if slot.name in self._layout.derived:
            return slot.stored(self._layout.derived[slot.name](block))
        if (field := self._layout.fields.get(slot.name)) is None:
            return None
        if (stored := self._layout.stored(slot, field, block)) is None:
            room = f"{slot.mask.bit_count()} bits" if slot.mask else slot.dtype.base.name
            self._job.lose(str(field.attribute), f"the values of {field.attribute!r} in the {room} of its field")
        return stored


def _converted(batch: Cloud, job: WriteJob) -> Cloud:
    """The batch with 16-bit colours and finite positions. Colours that came from LAS stay as they were there."""
    if colors.has_rgb(batch) and not (job.facts("las") and batch.attributes["colors"].dtype == np.uint16):
        batch = colors.with_levels(batch, 65535, job)
    return _finite(batch, job)


def _finite(batch: Cloud, job: WriteJob) -> Cloud:
    if np.isfinite(batch.positions).all():
        return batch
    job.lose(NON_FINITE, "points whose position is NaN or infinite")
    finite = rows(batch, np.flatnonzero(np.isfinite(batch.positions).all(axis=1)))
    finite.color_range = batch.color_range
    return finite
