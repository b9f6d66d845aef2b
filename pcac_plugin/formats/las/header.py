"""The LAS public header and its variable-length records, to and from plain facts.

The fields that LAS 1.5 adds are the first bytes of the fact "header_padding".
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from pcac_plugin.formats.las_notes import WAVEFORMS_ID
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.errors import CorruptError, UnsupportedError

Record = dict[str, Any]  # user, id, description, data

HEADER = np.dtype(
    [
        ("signature", "S4"),
        ("source_id", "<u2"),
        ("global_encoding", "<u2"),
        ("project_id", "S16"),
        ("version", "u1", 2),
        ("system", "S32"),
        ("software", "S32"),
        ("created", "<u2", 2),  # day of the year, year
        ("header_bytes", "<u2"),
        ("points_at", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("point_bytes", "<u2"),
        ("legacy_count", "<u4"),
        ("legacy_by_return", "<u4", 5),
        ("scale", "<f8", 3),
        ("offset", "<f8", 3),
        ("bounds", "<f8", (3, 2)),  # maximum, minimum
        ("waveforms_at", "<u8"),  # from 1.3
        ("evlrs_at", "<u8"),  # from 1.4
        ("evlr_count", "<u4"),
        ("count", "<u8"),
        ("by_return", "<u8", 15),
    ]
)
KEPT = ("source_id", "global_encoding", "version", "created", "scale", "offset", "bounds")
KEPT_TEXT = ("project_id", "system", "software")
COMPRESSED_BIT = 0x80
INTERNAL_WAVEFORMS_BIT, WKT_BIT = 0x02, 0x10  # of the global encoding
COPC_USER = "copc"
LASZIP = ("laszip encoded", 22204)
EXTRA_BYTES = ("LASF_Spec", 4)
NOTES = ("pcac", 1)
MAX_VLR_BYTES = 65535
_VLR = struct.Struct("<H16sHH32s")
_EVLR = struct.Struct("<H16sHQ32s")
EVLR_HEAD_BYTES = _EVLR.size


def size_of(minor_version: int) -> int:
    return 227 if minor_version < 3 else 235 if minor_version == 3 else HEADER.itemsize


def kind_of(record: Record) -> tuple[str, int]:
    return record["user"], record["id"]


def new_record(kind: tuple[str, int], data: bytes, description: str = "") -> Record:
    return {"user": kind[0], "id": kind[1], "description": description, "data": data}


def read(source: SourceFile) -> tuple[np.void, dict[str, Any]]:
    """The header, and its facts with every record. In any version, "count" is set and "evlrs_at" ends the points."""
    header = _read_fixed(source)
    facts = {name: header[name].tolist() for name in KEPT} | {name: _text(header[name]) for name in KEPT_TEXT}
    facts["header_padding"] = _take_until(source, int(header["header_bytes"]), "the header")
    facts["vlrs"] = _read_records(source, int(header["vlr_count"]), _VLR)
    facts["vlr_padding"] = _take_until(source, int(header["points_at"]), "the variable-length records")
    facts["evlrs"] = _read_extended_records(source, header)
    if header["version"][1] >= 4:
        facts["has_legacy_counts"] = bool(header["legacy_count"])
    facts["omits_return_counts"] = not (header["legacy_by_return"].any() or header["by_return"].any())
    header["count"] = header["count"] or header["legacy_count"]
    return header, facts


def compose(facts: dict[str, Any]) -> np.ndarray:
    """A header with the facts filled in; counts and places are left to the writer."""
    header = np.zeros((), HEADER)
    header["signature"] = b"LASF"
    for name in facts.keys() & KEPT:
        header[name] = facts[name]
    for name in facts.keys() & KEPT_TEXT:
        header[name] = _bytes(facts[name])
    return header


def compose_record(record: Record, extended: bool = False) -> bytes:
    texts = _bytes(record["user"]), _bytes(record["description"])
    head = (record.get("reserved", 0), texts[0], record["id"], len(record["data"]), texts[1])
    return (_EVLR if extended else _VLR).pack(*head) + record["data"]


def _read_fixed(source: SourceFile) -> np.void:
    data = source.file.read(26)
    if data[:4] != b"LASF" or len(data) < 26:
        raise CorruptError("this is not a LAS file: it does not start with a whole 'LASF' header")
    if data[24] != 1 or data[25] > 5:
        raise UnsupportedError(f"unknown LAS version {data[24]}.{data[25]}")
    data += source.take(size_of(0) - len(data), "the header")
    stated_bytes = int.from_bytes(data[HEADER.fields["header_bytes"][1] :][:2], "little")  # type: ignore[index]
    # Some writers state a later version than that of the header that they write.
    size_bytes = max((size for size in map(size_of, range(data[25] + 1)) if size <= stated_bytes), default=len(data))
    data += source.take(size_bytes - len(data), "the header")
    header = np.frombuffer(bytearray(data.ljust(HEADER.itemsize, b"\0")), HEADER)[0]
    if not (np.isfinite([header["scale"], header["offset"]]).all() and header["scale"].all()):
        raise CorruptError(f"the scale {header['scale']} and offset {header['offset']} give no coordinates")
    return header


def _take_until(source: SourceFile, end: int, what: str) -> bytes:
    if end < source.file.tell():
        raise CorruptError(f"{what} should end at byte {end:,}, but reach byte {source.file.tell():,}")
    return source.take(end - source.file.tell(), what)


def _read_extended_records(source: SourceFile, header: np.void) -> list[Record]:
    """The records after the points, in the file's order. LAS 1.3 has one, of waveforms, which no count includes."""
    points_at, waveforms_at = int(header["points_at"]), int(header["waveforms_at"])
    end = source.file.tell() + source.remaining_bytes()
    by_place: dict[int, Record] = {}
    if count := int(header["evlr_count"]):
        source.require(int(header["evlrs_at"]) - source.file.tell(), "the points")
        source.file.seek(at := int(header["evlrs_at"]))
        for record in _read_records(source, count, _EVLR):
            by_place[at] = record
            at += _EVLR.size + len(record["data"])
    is_inside = header["global_encoding"] & INTERNAL_WAVEFORMS_BIT or points_at <= waveforms_at <= end - _EVLR.size
    if waveforms_at and is_inside and waveforms_at < min(by_place, default=waveforms_at + 1):
        source.file.seek(min(waveforms_at, end))
        [record] = _read_records(source, 1, _EVLR)
        record["data"] += _take_until(source, min(by_place, default=end), "the waveforms")  # past a length that is 0
        by_place[waveforms_at] = record
    if waveforms_at in by_place and by_place[waveforms_at]["id"] != WAVEFORMS_ID:
        by_place[waveforms_at]["is_waveforms"] = True
    header["evlrs_at"] = min(by_place, default=end)
    return [by_place[at] for at in sorted(by_place)]


def _read_records(source: SourceFile, count: int, layout: struct.Struct) -> list[Record]:
    source.require(count * layout.size, f"{count:,} variable-length records")
    records = []
    for _ in range(count):
        reserved, user, number, size_bytes, description = layout.unpack(source.take(layout.size, "a record"))
        data = source.take(size_bytes, f"the record {number}")
        record = new_record((_text(user.partition(b"\0")[0]), number), data, _text(description))
        records.append(record | {"reserved": reserved} if reserved else record)
    return records


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode("latin-1")


def _bytes(text: str) -> bytes:
    return text.encode("latin-1", "replace")
