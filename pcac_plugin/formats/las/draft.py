"""The header and records of a LAS file that is being written: the source's, changed where the cloud differs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, BinaryIO

import lazrs

from pcac_plugin.formats import las_notes, notes
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.las import extras, header, points
from pcac_plugin.formats.las.grid import AxisGrid
from pcac_plugin.formats.las.header import Record
from pcac_plugin.formats.las.plan import Plan
from pcac_plugin.formats.las.summary import LEGACY_MAX_POINTS, RecordSummary
from pcac_plugin.model import crs, geotiff
from pcac_plugin.model.cloud import Cloud

_NEW_FILE: dict[str, Any] = {"version": [1, 4], "system": "OTHER", "software": "pcac"}
_LEAST_MINOR_VERSION = (0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4)  # by point format
_SPATIAL_INDEX = ("LAStools", 30)


class Draft:
    """Written twice: before the points to set its room aside, and after them with their summary."""

    def __init__(self, job: WriteJob, first: Cloud, layout: Plan, axes: list[AxisGrid]) -> None:
        self._job, self._layout, self._facts = job, layout, job.facts("las") or _NEW_FILE
        self._is_copc = job.suffix == ".copc.laz"
        self._clock = las_notes.clock_of(job.first.metadata)
        self.fixed = header.compose(self._facts)
        self.fixed["point_format"], self.fixed["point_bytes"] = layout.point_format, layout.point_bytes
        self.fixed["scale"], self.fixed["offset"] = zip(*axes, strict=True)
        self.vlrs, self.evlrs = (
            [record | {"data": extras.data_of(record)} for record in self._facts.get(key, ())]
            for key in ("vlrs", "evlrs")
        )
        if "waveforms" in job.drop:
            self.evlrs = [record for record in self.evlrs if not las_notes.is_waveforms(record)]
            self._set_bit(header.INTERNAL_WAVEFORMS_BIT, False)
        holds_crs = self._state_crs()
        self._describe_extras()
        self._add_notes(first, holds_crs)
        self._padding = self._facts.get("header_padding", b"")
        self._settle_version()

    def compressed(self, variable_chunks: bool = False) -> lazrs.LazVlr:
        """Make this the header of a LAZ file. Returns the settings to compress with."""
        extra_bytes = self._layout.point_bytes - self._layout.standard[-1].end
        laszip = lazrs.LazVlr.new_for_compression(self._layout.point_format, extra_bytes, variable_chunks)
        self.vlrs.append(header.new_record(header.LASZIP, bytes(laszip.record_data()), "https://laszip.org"))
        self.fixed["point_format"] |= header.COMPRESSED_BIT
        return laszip

    def write_start(self, file: BinaryIO) -> None:
        """Write everything before the points, at the start of the file."""
        fixed_bytes = header.size_of(int(self.fixed["version"][1]))
        vlrs = b"".join(map(header.compose_record, self.vlrs)) + self._facts.get("vlr_padding", b"")
        self.fixed["header_bytes"] = fixed_bytes + len(self._padding)
        self.fixed["points_at"] = int(self.fixed["header_bytes"]) + len(vlrs)
        self.fixed["vlr_count"] = len(self.vlrs)
        file.seek(0)
        file.write(self.fixed.tobytes()[:fixed_bytes] + self._padding + vlrs)

    def write_end(self, file: BinaryIO, summary: RecordSummary) -> None:
        """Write the extended records after the points, and then the start again."""
        self._summarize(summary)
        self.fixed["evlrs_at"], self.fixed["evlr_count"] = file.tell() if self.evlrs else 0, len(self.evlrs)
        for record in self.evlrs:
            if las_notes.is_waveforms(record):
                self.fixed["waveforms_at"] = file.tell()
            file.write(header.compose_record(record, extended=True))
        end = file.tell()
        self.write_start(file)
        file.seek(end)

    def _state_crs(self) -> bool:
        """Replace the source's records unless they still do. Returns whether records say all that there is to say."""
        stated = None if "crs" in self._job.drop else crs.of(self._job.first.metadata)
        if self._keeps_crs_records(stated):
            return True
        needs_wkt = self._layout.point_format >= points.FIRST_EXTENDED_FORMAT
        tags = {} if stated is None else _crs_tags(stated, needs_wkt, allows_wkt=self.fixed["version"][1] >= 4)
        self._replace(crs.is_in, [header.new_record((crs.LAS_USER, tag), data) for tag, data in tags.items()])
        self._set_bit(header.WKT_BIT, crs.LAS_WKT in tags if tags else needs_wkt)
        if crs.LAS_WKT in tags:
            self._require_version(4)
        return bool(tags) or stated is None

    def _keeps_crs_records(self, stated: Any) -> bool:
        """They stay unless the cloud states a system of its own, or none, or COPC needs theirs as WKT."""
        if self._facts is _NEW_FILE or "crs" in self._job.first.metadata or "crs" in self._job.drop:
            return False
        return not self._is_copc or bool(crs.is_wkt(stated) and self.fixed["global_encoding"] & header.WKT_BIT)

    def _describe_extras(self) -> None:
        descriptors = b"".join(slot.descriptor for slot in self._layout.extra)
        if descriptors != b"".join(slot.descriptor for slot in extras.slots_of(self._facts)):
            records = [header.new_record(header.EXTRA_BYTES, descriptors, "Extra Bytes Record")] if descriptors else []
            self._replace(lambda record: header.kind_of(record) == header.EXTRA_BYTES, records)

    def _add_notes(self, first: Cloud, holds_crs: bool) -> None:
        held = [las_notes.TYPE, las_notes.OFFSET, *["crs"] * holds_crs]
        if self._is_copc:
            held.append("grid")  # the points leave their order
        # A file that had no note on its colours' range gets none for the same points.
        is_as_it_was = self._job.count == self._facts.get("count") and "notes_color_range" not in self._facts
        if text := notes.to_json(self._job, held, None if is_as_it_was and _are_deep(first) else first):
            self._add([header.new_record(header.NOTES, text.encode())])

    def _settle_version(self) -> None:
        self._require_version(_LEAST_MINOR_VERSION[self._layout.point_format])
        if self._job.count > LEGACY_MAX_POINTS or not all(map(las_notes.is_waveforms, self.evlrs)):
            self._require_version(4)
        if self._clock.type == las_notes.STANDARD and not self.fixed["global_encoding"] & las_notes.STANDARD_BIT:
            self._require_version(2)
        if self._is_copc:
            self.fixed["version"][1], self._padding = 4, b""
            if self._clock.offset is not None:
                self._job.lose(las_notes.OFFSET, f"the time offset of LAS 1.5, {las_notes.OFFSET!r}")
        elif self._clock.offset is not None and self.fixed["version"][1] < 5:
            self.fixed["version"][1], self._padding = 5, bytes(las_notes.TIMES.size) + self._padding
        elif self.fixed["version"][1] == 5:
            self._padding = self._padding.ljust(las_notes.TIMES.size, b"\0")

    def _summarize(self, summary: RecordSummary) -> None:
        summary.fill(self.fixed, self._facts)
        descriptors = summary.new_descriptors(self._facts)
        for records in (self.vlrs, self.evlrs):
            records[:] = [extras.replace_descriptors(record, descriptors) for record in records]
        if self._is_copc or summary.count != self._facts.get("count"):
            self.evlrs = [record for record in self.evlrs if header.kind_of(record) != _SPATIAL_INDEX]
        self._state_times(summary)

    def _state_times(self, summary: RecordSummary) -> None:
        first, last = summary.time_range()
        time_type = self._clock.type or las_notes.type_shown_by(first, last)
        self._set_bit(las_notes.STANDARD_BIT, time_type == las_notes.STANDARD)
        if self.fixed["version"][1] == 5 or self._is_copc:
            self._set_bit(las_notes.OFFSET_BIT, self._clock.offset is not None and not self._is_copc)
        if self.fixed["version"][1] == 5:
            *stated_range, offset = las_notes.TIMES.unpack_from(self._padding)
            time_range = stated_range if summary.is_unchanged(self._facts) else (last, first)
            times = las_notes.TIMES.pack(*time_range, offset if self._clock.offset is None else int(self._clock.offset))
            self._padding = times + self._padding[len(times) :]

    def _replace(self, is_old: Callable[[Record], bool], records: list[Record]) -> None:
        self.vlrs, self.evlrs = ([one for one in kept if not is_old(one)] for kept in (self.vlrs, self.evlrs))
        self._add(records)

    def _add(self, records: list[Record]) -> None:
        """One too long for the header goes after the points."""
        for record in records:
            (self.vlrs if len(record["data"]) <= header.MAX_VLR_BYTES else self.evlrs).append(record)

    def _require_version(self, minor: int) -> None:
        self.fixed["version"][1] = max(self.fixed["version"][1], minor)

    def _set_bit(self, bit: int, is_set: bool) -> None:
        self.fixed["global_encoding"] = int(self.fixed["global_encoding"]) & ~bit | bit * is_set


def _crs_tags(stated: Any, needs_wkt: bool, allows_wkt: bool) -> geotiff.Tags:
    """The records' data by their ids: WKT, or GeoTIFF keys for an older file. Empty for an unknown system."""
    keys = geotiff.to_tags(stated) if allows_wkt or needs_wkt or crs.is_wkt(stated) else crs.to_geotiff(stated)
    if (needs_wkt or not keys) and (wkt := crs.to_wkt(stated)):
        return {crs.LAS_WKT: wkt.encode(errors="surrogateescape") + b"\0"}
    return keys


def _are_deep(cloud: Cloud) -> bool:
    """Whether there are colours of more than 8 bits."""
    return "colors" in cloud.attributes and cloud.attributes["colors"].max(initial=0) > 255
