"""LAS, LAZ or COPC to Cloud."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, notes
from pcac_plugin.formats.las import extras, header, laz, points
from pcac_plugin.formats.las.points import Slot
from pcac_plugin.formats.las.summary import RecordSummary
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_PROBE_BYTES = 1 << 20  # of the bytes that a header does not account for, these are looked at
_BOUNDS_SLACK = (
    0.01  # of the extent: by this much, and half a step, points may pass bounds that are still to be trusted
)


def count_points(source: SourceFile) -> int:
    return _read_header(source)[1].get("count", 0)


def read(source: SourceFile) -> Iterator[Cloud]:
    fixed, facts, own_records = _read_header(source)
    scale, offset = facts["scale"], facts["offset"]
    standard, extra = points.standard_slots(facts["point_format"]), extras.slots_of(facts)
    axes = [standard[at]._replace(name=name, scaling=(scale[at], offset[at])) for at, name in enumerate("xyz")]
    header_notes = notes.from_json(own_records.get(header.NOTES, b""))
    if "color_range" in header_notes:
        facts["notes_color_range"] = True
    for records in _batches(source, fixed, own_records.get(header.LASZIP)):
        cloud, field_facts = fields.assemble(_columns(records, axes + standard[3:] + extra), points.STYLE)
        field_facts.pop("dtypes", None)  # the point format and the descriptors give them
        is_whole = len(records) == fixed["count"]
        field_facts |= _add_remainders(cloud, records, extra, is_whole)
        if is_whole:
            summary = RecordSummary(standard, extra, scale, offset)
            for rows in points.blocks(len(records)):
                summary.add(records[rows])
            field_facts["summary_checksum"] = summary.checksum()
        notes.apply(header_notes, cloud)
        cloud.metadata |= {"las": facts | field_facts, "position_grid": {"scale": scale, "offset": offset}}
        yield cloud


def _read_header(source: SourceFile) -> tuple[np.void, dict[str, Any], dict[tuple[str, int], bytes]]:
    """The header with the true count, the facts to keep, and the records that are not among them."""
    fixed, facts = header.read(source)
    point_format, point_bytes = int(fixed["point_format"]) & 0x3F, int(fixed["point_bytes"])
    if point_format not in points.FORMATS:
        raise UnsupportedError(f"unknown point format {point_format}")
    if point_bytes < points.standard_slots(point_format)[-1].end:
        raise CorruptError(f"point format {point_format} takes more than {point_bytes} bytes")
    own_records = _remove_own_records(facts)
    extras.apply_all_scaling(facts)
    if fixed["point_format"] & header.COMPRESSED_BIT:
        facts["suffix"] = ".copc.laz" if any(user == header.COPC_USER for user, _ in own_records) else ".laz"
    else:
        facts["suffix"], fixed["count"] = ".las", _true_count(source, fixed)
    facts = {key: value for key, value in (facts | {"count": int(fixed["count"])}).items() if value}
    return fixed, facts | {"point_format": point_format, "point_bytes": point_bytes}, own_records


def _remove_own_records(facts: dict[str, Any]) -> dict[tuple[str, int], bytes]:
    """Take out the records that the writer makes anew, and COPC's index, which is of no other file."""
    own = {}
    for key in ("vlrs", "evlrs"):
        for record in facts[key]:
            if header.kind_of(record) in (header.LASZIP, header.NOTES) or record["user"] == header.COPC_USER:
                own[header.kind_of(record)] = record["data"]
        facts[key] = [record for record in facts[key] if header.kind_of(record) not in own]
    return own


def _true_count(source: SourceFile, fixed: np.void) -> int:
    """The number of uncompressed records, which is more than the header's if further whole ones lie within its bounds.

    Other bytes after the points must be zeros, or too few for a point.
    """
    count, point_bytes, start = int(fixed["count"]), int(fixed["point_bytes"]), int(fixed["points_at"])
    source.file.seek(start)
    source.require(count * point_bytes, f"{count:,} points")
    room = int(fixed["evlrs_at"]) - start
    if count and room < count * point_bytes:
        raise CorruptError(f"{count:,} points do not fit before the extended records")
    if (spare := room - count * point_bytes) <= 0:
        return count
    head = source.file.read(min(room, _PROBE_BYTES))
    source.file.seek(start + count * point_bytes)
    rest = source.file.read(min(spare, _PROBE_BYTES))
    if count > 1 and spare % count == 0 and not _are_points(head[: count * point_bytes], fixed):
        raise CorruptError(f"the header has points of {point_bytes} bytes, but the file's seem to take {room // count}")
    if spare < point_bytes or not any(rest):
        return count
    if spare % point_bytes or not _are_points(rest, fixed):
        raise CorruptError(f"{spare:,} bytes follow the {count:,} points that the header counts; it may be too low")
    return room // point_bytes


def _are_points(data: bytes, fixed: np.void) -> bool:
    """Whether records lie within the header's bounds. A writer that was stopped left no count and no bounds."""
    if not fixed["count"] and not fixed["bounds"].any():
        return True
    point_bytes = int(fixed["point_bytes"])
    integers = np.ndarray((len(data) // point_bytes, 3), "<i4", data, strides=(point_bytes, 4))
    high, low = fixed["bounds"].T
    with np.errstate(all="ignore"):
        positions, slack = (
            integers * fixed["scale"] + fixed["offset"],
            (high - low) * _BOUNDS_SLACK + abs(fixed["scale"]) / 2,
        )
        return bool(((low - slack <= positions) & (positions <= high + slack)).all())


def _batches(source: SourceFile, fixed: np.void, laszip: bytes | None) -> Iterator[np.ndarray]:
    count, point_bytes, end = int(fixed["count"]), int(fixed["point_bytes"]), int(fixed["evlrs_at"])
    source.file.seek(int(fixed["points_at"]))
    if not fixed["point_format"] & header.COMPRESSED_BIT:
        for size in source.batch_sizes(count):
            yield source.records(np.dtype(np.uint8), size * point_bytes, "the points").reshape(size, point_bytes)
    elif not laszip:
        raise CorruptError("the points are compressed, but there is no LAZ record")
    elif count:
        yield from laz.read_records(source, laszip, count, point_bytes, end)
    else:
        laz.check_empty(source, laszip, point_bytes, end)
        yield np.empty((0, point_bytes), np.uint8)


def _columns(records: np.ndarray, slots: list[Slot]) -> dict[str, np.ndarray]:
    columns = {slot.name: np.empty((len(records), *slot.dtype.shape), slot.values(records[:0]).dtype) for slot in slots}
    for rows in points.blocks(len(records)):
        for slot in slots:
            columns[slot.name][rows] = slot.values(records[rows])
    return columns


def _add_remainders(cloud: Cloud, records: np.ndarray, extra: list[Slot], is_whole: bool) -> dict[str, Any]:
    """Keep the last bits that scaling loses, as an attribute. Returns the fact that says which field each is of."""
    names = {}
    for slot in extra:
        if not slot.is_reversible and ((remainders := slot.remainders(records)).any() or not is_whole):
            names[slot.name] = extras.free_name(f"{slot.name}_remainder", set(cloud.attributes))
            cloud.attributes[names[slot.name]] = remainders
    return {"remainders": names} if names else {}
