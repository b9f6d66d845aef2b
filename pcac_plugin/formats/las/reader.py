"""LAS, LAZ or COPC to Cloud."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.formats import fields, notes
from pcac_plugin.formats.las import header, laz, points
from pcac_plugin.formats.source import Source
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_COPC_USER = "copc"


def count_points(source: Source) -> int:
    return int(header.read(source)[0]["count"])


def read(source: Source) -> Iterator[Cloud]:
    fixed, facts = header.read(source)
    facts |= {"point_format": int(fixed["point_format"]) & 0x3F, "point_bytes": int(fixed["point_bytes"])}
    if facts["point_format"] not in points.FORMATS:
        raise UnsupportedError(f"unknown point format {facts['point_format']}")
    standard = points.standard_slots(facts["point_format"])
    if facts["point_bytes"] < standard[-1].end:
        raise CorruptError(f"point format {facts['point_format']} takes more than {facts['point_bytes']} bytes")
    scale, offset = facts["scale"], facts["offset"]
    axes = [standard[at]._replace(name=name, scaling=(scale[at], offset[at])) for at, name in enumerate("xyz")]
    slots = axes + standard[3:] + points.extra_slots(facts)
    own = _remove_own_records(facts)
    header_notes = notes.from_json(own.get(header.NOTES, b""))
    facts = {key: value for key, value in facts.items() if value or key == "point_format"}
    for records in _batches(source, fixed, own.get(header.LASZIP)):
        cloud, field_facts = fields.assemble(_columns(records, slots), points.STYLE)
        field_facts.pop("dtypes", None)  # the point format and the descriptors give them
        notes.apply(header_notes, cloud)
        cloud.metadata |= {"las": facts | field_facts, "position_grid": {"scale": scale, "offset": offset}}
        yield cloud


def _columns(records: np.ndarray, slots: list[points.Slot]) -> dict[str, np.ndarray]:
    columns = {slot.name: np.empty((len(records), *slot.dtype.shape), slot.get(records[:0]).dtype) for slot in slots}
    with np.errstate(over="ignore"):
        for rows in points.blocks(len(records)):
            for slot in slots:
                columns[slot.name][rows] = slot.get(records[rows])
    return columns


def _remove_own_records(facts: dict[str, Any]) -> dict[tuple[str, int], bytes]:
    """Take out the records that the writer makes anew, and COPC's index, which is of no other file."""
    own = {}
    for key in ("vlrs", "evlrs"):
        for record in facts[key]:
            if header.kind_of(record) in (header.LASZIP, header.NOTES) or record["user"] == _COPC_USER:
                own[header.kind_of(record)] = record["data"]
        facts[key] = [record for record in facts[key] if header.kind_of(record) not in own]
    return own


def _batches(source: Source, fixed: np.void, laszip: bytes | None) -> Iterator[np.ndarray]:
    count, point_bytes = int(fixed["count"]), int(fixed["point_bytes"])
    source.file.seek(int(fixed["points_at"]))
    if fixed["point_format"] & header.COMPRESSED_BIT and count:
        if not laszip:
            raise CorruptError("the points are compressed, but there is no LAZ record")
        yield from laz.read_records(source, laszip, count, point_bytes)
        return
    source.require(count * point_bytes, f"{count:,} points")
    if count and fixed["evlr_count"] and source.file.tell() + count * point_bytes > int(fixed["evlrs_at"]):
        raise CorruptError(f"{count:,} points do not fit before the extended records")
    for size in source.batch_sizes(count):
        yield source.records(np.dtype(np.uint8), size * point_bytes, "the points").reshape(size, point_bytes)
