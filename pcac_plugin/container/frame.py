"""One frame: the parts of a cloud's own file, packed into a single part (spec/frames.md)."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

import construct as cs
import numpy as np

from pcac_plugin.container import layout, payloads
from pcac_plugin.container.header import PREDICTING_CODERS
from pcac_plugin.container.index import Contents, contents_from, leading_parts, read_index
from pcac_plugin.container.records import Record
from pcac_plugin.container.source import Source
from pcac_plugin.model.errors import CorruptError

Time = int | np.datetime64

_FRAME_START = Record("start" / layout.PartStart, "label" / layout.FrameLabel, "rest" / cs.GreedyBytes)
_LABEL_BYTES = 128  # enough for nearly every label, and otherwise the whole frame is read
_SAVED_BYTES = 1000  # with a frame's size again, more than packing can save of the file that it was


class Label(NamedTuple):
    """What is known of a frame without decoding it."""

    points: int = 0
    time: Time | None = None
    name: str | None = None


class FrameParts:
    """A frame's parts, in memory. A `Reader` reads them as it does those of a file."""

    def __init__(self, payload: bytes, name: str | None) -> None:
        frame = layout.parse(layout.Frame, payload, "the frame")
        self.name, self.size_bytes, self.label = name, len(payload), _as_label(frame.label)
        self.number = frame.label.number
        self.is_predicted = bool(frame.label.links & layout.PREDICTED)
        self.is_reference = bool(frame.label.links & layout.REFERENCE)
        self.file_bytes = 2 * len(payload) + _SAVED_BYTES  # for the limits, which its own file was within
        if sum(entry.part_bytes for entry in frame.entries) != len(frame.payloads):
            raise CorruptError("the frame's entries do not account for its bytes")
        header = payloads.parse_description(frame.header)
        self.contents: Contents = contents_from(header, self.label.points, frame.entries, 0, [], {})
        self._payloads = frame.payloads

    def payload(self, tag: bytes, offset: int, size_bytes: int, what: str) -> bytes:
        return self._payloads[offset : offset + size_bytes]  # type: ignore[no-any-return]

    def with_totals(self) -> Contents:
        """The contents with the sizes of the streams, which a frame does not list."""
        totals: Counter[tuple[int, int]] = Counter()
        for chunk in self.contents.chunks:
            for field, coder, data in chunk.read(self, self.contents.header).streams:
                totals[field, coder] += len(data)
        return dataclasses.replace(self.contents, totals=totals)

    def close(self) -> None:
        """There is nothing to release."""


def pack_frame(
    cloud_file: Source, number: int, time: Time | None, name: str | None, is_reference: bool
) -> tuple[bytes, Label]:
    """The payload and label of the frame that holds the cloud of a .pcac file. Nothing is coded again."""
    *before, head = leading_parts(cloud_file)
    entries: list[Any] = [{"tag": part.tag, "chunks": None, "count": None, "bounds": None} for part in before]
    parts, offset = list(before), head.end
    index = read_index(cloud_file, head.end)
    for entry in index.entries:
        part = cloud_file.part(offset, f"the {entry.tag.decode('latin-1')!r} part", entry.part_bytes)
        offset = part.end
        if part.tag != layout.SPARE_HEADER:
            entries.append(entry)
            parts.append(part)
    header, count = payloads.parse_header(head.payload)
    is_predicted = any(total.kind // len(header.fields) in PREDICTING_CODERS for total in index.totals)
    label, links = Label(count, time, name), layout.PREDICTED * is_predicted + layout.REFERENCE * is_reference
    frame = {
        "label": _label_fields(number, label) | {"links": links},
        "header": head.payload[layout.Count.sizeof() :],
        "entries": [{**entry, "part_bytes": len(part.payload)} for entry, part in zip(entries, parts, strict=True)],
        "payloads": b"".join(part.payload for part in parts),
    }
    return layout.build(layout.Frame, frame), label


def renumbered(payload: bytes, number: int) -> bytes:
    """A frame's payload with another number."""
    frame = layout.parse(layout.Frame, payload, "the frame")
    frame.label.number = number
    return layout.build(layout.Frame, frame)


def peek_label(source: Source, offset: int, size_bytes: int) -> tuple[int, Label]:
    """The number and label of the frame at `offset`, without checking its checksum."""
    start = source.read(offset, min(size_bytes, _LABEL_BYTES))
    try:
        fields = layout.parse(_FRAME_START, start, "the frame's label").label
    except CorruptError:
        fields = layout.parse(_FRAME_START, source.read(offset, size_bytes), "the frame's label").label
    return fields.number, _as_label(fields)


def clock_and_ticks(time: Time | None) -> tuple[int, int]:
    """A time as it is stored."""
    if time is None:
        return layout.NO_TIME, 0
    return (layout.DATE, int(time.astype(np.int64))) if isinstance(time, np.datetime64) else (layout.NANOSECONDS, time)


def as_time(clock: int, ticks: int) -> Time | None:
    """The inverse of `clock_and_ticks`."""
    return None if clock == layout.NO_TIME else np.datetime64(ticks, "ns") if clock == layout.DATE else ticks


def _label_fields(number: int, label: Label) -> dict[str, Any]:
    clock, ticks = clock_and_ticks(label.time)
    name = (label.name or "").encode("utf-8", "surrogatepass")
    return {"number": number, "count": label.points, "clock": clock, "time": ticks, "name": name}


def _as_label(fields: Any) -> Label:
    try:
        name = fields.name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise CorruptError("the frame's name is not text") from None
    return Label(fields["count"], as_time(fields.clock, fields.time), name or None)
