"""Cloud to LAS or LAZ. The header is written last, when the counts and bounds are known."""

from __future__ import annotations

from typing import Any, BinaryIO

import lazrs
import numpy as np

from pcac_plugin.formats import colors, notes
from pcac_plugin.formats.job import Job
from pcac_plugin.formats.las import grid, header, laz, plan, points
from pcac_plugin.formats.las.header import Record
from pcac_plugin.formats.las.plan import Plan
from pcac_plugin.model import crs, geotiff
from pcac_plugin.model.cloud import Cloud

NON_FINITE = "non-finite"
_NEW_FILE: dict[str, Any] = {"version": [1, 4], "system": "OTHER", "software": "pcac"}
_LEAST_MINOR_VERSION = (0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4)  # by point format
_LEGACY_MAX_POINTS = 2**32 - 1


def write(file: BinaryIO, job: Job) -> None:
    facts = job.facts("las") or _NEW_FILE
    first = _converted(job.first, job)
    crs_records = _new_crs(job)
    layout = plan.make(job, first, needs_legacy=any(one["id"] != crs.LAS_WKT for one in crs_records or ()))
    vlrs, evlrs = _records(job, first, layout, crs_records)
    laszip = None
    if job.suffix == ".laz":
        laszip = lazrs.LazVlr.new_for_compression(layout.point_format, layout.point_bytes - layout.standard[-1].end)
        vlrs.append(header.new_record(header.LASZIP, bytes(laszip.record_data()), "https://laszip.org"))
    packer = _Packer(job, layout, grid.choose(first.positions, job))
    fixed = _header(facts, packer, vlrs, evlrs, crs_records)
    fixed["point_format"] |= header.COMPRESSED_BIT if laszip else 0
    fixed_bytes = header.size_of(int(fixed["version"][1]))

    file.write(bytes(fixed_bytes) + facts.get("header_padding", b""))
    fixed["header_bytes"] = file.tell()
    file.write(b"".join(map(header.compose_record, vlrs)) + facts.get("vlr_padding", b""))
    fixed["points_at"] = file.tell()
    batches = (first if batch is job.first else _converted(batch, job) for batch in job.batches())
    blocks = (packer.pack(_rows(batch, rows)) for batch in batches for rows in points.blocks(len(batch)))
    if laszip:
        laz.write_records(file, laszip, blocks)
    else:
        file.writelines(block.data for block in blocks)
    fixed["evlrs_at"] = file.tell() if evlrs else 0
    for record in evlrs:
        if header.kind_of(record) == header.WAVEFORMS:
            fixed["waveforms_at"] = file.tell()
        file.write(header.compose_record(record, extended=True))
    packer.summarize(fixed, facts)
    end = file.tell()
    file.seek(0)
    file.write(fixed.tobytes()[:fixed_bytes])
    file.seek(end)


class _Packer:
    """Turns batches into point records, and keeps the counts and bounds for the header."""

    def __init__(self, job: Job, layout: Plan, axes: list[grid.Axis]) -> None:
        self.job, self.layout, self.axes = job, layout, axes
        self._by_return = np.zeros(16, np.int64)
        self._channel: int | None = None
        self._extremes: list[list[float]] = [[], [], []]

    def pack(self, batch: Cloud) -> np.ndarray:
        records = np.zeros((len(batch), self.layout.point_bytes), np.uint8)
        for at, axis in enumerate(self.axes):
            integers = grid.quantize(batch.positions[:, at], axis, self.job)
            self.layout.standard[at].put(records, integers)
            self._extremes[at] += [one * axis.scale + axis.offset for one in (integers.min(), integers.max())]
        for slot in [*self.layout.standard[3:], *self.layout.extras]:
            if (stored := self._stored(slot, batch)) is not None:
                slot.put(records, self._one_channel(stored) if slot.name == "scanner_channel" else stored)
            if slot.name == "return_number":
                self._by_return += np.bincount(slot.get(records), minlength=16)
        self.job.settle()
        return records.ravel()

    def summarize(self, fixed: np.ndarray, facts: dict[str, Any]) -> None:
        """Many writers round their bounds outwards. Those stay while they are of as many points, and hold them."""
        count = int(self._by_return.sum())
        bounds = np.array([[max(values, default=0), min(values, default=0)] for values in self._extremes])
        excess = (bounds - fixed["bounds"]) * [1, -1]
        if count != facts.get("count") or not (excess <= np.abs(fixed["scale"])[:, None]).all():
            fixed["bounds"] = bounds
        by_return = self._by_return[1:] * (not facts.get("omits_return_counts"))
        fixed["count"], fixed["by_return"] = count, by_return
        if count <= _LEGACY_MAX_POINTS and (fixed["version"][1] < 4 or facts.get("has_legacy_counts")):
            fixed["legacy_count"], fixed["legacy_by_return"] = count, by_return[:5]

    def _one_channel(self, channels: np.ndarray) -> np.ndarray:
        """lazrs garbles waveform fields where the scanner channel changes, so such points cannot go to LAZ."""
        if self.job.suffix != ".laz" or "wavepacket_index" not in self.layout.sources:
            return channels
        self._channel = int(channels[0]) if self._channel is None else self._channel
        if (channels != self._channel).any():
            self.job.lose("scanner_channel", "waveform fields beside a 'scanner_channel' that changes (.las can)")
        return np.full_like(channels, self._channel)

    def _stored(self, slot: points.Slot, batch: Cloud) -> np.ndarray | None:
        if (field := self.layout.sources.get(slot.name)) is None:
            return np.ones(len(batch), np.uint8) if slot.name in ("return_number", "number_of_returns") else None
        if (stored := slot.stored(field.values(batch))) is None:
            room = f"{slot.mask.bit_count()} bits" if slot.mask else slot.dtype.base.name
            self.job.lose(str(field.attribute), f"the values of {field.attribute!r} in the {room} of its field")
        return stored


def _converted(batch: Cloud, job: Job) -> Cloud:
    """The batch with 16-bit colours and finite positions. Colours that came from LAS stay as they were there."""
    if colors.has_rgb(batch) and not (job.facts("las") and batch.attributes["colors"].dtype == np.uint16):
        batch = colors.with_levels(batch, 65535, job)
    if np.isfinite(batch.positions).all():
        return batch
    job.lose(NON_FINITE, "points whose position is NaN or infinite")
    return _rows(batch, np.isfinite(batch.positions).all(axis=1))


def _rows(batch: Cloud, rows: slice | np.ndarray) -> Cloud:
    attributes = {name: values[rows] for name, values in batch.attributes.items()}
    return Cloud(batch.positions[rows], attributes, color_range=batch.color_range)


def _new_crs(job: Job) -> list[Record] | None:
    """The records that replace the source's coordinate system, or None to keep those."""
    if "crs" in job.drop:
        return []
    stated: Any = job.first.metadata.get("crs")
    tags = (
        {crs.LAS_WKT: stated.encode(errors="surrogateescape") + b"\0"}
        if crs.is_wkt(stated)
        else geotiff.to_tags(stated)
    )
    return [header.new_record((crs.LAS_USER, tag), data) for tag, data in tags.items()] or None


def _records(job: Job, first: Cloud, layout: Plan, crs_records: list[Record] | None) -> tuple[list[Record], ...]:
    facts = job.facts("las")
    descriptors = b"".join(slot.descriptor for slot in layout.extras)
    former = b"".join(slot.descriptor for slot in points.extra_slots(facts)) if "point_format" in facts else b""
    added = list(crs_records or ())
    if descriptors and descriptors != former:
        added.append(header.new_record(header.EXTRA_BYTES, descriptors, "Extra Bytes Record"))
    held = ["crs"] if crs_records is not None or not job.first.metadata.get("crs") else []
    if text := notes.to_json(job, held, first):
        added.append(header.new_record(header.NOTES, text.encode()))

    def kept(key: str) -> list[Record]:
        return [
            record
            for record in facts.get(key, ())
            if (crs_records is None or not crs.is_in(record))
            and (descriptors == former or header.kind_of(record) != header.EXTRA_BYTES)
        ]

    small = [record for record in added if len(record["data"]) <= header.MAX_VLR_BYTES]
    return kept("vlrs") + small, kept("evlrs") + [record for record in added if record not in small]


def _header(
    facts: dict[str, Any], packer: _Packer, vlrs: list[Record], evlrs: list[Record], crs_records: list[Record] | None
) -> np.ndarray:
    fixed, point_format = header.compose(facts), packer.layout.point_format
    needs_1_4 = packer.job.count > _LEGACY_MAX_POINTS or any(header.kind_of(one) != header.WAVEFORMS for one in evlrs)
    if crs_records or not packer.job.facts("las"):
        is_wkt = all(record["id"] == crs.LAS_WKT for record in crs_records or ())
        fixed["global_encoding"] = int(fixed["global_encoding"]) & ~header.WKT_BIT | header.WKT_BIT * is_wkt
        needs_1_4 |= is_wkt
    fixed["version"][1] = max(fixed["version"][1], _LEAST_MINOR_VERSION[point_format], 4 * needs_1_4)
    fixed["point_format"], fixed["point_bytes"] = point_format, packer.layout.point_bytes
    fixed["vlr_count"], fixed["evlr_count"] = len(vlrs), len(evlrs)
    fixed["scale"], fixed["offset"] = zip(*packer.axes, strict=True)
    return fixed
